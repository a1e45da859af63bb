"""The repeatability of regions and their descriptors under an affine warp (lesson 01)."""

from functools import cache, partial

import cv2
import numpy as np
from ipywidgets import Dropdown, FloatSlider, IntSlider
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy.spatial.distance import cdist

from semfeat import MSER, HarrisAffine, Regions, describe, normalised_patches
from semfeat._utils.types import ImageLike
from semfeat.display.gallery import plot_patches, plot_regions
from semfeat.display.live import Live
from semfeat.display.palette import topic_colour
from semfeat.display.style import create_fixed_axes
from semfeat.features import repeatability as overlap
from semfeat.features.picture import Picture
from semfeat.features.regions import Detector

_MAX_SIDE = 320
_REGION_NAMES = "ABCD"
_TRIAL_WARPS = np.array([[[0.77, 0], [0.22, 1.1]], [[0.6, 0], [-0.2, 0.9]], [[1.3, 0], [0, 1.3]]])


def explore_warp(image: ImageLike, detectors: dict[str, Detector] | None = None) -> Live:
    """Create a widget that warps an image, and tracks four of its regions and their patches.

    Parameters
    ----------
    image : path, ndarray or PIL.Image.Image
        The image.
    detectors : dict of str to Detector, optional
        The detectors to offer, by name. By default, Harris-affine, Harris-Laplace and MSER.

    Returns
    -------
    Live
        The widget.

    Examples
    --------
    >>> list(explore_warp(np.zeros((20, 20), np.uint8), {"MSER": MSER()}).controls)
    ['detector', 'zoom', 'squeeze', 'shear', 'degrees']
    """
    grey = Picture(image, _MAX_SIDE).grey
    choices = detectors or {
        "Harris-affine": HarrisAffine(),
        "Harris-Laplace (circles)": HarrisAffine(max_rounds=0),
        "MSER": MSER(),
    }
    get_tracked = cache(lambda name: _select_stable_regions(grey, choices[name]))

    def plot_selection(
        detector: str, zoom: float, squeeze: float, shear: float, degrees: int
    ) -> Figure:
        matrix = cv2.getRotationMatrix2D((0, 0), degrees, zoom)[:, :2] @ [[squeeze, 0], [shear, 1]]
        return plot_warp(grey, matrix, choices[detector], get_tracked(detector))

    create_slider = partial(FloatSlider, step=0.05, continuous_update=False)
    return Live(
        plot_selection,
        detector=Dropdown(options=list(choices), description="detector"),
        zoom=create_slider(1.1, min=0.6, max=1.6, description="zoom"),
        squeeze=create_slider(0.7, min=0.4, max=1, description="squeeze"),
        shear=create_slider(0.2, min=-0.6, max=0.6, description="shear"),
        degrees=IntSlider(0, -180, 180, 5, description="rotate (°)", continuous_update=False),
    )


def plot_warp(grey: np.ndarray, matrix: np.ndarray, detector: Detector, tracked: Regions) -> Figure:
    """Plot an image before and after a warp, with the patches of the tracked regions.

    Parameters
    ----------
    grey : ndarray of shape (height, width), dtype uint8
        The image.
    matrix : ndarray of shape (2, 2)
        The linear map.
    detector : Detector
        The detector, which is run on both images.
    tracked : Regions
        Regions of the original. The first four are matched in the warped image.

    Returns
    -------
    Figure
        The figure.
    """
    warped, homography = warp_image(grey, matrix)
    before, after, tracked = detector.detect(grey), detector.detect(warped), tracked[:4]
    share = overlap.repeatability(before, after, homography, grey.shape, warped.shape)
    nearest, errors = _match_regions(overlap.warp_regions(tracked, homography), after)
    matched = np.flatnonzero(errors < overlap.MAX_ERROR)
    matches = after[nearest[matched]]

    boxes = (0.005, 0.02, 0.373, 0.85), (0.388, 0.02, 0.373, 0.85), (0.771, 0.02, 0.224, 0.85)
    figure, (left, middle, right) = create_fixed_axes((9, 3.2), *boxes)
    _draw_tracked(left, grey, tracked, np.arange(len(tracked)), f"Original: {len(before)} regions")
    title = f"Warped: {len(after)} regions, {share:.0%} repeated"
    _draw_tracked(middle, warped, matches, matched, title)

    rows = [patch[None] for patch in normalised_patches(grey, tracked, 48)]
    labels = [f"{name}: lost" for name in _REGION_NAMES[: len(tracked)]]
    distances = np.linalg.norm(describe(grey, tracked[matched]) - describe(warped, matches), axis=1)
    patches = normalised_patches(warped, matches, 48)
    for i, patch, d in zip(matched, patches, distances, strict=True):
        rows[i], labels[i] = np.stack([rows[i][0], patch]), f"{_REGION_NAMES[i]}: {d:.2f}"
    plot_patches(rows, labels, ax=right)
    right.set_title("SIFT distance, and the patch\nbefore and after", fontsize=9, loc="right")
    right.set(xlim=(-0.5, 99.5), anchor="E")
    return figure


def warp_image(grey: np.ndarray, matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Apply a linear map to an image, about its centre.

    Parameters
    ----------
    grey : ndarray of shape (height, width), dtype uint8
        The image.
    matrix : ndarray of shape (2, 2)
        The linear map of (x, y).

    Returns
    -------
    tuple of ndarray
        The warped image, of the same shape and padded with the mean grey, and the 3 × 3 homography
        from the original to it.

    Examples
    --------
    >>> warp_image(np.zeros((5, 5), np.uint8), 2 * np.eye(2))[1] @ [3, 2, 1]
    array([4., 2., 1.])
    """
    centre, homography = (np.array(grey.shape[::-1]) - 1) / 2, np.eye(3)
    homography[:2, :2], homography[:2, 2] = matrix, centre - matrix @ centre
    warped = cv2.warpAffine(grey, homography[:2], grey.shape[::-1], borderValue=[grey.mean()])
    return warped, homography


def _match_regions(expected: Regions, detected: Regions) -> tuple[np.ndarray, np.ndarray]:
    """Return the index of each expected region's best detected match, and their overlap error."""
    i, j = np.nonzero(cdist(expected.centres, detected.centres) < expected.radii[:, None] / 2)
    errors = np.ones((len(expected), max(1, len(detected))))
    errors[i, j] = overlap.compute_overlap_errors(expected[i], detected[j])
    return errors.argmin(axis=1), errors.min(axis=1)


def _select_stable_regions(grey: np.ndarray, detector: Detector) -> Regions:
    """Return disjoint, preferably large regions, in order of overlap error under trial warps."""
    regions = detector.detect(grey)
    is_small = regions.radii < max(grey.shape) / 50
    regions = regions[np.argsort(is_small, kind="stable")[: max(np.sum(~is_small), 12)][:100]]
    errors = sum(
        _match_regions(overlap.warp_regions(regions, homography), detector.detect(warped))[1]
        for warped, homography in map(partial(warp_image, grey), _TRIAL_WARPS)
    )
    is_disjoint = cdist(regions.centres, regions.centres) > regions.radii + regions.radii[:, None]
    selected: list[int] = []
    for index in np.argsort(errors, kind="stable").tolist():
        if is_disjoint[index, selected].all():
            selected.append(index)
    return regions[selected]


def _draw_tracked(
    ax: Axes, grey: np.ndarray, regions: Regions, indices: np.ndarray, title: str
) -> None:
    """Draw regions with the letters and colours that ``indices`` select."""
    hues = np.array([1, 4, 6, 3])[indices]  # the palette's most visible colours on photographs
    plot_regions(grey, regions, hues, title, legend=False, ax=ax, linewidth=2.2)
    tops = regions.centres - np.linalg.norm(regions.frames, axis=2) * [0, 1]
    for i, hue, (x, y) in zip(indices, hues, tops, strict=True):
        box = {"color": topic_colour(hue), "pad": 1}
        ax.text(x, y - 3, _REGION_NAMES[i], ha="center", va="bottom", bbox=box, clip_on=True)
