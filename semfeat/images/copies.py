"""Detect copies of an image, so that a split can keep them on the same side."""

from collections.abc import Iterable, Iterator
from itertools import islice, product, starmap

import cv2
import numpy as np
import pandas as pd
from numpy.polynomial.chebyshev import chebvander
from scipy.cluster.hierarchy import DisjointSet

from semfeat._utils.cache import hash_content
from semfeat._utils.compilation import compile_kernel
from semfeat._utils.errors import ImageError
from semfeat._utils.progress import track_progress
from semfeat._utils.threads import limit_threads
from semfeat._utils.types import ImageLike
from semfeat.images.reading import read_reduced

_SIDE = 64  # of the square thumbnails, in which coordinates run from 0 to 1
_MIN_SIMILARITY = 0.8  # the cosine between two signatures that makes a candidate pair
_UNCROPPED_BONUS = 0.03  # added to a cosine, so that a near tie is resolved as no crop
_MAX_CANDIDATES = 2  # per image, that are verified by alignment
_MAX_ORIENTATIONS = 2  # per candidate, of the eight
# Nine crops along one axis, as start and length. The first is the whole axis.
_CROPS = np.array([(a, 1 - a - b) for a, b in product((0, 0.07, 0.14), repeat=2)])


def copy_groups(images: Iterable[ImageLike]) -> np.ndarray:
    """Assign one integer to each image and its copies, for use as a splitter's ``groups``.

    A copy can be re-encoded, resized, cropped, darkened, brightened, flipped or rotated by a
    multiple of 90 degrees.

    Parameters
    ----------
    images : iterable of path, ndarray or PIL.Image.Image
        The images, at any size. An unreadable file is a copy of no other.

    Returns
    -------
    ndarray of shape (n_images,)
        Integers from 0, in order of first appearance.

    Examples
    --------
    >>> first, second = np.random.default_rng(0).integers(256, size=(2, 24, 32), dtype=np.uint8)
    >>> copy_groups([first, second, np.rot90(first)]).tolist()
    [0, 1, 0]
    """

    def make_thumbnail_or_noise(index: int, image: ImageLike) -> np.ndarray:
        try:
            return make_copy_thumbnail(image)
        except ImageError:
            return np.random.default_rng(index).integers(256, size=(_SIDE, _SIDE), dtype=np.uint8)

    return cluster_thumbnails(starmap(make_thumbnail_or_noise, enumerate(images)))


def make_copy_thumbnail(image: ImageLike) -> np.ndarray:
    """Make the thumbnail that represents an image in copy detection.

    Parameters
    ----------
    image : path, ndarray or PIL.Image.Image
        The image.

    Returns
    -------
    ndarray of shape (64, 64), dtype uint8
        The grey thumbnail.
    """
    centres = (np.arange(_SIDE) + 0.5) / _SIDE
    thumbnail = _resample(read_reduced(image, 10 * _SIDE)[0], [centres] * 2, [0.55] * 2)
    return np.rint(thumbnail).astype(np.uint8)


@limit_threads()
def cluster_thumbnails(thumbnails: Iterable[np.ndarray]) -> np.ndarray:
    """Compute ``copy_groups`` from thumbnails.

    Parameters
    ----------
    thumbnails : iterable of ndarray of shape (64, 64)
        Each image's ``make_copy_thumbnail``.

    Returns
    -------
    ndarray of shape (n_images,)
        An integer that is equal for copies of one image.
    """
    thumbnails = list(thumbnails)
    inverse = pd.factorize(pd.Series([*map(hash_content, thumbnails)]))[0].tolist()
    unique = list(dict(zip(inverse, thumbnails, strict=True)).values())
    sets = DisjointSet(range(len(unique)))
    all_candidates = track_progress(_find_candidates(unique) if unique else [], len(unique))
    for index, candidates in enumerate(all_candidates):
        # Sets are compared by their roots, so that a chain of near matches cannot merge them.
        roots = dict.fromkeys(sets[candidate] for candidate in candidates)
        for root in islice((root for root in roots if root != sets[index]), _MAX_CANDIDATES):
            if _is_copy(unique[sets[index]], unique[root]):
                sets.merge(index, root)
    return pd.factorize(np.array([sets[index] for index in inverse]))[0]


def _make_sampling_matrix(positions: np.ndarray, sigma: float, size: int = _SIDE) -> np.ndarray:
    """Build Gaussian weights that sample ``size`` pixels; ``sigma`` is in thumbnail pixels."""
    offsets = np.arange(size, dtype="f") - (positions * size - 0.5).astype("f")[:, None]
    weights = np.exp(-0.5 * np.minimum((offsets / max(float(sigma) * size / _SIDE, 0.5)) ** 2, 40))
    return weights / weights.sum(axis=1, keepdims=True)


def _resample(grey: np.ndarray, axes: Iterable[np.ndarray], sigmas: Iterable[float]) -> np.ndarray:
    """Sample an image on the lattice of the y and x coordinates in ``axes``."""
    rows, columns = map(_make_sampling_matrix, axes, sigmas, grey.shape)
    return rows @ grey.astype("f") @ columns.T


def _apply_high_pass(values: np.ndarray) -> np.ndarray:
    """Subtract the 9 × 9 local mean."""
    return values - cv2.blur(values.astype("f"), (9, 9))


def _list_orientations(squares: np.ndarray) -> list[np.ndarray]:
    """List the eight rotations and reflections of the last two axes, identity first."""
    transposes, steps = (squares, squares.swapaxes(-1, -2)), (1, -1)
    return [array[..., ::dy, ::dx] for array, dy, dx in product(transposes, steps, steps)]


_POOLING = np.array(
    [_make_sampling_matrix(start + n * np.linspace(0.08, 0.92, 9), 2.8 * n) for start, n in _CROPS]
)
_POOLING[:, [0, -1]] *= 0.4  # an inexact crop changes the border samples most
# The permutation that each orientation applies to a signature's entries.
_PERMUTATIONS = np.reshape(_list_orientations(np.arange(81).reshape(9, 9)), (8, 81))


def _compute_signatures(thumbnail: np.ndarray) -> np.ndarray:
    """Describe each of 81 crops by a unit vector of 9 × 9 contrast-normalised samples."""
    detail = _apply_high_pass(thumbnail)
    detail /= cv2.blur(np.abs(detail), (9, 9)) + 5
    samples = np.tensordot(_POOLING @ detail, _POOLING, (2, 2)).swapaxes(1, 2).reshape(81, 81)
    return samples / (np.linalg.norm(samples, axis=1, keepdims=True) + 1e-3)


def _find_candidates(thumbnails: list[np.ndarray]) -> Iterator[list[int]]:
    """Yield, for each thumbnail, the indices of those that resemble a crop of it, best first.

    This is locality-sensitive hashing by random hyperplanes. Copies agree in most bits, so they
    are adjacent in the sorted order of at least one of the 16 hash codes.
    """
    hyperplanes = np.random.default_rng(0).standard_normal((81, 32 * 16), dtype=np.float32)

    def compute_codes(signatures: np.ndarray) -> np.ndarray:
        projections = signatures @ hyperplanes
        tie_breakers = projections[..., ::32].astype(float) / 16
        return np.packbits(projections > 0, axis=-1).view(">u4") + tie_breakers

    rows = (_compute_signatures(pixels)[0, _PERMUTATIONS] for pixels in thumbnails)
    uncropped = np.fromiter(rows, (np.float32, (8, 81)), len(thumbnails))  # a list would double it
    codes = np.vstack([*map(compute_codes, uncropped)]).T.copy()
    orders = np.argsort(codes, kind="stable")
    codes.sort()
    index = uncropped.reshape(-1, 81), codes, orders
    for signatures in map(_compute_signatures, thumbnails):
        yield [
            row // 8 for _, row in _find_neighbours(signatures, compute_codes(signatures), *index)
        ]


@compile_kernel
def _find_neighbours(
    queries: np.ndarray,
    query_codes: np.ndarray,
    signatures: np.ndarray,
    sorted_codes: np.ndarray,
    orders: np.ndarray,
) -> list[tuple[np.float32, int]]:
    """List (-similarity, row) for the similar signatures whose codes sort next to a query's."""
    similarities: dict[int, np.float32] = {}
    for table in range(len(sorted_codes)):
        for crop, middle in enumerate(np.searchsorted(sorted_codes[table], query_codes[:, table])):
            for rank in range(max(middle - 5, 0), min(middle + 5, len(signatures))):
                row, cosine = orders[table, rank], np.float32(_UNCROPPED_BONUS * (crop == 0))
                for k in range(queries.shape[1]):
                    cosine += queries[crop, k] * signatures[row, k]
                if cosine > _MIN_SIMILARITY and (
                    row not in similarities or cosine > similarities[row]
                ):
                    similarities[row] = cosine
    return sorted([(-cosine, row) for row, cosine in similarities.items()])


def _is_copy(first: np.ndarray, second: np.ndarray) -> bool:
    """Return whether two thumbnails match in one of their most similar relative orientations."""
    oriented = _compute_signatures(first)[:, _PERMUTATIONS].swapaxes(0, 1)
    similarities = oriented @ _compute_signatures(second).T  # (orientation, crop, crop)
    similarities[:, 0, 0] += _UNCROPPED_BONUS
    maxima = similarities.max(axis=(1, 2))
    for n in np.argsort(-maxima, kind="stable")[:_MAX_ORIENTATIONS]:
        crops = _CROPS[np.array(np.unravel_index(similarities[n].argmax(), (9, 9, 9, 9)))]
        # The crops of the first thumbnail are in its stored orientation, so reorient them.
        crops[:2] = crops[1::-1] if n & 4 else crops[:2]
        crops[:2, 0] = np.where([n & 2, n & 1], 1 - crops[:2].sum(axis=1), crops[:2, 0])
        if maxima[n] > _MIN_SIMILARITY and _is_aligned(_list_orientations(first)[n], second, crops):
            return True
    return False


def _is_aligned(first: np.ndarray, second: np.ndarray, crops: np.ndarray) -> bool:
    """Refine matching ``crops``, fitting a tone curve and a blur too, and test the residual."""
    scale = crops[:2, 1:] / crops[2:, 1:]  # for y and x: p in second is shift + scale * p in first
    shift = crops[:2, :1] - scale * crops[2:, :1]
    loss = np.inf
    for _ in range(6):  # Gauss-Newton steps, on 48 × 48 samples of the overlap
        motion = np.abs([shift, scale - 1]).max()
        bounds = 0.5 + np.array([-1, 1]) * max(0.485 - 3 * motion, 0.455)  # omit blurred borders
        low, high = np.clip((bounds - shift) / scale, *bounds).T
        y, x = axes = np.linspace(low, high, 48, axis=1)
        source = _resample(first, shift + scale * axes, np.sqrt(scale[:, 0] - 0.3))  # equal blur
        target = _resample(second, axes, np.sqrt(1 / scale[:, 0] - 0.3))
        dy, dx = np.gradient(target, *(high - low) / 47)
        tones = chebvander(cv2.normalize(source, source * 0, -1, 1, cv2.NORM_MINMAX), 4)
        blurs = [cv2.Sobel(source, -1, n, 2 - n, ksize=1) for n in (2, 0)]
        terms = np.array([dy, dx, dy * y[:, None], dx * x, *tones.transpose(2, 0, 1), *blurs], "f")
        terms = terms.reshape(11, -1)
        fit = np.linalg.solve(terms @ terms.T + np.eye(11) / 50, terms @ target.ravel()).astype("f")
        fitted, step = (fit @ terms).reshape(48, 48), 0.9 * fit[:4, None]
        shift = np.clip(shift + scale * step[:2], -0.35, 0.35)
        scale = np.clip(scale * (1 + step[2:]), 0.6, 1.6)
        previous_loss, loss = loss, np.abs(target - fitted).mean()
        if np.abs(step).max() < 0.003 or loss > 0.95 * previous_loss:  # converged or stalled
            break
    error, detail = np.abs(_apply_high_pass(target - fitted)), np.abs(_apply_high_pass(target))
    ranges = [cv2.morphologyEx(v, cv2.MORPH_GRADIENT, np.ones((5, 5))) for v in (source, target)]
    tone_change = np.abs(fitted - source).mean()
    # Edits leave a diffuse residual, largest at edges. A different object leaves a local one.
    tolerance = 1.5 + 5 * error.mean() + (np.minimum(*ranges) + 30) * (0.02 + 0.01 * tone_change)
    is_close = np.mean((error / (cv2.blur(detail, (9, 9)) + 5)) ** 2) < 0.25**2
    # On a uniform background, a translated object is indistinguishable from a crop.
    p, q = _apply_high_pass(first), _apply_high_pass(second)
    is_static = motion < 0.01 or np.vdot(p, q) > 0.97 * np.linalg.norm(p) * np.linalg.norm(q)
    return bool(
        is_close and (error < tolerance).all() and (is_static or np.mean(detail > 1) > 0.45)
    )
