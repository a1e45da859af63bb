import shutil

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import semfeat as sf
from semfeat.tasks import experiments as ex

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def frame():
    images = sf.load_images("sample")[::2]
    return pd.DataFrame({"path": images.paths, "label": images.labels})


def make_small_words(**parameters):
    return sf.VisualWords(n_words=[20, 10], n_jobs=1, **parameters)


def get_paths(draw, rows):
    return set(draw.table["path"].iloc[rows])


def test_each_seed_samples_images_split_and_vocabulary(frame):
    first, second = ex.make_draws(frame, make_small_words(), 2, per_class=12, n_train=3, n_test=5)
    for draw in (first, second):
        assert draw.table["label"].value_counts().tolist() == [12] * 4
        assert np.unique(draw.labels[draw.train], return_counts=True)[1].tolist() == [3] * 4
        assert np.unique(draw.labels[draw.test], return_counts=True)[1].tolist() == [5] * 4
        assert not get_paths(draw, draw.train) & get_paths(draw, draw.test)
        assert [path.parent.name for path in draw.images] == draw.labels.tolist()
        assert draw.words.random_state == draw.seed
    assert set(first.images) != set(second.images)


def test_draws_are_independent_of_words_and_n_seeds(frame):
    one = ex.make_draws(frame, make_small_words(), 2, per_class=9)[1]
    other = ex.make_draws(
        frame, make_small_words(root=False), 3, per_class=9, prepare=sf.read_image
    )[1]
    pd.testing.assert_frame_equal(one.table, other.table)
    assert (one.train.tolist(), one.test.tolist()) == (other.train.tolist(), other.test.tolist())
    np.testing.assert_array_equal(other.images[5], sf.read_image(one.images[5]))


def test_duplicates_share_a_split(tmp_path):
    images = sf.load_images("sample")[:80:4]
    for n, (path, label) in enumerate(zip(images, images.labels, strict=True)):
        (tmp_path / label).mkdir(exist_ok=True)
        shutil.copy(path, tmp_path / label / f"{n}-same.jpg")
        shutil.copy(path, tmp_path / label / f"{n}-again.jpg")
        Image.open(path).resize((200, 150)).save(tmp_path / label / f"{n}-smaller.png")
    for draw in ex.make_draws(tmp_path, n_seeds=5):
        origin = np.array([path.name.split("-")[0] for path in draw.images])
        assert len(draw.train) == 20 and len(draw.test) >= 20
        assert not set(origin[draw.train]) & set(origin[draw.test])


def test_groups_linked_by_duplicate_share_a_split(frame):
    frame = frame.assign(group=[f"page {row // 2}" if row < 60 else None for row in range(80)])
    copy = frame.iloc[[0]].assign(group="page 1")
    frame = pd.concat([frame, copy])
    page_by_path = dict(zip(frame["path"], frame["group"].replace("page 1", "page 0"), strict=True))
    for draw in ex.make_draws(frame, n_seeds=8):
        train, test = (
            {page_by_path[p] for p in get_paths(draw, rows)} for rows in (draw.train, draw.test)
        )
        assert all(pd.isna(page) for page in train & test)
        assert draw.table["group"].nunique() == 29 + 20  # each ungrouped row is one group


def test_unlabelled_images_and_small_classes_are_excluded(frame):
    frame = frame.assign(label=[None] * 5 + ["rare"] + frame["label"].tolist()[6:])
    with pytest.warns(UserWarning, match="rare"):
        (draw,) = ex.make_draws(frame, n_seeds=1)
    assert len(draw.images) == 74
    assert len(draw.train) == 4 * (14 // 3)


def test_train_vocabulary_is_independent_of_test_images(make_draw):
    draw, altered = make_draw(0), make_draw(0)
    for row in altered.test:
        altered.images[row] = altered.images[row] + 5
    assert (draw.train_counts != altered.train_counts).nnz == 0
    assert (draw.counts[draw.train] != altered.counts[draw.train]).nnz > 0


@pytest.mark.parametrize(
    ("modify", "message"),
    [
        (lambda frame: frame.assign(label=None), "two classes"),
        (lambda frame: frame.assign(label="one"), "two classes"),
        (lambda frame: frame.drop(columns="label"), "columns path and label"),
        (lambda frame: frame.assign(group=frame["label"]), "add groups"),
    ],
)
def test_invalid_source_raises(frame, modify, message):
    with pytest.raises(ValueError, match=message):
        ex.make_draws(modify(frame), n_seeds=1)


def test_corrupt_image_is_named_in_error(frame, tmp_path):
    (tmp_path / "truncated.jpg").write_bytes(frame["path"][0].read_bytes()[:900])
    frame = frame.assign(path=[tmp_path / "truncated.jpg", *frame["path"][1:]])
    with pytest.raises(sf.ImageError, match="truncated.jpg"):
        ex.group_images(ex.make_draws(frame, make_small_words(), 1))


def test_with_words_keeps_images_and_seed_and_clears_caches(make_draw):
    draw = make_draw(3)
    assert len(draw.fit_semantic(3).margin_) == 24
    other = draw.with_words(sf.VisualWords("precomputed", 12))
    assert other.images is draw.images and other.words.random_state == 3
    assert other.counts.shape[1] == len(other.fit_semantic(3).margin_) == 12


def test_predefined_split_and_groups_are_respected(frame):
    index = np.arange(80) % 20
    splits, patients = np.where(index < 11, "train", "test"), np.arange(80) // 2
    images = sf.ImageSet(frame["path"], frame["label"], splits=splits, groups=patients)
    for draw in ex.make_draws(images, n_seeds=2):
        assert get_paths(draw, draw.test) == set(frame["path"][index >= 11])
        assert get_paths(draw, draw.train) == set(
            frame["path"][index < 10]
        )  # rows 10 and 11 share a group


def test_count_regions_matches_each_detector(frame):
    words = make_small_words(detectors=[sf.HarrisAffine(max_regions=25), sf.MSER()])
    draws = ex.make_draws(frame, words, 1, per_class=6)
    greys = [sf.read_image(path) for path in draws[0].images]
    expected = [np.mean([len(d.detect(grey)) for grey in greys]) for d in words.detectors]
    np.testing.assert_allclose(ex.count_regions(draws).scores.loc[0], expected)
