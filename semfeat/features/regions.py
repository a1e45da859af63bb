"""Elliptical image regions (lesson 01)."""

from dataclasses import dataclass
from typing import Protocol, Self

import numpy as np
from numpy.typing import ArrayLike


@dataclass(eq=False)
class Regions:
    """Ellipses: region ``i`` is ``centres[i] + frames[i] @ u`` for all ``u`` in the unit disc.

    Indexing with an integer, a slice, a mask or an index array gives a ``Regions``.

    Parameters
    ----------
    centres : array-like of shape (n_regions, 2)
        The x and y coordinates. The centre of the top left pixel is (0, 0).
    frames : array-like of shape (n_regions, 2, 2)
        Affine frames. Frames that differ by a rotation of the disc define the same ellipse;
        detectors return the lower triangular one, which preserves the vertical direction.

    Examples
    --------
    >>> regions = Regions([[10, 20]], [[[4, 0], [0, 1]]])
    >>> regions, regions.radii.tolist()
    (<1 regions>, [2.0])
    """

    centres: np.ndarray
    frames: np.ndarray

    def __post_init__(self) -> None:
        self.centres = np.array(self.centres, np.float32, order="C").reshape(-1, 2)
        self.frames = np.array(self.frames, np.float32, order="C").reshape(-1, 2, 2)
        if len(self.centres) != len(self.frames):
            raise ValueError(f"Got {len(self.centres)} centres but {len(self.frames)} frames.")
        if not (np.isfinite(self.centres).all() and np.isfinite(self.frames).all()):
            raise ValueError("centres and frames must be finite: drop the degenerate regions.")

    @classmethod
    def from_ellipses(cls, centres: ArrayLike, abc: ArrayLike) -> Self:
        """Build regions from the ellipses a x² + 2 b x y + c y² = 1 of Oxford region files.

        Parameters
        ----------
        centres : array-like of shape (n_regions, 2)
            The x and y coordinates.
        abc : array-like of shape (n_regions, 3)
            The coefficients a, b and c.

        Returns
        -------
        Regions
            Regions with lower triangular frames.
        """
        a, b, c = np.reshape(abc, (-1, 3)).T
        matrices = np.stack([a, b, b, c], axis=1).reshape(-1, 2, 2)
        return cls(np.asarray(centres), np.linalg.cholesky(np.linalg.inv(matrices)))

    @classmethod
    def join(cls, parts: list[Self]) -> Self:
        """Concatenate regions.

        Parameters
        ----------
        parts : list of Regions
            At least one set of regions.

        Returns
        -------
        Regions
            All the regions, in order.
        """
        centres = np.concatenate([part.centres for part in parts])
        return cls(centres, np.concatenate([part.frames for part in parts]))

    def __len__(self) -> int:
        return len(self.centres)

    def __getitem__(self, index: int | slice | list[int] | np.ndarray) -> Self:
        return type(self)(self.centres[index], self.frames[index])

    def __repr__(self) -> str:
        return f"<{len(self)} regions>"

    @property
    def radii(self) -> np.ndarray:
        """Get the radius of the circle that has each ellipse's area.

        Returns
        -------
        ndarray of shape (n_regions,)
            The radii, in pixels.
        """
        return np.sqrt(np.abs(np.linalg.det(self.frames)))

    def resized(self, old_shape: tuple[int, ...], new_shape: tuple[int, ...]) -> Self:
        """Map the regions to a resized copy of their image.

        Parameters
        ----------
        old_shape, new_shape : tuple of int
            The image's height and width before and after resizing.

        Returns
        -------
        Regions
            The regions in the new coordinates.
        """
        scale = np.array([new_shape[1] / old_shape[1], new_shape[0] / old_shape[0]])
        return type(self)((self.centres + 0.5) * scale - 0.5, self.frames * scale[:, None])


class Detector(Protocol):
    """A region detector.

    A detector that computes its own descriptors also has ``extract(grey, root)``, which returns
    the regions and an array with one row, of any width, per region.
    """

    def detect(self, grey: np.ndarray) -> Regions:
        """Detect regions.

        Parameters
        ----------
        grey : ndarray of shape (height, width), dtype uint8
            The image.

        Returns
        -------
        Regions
            The regions.
        """
