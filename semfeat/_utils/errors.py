"""The exception for unreadable images, which the parallel map collects."""

import os
from collections.abc import Iterable
from pathlib import Path


class ImageError(ValueError):
    """One or more images cannot be read.

    Parameters
    ----------
    message : str
        Names each file and the cause.
    paths : iterable of path-like, default=()
        The files, which the attribute ``paths`` lists.

    Examples
    --------
    >>> import semfeat as sf
    >>> try:
    ...     sf.read_image("missing.jpg")
    ... except sf.ImageError as error:
    ...     print(error.paths[0])
    missing.jpg
    """

    def __init__(self, message: str, paths: Iterable[str | os.PathLike[str]] = ()) -> None:
        super().__init__(message)
        self.paths = [Path(path) for path in paths]
