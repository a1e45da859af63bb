import os
import sys
import unicodedata

import numpy as np
import pytest
from PIL import Image

from semfeat import load_images
from semfeat.images.loading import describe_skipped_file
from semfeat.reports.publishing import publish_report

# Each layout lists its images as "path class"; a dash means unlabelled.
LAYOUTS = {
    "classes": "cat/a.jpg cat, cat/b.JPG cat, dog/a.png dog",
    "flat": "a.jpg -, b.jpg -, c.jpg -",
    "nested": "cat/2020/may/a.jpg cat, cat/b.jpg cat, dog/old/a.jpg dog",
    "loose beside classes": "a.jpg -, cat/a.jpg cat, dog/a.jpg dog",
    "one class": "cat/a.jpg cat, cat/b.jpg cat",
    "one class with a subdirectory": "cat/a.jpg cat, cat/more/b.jpg cat",
    "one class, all deeper": "cat/2020/a.jpg cat",
    "unpacked archive": "cover.jpg -, pets/pets/cat/a.jpg cat, pets/pets/dog/a.jpg dog",
    "splits": "train/cat/a.jpg cat, train/dog/x/a.jpg dog, Test/cat/a.jpg cat, val/dog/a.jpg dog",
    "one split": "train/cat/a.jpg cat, train/dog/a.jpg dog",
    "splits of one class": "train/cat/a.jpg cat, test/cat/a.jpg cat",
    "splits with no classes": "train/a.jpg -, test1/a.jpg -",
    "unlabelled test": "train/cat/a.jpg cat, train/dog/a.jpg dog, test/a.jpg -",
    "splits spelt apart": "Train/Cat/a.jpg Cat, Train/Dog/a.jpg Dog, test/cat/a.jpg Cat",
    "letters": "train/A/a.jpg A, train/a/a.jpg a, test/a/a.jpg a",
    "wrapped splits": "pets/train/cat/a.jpg cat, pets/test/a.jpg -",
    "named splits": "seg_train/seg_train/sea/a.jpg sea, seg_test/seg_test/ice/a.jpg ice",
    "beside splits": "train/cat/a.jpg cat, test/dog/a.jpg dog, docs/a.png -, a.jpg -",
    "splits in classes": "cat/train/a.jpg cat, cat/test/a.jpg cat, dog/train/a.jpg dog",
    "lone test beside classes": "cat/a.jpg cat, dog/a.jpg dog, test/cat/a.jpg cat",
    "lone train beside extras": "train/cat/a.jpg cat, train/dog/a.jpg dog, new/a.jpg -",
    "train as a class": "bus/a.jpg bus, train/a.jpg train, unlabelled/a.jpg -",
    "nested train as a class": "bus/red/a.jpg bus, train/old/a.jpg train, train/new/a.jpg train",
    "train in a split": "train/bus/a.jpg bus, train/train/a.jpg train, test/train/a.jpg train",
    "split words in classes": "steam_train/a.jpg steam_train, test_tube/a.jpg test_tube",
    "images in a split": "train/cat/images/a.jpg cat, train/cup/a.jpg cup, val/images/a.jpg -",
    "a split in itself": "train/cat/a.jpg cat, train/cup/a.jpg cup, test/test/a.jpg -",
    "images as a class": "train/images/a.jpg images, train/text/a.jpg text, test/a.jpg -",
    "only images": "images/a.jpg -, images/b.jpg -",
    "kinds of train": "bus/a.jpg bus, car/a.jpg car, train/old/a.jpg train, train/new/a.jpg train",
    "face masks": "mask/1.png mask, no_mask/1.png no_mask, hat/1.png hat, hat/1_label.jpg hat",
    "odd labels": "NA/a.jpg NA, 007/a.jpg 007, 猫/写真.jpg 猫, a.jpg/b.jpg a.jpg",
}


def create_files(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()


def create_symlink(path, target):
    try:
        path.symlink_to(target, target_is_directory=target.is_dir())
    except OSError:
        pytest.skip("this system does not allow links")


@pytest.mark.filterwarnings("ignore:.*give class_depth")
@pytest.mark.parametrize("layout", LAYOUTS)
def test_layout(tmp_path, layout):
    expected = dict(entry.split() for entry in LAYOUTS[layout].split(","))
    create_files(tmp_path, *expected)
    if layout == "letters" and (tmp_path / "TRAIN").exists():
        pytest.skip("this file system ignores case")
    images = load_images(tmp_path)
    assert images.paths == [tmp_path / name for name in images.names]
    assert dict(zip(images.names, [c or "-" for c in images.labels], strict=True)) == expected


def test_system_files_are_ignored_and_other_files_listed(tmp_path):
    create_files(tmp_path, "my cats/a b.JPEG", "my cats/notes.txt", "my cats/raw.CR2", "scan.pdf")
    create_files(tmp_path, ".DS_Store", "my cats/._a b.JPEG", "my cats/Thumbs.db", "Desktop.ini")
    create_files(tmp_path, "__MACOSX/my cats/a.jpg", "my cats/.ipynb_checkpoints/a-checkpoint.jpg")
    create_files(tmp_path, "out/report.html", "out/metrics.json", "out/overlays/a.png")
    images = load_images(tmp_path)
    assert images.names == ["my cats/a b.JPEG"]
    assert [path.name for path in images.skipped] == ["notes.txt", "raw.CR2", "scan.pdf"]
    assert load_images(tmp_path, pdf=True).names == ["my cats/a b.JPEG", "scan.pdf"]


@pytest.mark.parametrize("output", [".", "cat", "out"])
def test_report_files_are_not_listed(tmp_path, output):
    create_files(
        tmp_path, "photos/cat/a.jpg", "new/report.html", "new/metrics.json", "new/overlays/a.png"
    )
    publish_report(tmp_path / "new", tmp_path / "photos" / output)
    images = load_images(tmp_path / "photos")
    assert images.names == ["cat/a.jpg"] and images.skipped == []


def test_order_and_normalisation_are_platform_independent(tmp_path):
    decomposed = unicodedata.normalize("NFD", "café")
    create_files(tmp_path, f"train/{decomposed}/a.jpg", "train/caff/a.jpg", "test/café/b.jpg")
    create_files(tmp_path, "test/café/C.jpg")
    images = load_images(tmp_path)
    expected = ["test/café/C.jpg", "test/café/b.jpg", "train/caff/a.jpg", "train/café/a.jpg"]
    assert images.names == expected and set(images.labels) == {"café", "caff"}
    assert all(path.exists() for path in images)


def test_symlinks_are_followed_without_cycles(tmp_path):
    root = tmp_path / "photos"
    create_files(tmp_path, "photos/cat/a.jpg", "elsewhere/b.jpg", "private/c.jpg")
    create_symlink(root / "dog", tmp_path / "elsewhere")
    create_symlink(root / "alias", root / "cat")
    create_symlink(root / "cat/loop", root)
    create_symlink(root / "cat/up", tmp_path)
    create_symlink(root / "cat/gone.jpg", tmp_path / "gone.jpg")
    create_symlink(root / "cat/self", root / "cat/self")
    assert load_images(root).names == ["cat/a.jpg", "cat/gone.jpg", "dog/b.jpg"]


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such names")
def test_undecodable_name_is_printable(tmp_path):
    create_files(tmp_path, os.fsdecode(b"caf\xe9/a.jpg"))
    images = load_images(tmp_path)
    assert images.names[0].encode().startswith(b"caf") and images[0].exists()


def test_unreadable_directory_is_skipped(tmp_path, monkeypatch):
    create_files(tmp_path, "cat/a.jpg", "closed/a.jpg")
    listdir = os.listdir

    def list_unless_closed(directory):
        if directory.name == "closed":
            raise PermissionError
        return listdir(directory)

    monkeypatch.setattr(os, "listdir", list_unless_closed)
    assert load_images(tmp_path).skipped == [tmp_path / "closed"]
    assert "without read permission" in describe_skipped_file(tmp_path / "closed")


@pytest.mark.parametrize(
    "layout",
    [
        "Training/cat/a.jpg train, valid/cat/a.jpg val, test1/a.jpg test, a.jpg -",
        "my_test/seg_train/sea/a.jpg train, my_test/seg_test/sea/a.jpg test",
        "eval/train/cat/a.jpg train, eval/eval/cat/a.jpg val",
        "cat/train/a.jpg train, cat/test/a.jpg test, dog/train/a.jpg train",
        "train/train/a.jpg train, train/bus/a.jpg train, test/train/a.jpg test",
        "cat/a.jpg -, dog/a.jpg -, test/cat/a.jpg test",
        "bus/a.jpg -, train/a.jpg -, test_tube/a.jpg -",
    ],
)
def test_splits(tmp_path, layout):
    expected = dict(entry.split() for entry in layout.split(","))
    create_files(tmp_path, *expected)
    images = load_images(tmp_path)
    assert dict(zip(images.names, [s or "-" for s in images.splits], strict=True)) == expected


@pytest.mark.parametrize(
    ("image", "mask"),
    [
        ("*/a (1).png", "*/a (1)_mask.png"),
        ("*/a (1).png", "*/a (1)_mask_1.png"),
        ("*/image_1.jpg", "*/mask_1.jpg"),
        ("images/*/a.jpg", "segmentations/*/a.png"),
        ("*/images/a.jpg", "*/Masks/a.jpg"),
        ("JPEGImages/*/a.jpg", "SegmentationClass/*/a.png"),
        ("test/*/000.png", "ground_truth/*/000_mask.png"),
        ("seg_data/img/*/a.tif", "seg_data/gt/*/a.tif"),
    ],
)
def test_masks_are_skipped(tmp_path, image, mask):
    create_files(
        tmp_path, *(name.replace("*", c) for name in (image, mask) for c in ("cat", "cup"))
    )
    images = load_images(tmp_path)
    assert images.labels.tolist() == ["cat", "cup"]
    assert images.skipped == [tmp_path / mask.replace("*", c) for c in ("cat", "cup")]
    assert "a mask" in describe_skipped_file(images.skipped[0])


def test_orphan_mask_creates_no_class(tmp_path):
    create_files(tmp_path, "images/cat/a.jpg", "masks/cat/a.png", "masks/cat/b.png")
    assert load_images(tmp_path).labels.tolist() == ["cat"]


@pytest.mark.parametrize(
    ("top", "siblings"),
    [("pets", ["pets/a.jpg"]), ("images", ["docs/a.png"]), ("train", ["a/a.jpg", "b/a.jpg"])],
)
def test_possible_class_directories_warn(tmp_path, top, siblings):
    create_files(tmp_path, f"{top}/cat/a.jpg", f"{top}/dog/a.jpg", *siblings)
    with pytest.warns(UserWarning, match=f"directories in {top} are one class.*class_depth"):
        load_images(tmp_path)


def test_unlabelled_directory_warns_and_options_resolve_it(tmp_path):
    create_files(
        tmp_path, "bus/a.jpg", "train/old/a.jpg", "train/new/a.jpg", "train/new/a_Thumb.JPG"
    )
    with pytest.warns(UserWarning, match="images of bus have no label.*class_depth"):
        load_images(tmp_path)
    images = load_images(tmp_path, class_depth=1, exclude="*_thumb.jpg")
    assert images.labels.tolist() == ["bus", "train", "train"] and not any(images.splits)
    images = load_images(tmp_path, class_depth=2, exclude=["bus/", "new/a.jpg"])
    assert images.labels.tolist() == ["new", "old"] and set(images.splits) == {"train"}


@pytest.mark.parametrize(
    ("image", "other"),
    [("face/*.jpg", "face_mask/*.jpg"), ("bare/*.png", "covered/*_Mask.png")],
)
@pytest.mark.parametrize("content", ["photograph", "product", "binary", "instances"])
def test_content_distinguishes_masks_from_photographs(tmp_path, image, other, content):
    photograph = np.asarray(Image.open(load_images("caltech-mini")[0]).resize((96, 96)))
    y, x = np.indices((96, 96))
    disc = np.hypot(x - 48, y - 48) < 30
    pixels = {
        "photograph": photograph,
        "product": np.where(disc[..., None], np.atleast_3d(photograph), 255).squeeze(),
        "binary": disc * 255,
        "instances": (x // 32 + y // 32 * 3) * 25,
    }[content]
    for index in "012":
        for name, array in (image, photograph), (other, pixels):
            path = tmp_path / name.replace("*", index)
            path.parent.mkdir(exist_ok=True)
            Image.fromarray(np.uint8(array)).save(path)
    images = load_images(tmp_path)
    expected = (6, 0) if content in ("photograph", "product") else (3, 3)
    assert (len(images), len(images.skipped)) == expected
