"""The component tree of an image, built by linear-time flood fill (Nistér and Stewénius, 2008)."""

import numpy as np

from semfeat._utils.compilation import compile_kernel

# A component's columns: sums over its pixels, its threshold, and its parent's row index.
AREA, X, Y, XX, XY, YY, BORDER_COUNT, LEVEL, PARENT = range(9)
_FIRST_CHILD = PARENT  # for a component on the stack: where its children start in `orphans`
_LEVEL_SENTINEL = _VISITED = 256  # above every grey level


@compile_kernel
def build_component_tree(image: np.ndarray, min_area: int) -> np.ndarray:
    """Find the 4-connected components of ``image <= level``, for every level.

    Parameters
    ----------
    image : ndarray of shape (height, width), dtype uint8
        The image.
    min_area : int
        Components with fewer pixels are omitted.

    Returns
    -------
    ndarray of shape (n_components, 9), dtype int64
        One row per component, children before parents. The root's parent is -1.
    """
    uint = np.uint64  # unsigned indices skip numba's wraparound check
    height, width = image.shape
    stride = uint(width + 2)
    padded = np.full((height + 2) * (width + 2), _VISITED, np.int16)
    # `boundary` is a bucket queue of pixels: grey level g occupies bottom[g] to top[g].
    bottom = np.zeros(_LEVEL_SENTINEL + 1, uint)
    for i in range(height):
        for j in range(width):
            padded[(i + 1) * (width + 2) + j + 1] = image[i, j]
            bottom[image[i, j] + 1] += uint(1)
    for g in range(_LEVEL_SENTINEL):
        bottom[g + 1] += bottom[g]
    boundary, top = np.empty(image.size + 1, np.uint32), bottom.copy()

    # The open components, with the lowest level on top.
    stack, depth = np.zeros((_LEVEL_SENTINEL + 2, 9), np.int64), 1
    pixel, level = stride + uint(1), np.int64(image[0, 0])
    stack[0, LEVEL], stack[1, LEVEL], padded[pixel] = _LEVEL_SENTINEL + 1, level, _VISITED
    tree, node_count = np.empty((image.size, 9), np.int64), 0
    orphans, orphan_count = np.empty(image.size, np.int64), 0  # nodes with no parent yet

    while level < _LEVEL_SENTINEL:
        # Queue the unvisited neighbours. If one is lower, open a component there.
        is_lower = False
        for neighbour in (pixel + uint(1), pixel + stride, pixel - uint(1), pixel - stride):
            value = np.int64(padded[neighbour])
            padded[neighbour] = _VISITED
            is_lower = bool(value < level)
            queued, bucket = (pixel, uint(level)) if is_lower else (neighbour, uint(value))
            boundary[top[bucket]] = queued
            top[bucket] += uint(value != _VISITED)  # avoids an unpredictable branch
            if is_lower:
                pixel, level, depth = neighbour, value, depth + 1
                for column in range(LEVEL):
                    stack[depth, column] = 0
                stack[depth, LEVEL], stack[depth, _FIRST_CHILD] = level, orphan_count
                break
        if is_lower:
            continue

        x, y = np.int64(pixel % stride) - 1, np.int64(pixel // stride) - 1
        is_on_border = np.int64((x == 0) | (y == 0) | (x == width - 1) | (y == height - 1))
        moments = (1, x, y, x * x, x * y, y * y, is_on_border)
        for column in range(LEVEL):
            stack[uint(depth), column] += moments[column]

        # Continue from the lowest queued pixel. If its level is higher, the component is complete.
        while level < _LEVEL_SENTINEL and top[uint(level)] == bottom[uint(level)]:
            level += 1
        if level > stack[depth, LEVEL]:
            if stack[depth, AREA] >= min_area:
                for column in range(PARENT):
                    tree[node_count, column] = stack[depth, column]
                tree[node_count, PARENT] = -1
                while orphan_count > stack[depth, _FIRST_CHILD]:
                    orphan_count -= 1
                    tree[orphans[orphan_count], PARENT] = node_count
                orphans[orphan_count] = node_count
                orphan_count, node_count = orphan_count + 1, node_count + 1
            if level < stack[depth - 1, LEVEL]:
                stack[depth, LEVEL] = level
            else:  # merge it into the component below it on the stack
                depth -= 1
                for column in range(LEVEL):
                    stack[depth, column] += stack[depth + 1, column]
        if level < _LEVEL_SENTINEL:
            top[uint(level)] -= uint(1)
            pixel = uint(boundary[top[uint(level)]])
    return tree[:node_count]
