"""Passing images through a pretrained timm network."""

import json
import threading
from functools import lru_cache
from typing import Any

import numpy as np
from PIL import Image
from threadpoolctl import ThreadpoolController

from semfeat.features.batching import Batcher
from semfeat.features.devices import get_device
from semfeat.features.weights import Weights

_MAX_OUTPUT = 6e4  # within the range of float16
_load_lock = threading.Lock()  # so that threads share one copy in memory


def load_network(weights: Weights, side: int | None, precision: str) -> "Network":
    """Load a network on the configured device, or reuse a recently loaded one.

    Parameters
    ----------
    weights : Weights
        The network's files.
    side : int or None
        As for ``Network``.
    precision : {"float32", "bfloat16"}
        The dtype of its arithmetic.

    Returns
    -------
    Network
        The network.
    """
    with _load_lock:
        return _load_cached_network(weights, side, precision, get_device())


class Network:
    """A timm network, with its preprocessing. Any number of threads can call it.

    On a CPU each thread runs its own image on one core, which is faster than sharing the cores
    among a batch. On any other device, the threads' images are batched.

    Parameters
    ----------
    weights : Weights
        The network's files.
    side : int or None
        An image is resized to a square this wide. With None, each of its sides is only rounded
        to a whole number of the network's patches.
    precision : {"float32", "bfloat16"}
        The dtype of its arithmetic.
    device : str
        A PyTorch device.
    """

    def __init__(self, weights: Weights, side: int | None, precision: str, device: str) -> None:
        import torch

        self.side, self.device, self.dtype = side, device, getattr(torch, precision)
        self.module = _create_module(weights, side).requires_grad_(False).to(device, self.dtype)
        self._mean, self._std = (
            255 * torch.tensor(self.module.pretrained_cfg[name], device=device)
            for name in ("mean", "std")
        )
        self._thread_pools = ThreadpoolController().select(user_api="openmp")
        self._batcher = None if device == "cpu" else Batcher(self._run_batch)

    def __call__(self, rgb: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Compute the features of one image.

        Parameters
        ----------
        rgb : ndarray of shape (height, width, 3), dtype uint8
            The pixels.

        Returns
        -------
        pooled : ndarray of shape (n_features,), dtype float16
            The pooled vector.
        feature_map : ndarray of shape (n_rows, n_columns, n_channels), dtype float16
            The last feature map.
        """
        pixels = self.resize_image(rgb)
        return self._batcher(pixels) if self._batcher else self._run_batch(pixels[None])[0]

    def resize_image(self, rgb: np.ndarray) -> np.ndarray:
        """Resize an image to the network's input.

        Parameters
        ----------
        rgb : ndarray of shape (height, width, 3), dtype uint8
            The pixels.

        Returns
        -------
        ndarray of shape (input_height, input_width, 3), dtype uint8
            The resized pixels.
        """
        stride = int(np.max(getattr(getattr(self.module, "patch_embed", None), "patch_size", 32)))
        width, height = (self.side or stride * max(1, round(n / stride)) for n in rgb.shape[1::-1])
        if rgb.shape[:2] == (height, width):
            return rgb
        return np.asarray(Image.fromarray(rgb).resize((width, height), Image.Resampling.BICUBIC))

    def compute_features(self, pixels: Any) -> tuple[Any, Any]:
        """Normalise a batch and pass it through the network, differentiably.

        Parameters
        ----------
        pixels : torch.Tensor of shape (n_images, input_height, input_width, 3)
            Levels from 0 to 255, on ``device``.

        Returns
        -------
        pooled : torch.Tensor of shape (n_images, n_features)
            The input of the network's classifier.
        feature_maps : torch.Tensor of shape (n_images, n_rows, n_columns, n_channels)
            The last feature maps.
        """
        module = self.module
        batch = ((pixels - self._mean) / self._std).to(self.dtype).permute(0, 3, 1, 2)
        if hasattr(module, "forward_intermediates"):
            features, feature_maps = module.forward_intermediates(batch, indices=1, norm=True)
        else:
            features, feature_maps = module.forward_features(batch), []
        pooled = module.forward_head(features, pre_logits=True)
        if getattr(features, "ndim", None) == 4:
            is_channels_last = getattr(module, "output_fmt", None) == "NHWC"
            return pooled, features if is_channels_last else features.permute(0, 2, 3, 1)
        if not feature_maps:  # only timm knows how a transformer's tokens lie on the image
            name = module.pretrained_cfg["architecture"]
            raise ValueError(
                f"timm has no feature map for the network {name!r}. "
                "Choose a vision transformer or a convolutional network."
            )
        return pooled, feature_maps[0].permute(0, 2, 3, 1)

    def _run_batch(self, pixels: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
        """Compute the features of equally sized images, with one CPU thread."""
        import torch

        torch.get_num_threads()  # PyTorch sets up a thread on first use, which would undo the limit
        with self._thread_pools.limit(limits=1), torch.inference_mode():
            outputs = self.compute_features(torch.tensor(pixels, device=self.device))
            arrays = [x.clamp(-_MAX_OUTPUT, _MAX_OUTPUT).half().cpu().numpy() for x in outputs]
        return list(zip(*arrays, strict=True))


_load_cached_network = lru_cache(maxsize=2)(Network)


def _create_module(weights: Weights, side: int | None) -> Any:
    """Build a timm model in evaluation mode, for inputs of ``side`` pixels or of any size."""
    import timm

    config = json.loads((weights.directory / "config.json").read_bytes())
    options: dict[str, Any] = {}
    if config.get("pretrained_cfg", config).get("fixed_input_size"):
        options = {"img_size": side} if side else {"dynamic_img_size": True}
    try:
        module = timm.create_model(f"local-dir:{weights.directory}", pretrained=True, **options)
    except Exception as error:  # timm, PyTorch and safetensors each have their own exceptions
        reason = str(error).partition("\n")[0]
        raise ValueError(
            f"timm cannot load the model in {weights.directory} with side={side}: {reason}"
        ) from error
    return module.eval()
