"""The patches of a pretrained network, as a source of descriptors."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import check_scalar

from semfeat._utils.arrays import normalise_l2
from semfeat._utils.cache import load_or_compute
from semfeat._utils.types import PathLike
from semfeat.features.devices import get_precision
from semfeat.features.network import Network, load_network
from semfeat.features.picture import Picture
from semfeat.features.regions import Regions
from semfeat.features.tiles import flatten_grid
from semfeat.features.weights import DEFAULT_MODEL, Weights, find_weights

_DECODED_SIDE = 640  # a square input is made from a copy this large, whatever the working size


@dataclass(eq=False, repr=False)
class LearnedPatches(BaseEstimator):
    """The cells of a pretrained network's last feature map, each with its feature vector.

    It needs the extra ``semfeat[learned]``.

    Parameters
    ----------
    model : str or path-like, default="timm/vit_small_patch14_reg4_dinov2.lvd142m"
        The name of a timm model, with an optional ``@revision``, or a directory with its
        ``config.json`` and ``model.safetensors``.
    side : int or None, default=224
        The image is resized to a square this wide. With None it keeps its working size and its
        aspect ratio, which not every network allows.
    checksum, config_checksum : str or None, default=None
        The SHA-256 that the weights and ``config.json`` must have. Fitting records both, in a copy.
    precision : {"auto", "float32", "bfloat16"}, default="auto"
        The dtype of the network's arithmetic. ``"auto"`` follows :func:`set_config`. A model that
        is fitted in float32 records that, so that it answers alike on every machine.

    Examples
    --------
    >>> import semfeat as sf
    >>> sf.VisualWords([sf.LearnedPatches("resnet18.a1_in1k")], n_words=450)
    VisualWords(detectors=[LearnedPatches(model='resnet18.a1_in1k')], n_words=450)
    """

    model: PathLike = DEFAULT_MODEL
    side: int | None = 224
    checksum: str | None = None
    config_checksum: str | None = None
    precision: str = "auto"
    storage = np.float32

    def pinned(self) -> Self:
        """Record the checksums of the network's current files, and float32 if that is in use.

        Returns
        -------
        LearnedPatches
            A copy that refuses any other files.
        """
        weights = self._find_weights()
        copy = replace(self, checksum=weights.checksum, config_checksum=weights.config_checksum)
        is_float32 = get_precision(self.precision) == "float32"
        return replace(copy, precision="float32") if is_float32 else copy

    def cache_key(self) -> None:
        """Decline the cache of descriptors, since ``compute_outputs`` has its own entries."""

    def find(self, picture: Picture, root: bool) -> tuple[Regions, np.ndarray]:
        """Describe each cell of the feature map.

        Parameters
        ----------
        picture : Picture
            The image.
        root : bool
            Ignored.

        Returns
        -------
        regions : Regions
            The cells, row by row.
        descriptors : ndarray of shape (n_regions, n_channels)
            A unit vector for each.
        """
        feature_map = self.compute_outputs(picture)[1].astype(np.float32)
        return flatten_grid(normalise_l2(feature_map), picture.grey.shape)

    def compute_outputs(self, picture: Picture) -> Sequence[np.ndarray]:
        """Pass an image through the network, or read the result from the cache.

        Parameters
        ----------
        picture : Picture
            The image.

        Returns
        -------
        sequence of ndarray
            The pooled vector and the feature map, as ``Network`` gives them.
        """

        def compute() -> Sequence[np.ndarray]:
            source = picture
            if self.side:
                source = Picture(
                    picture.image, max(_DECODED_SIDE, self.side), picture.intensity_range
                )
            return self.load_network()(source.rgb)

        return load_or_compute(self.get_output_key(picture), compute)

    def get_output_key(self, picture: Picture) -> tuple:
        """List all that determines ``compute_outputs``.

        Parameters
        ----------
        picture : Picture
            The image.

        Returns
        -------
        tuple
            A key for the cache.
        """
        size = self.side or ("max_side", picture.max_side)
        return picture.key, *self._find_weights()[1:], size, get_precision(self.precision)

    def load_network(self) -> Network:
        """Load the network, on the configured device.

        Returns
        -------
        Network
            A copy that is shared with other users of these settings.
        """
        return load_network(self._find_weights(), self.side, get_precision(self.precision))

    def _find_weights(self) -> Weights:
        """Locate the network's files, and check them against the recorded checksums."""
        if self.side is not None:
            check_scalar(self.side, "side", Integral, min_val=32, max_val=2048)
        weights = find_weights(self.model)
        for name, expected, actual in [
            ("model.safetensors", self.checksum, weights.checksum),
            ("config.json", self.config_checksum, weights.config_checksum),
        ]:
            if expected not in (None, actual):
                raise ValueError(
                    f"The {name} of {self.model} is not the one that this model was fitted with, "
                    f"whose SHA-256 is {expected}. Restore that file, or fit the model again."
                )
        return weights
