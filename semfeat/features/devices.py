"""Where a network runs, and in which precision."""

import os
from functools import cache

from semfeat.features.weights import require_extra

_PRECISIONS = ("auto", "float32", "bfloat16")


def set_config(*, device: str | None = None, precision: str | None = None) -> None:
    """Choose how networks run in this process, and in the reports and commands that it starts.

    These describe the machine and not a model, so they are not saved. They are held in the
    environment variables ``SEMFEAT_DEVICE`` and ``SEMFEAT_PRECISION``. None changes nothing.

    Parameters
    ----------
    device : str, default=None
        A PyTorch device, such as ``"cpu"``, ``"cuda:1"`` or ``"mps"``. The initial value,
        ``"auto"``, is a GPU if there is one.
    precision : {"auto", "float32", "bfloat16"}, default=None
        The initial value, ``"auto"``, is bfloat16 if the device has instructions for it.

    Examples
    --------
    >>> import semfeat as sf
    >>> sf.set_config(device="cpu", precision="float32")
    >>> sf.set_config(device="auto", precision="auto")
    """
    for name, value in [("SEMFEAT_DEVICE", device), ("SEMFEAT_PRECISION", precision)]:
        if value is not None:
            os.environ[name] = str(value)


def get_device() -> str:
    """Resolve the ``device`` setting.

    Returns
    -------
    str
        The name of an available PyTorch device.
    """
    return _resolve_device(os.environ.get("SEMFEAT_DEVICE") or "auto")


def get_precision(precision: str = "auto") -> str:
    """Resolve a model's precision, or else the ``precision`` setting.

    Parameters
    ----------
    precision : {"auto", "float32", "bfloat16"}, default="auto"
        The model's own value.

    Returns
    -------
    {"float32", "bfloat16"}
        The name of a PyTorch dtype.
    """
    if precision == "auto":
        precision = os.environ.get("SEMFEAT_PRECISION") or "auto"
    if precision not in _PRECISIONS:
        raise ValueError(f"precision must be one of {_PRECISIONS}, not {precision!r}.")
    return _choose_precision(get_device()) if precision == "auto" else precision


@cache
def _resolve_device(name: str) -> str:
    """Replace "auto" with a device, and check that any other name is available."""
    require_extra()
    import torch

    if name == "auto":
        return str(torch.accelerator.current_accelerator(check_available=True) or "cpu")
    try:
        torch.zeros(1, device=name).cpu()
    except Exception as error:  # each of PyTorch's backends has its own exceptions
        reason = str(error).partition("\n")[0]
        raise ValueError(f"device={name!r} (SEMFEAT_DEVICE) is unavailable: {reason}") from error
    return name


@cache
def _choose_precision(device: str) -> str:
    """Return bfloat16 if the hardware has it. Emulated, it is slower than float32."""
    import torch

    if device.startswith("cuda"):
        is_native = torch.cuda.get_device_capability(device) >= (8, 0)
    else:
        is_native = device == "cpu" and torch.cpu.get_capabilities().get("avx512_bf16", False)
    return "bfloat16" if is_native else "float32"
