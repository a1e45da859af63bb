"""The view that encodes the colours of an image."""

from dataclasses import dataclass

import numpy as np

from semfeat.encoders.fisher_views import FisherView, Patches
from semfeat.features.colour import ColourPatches
from semfeat.features.picture import Picture


@dataclass(eq=False, repr=False)
class ColourView(FisherView):
    """The Fisher vector of an image's colours, centred on the mean of the colour training images.

    A grey image maps to zero, which is that mean, so being grey does not make images similar.
    The keyword parameters of ``FisherView`` also apply.

    Parameters
    ----------
    colours : ColourPatches
        The source of descriptors.
    focus : float
        A patch at distance r from the centre, as a fraction of the side, weighs exp(-focus r²).
    boost : float, default=1.0
        The maximum factor by which an estimator can raise ``share``.

    Attributes
    ----------
    usual_ : ndarray of shape (width,) or None
        The mean vector. None if no training image had colour; every image then maps to zero.
    """

    colours: ColourPatches
    focus: float
    boost: float = 1.0

    def draw(self, picture: Picture, rng: np.random.Generator, quota: int) -> np.ndarray:
        """Return all descriptors of an image, since ``learn`` encodes each image too.

        Parameters
        ----------
        picture : Picture
            A training image.
        rng : numpy.random.Generator
            Ignored.
        quota : int
            Ignored.

        Returns
        -------
        ndarray of shape (n_rows, n_features)
            Rows for ``learn``.
        """
        return self.colours.compute_descriptors(picture)

    def learn(self, sample: np.ndarray, seed: int) -> None:
        """Fit the mixture and the mean vector.

        Parameters
        ----------
        sample : ndarray of shape (n_rows, n_features)
            The stacked results of ``draw``.
        seed : int
            The random seed.
        """
        indices = np.random.default_rng(seed).permutation(len(sample))[: 200 * self.n_words]
        super().learn(np.pad(sample[indices], [(0, 0), (0, 3)]), seed)
        patch_count = len(range(self.colours.step // 2, self.colours.side, self.colours.step)) ** 2
        images = sample.reshape(-1, patch_count, sample.shape[1])
        vectors = [self._compute_vector(self._make_patches(rows)) for rows in images]
        self.usual_ = np.mean(vectors, axis=0) if vectors else None

    def encode(self, picture: Picture) -> np.ndarray:
        """Compute the centred Fisher vector of an image.

        Parameters
        ----------
        picture : Picture
            The image.

        Returns
        -------
        ndarray of shape (width,)
            The vector, or zeros for a grey image.
        """
        patches = self._get_patches(picture)
        if self.usual_ is not None and len(patches.weights):
            return self._compute_vector(patches) - self.usual_
        return np.zeros(self.width)

    def _get_patches(self, picture: Picture) -> Patches:
        """Return the patches, whose descriptors views with equal ``colours`` share."""
        key = "colour", *vars(self.colours).values()
        descriptors = picture.get_or_compute(key, lambda: self.colours.compute_descriptors(picture))
        return self._make_patches(descriptors)

    def _make_patches(self, descriptors: np.ndarray) -> Patches:
        """Give the descriptors Gaussian weights, and positions of zero. A grey image has none."""
        step, side, count = self.colours.step, self.colours.side, len(descriptors)
        ticks = np.arange(step // 2, side, step) / side
        weights = np.exp(-self.focus * (ticks - 0.5) ** 2)
        centres = np.dstack(np.meshgrid(ticks, ticks)).reshape(-1, 2)[:count]
        positions = np.zeros((count, 3), np.float32)
        return Patches(descriptors, positions, np.outer(weights, weights).ravel()[:count], centres)
