import shutil

import pytest
from PIL import Image

import semfeat as sf
from semfeat.course.preparation import (
    find_dataset,
    images_and_words,
    readable_images,
    screen_folder,
    train_and_test,
    with_classes,
)


def copy_samples(directory, rows):
    directory.mkdir(exist_ok=True)
    for path in sf.load_images("sample")[rows]:
        shutil.copy(path, directory)


@pytest.fixture
def notebooks(tmp_path, monkeypatch):
    (tmp_path / "notebooks").mkdir()
    monkeypatch.chdir(tmp_path / "notebooks")
    return tmp_path / "notebooks"


def test_dataset_resolves_in_working_directory_then_parent(notebooks):
    copy_samples(notebooks.parent / "dataset", [0, 80])
    assert len(screen_folder("dataset").images) == 2
    copy_samples(notebooks / "dataset", [0])
    assert find_dataset("dataset") == notebooks / "dataset"


def test_labelled_blank_frames_are_kept_and_unlabelled_ones_are_named(tmp_path, capsys):
    paths = [*sf.load_images("sample")[:2], tmp_path / "blank.png", tmp_path / "unlabelled.png"]
    for path in paths[2:]:
        Image.new("L", (40, 40), 128).save(path)
    screening = screen_folder(sf.ImageSet(paths, ["object", "object", "empty", None]))
    assert screening.images.labels.tolist() == ["object", "object", "empty"]
    output = capsys.readouterr().out
    assert "unlabelled.png" in output and "blank.png" not in output


def test_dataset_name_is_not_resolved_as_directory(notebooks):
    copy_samples(notebooks.parent / "sample", [0])
    assert find_dataset("sample") == "sample"
    assert find_dataset("./sample") == notebooks.parent / "sample"


def test_missing_directory_error_lists_candidates(notebooks):
    local_path, parent_path = notebooks / "photos", notebooks.parent / "photos"
    for load, source, candidates in [
        (images_and_words, "photos", f"{local_path} and {parent_path}"),
        (find_dataset, parent_path, parent_path),
        (sf.load_images, "photos", local_path),
    ]:
        with pytest.raises(FileNotFoundError) as error:
            load(source)
        assert f"looked for {candidates}. " in str(error.value)


def test_unreadable_images_are_excluded(tmp_path, capsys):
    copy_samples(tmp_path / "one", [0])
    copy_samples(tmp_path / "two", [80])
    content = sf.load_images("sample")[1].read_bytes()
    (tmp_path / "one" / "cut.jpg").write_bytes(content[: len(content) // 2])
    assert readable_images(sf.load_images(tmp_path)).labels.tolist() == ["one", "two"]
    assert capsys.readouterr().out == "Left out as unreadable: one/cut.jpg\n"
    with pytest.raises(ValueError, match="None of the 1 images can be read.*cut.jpg"):
        readable_images(sf.load_images(tmp_path / "one" / "cut.jpg"))


@pytest.mark.slow
def test_broken_flat_and_copied_images_are_excluded_by_name(tmp_path, capsys):
    copy_samples(tmp_path / "one", [0, 1])
    copy_samples(tmp_path / "two", [80, 81])
    shutil.copy(sf.load_images("sample")[80], tmp_path / "a copy.jpg")  # loose, so unlabelled
    Image.new("L", (60, 60)).save(tmp_path / "one" / "blank.png")
    (tmp_path / "two" / "cut.jpg").write_bytes(b"not a picture")
    images, vocabulary = images_and_words(tmp_path)
    assert images.labels.tolist() == ["one", "one", "two", "two"]
    assert vocabulary.transform(images).sum(axis=1).min() > 0
    assert with_classes(images, vocabulary) is images
    assert capsys.readouterr().out.splitlines() == [
        "Left out as unreadable: cut.jpg",
        "Left out as flat: one/blank.png",
        "Left out as copies: a copy.jpg",
    ]


@pytest.mark.slow
def test_unlabelled_images_get_pseudo_labels_with_notice(tmp_path, capsys):
    copy_samples(tmp_path, [80, 82, 83, 120, 123, 124])
    labels = with_classes(*images_and_words(tmp_path)).labels
    assert len(set(labels[:3])) == len(set(labels[3:])) == 1  # the cats, and the cups
    assert set(labels) == {"cluster A", "cluster B"}
    assert "do not have two classes" in capsys.readouterr().out


def test_two_images_are_rejected(tmp_path):
    copy_samples(tmp_path, [0, 80])
    with pytest.raises(ValueError, match="needs 3 different images, but dataset has 2"):
        images_and_words(tmp_path)


def test_split_is_predefined_or_stratified_by_whole_groups():
    sample = sf.load_images("sample")[[0, 80, 1, 81, 2, 82, 3, 83]]  # the classes alternate
    grouped = sf.ImageSet(sample, sample.labels, groups=list("abcdabef"))
    train, test = train_and_test(grouped, every=2)
    assert not set(train.groups) & set(test.groups) and len(set(test.labels)) == 2
    split = sf.ImageSet(sample, sample.labels, splits=["test"] * 2 + ["train"] * 6)
    assert train_and_test(split, every=2)[1].paths == sample.paths[:2]


@pytest.mark.slow
def test_held_out_split_does_not_affect_vocabulary():
    sample = sf.load_images("sample")[[0, 80, 1, 81, 2, 82]]
    split = sf.ImageSet(sample, sample.labels, splits=["train"] * 4 + ["test"] * 2)
    with_test, without = (images_and_words(subset, (9, 5))[1] for subset in (split, sample[:4]))
    assert (with_test.transform(sample) != without.transform(sample)).nnz == 0
