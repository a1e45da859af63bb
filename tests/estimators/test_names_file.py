"""The names file, as semfeat writes it and as people and spreadsheets save it."""

import copy

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import semfeat as sf
from semfeat.cli import main
from semfeat.estimators.image_topics import tables
from semfeat.estimators.image_topics.names import read_names_file, write_names_file

FLAG = np.repeat(np.uint8([[[0, 120, 0]] * 3 + [[200, 0, 0]] * 2 + [[0, 0, 200]]] * 56), 14, axis=1)
NAMES = ["NA", "007", "=1+1", "'=1", "-5", "a,b;c", 'a "b"', "猫", "sky.jpg", "name", "a\nb"]


@pytest.fixture(scope="module")
def fitted():
    return sf.ImageTopics(3, [sf.CellColours()], 84, n_jobs=1).fit([FLAG, FLAG[:, ::-1]])


@pytest.fixture
def model(fitted):
    return copy.copy(fitted)


@given(st.lists(st.sampled_from(NAMES) | st.text().map(str.strip), min_size=1, max_size=12))
def test_names_round_trip_as_text(tmp_path_factory, names):
    path = tmp_path_factory.getbasetemp() / "names.csv"
    write_names_file(path, names, "fit-0")
    assert read_names_file(path, len(names), "fit-0") == dict(enumerate(names))


@pytest.mark.parametrize(
    "text",
    [
        "topic,name\n2,NA\n0,007",
        "\ufeffTopic;Name;Fit\r\n0;007;{fit}\r\n;;\r\n2,0;NA;\r\n",
        "topic,name,fit,,\r\n0,007,{fit},,check\r\n2,NA,{fit},,\r\n,,,,a note\r\n",
        "My names\n\nname\tnote\ttopic\n007\tx\t0\n\t\t1\nNA\t\t2.0\n",
    ],
)
def test_edited_file_is_read(model, tmp_path, text):
    (tmp_path / "names.csv").write_text(text.format(fit=model.fingerprint_), encoding="utf-8")
    assert model.set_topic_names(tmp_path / "names.csv").topic_names_ == ["007", "topic_1", "NA"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("topic,name,fit\n0,a,\n1,b,fit-0123", "topics of fit-0123, but this model is fit-"),
        ("topic,name\n0,a\n3,b", "line 3: topic=3 must be < n_topics=3"),
        ("topic,name\n0,a\n-1,b", "topic='-1' must be a whole number"),
        ("topic,name\n0,a\n0,b", "named both 'a' and 'b'"),
        ("topic,title\n0,a", 'needs one "topic" and one "name" column'),
    ],
)
def test_invalid_file_changes_no_name(model, tmp_path, text, message):
    (tmp_path / "names.csv").write_text(text)
    with pytest.raises(ValueError, match=message):
        model.set_topic_names(str(tmp_path / "names.csv"))
    assert model.topic_names_[0] == "topic_0"


@pytest.mark.parametrize("names", [["a", "b", "c"], pd.DataFrame({"topic": [0], "name": ["a"]})])
def test_names_of_another_type_are_refused(model, names):
    with pytest.raises(TypeError, match=f"names must be a mapping.*{type(names).__name__}"):
        model.set_topic_names(names)


def test_area_of_tiny_image_is_selected_after_less_probable_large_area():
    def find_uniform_areas(probability, shape):
        cells = np.broadcast_to([probability, 1 - probability], (32, 32, 2))
        return tables.find_areas(cells, shape, np.array([[True, False]]))

    areas = [find_uniform_areas(0.9, (3, 5)), find_uniform_areas(0.6, (100, 100))]
    table = tables.stack_areas(areas, tables.AREA_COLUMNS)
    assert tables.select_areas(table, 1).index.tolist() == [1]


@pytest.mark.slow
@pytest.mark.parametrize("output_directory", ["photos", "photos/maps"])
def test_map_command_does_not_map_its_own_maps(model, tmp_path, monkeypatch, output_directory):
    monkeypatch.chdir(tmp_path)
    sf.save(model, "model.npz")
    (tmp_path / "photos").mkdir()
    Image.fromarray(FLAG).save("photos/flag.png")
    for _ in range(2):
        assert main(["map", "model.npz", "photos", "-o", output_directory]) == 0
    assert len(pd.read_csv(f"{output_directory}/shares.csv")) == 1
    assert len(list(tmp_path.rglob("*.png"))) == 2


@pytest.mark.slow
def test_map_command_applies_only_names_of_its_fit(model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    sf.save(model, "model.npz")
    Image.fromarray(FLAG).save("flag.png")
    arguments = ["map", "model.npz", "flag.png", "-o", "maps", "--topic-names", "names.csv"]
    write_names_file("names.csv", ["a", "b", "a"], "fit-0")
    assert main(arguments) == 1 and not (tmp_path / "maps").exists()
    write_names_file("names.csv", ["a", "b", "a"], model.fingerprint_)
    assert main(arguments) == 0
    assert pd.read_csv("maps/legend.csv")["topics"].tolist() == ["0 2", "1"]
