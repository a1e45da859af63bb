from base64 import b64decode
from unittest.mock import Mock

import pytest
from ipywidgets import Checkbox, Dropdown, IntSlider

from semfeat.display.live import WIDGET_VIEW, Live
from semfeat.display.style import subplots
from tests.controls import move_controls


def plot_title(n, title="", unused=False):
    if n > 5:
        raise ValueError("<b>too many</b>")
    figure, ax = subplots(size=(1, 1))
    ax.set_axis_off()
    ax.set_title(f"{n} {title}")
    return figure


@pytest.mark.slow
def test_only_effective_controls_change_image():
    widget = Live(
        plot_title, n=IntSlider(1, max=5), title=Dropdown(options=["a", "b"]), unused=Checkbox()
    )
    assert move_controls(widget) == {"n", "title"}


def test_status_is_set_during_redraw():
    widget = Live(plot_title, n=IntSlider(1))
    statuses = []
    widget.status.observe(lambda change: statuses.append(change.new), "value")
    widget.controls["n"].value = 2
    assert statuses == ["<i>Drawing…</i>", ""]


def test_error_is_raised_and_escaped():
    widget = Live(plot_title, n=IntSlider(1, max=6))
    with pytest.raises(ValueError, match="too many"):
        move_controls(widget)
    assert "&lt;b&gt;too many" in widget.status.value


def test_snapshot_is_updated_with_constant_plain_text(monkeypatch):
    display = Mock()
    monkeypatch.setattr("semfeat.display.live.display", display)
    widget = Live(plot_title, n=IntSlider(1))
    widget._ipython_display_()
    view, first = (call.args[0] for call in display.call_args_list)
    assert view[WIDGET_VIEW]["model_id"] == widget.model_id
    widget.controls["n"].value = 2
    (last,) = display.return_value.update.call_args.args
    assert b64decode(first["image/png"]) != b64decode(last["image/png"]) == widget.picture.value
    assert last["image/png"] in last["text/html"] and first["text/plain"] == last["text/plain"]
    assert "Run All Cells" in last["text/html"] and "this cell" not in str(last).lower()
