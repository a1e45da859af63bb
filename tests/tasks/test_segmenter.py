from copy import copy
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import semfeat as sf
from semfeat.features.extraction import NoWordsWarning
from semfeat.tasks.documents import match_boxes, real_parts, sample_lines, sample_pages
from tests.controls import move_controls

pytestmark = pytest.mark.slow

LINES = sample_lines()
PAGES, TRUTH = sample_pages()
SUBSET = LINES[::35]
BLANK = np.full((300, 200), 255, np.uint8)


@pytest.fixture(scope="module")
def model():
    return sf.PageSegmenter(n_words=500).fit(LINES[::2], LINES.labels[::2])


def test_held_out_lines_are_classified(model):
    assert model.components_.shape == (20, 500)
    assert model.score(LINES[1::6], LINES.labels[1::6]) > 0.9


def test_probabilities_match_equation_8(model):
    expected = model.transform(SUBSET) @ model.cp_.p_c_given_z_
    np.testing.assert_allclose(model.predict_proba(SUBSET), expected, atol=1e-9)
    np.testing.assert_allclose(expected.sum(axis=1), 1)
    np.testing.assert_allclose(model.predict_proba(SUBSET[:1]), expected[:1], atol=1e-9)


@pytest.mark.parametrize("name", PAGES.names)
def test_sample_pages_are_labelled(model, name):
    truth, parts = TRUTH[TRUTH.page == name], model.segment(PAGES[PAGES.names.index(name)])
    matches = match_boxes(truth[["x0", "y0", "x1", "y1"]], [part.box for part in parts])
    labels = [parts[k].label if k >= 0 else None for k in matches]
    assert (truth.label == labels).mean() >= 0.9
    assert all(part.probability == max(part.probabilities) for part in parts)


@pytest.mark.parametrize(("n", "turns", "negative"), [(0, 1, False), (1, 2, True), (2, 3, True)])
def test_rotated_page_gives_rotated_parts(n, turns, negative):
    model = sf.load(Path(__file__).parents[1] / "models/version_1/page_segmenter.model.npz")
    page = sf.read_image(PAGES[n])
    upright = model.segment(page)
    rotated = model.segment(np.rot90(255 - page if negative else page, turns))
    assert len(upright) > 20
    for before, after in zip(upright, rotated, strict=True):
        (x0, y0, x1, y1), mask = before.box, np.zeros_like(page)
        mask[y0:y1, x0:x1] = 1
        assert after == before._replace(box=Image.fromarray(np.rot90(mask, turns)).getbbox())


def test_point_clusters_get_label_of_overlapped_part(model):
    parts = copy(model).set_params(parts="groups").segment(PAGES[0])
    truth, is_correct = TRUTH[TRUTH.page == PAGES.names[0]], []
    for (x0, y0, x1, y1), label, *_ in parts:
        overlap_x = (truth.x1.clip(upper=x1) - truth.x0.clip(lower=x0)).clip(0)
        overlap_y = (truth.y1.clip(upper=y1) - truth.y0.clip(lower=y0)).clip(0)
        is_correct.append(truth.label[(overlap_x * overlap_y).idxmax()] == label)
    assert len(parts) > 20 and np.mean(is_correct) > 0.8


@pytest.mark.parametrize("parts", ["lines", "groups"])
def test_blank_page_has_no_parts(model, parts):
    assert copy(model).set_params(parts=parts).segment(BLANK) == []


def test_blank_crop_gets_uniform_probabilities(model):
    with pytest.warns(NoWordsWarning, match="image 1"):
        np.testing.assert_allclose(model.predict_proba([SUBSET[0], BLANK, SUBSET[1]])[1], 0.2)


def test_corrupt_crop_is_named_in_error(model, tmp_path):
    (tmp_path / "truncated.png").write_bytes(SUBSET[0].read_bytes()[:100])
    with pytest.raises(sf.ImageError, match="truncated.png"):
        model.predict([SUBSET[0], tmp_path / "truncated.png"])


@pytest.mark.parametrize("method", ["strokes", "paper"])
def test_result_is_independent_of_n_jobs_and_saving(method, tmp_path):
    crops = SUBSET[np.isin(SUBSET.labels, ["picture", "printed_english"])]
    labels = [-1, -1, -1, None, 1, 1, 1, None]
    serial, parallel = (
        sf.PageSegmenter(4, method=method, n_jobs=n).fit(crops, labels) for n in (1, 2)
    )
    assert serial.predict(crops).tolist() == [-1] * 4 + [1] * 4
    sf.save(parallel, tmp_path / "model.npz")
    assert sf.load(tmp_path / "model.npz").segment(PAGES[2]) == serial.segment(PAGES[2])


def test_more_classes_than_topics_is_supported():
    crops = SUBSET[::4]
    assert sf.PageSegmenter(2).fit(crops, crops.labels).score(crops, crops.labels) == 1


def test_invalid_input_raises():
    with pytest.raises(ValueError, match="method must be one of"):
        sf.PageSegmenter(method="best").fit(SUBSET, SUBSET.labels)
    with pytest.raises(ValueError, match="inconsistent"):
        sf.PageSegmenter().fit(SUBSET, SUBSET.labels[1:])
    with pytest.raises(ValueError, match="of margin is blank"), pytest.warns(NoWordsWarning):
        sf.PageSegmenter().fit([SUBSET[0], BLANK], ["text", "margin"])


def test_widget_lists_every_tiff_page(model, tmp_path):
    with Image.open(PAGES[0]) as page:
        page.save(tmp_path / "$a$.tif", save_all=True, append_images=[Image.fromarray(BLANK)])
    widget = sf.explore_page(model, tmp_path)
    assert [name for name, _ in widget.controls["page"].options] == ["$a$.tif", "$a$.tif, page 2"]
    assert move_controls(widget) == set(widget.controls)


def test_sample_model_generalises_to_real_print(model, real_data):
    real_data("documents"), real_data("caltech101")
    parts = real_parts().query("label not in ('handwritten_japanese', 'picture')")[::12]
    assert model.score(parts.path, parts.label) >= 0.85
