"""Relevance of an image's patches to a vision transformer's pooled vector."""

from collections.abc import Callable

import numpy as np

from semfeat.features.network import Network


def attribute_by_attention(
    network: Network, rgb: np.ndarray, coef: np.ndarray
) -> np.ndarray | None:
    """Compute gradient times input at the values of a network's last attention layer.

    Layer normalisation counts as a constant gain, as in Ali et al. (2022), *XAI for Transformers:
    better explanations through conservative propagation*.

    Parameters
    ----------
    network : Network
        The network.
    rgb : ndarray of shape (height, width, 3), dtype uint8
        The pixels.
    coef : ndarray of shape (n_features,)
        The coefficients of a linear function of the pooled vector.

    Returns
    -------
    ndarray of shape (n_rows, n_columns) or None
        Each patch's contribution. None if the network has no attention over its whole feature map.
    """
    import torch
    from torch.nn import functional

    class LastAttentionMode(torch.overrides.TorchFunctionMode):
        """Record the last attention's values. Unlike a module hook, it is thread-local."""

        values: torch.Tensor | None = None

        def __torch_function__(
            self, function: Callable, types: tuple, args: tuple = (), kwargs: dict | None = None
        ) -> object:
            if function is functional.scaled_dot_product_attention and len(args) > 2:
                self.values = args[2].detach().requires_grad_()
                args = *args[:2], self.values, *args[3:]
            output = function(*args, **kwargs or {})
            if function is functional.layer_norm:
                # Undo the gradient of the division, which would make the relevances sum to 0.
                deviation = args[0].std(-1, keepdim=True).clamp(min=1e-6)
                output = output * (deviation / deviation.detach())
            return output

    pixels = torch.tensor(network.resize_image(rgb)[None], device=network.device)
    with torch.enable_grad():
        with LastAttentionMode() as mode:
            pooled, feature_maps = network.compute_features(pixels)
        values, (rows, columns) = mode.values, feature_maps.shape[1:3]
        if values is None or len(values) > 1 or values.shape[-2] // (rows * columns) != 1:
            return None
        [gradient] = torch.autograd.grad(pooled[0], values, pooled.new_tensor(coef))
    relevance = (gradient * values.detach()).float().sum((0, 1, 3))  # over heads and channels
    return relevance[-rows * columns :].reshape(rows, columns).cpu().numpy()  # no prefix tokens
