"""A widget made of a plot function and its controls, with a snapshot for saved notebooks."""

import base64
import html
from collections.abc import Callable

from IPython.display import display
from ipywidgets import HTML, Box, DOMWidget, Image, ValueWidget, VBox
from matplotlib.figure import Figure

from semfeat.display.style import encode_figure

WIDGET_VIEW = "application/vnd.jupyter.widget-view+json"
# A live widget hides its snapshot. Otherwise the snapshot hides JupyterLab's "model not found".
_SNAPSHOT = """<div class="semfeat-still still-{id}"><img src="data:{mime};base64,{data}"><style>
body:has(.live-{id}) .still-{id},
.jp-OutputArea-child:has(+ * .still-{id}):not(:has(.live-{id})) {{ display: none }}
</style><p><i>Choose Run → Run All Cells to {purpose}.</i></p></div>"""


class Live(VBox):
    """A widget that shows ``plot(**values)``, and redraws it whenever a control changes.

    Parameters
    ----------
    plot : callable
        Returns a Figure.
    *extras : DOMWidget
        Widgets that are shown beside the controls but not passed to ``plot``, such as a ``Play``
        that is linked to a slider.
    **controls : ValueWidget
        The control for each keyword argument of ``plot``.

    Examples
    --------
    >>> from ipywidgets import IntSlider
    >>> widget = Live(lambda width: Figure((width, 1)), width=IntSlider(1, min=1))
    >>> widget.picture.format
    'png'
    """

    def __init__(self, plot: Callable[..., Figure], *extras: DOMWidget, **controls: ValueWidget):
        self.plot, self.controls = plot, controls
        self.picture = Image(layout={"max_width": "100%", "align_self": "flex-start"})
        self.status = HTML(layout={"min_width": "6em"})
        toolbar = Box([*controls.values(), *extras, self.status], layout={"flex_flow": "row wrap"})
        super().__init__([toolbar, self.picture])
        for control in controls.values():
            control.style.description_width = "initial"
            control.observe(lambda _: self.redraw(), names="value")
        self.redraw()

    def redraw(self) -> None:
        """Draw the plot for the controls' current values."""
        self.status.value = "<i>Drawing…</i>"
        try:
            figure = self.plot(**{name: control.value for name, control in self.controls.items()})
            with self.picture.hold_sync():
                self.picture.format, self.picture.value = encode_figure(figure)
        except Exception as error:  # JupyterLab would only log it
            self.status.value = f"<b>{html.escape(str(error))}</b>"
            raise
        self.status.value = ""

    def _ipython_display_(self) -> None:
        image = self.picture
        display_with_snapshot(self, lambda: (image.format, image.value), "use its controls", image)


def display_with_snapshot(
    widget: DOMWidget, render: Callable[[], tuple[str, bytes]], purpose: str, observed: DOMWidget
) -> None:
    """Display a widget, and then a static image of it that is kept up to date.

    A saved notebook has no widget state, and JupyterLab falls back on no other MIME type of the
    widget's output.

    Parameters
    ----------
    widget : DOMWidget
        The widget.
    render : callable
        Returns the format and the bytes of the image.
    purpose : str
        The end of the sentence "Choose Run → Run All Cells to". In a reopened notebook, the
        widget's cell alone would raise a NameError.
    observed : DOMWidget
        The widget whose ``value`` triggers an update of the image.
    """

    def build_bundle() -> dict[str, str]:
        image_format, image = render()
        mime, data = f"image/{image_format}", base64.b64encode(image).decode()
        page = _SNAPSHOT.format(id=widget.model_id, mime=mime, data=data, purpose=purpose)
        text = f"<Widget: run all cells to {purpose}>"
        return {"text/html": page, mime: data, "text/plain": text}

    widget.add_class(f"live-{widget.model_id}")
    display({WIDGET_VIEW: widget.get_view_spec()}, raw=True)
    if output := display(build_bundle(), raw=True, display_id=True):  # None outside IPython
        observed.observe(lambda _: output.update(build_bundle(), raw=True), names="value")
