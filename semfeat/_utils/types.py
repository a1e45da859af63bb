"""Type aliases for the values that the public functions take."""

import os
from collections.abc import Iterable

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image
from scipy import sparse

type PathLike = str | os.PathLike[str]
type ImageLike = PathLike | np.ndarray | Image.Image
# What ``load_images`` takes: a data set name, a directory, a label file or image paths.
type ImageSource = PathLike | Iterable[PathLike]
# n(d, w), of shape (n_documents, n_words).
type Counts = np.ndarray | sparse.sparray | sparse.spmatrix
# A class name, or None or NaN for an unlabelled sample.
type Label = str | int | float | bool | None
type Labels = ArrayLike | Iterable[Label]
type Seed = int | np.random.RandomState | None
