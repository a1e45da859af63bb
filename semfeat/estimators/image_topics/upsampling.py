"""Topics that follow edges: a bilateral filter, and joint bilateral upsampling (Kopf et al.)."""

import cv2
import numpy as np

from semfeat._utils.compilation import compile_kernel

_SMOOTHING_RADIUS, _UPSAMPLING_RADIUS = 3, 2  # cells
_COLOUR_SCALE = 25.0  # the RGB distance at which a cell's vote counts a quarter
_BLOCK_ROWS = 24  # rows of pixels whose votes fit in the CPU cache


def smooth_topics(probabilities: np.ndarray, rgb: np.ndarray) -> np.ndarray:
    """Average each cell's probabilities with those of nearby cells of a similar colour.

    A network's patch beside an object responds to that object. This removes the resulting halo.

    Parameters
    ----------
    probabilities : ndarray of shape (n_rows, n_columns, n_topics)
        The probability of each topic in each cell of a grid that covers the image.
    rgb : ndarray of shape (height, width, 3), dtype uint8
        The image, at any size.

    Returns
    -------
    ndarray of shape (n_rows, n_columns, n_topics)
        The smoothed probabilities.
    """
    return _filter_cells(probabilities, _average_colours(rgb, probabilities))


def upsample_topics(probabilities: np.ndarray, rgb: np.ndarray) -> np.ndarray:
    """Give each pixel the topic that is most probable in nearby cells of a similar colour.

    Parameters
    ----------
    probabilities : ndarray of shape (n_rows, n_columns, n_topics)
        The probability of each topic in each cell of a grid that covers the image.
    rgb : ndarray of shape (height, width, 3), dtype uint8
        The image, at any size.

    Returns
    -------
    ndarray of shape (height, width), dtype uint8
        The topic of each pixel.
    """
    # Averaging over about a quarter of a cell keeps noise from making the boundaries ragged.
    window = 2 * round(max(rgb.shape[:2]) / max(probabilities.shape[:2]) / 8) + 1
    guide, colours = cv2.blur(rgb, (window, window)), _average_colours(rgb, probabilities)
    return _label_pixels(probabilities, probabilities.argmax(axis=2), colours, guide)


def _average_colours(rgb: np.ndarray, grid: np.ndarray) -> np.ndarray:
    """Return the mean colour of each cell of ``grid``."""
    return cv2.resize(rgb, grid.shape[1::-1], interpolation=cv2.INTER_AREA).astype(np.float32)


@compile_kernel
def _compare_colours(a: np.ndarray, b: np.ndarray) -> float:
    """Return a weight that is 1 for equal colours, and never quite 0."""
    squared_distance = (a[0] - b[0]) ** 2 + (a[1] - b[1]) ** 2 + (a[2] - b[2]) ** 2
    return (np.float32(_COLOUR_SCALE**2) / (np.float32(_COLOUR_SCALE**2) + squared_distance)) ** 2


@compile_kernel
def _filter_cells(probabilities: np.ndarray, colours: np.ndarray) -> np.ndarray:
    """Apply the bilateral filter of ``smooth_topics``."""
    row_count, column_count, topic_count = probabilities.shape
    sums, radius = np.zeros_like(probabilities), _SMOOTHING_RADIUS
    for row, column in np.ndindex(row_count, column_count):
        for i in range(max(row - radius, 0), min(row + radius + 1, row_count)):
            for j in range(max(column - radius, 0), min(column + radius + 1, column_count)):
                weight = _compare_colours(colours[row, column], colours[i, j])
                for z in range(topic_count):
                    sums[row, column, z] += weight * probabilities[i, j, z]
        sums[row, column] /= sums[row, column].sum()
    return sums


@compile_kernel
def _label_pixels(
    probabilities: np.ndarray, best_topics: np.ndarray, colours: np.ndarray, guide: np.ndarray
) -> np.ndarray:
    """Label the pixels in blocks, each of which lies between the centres of four cells."""
    (row_count, column_count), (height, width) = best_topics.shape, guide.shape[:2]
    labels, radius = np.empty((height, width), np.uint8), _UPSAMPLING_RADIUS
    y_step, x_step = row_count / height, column_count / width  # cells in a pixel
    for row, column in np.ndindex(row_count + 1, column_count + 1):
        top, bottom = max(row - radius, 0), min(row + radius, row_count)
        left, right = max(column - radius, 0), min(column + radius, column_count)
        y0, y1 = max(round((row - 0.5) / y_step), 0), min(round((row + 0.5) / y_step), height)
        x0, x1 = max(round((column - 0.5) / x_step), 0), min(round((column + 0.5) / x_step), width)
        candidates = np.unique(best_topics[top:bottom, left:right])
        labels[y0:y1, x0:x1] = candidates[0]
        if len(candidates) == 1:  # as it is in most blocks
            continue
        window = slice(top, bottom), slice(left, right)
        for start in range(y0, y1, _BLOCK_ROWS):
            stop = min(start + _BLOCK_ROWS, y1)
            ys = (np.arange(start, stop) + 0.5) * y_step - 0.5 - top
            xs = (np.arange(x0, x1) + 0.5) * x_step - 0.5 - left
            votes = _sum_votes(
                probabilities[window], candidates, colours[window], guide[start:stop, x0:x1], ys, xs
            )
            for y, x in np.ndindex(len(ys), len(xs)):
                pixel, best = y * len(xs) + x, 0
                for k in range(1, len(candidates)):
                    best = k if votes[k, pixel] > votes[best, pixel] else best
                labels[start + y, x0 + x] = candidates[best]
    return labels


@compile_kernel
def _sum_votes(
    probabilities: np.ndarray,
    candidates: np.ndarray,
    colours: np.ndarray,
    guide: np.ndarray,
    ys: np.ndarray,
    xs: np.ndarray,
) -> np.ndarray:
    """Return the cells' (n_candidates, n_pixels) votes. ``ys`` and ``xs`` are in cell units."""
    count = len(ys) * len(xs)
    points = np.empty((5, count), np.float32)  # R, G, B, y and x in rows, so that loops vectorise
    for y, x in np.ndindex(len(ys), len(xs)):
        p = y * len(xs) + x
        points[0, p], points[1, p], points[2, p] = guide[y, x, 0], guide[y, x, 1], guide[y, x, 2]
        points[3, p], points[4, p] = ys[y], xs[x]
    votes, weights = np.zeros((len(candidates), count), np.float32), np.empty(count, np.float32)
    for i, j in np.ndindex(colours.shape[:2]):
        colour = colours[i, j, 0], colours[i, j, 1], colours[i, j, 2]
        for p in range(count):
            dy, dx = points[3, p] - np.float32(i), points[4, p] - np.float32(j)
            nearness = max(np.float32(_UPSAMPLING_RADIUS**2) - dy * dy - dx * dx, np.float32(0))
            similarity = _compare_colours((points[0, p], points[1, p], points[2, p]), colour)
            weights[p] = nearness * nearness * similarity
        for k, topic in enumerate(candidates):
            probability = probabilities[i, j, topic]
            for p in range(count):
                votes[k, p] += weights[p] * probability
    return votes
