"""Helpers that set the controls of widgets, for the widget tests and inside every lesson."""

import gc

import ipywidgets as widgets

from semfeat.display.live import Live


def get_extreme_values(control):
    """Return the first and the last value of a control."""
    if isinstance(control, widgets.FloatLogSlider):
        return [control.base**control.min, control.base**control.max]
    if hasattr(control, "options"):
        values = control._options_values
        return [values[0], values[-1]] if values else []
    if isinstance(control.value, bool):
        return [False, True]
    return [control.min, control.max]


def move_controls(widget):
    """Set each control to both extremes and reset it, then set all to each extreme together.

    A drawing error propagates. Returns the names of the controls that changed the picture.
    """
    effective_names = set()
    for name, control in widget.controls.items():
        initial_value, picture = control.value, bytes(widget.picture.value)
        for value in get_extreme_values(control):
            control.value = value
            if bytes(widget.picture.value) != picture:
                effective_names.add(name)
        control.value = initial_value
    for extreme in (slice(0, 1), slice(1, 2)):
        for control in widget.controls.values():
            for value in get_extreme_values(control)[extreme]:
                control.value = value
    assert widget.status.value == ""
    return effective_names


def move_every_widget():
    """Call ``move_controls`` on every widget of this process, and return their count."""
    live_widgets = [item for item in gc.get_objects() if issubclass(type(item), Live)]
    for widget in live_widgets:
        assert move_controls(widget), f"no control changes the picture of {widget.plot}"
    return len(live_widgets)
