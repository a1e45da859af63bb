import numpy as np
import pytest

import semfeat as sf
from semfeat.course import topic_figures
from semfeat.display.style import encode_figure


@pytest.fixture
def images():
    return sf.load_images("sample")[::20]


def get_texts(ax):
    return [text.get_text() for text in ax.texts]


def test_rows_are_sorted_by_size_and_images_by_probability(images):
    probabilities = [0.9, 0.5, 0.7, 0.6, 0.8]
    figure = topic_figures.plot_groups(images[:5], ["$a^$", "b", "b", "$a^$", "b"], probabilities)
    assert get_texts(figure.axes[0]) == ["0.80", "0.70", "0.50", "b\n(3)"]
    assert get_texts(figure.axes[1])[:2] == ["0.90", "0.60"]
    assert encode_figure(figure)[1]


def test_excess_clusters_are_truncated_with_title(images, monkeypatch):
    monkeypatch.setattr(topic_figures, "_MAX_ROWS", 2)
    figure = topic_figures.plot_groups(images, np.arange(8))
    assert len(figure.axes) == 2 and figure.get_suptitle() == "The largest 2 of 8"


def test_plates_contain_their_nodes_and_nest():
    plates = {"tokens": "z w", "documents": "θ z w", "topics": "φ"}
    (ax,) = topic_figures.plot_plates("α → θ → z → w ← φ", plates, fixed="α").axes
    nodes, boxes = ax.patches[:5], [patch.get_bbox() for patch in ax.patches[5:]]
    contained = [[x for x, node in enumerate(nodes) if box.contains(*node.center)] for box in boxes]
    assert contained == [[2, 3], [1, 2, 3], [4]]
    assert all(boxes[1].fully_contains(*corner) for corner in boxes[0].corners())
    assert not boxes[1].overlaps(boxes[2])
    assert [node.get_facecolor()[0] < 1 for node in nodes] == [False, False, False, True, False]
    assert [node.get_edgecolor()[3] for node in nodes] == [0, 1, 1, 1, 1]
    styles = [text.arrowprops["arrowstyle"] for text in ax.texts if not text.get_text()]
    assert styles == ["-|>", "-|>", "-|>", "<|-"]
