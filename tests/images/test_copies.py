import os
import shutil

import cv2
import numpy as np
import pytest
from PIL import Image

from semfeat import load_images, read_image
from semfeat.images import copies
from semfeat.images.copies import copy_groups

EDITS = {
    "mirrored": lambda grey: grey[:, ::-1],
    "rotated and cropped": lambda grey: np.rot90(grey)[12:, :-9],
    "darker": lambda grey: grey * 0.6,
    "brighter, and clipped": lambda grey: grey * 1.4,
    "gamma": lambda grey: 255 * (grey / 255) ** 0.6,
    "cropped all round": lambda grey: grey[18:-18, 24:-24],
    "cropped at a corner, resized back": lambda grey: cv2.resize(grey[15:, :-7], (160, 120)),
    "all at once": lambda grey: cv2.resize(grey[4:-11, :20:-1], (90, 70)) * 0.8,
}


def make_scene(rng, shape=(120, 160)):
    """Make a smooth random image with detail at three scales."""
    layers = [cv2.resize(rng.normal(0, 22, (k, k)), shape[::-1]) for k in (4, 10, 30)]
    return (128 + sum(layers)).clip(0, 255)


def add_noise(values, rng):
    return (values + rng.normal(0, 2, values.shape)).clip(0, 255).astype(np.uint8)


def add_object(background, y, x):
    frame = background.copy()
    frame[y : y + 6, x : x + 6] = 255 * (frame[y, x] < 128)
    return frame


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def test_links_and_reencoded_files_are_copies(tmp_path):
    original, other = load_images("sample")[:2]
    shutil.copy(original, tmp_path / "copy.jpg")
    os.link(tmp_path / "copy.jpg", tmp_path / "link.jpg")
    with Image.open(original) as image:
        image.save(tmp_path / "lossless.png")
        image.save(tmp_path / "worse.jpg", quality=40)
        image.resize((120, 90)).save(tmp_path / "small.webp")
        image.resize((1200, 900)).convert("RGB").save(tmp_path / "large.jpg")
    groups = copy_groups([other, original, read_image(original), *load_images(tmp_path)])
    assert len(groups) == 9 and len(set(groups[1:])) == 1 and groups[0] != groups[1]


@pytest.mark.slow
def test_distinct_images_are_not_copies():
    paths = [*load_images("sample"), *load_images("clutter")]
    assert sorted(copy_groups(paths)) == list(range(320))


def test_fixed_camera_frames_are_not_copies():
    frames = np.repeat([read_image(load_images("clutter")[0])], 30, axis=0)
    for n, frame in enumerate(frames):
        frame[50:53, 7 * n : 7 * n + 3] = 0  # a small defect, at a new position in each frame
    groups = copy_groups([*frames, *[frames[0]] * 20])
    assert len(set(groups[:30])) == 30 and set(groups[30:]) == {groups[0]}


def test_missing_flat_and_empty_inputs(tmp_path):
    flat = [np.full((9, 9), grey, np.uint8) for grey in (0, 255, 0)]
    groups = copy_groups([tmp_path / "a.jpg", tmp_path / "b.jpg", *flat])
    assert groups.tolist() == [0, 1, 2, 3, 2]
    assert copy_groups([]).shape == (0,) and copy_groups(flat[:1]).tolist() == [0]


@pytest.mark.parametrize("edit", EDITS)
def test_edited_copy_joins_its_original(edit, rng):
    originals = [make_scene(rng) for _ in range(12)]
    images = [add_noise(grey, rng) for grey in [*map(EDITS[edit], originals), *originals]]
    assert copy_groups(images).tolist() == [*range(12)] * 2


def test_edits_are_joined_in_any_order(rng):
    originals = [make_scene(rng) for _ in range(6)]
    images = [
        add_noise(edit(grey), rng) for grey in originals for edit in (np.copy, *EDITS.values())
    ]
    order = rng.permutation(len(images))
    groups = copy_groups(images[row] for row in order)
    assert len(set(groups)) == len(set(zip(groups, order // (len(EDITS) + 1), strict=True))) == 6


@pytest.mark.parametrize("copy_count", [9, 20])
@pytest.mark.slow
def test_repeated_noisy_copies_are_joined(copy_count, rng):
    photos = [read_image(path) for path in load_images("clutter")[::30]]
    groups = copy_groups(add_noise(photo, rng) for photo in photos * copy_count)
    assert groups.tolist() == [*range(len(photos))] * copy_count


@pytest.mark.parametrize("is_uniform", [False, True])
@pytest.mark.slow
def test_fixed_camera_frames_join_only_their_copies(is_uniform, rng):
    background = np.full((120, 160), 180.0) if is_uniform else make_scene(rng)
    frames = [add_object(background, y, x) for y in range(10, 110, 20) for x in range(10, 70, 12)]
    groups = copy_groups(add_noise(frame, rng) for frame in frames * 2)
    assert groups[:25].tolist() == [*range(25)]
    # On a uniform background, every frame resembles a crop of the others.
    assert np.mean(groups[25:] == groups[:25]) >= (0.8 if is_uniform else 1)


def test_forms_that_differ_in_one_field_are_not_copies(rng):
    blank = np.full((400, 300), 245, np.uint8)
    for top in range(20, 380, 45):
        cv2.putText(blank, "Field", (15, top + 20), 0, 0.6, 0)
        cv2.rectangle(blank, (90, top), (280, top + 30), 0)
    names = ["Ada Lovelace", "Alan Turing", "Emmy Noether", "Carl Gauss", "Mary Somerville"]
    forms = [cv2.putText(blank.copy(), name, (100, 86), 0, 0.6, 40) for name in names]
    assert copy_groups(add_noise(form, rng) for form in forms * 2).tolist() == [*range(5)] * 2


@pytest.mark.parametrize("orientation", Image.Transpose)
def test_each_orientation_of_a_cropped_copy_joins_its_original(orientation, rng):
    originals = [add_noise(make_scene(rng), rng) for _ in range(6)]
    edited = [Image.fromarray(grey[14:, :-18]).transpose(orientation) for grey in originals]
    assert copy_groups([*originals, *edited]).tolist() == [*range(6)] * 2


@pytest.mark.slow
def test_chain_of_near_matches_is_not_merged(rng):
    panorama = make_scene(rng, (120, 480))
    frames = [add_noise(panorama[:, x : x + 160], rng) for x in range(0, 320, 4)]
    assert copy_groups(frames[:2]).tolist() == [0, 0]
    assert np.bincount(copy_groups(frames)).max() < 30  # none spans the 40 steps to a new view


@pytest.mark.parametrize("kind", ["distinct", "one image", "fixed camera"])
@pytest.mark.slow
def test_comparison_count_is_linear(kind, rng, monkeypatch):
    background = make_scene(rng)
    make_image = {
        "distinct": lambda: make_scene(rng),
        "one image": lambda: background,
        "fixed camera": lambda: add_object(background, *rng.integers(110, size=2)),
    }[kind]
    calls = []
    monkeypatch.setattr(copies, "_is_copy", lambda a, b: calls.append(1) or kind == "one image")
    groups = copy_groups(add_noise(make_image(), rng) for _ in range(300))
    assert len(set(groups)) == (1 if kind == "one image" else 300)
    assert len(calls) <= {"distinct": 10, "one image": 299, "fixed camera": 4 * 300}[kind]


def test_tiny_and_striped_images_join_exact_copies(rng):
    shapes = [(1, 1), (2, 2), (1, 40), (40, 1), (2, 900)] * 4
    images = [rng.integers(0, 256, shape, dtype=np.uint8) for shape in shapes]
    images += [np.tri(2, 30, k, dtype=np.uint8) * 255 for k in range(10, 20)]
    groups = copy_groups(images * 2)
    assert np.array_equal(groups[:30], groups[30:])


@pytest.mark.slow
def test_x_rays_of_different_patients_are_not_copies(real_data):
    paths = load_images(real_data("collections/xrays/images"))[:80]
    assert len(set(copy_groups(paths))) == 80
