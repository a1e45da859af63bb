"""The files of a pretrained timm network: locating, downloading and identifying them."""

import os
import threading
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

from semfeat._utils.cache import hash_content
from semfeat._utils.types import PathLike

DEFAULT_MODEL = "timm/vit_small_patch14_reg4_dinov2.lvd142m"
_FILE_NAMES = ("config.json", "model.safetensors")  # neither can hold code
_download_lock = threading.Lock()  # so that threads share one download


class Weights(NamedTuple):
    """The directory of a timm model, and the SHA-256 of its configuration and its weights."""

    directory: Path
    config_checksum: str
    checksum: str


def find_weights(model: PathLike) -> Weights:
    """Locate a network's files, and download them if they are not on disk.

    Parameters
    ----------
    model : str or path-like
        A directory, or a name on the Hugging Face hub with an optional ``@revision``.

    Returns
    -------
    Weights
        The directory and the checksums.
    """
    with _download_lock:
        directory = Path(model).expanduser().absolute()
        directory = directory if directory.is_dir() else _download_weights(os.fspath(model))
        if not all((directory / name).is_file() for name in _FILE_NAMES):
            names = " and ".join(_FILE_NAMES)
            raise FileNotFoundError(f"{directory} must hold a timm model's {names}.")
        return Weights(directory, *(hash_content(directory / name) for name in _FILE_NAMES))


def require_extra() -> None:
    """Raise an ImportError that names the extra, unless timm is installed."""
    if find_spec("timm") is None:
        raise ImportError(
            'Learned features need an extra. In semfeat\'s directory, run: pip install ".[learned]"'
        )


@cache
def _download_weights(model: str) -> Path:
    """Return the model's directory in the hub's cache. A cached copy needs no connection."""
    require_extra()
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    repository, _, revision = model.removeprefix("hf-hub:").removeprefix("hf_hub:").partition("@")
    try:
        if "/" not in repository:
            from timm.models import get_pretrained_cfg

            hub_id = getattr(get_pretrained_cfg(repository), "hf_hub_id", None)
            repository = hub_id or f"timm/{repository}"
        for name in _FILE_NAMES:
            options: dict[str, Any] = {"revision": revision or None}
            cached = try_to_load_from_cache(repository, name, **options)
            path = (
                cached if isinstance(cached, str) else hf_hub_download(repository, name, **options)
            )
    except Exception as error:  # timm, the hub and its HTTP client each have their own exceptions
        raise OSError(
            f"Could not get the weights {model!r}. Check the name and connect to huggingface.co "
            f"once, or give a directory that holds their {' and '.join(_FILE_NAMES)}."
        ) from error
    return Path(path).parent
