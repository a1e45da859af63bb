from pathlib import Path

import numpy as np
import pytest
from sklearn.dummy import DummyClassifier
from sklearn.model_selection import cross_val_score, train_test_split

from semfeat import ImageSet, load_images


def test_indexing_keeps_paths_and_labels_aligned():
    images = ImageSet([f"{n}.jpg" for n in range(6)], [0, 1, 2, 3, np.nan, None])
    assert images[-1] == Path("5.jpg") and images.shape == (6,)
    assert images[4:].labels.tolist() == [None, None]
    assert images[[3, 1]].names == ["3.jpg", "1.jpg"]
    assert images[images.labels == 2].paths == [Path("2.jpg")]
    assert len(images[[]]) == 0
    for subset in train_test_split(images[:4], random_state=0):
        assert [int(path.stem) for path in subset] == subset.labels.tolist()
    assert repr(images[3:]) == "<ImageSet of 3 images: 1 3, 2 unlabelled>"
    with pytest.raises(ValueError, match="2 images, 1 labels"):
        ImageSet(["a.jpg", "b.jpg"], ["cat"])


def test_single_image_and_relative_directory(tmp_path, monkeypatch):
    (tmp_path / "a.jpg").touch()
    monkeypatch.chdir(tmp_path)
    assert load_images("a.jpg").paths == load_images(".").paths == [Path.cwd() / "a.jpg"]


def test_directory_named_like_a_dataset(tmp_path, monkeypatch):
    (tmp_path / "sample").mkdir()
    (tmp_path / "sample/a.jpg").touch()
    monkeypatch.chdir(tmp_path)
    assert len(load_images("./sample")) == len(load_images(Path("sample"))) == 1
    with pytest.warns(UserWarning, match="./sample"):
        assert len(load_images("sample")) == 160


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("caltech", 'no "caltech".*caltech4'),
        ("", 'no ""'),
        ("empty", "no images in empty"),
        (".", "only other files such as header.csv"),
        ("header.csv", "no images in header.csv"),
        ("moved.csv", "None of the images in moved.csv.*a.jpg"),
        ("labels.xlsx", "labels.xlsx.*CSV UTF-8"),
    ],
)
def test_invalid_source_error(tmp_path, monkeypatch, source, message):
    monkeypatch.chdir(tmp_path)
    Path("empty").mkdir()
    Path("labels.xlsx").touch()
    Path("header.csv").write_text("path,label\n")
    Path("moved.csv").write_text("path,label\na.jpg,cat\n")
    with pytest.raises((FileNotFoundError, ValueError), match=message):
        load_images(source)


def test_any_iterable_of_paths(tmp_path):
    (tmp_path / "a.jpg").touch()
    assert load_images(tmp_path.glob("*.jpg")).paths == [tmp_path / "a.jpg"]
    images = ImageSet(iter("ab"), iter("xy"), splits=iter(["val", None]), groups=iter([7, np.nan]))
    assert images.to_frame().shape == (2, 4) and images.groups.tolist() == [7, None]
    with pytest.raises(ValueError, match="not 'Test'"):
        ImageSet(["a.jpg"], splits=["Test"])


def test_integer_labels_work_with_scikit_learn():
    images = ImageSet([f"{n}.jpg" for n in range(17)], [0, 0, 0, 1] * 4 + [None])[:16]
    scores = cross_val_score(DummyClassifier(), images, images.labels, cv=4)
    assert scores.tolist() == [0.75] * 4
    assert np.where(images.labels == 1, images.labels, None)[2:4].tolist() == [None, 1]
    text = ImageSet(["a.jpg"], np.array(["cat"])).labels.copy()
    text[0] = None
    assert text[0] is None


@pytest.mark.parametrize(
    ("source", "option"),
    [
        (".", {"label_column": "sex"}),
        ("sample", {"group_column": "patient"}),
        ("sample", {"exclude": "cat"}),
        ("a.csv", {"class_depth": 1}),
        *((".", {"class_depth": depth}) for depth in (0, -1, 1.5, "2", 2)),
    ],
)
def test_inapplicable_option_raises(tmp_path, monkeypatch, source, option):
    monkeypatch.chdir(tmp_path)
    Path("cat").mkdir()
    Path("cat/a.jpg").touch()
    Path("a.csv").write_text("cat/a.jpg,cat")
    with pytest.raises(ValueError, match=next(iter(option))):
        load_images(source, **option)
