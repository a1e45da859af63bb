"""The view that pools the outputs of a pretrained network."""

from dataclasses import dataclass

import numpy as np
from sklearn.base import BaseEstimator

from semfeat._utils.arrays import normalise_l2
from semfeat._utils.cache import load_or_compute
from semfeat.features.learned import LearnedPatches
from semfeat.features.picture import Picture
from semfeat.features.relevance import attribute_by_attention


@dataclass(eq=False, repr=False)
class NetworkView(BaseEstimator):
    """A network's pooled vector for an image, followed by a weighted mean of its patches.

    Parameters
    ----------
    patches : LearnedPatches
        The network.
    focus : float, default=15.0
        A patch at distance r from the centre, as a fraction of the side, weighs exp(-focus r²).
    share : float, default=1.0
        The view's weight in the similarity of two images.
    """

    patches: LearnedPatches
    focus: float = 15.0
    share: float = 1.0

    @property
    def width(self) -> int:
        """The length of the view's vectors."""  # numpydoc ignore=RT01
        return self.width_

    def draw(self, picture: Picture, rng: np.random.Generator, quota: int) -> np.ndarray:
        """Encode one training image, to find the length of the vectors.

        Parameters
        ----------
        picture : Picture
            The image.
        rng : numpy.random.Generator
            Ignored.
        quota : int
            Ignored.

        Returns
        -------
        ndarray of shape (1, width)
            Its vector.
        """
        return self._pool_outputs(self.patches, picture)[None]

    def learn(self, sample: np.ndarray, seed: int) -> None:
        """Record the network's checksums and the length of the vectors.

        Parameters
        ----------
        sample : ndarray of shape (n_images, width)
            The results of ``draw``.
        seed : int
            Ignored.
        """
        self.patches_, self.width_ = self.patches.pinned(), sample.shape[1]

    def encode(self, picture: Picture) -> np.ndarray:
        """Compute the vector of an image.

        Parameters
        ----------
        picture : Picture
            The image.

        Returns
        -------
        ndarray of shape (width,)
            A unit vector.
        """
        return self._pool_outputs(self.patches_, picture)

    def attribute_score(self, picture: Picture, coef: np.ndarray) -> np.ndarray:
        """Divide a linear function of an image's vector among the cells of the feature map.

        For the weighted mean this is a class activation map (Zhou et al., 2016). A transformer's
        pooled vector is traced back through its last attention layer.

        Parameters
        ----------
        picture : Picture
            The image.
        coef : ndarray of shape (width,)
            The coefficients of the function.

        Returns
        -------
        ndarray of shape (n_rows, n_columns)
            Each cell's contribution.
        """
        pooled, feature_map = (x.astype(np.float32) for x in self.patches_.compute_outputs(picture))
        weights = self._compute_weights(feature_map)
        pooled_coef, mean_coef = np.split(coef / 2**0.5, [len(pooled)])
        pooled_coef /= np.linalg.norm(pooled).clip(1e-6)
        mean_coef /= np.linalg.norm(np.tensordot(weights, feature_map, 2)).clip(1e-6)
        relevance = attribute_by_attention(self.patches_.load_network(), picture.rgb, pooled_coef)
        if relevance is None:  # the pooled vector is the map's mean, unless a head has changed it
            is_mean = len(pooled) == len(mean_coef)
            relevance = feature_map @ pooled_coef / weights.size if is_mean else 0 * weights
        return relevance + weights * (feature_map @ mean_coef)

    def _compute_weights(self, feature_map: np.ndarray) -> np.ndarray:
        """Return the Gaussian weight of each cell."""
        offsets = ((np.arange(length) + 0.5) / length - 0.5 for length in feature_map.shape[:2])
        return np.outer(*(np.exp(-self.focus * offset**2) for offset in offsets))

    def _pool_outputs(self, patches: LearnedPatches, picture: Picture) -> np.ndarray:
        """Join the two pooled vectors. Their small cache entry outlasts the feature map's."""

        def compute() -> list[np.ndarray]:
            pooled, feature_map = (x.astype(np.float32) for x in patches.compute_outputs(picture))
            mean = np.tensordot(self._compute_weights(feature_map), feature_map, 2)
            parts = [normalise_l2(pooled), normalise_l2(mean)]
            return [normalise_l2(np.hstack(parts, dtype=np.float32))]

        return load_or_compute((*patches.get_output_key(picture), self.focus), compute)[0]
