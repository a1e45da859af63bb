"""Maximally stable extremal regions (Matas, Chum, Urban and Pajdla, 2002; lesson 01)."""

from dataclasses import dataclass

import numpy as np
from sklearn.base import BaseEstimator

from semfeat._utils.compilation import compile_kernel
from semfeat.features.component_tree import AREA, BORDER_COUNT, LEVEL, PARENT, build_component_tree
from semfeat.features.picture import Picture
from semfeat.features.regions import Regions
from semfeat.features.sift import describe
from semfeat.features.validation import validate_parameters
from semfeat.images.reading import read_image

_MAX_AXIS_RATIO = 10.0  # a more elongated component is a line, whose ellipse is uninformative
_MIN_AREA_RATIO = 1.25  # nested components with a smaller ratio are duplicates


@dataclass(eq=False, repr=False)
class MSER(BaseEstimator):
    """Detector of dark and bright components whose area is stable as a threshold changes.

    Each component is returned as the ellipse with the same second moments. There is no maximum
    area, but a component that touches the image's border is dropped, since its shape is unknown.

    Parameters
    ----------
    delta : int, default=5
        The change of threshold, in grey levels.
    max_variation : float, default=0.25
        The maximum of area(level + delta) / area(level) - 1.
    min_area : int, default=30
        The minimum area, in pixels.
    max_regions : int or None, default=None
        The maximum number of regions. The most stable are retained.

    Examples
    --------
    >>> image = np.full((60, 60), 255, np.uint8)
    >>> image[10:31, 20:41] = 0
    >>> MSER().detect(image).centres.tolist()
    [[30.0, 20.0]]
    """

    delta: int = 5
    max_variation: float = 0.25
    min_area: int = 30
    max_regions: int | None = None
    storage, default_n_words = np.uint8, 150

    def cache_key(self) -> object:
        """Get the parameters that determine the result of ``find``.

        Returns
        -------
        dict
            The detector's parameters.
        """
        return vars(self)

    def find(self, picture: Picture, root: bool) -> tuple[Regions, np.ndarray]:
        """Detect regions and compute their SIFT descriptors.

        Parameters
        ----------
        picture : Picture
            The image.
        root : bool
            Whether to compute RootSIFT.

        Returns
        -------
        regions : Regions
            The regions, in the coordinates of ``picture.grey``.
        descriptors : ndarray of shape (n_regions, 128)
            One row per region.
        """
        regions = self.detect(picture.grey)
        return regions, describe(picture.pyramid, regions, root)

    def detect(self, grey: np.ndarray) -> Regions:
        """Detect the regions of an image.

        Parameters
        ----------
        grey : ndarray of shape (height, width)
            The image.

        Returns
        -------
        Regions
            The regions, most stable first.
        """
        validate_parameters(self, min_area=0)
        grey = read_image(grey)
        components, variations = [], []
        for image in (grey.copy(), 255 - grey):  # dark components, then bright ones
            tree = build_component_tree(image, int(self.min_area))
            is_stable, variation = _select_stable(tree, int(self.delta), float(self.max_variation))
            components.append(tree[is_stable])
            variations.append(variation[is_stable])
        order = np.argsort(np.concatenate(variations), kind="stable")
        return _fit_ellipses(np.concatenate(components)[order])[: self.max_regions]


def _fit_ellipses(components: np.ndarray) -> Regions:
    """Convert components to the ellipses with equal second moments, dropping elongated ones."""
    x, y, xx, xy, yy = (components[:, AREA + 1 : BORDER_COUNT] / components[:, [AREA]]).T
    # A pixel is a unit square, of variance 1/12, so the covariance is never singular.
    xx, xy, yy = xx - x * x + 1 / 12, xy - x * y, yy - y * y + 1 / 12
    covariance = np.stack([xx, xy, xy, yy], axis=1).reshape(-1, 2, 2)
    mask = (xx + yy) / np.sqrt(xx * yy - xy * xy) <= _MAX_AXIS_RATIO + 1 / _MAX_AXIS_RATIO
    # A disc's radius is twice the standard deviation of its points.
    return Regions(np.column_stack([x, y])[mask], 2 * np.linalg.cholesky(covariance[mask]))


@compile_kernel
def _select_stable(tree: np.ndarray, delta: int, max_variation: float) -> tuple[np.ndarray, ...]:
    """Return a mask of the maximally stable nodes, and each node's relative growth in area."""
    variation, is_stable = np.empty(len(tree)), np.empty(len(tree), np.bool_)
    for node in range(len(tree)):
        ancestor, max_level = node, tree[node, LEVEL] + delta
        while tree[ancestor, PARENT] >= 0 and tree[tree[ancestor, PARENT], LEVEL] <= max_level:
            ancestor = tree[ancestor, PARENT]
        variation[node] = tree[ancestor, AREA] / tree[node, AREA] - 1
        is_stable[node] = variation[node] <= max_variation and tree[node, BORDER_COUNT] == 0

    # Of two nested components of similar area, suppress the less stable.
    for node in range(len(tree)):
        if variation[node] > max_variation:
            continue
        ancestor = tree[node, PARENT]
        while ancestor >= 0 and tree[ancestor, AREA] < _MIN_AREA_RATIO * tree[node, AREA]:
            is_stable[node if variation[ancestor] < variation[node] else ancestor] = False
            ancestor = tree[ancestor, PARENT]
    return is_stable, variation
