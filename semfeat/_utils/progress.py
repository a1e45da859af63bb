"""Progress bars."""

import io
import sys
import threading
from collections.abc import Iterable, Iterator

from tqdm import tqdm

_DELAY_SECONDS = 0.7
_FORMAT = "{percentage:3.0f}% {bar:30} {remaining} left"
_bar_lock = threading.Lock()  # the manual promises one bar, and tqdm would stack nested ones


class _NotebookOutput(io.TextIOBase):
    """A stream for tqdm that updates one display. An erased bar on stderr leaves a pink strip."""

    encoding, handle = "utf-8", None

    def write(self, text: str) -> int:
        from IPython.display import display

        bundle = {"text/plain": text.strip("\r")} if text.strip() else {}
        if self.handle:
            self.handle.update(bundle, raw=True)
        elif bundle:
            self.handle = display(bundle, raw=True, display_id=True)
        return len(text)


def _is_interactive_kernel() -> bool:
    """Test whether the front end takes input. A batch run, as under papermill, does not."""
    from IPython import get_ipython

    return get_ipython().get_parent().get("content", {}).get("allow_stdin", True)


def track_progress[T](items: Iterable[T], total: int) -> Iterator[T]:
    """Show a progress bar, in a terminal or a notebook, if iteration is slow.

    Only the outermost of nested loops has one.

    Parameters
    ----------
    items : iterable
        What to iterate over.
    total : int
        The number of items.

    Yields
    ------
    object
        Each item.
    """
    if not _bar_lock.acquire(blocking=False):
        yield from items
        return
    try:
        # A report relays its kernel's stderr. Any other batch run would only save the bar.
        in_notebook = type(sys.stderr).__module__.startswith("ipykernel")
        is_interactive = in_notebook and _is_interactive_kernel()
        is_shown = is_interactive or hasattr(sys.stderr, "is_relayed")
        yield from tqdm(
            items,
            total=total,
            file=_NotebookOutput() if is_interactive else None,
            disable=not is_shown if in_notebook else None,  # None disables it outside a terminal
            delay=_DELAY_SECONDS,
            bar_format=_FORMAT,
            leave=False,
            ncols=60,  # a terminal that reports its size as 0 would get no bar
            nrows=20,
        )
    finally:
        _bar_lock.release()
