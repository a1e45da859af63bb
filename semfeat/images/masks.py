"""Detection of the segmentation masks among a directory's images."""

import re
from collections import defaultdict
from pathlib import Path

import numpy as np

from semfeat._utils.errors import ImageError
from semfeat.images.layouts import GENERIC_NAME
from semfeat.images.reading import read_image

_MASK_WORDS = "masks?|segs?|segmentation(?:s|class)?|ground.?truth|gt|annotations?|trimaps?|labels?"
_MASK_WORD = re.compile(f"(?<![a-z])(?:{_MASK_WORDS})(?![a-z])")
_SAMPLE_SIZE = 5  # files decoded for each naming scheme
_MIN_UNIFORM_SHARE = 0.9  # of a mask's pixels
_JPEG_TOLERANCE = 16  # grey levels of ringing at the edges of a binary mask


def find_masks(paths: dict[str, Path]) -> set[str]:
    """Find the images that are named as the masks of others, and are piecewise constant.

    Names alone would discard a class such as ``face_mask`` beside ``face``, so a sample of the
    files of each naming scheme is decoded.

    Parameters
    ----------
    paths : dict of str to Path
        Image files, by relative POSIX path.

    Returns
    -------
    set of str
        The keys of the masks.
    """
    schemes: dict[tuple[str, ...], list[str]] = defaultdict(list)
    for name in _match_mask_names(list(paths)):
        *directories, file_name = name.lower().split("/")
        schemes[*filter(_MASK_WORD.search, directories), *_MASK_WORD.findall(file_name)] += [name]
    masks = set()
    for names in schemes.values():
        sample = names[:: len(names) // _SAMPLE_SIZE + 1]
        if np.mean([_is_piecewise_constant(paths[name]) for name in sample]) > 0.5:
            masks.update(names)
    return masks


def _match_mask_names(names: list[str]) -> list[str]:
    """Return the names that differ from another only by a word such as "mask"."""
    stems = {name: name.lower().rpartition(".")[0] for name in names}
    counts = {name: len(_MASK_WORD.findall(stem)) for name, stem in stems.items()}
    keys = {
        name: re.sub(r"[\W_]", "", GENERIC_NAME.sub("", _MASK_WORD.sub("", stem)))
        for name, stem in stems.items()
    }
    min_counts = {keys[name]: counts[name] for name in sorted(names, key=lambda n: -counts[n])}
    file_stems = {stem.rpartition("/")[2] for stem in stems.values()}
    matched = set()
    for name in filter(counts.get, names):
        prefix, *suffixes = _MASK_WORD.split(stems[name].rpartition("/")[2])
        is_paired = counts[name] > min_counts[keys[name]]
        if name.lower().endswith((".jpg", ".jpeg")):  # wine_label.jpg is not a mask
            is_paired = is_paired and "mask" in stems[name]
        elif suffixes and prefix[:-1] in file_stems:  # a_mask.png pairs with a.png anywhere
            is_paired = True
        if is_paired:
            matched.add((name.rpartition("/")[0], counts[name]))
    # A mask whose image was deleted is matched through the masks in its directory.
    return [name for name in names if (name.rpartition("/")[0], counts[name]) in matched]


def _is_piecewise_constant(path: Path) -> bool:
    """Test whether nearly every pixel equals its neighbour, or is near the minimum or maximum."""
    try:
        grey = read_image(path)
    except ImageError:
        return True  # only the name is known
    is_extreme = np.minimum(grey - grey.min(), grey.max() - grey) < _JPEG_TOLERANCE
    return bool(np.mean(is_extreme | (grey == np.roll(grey, 1, axis=1))) > _MIN_UNIFORM_SHARE)
