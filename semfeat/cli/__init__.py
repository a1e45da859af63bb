"""The ``semfeat`` command. Each subcommand is a module with ``run_command(options)``."""

import atexit
import gc
import io
import os
import signal
import sys
import warnings
from collections.abc import Sequence
from functools import cache
from importlib import import_module

from semfeat.cli.parser import parse_arguments


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a subcommand. Its module is imported only now, so that ``--help`` loads no library.

    Parameters
    ----------
    arguments : sequence of str, optional
        The command line, without the program's name. By default, ``sys.argv[1:]``.

    Returns
    -------
    int
        Exit status: 0 for success, 1 for an error and 130 after Ctrl-C.
    """
    options = parse_arguments(arguments)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # clean up as after Ctrl-C
    # Full garbage collections, while libraries load and at exit, would take about 30% of the CPU
    # time of `semfeat predict` on one image.
    gc.set_threshold(*gc.get_threshold()[:2], 100)
    # PyTorch's bindings would report frozen objects as leaks.
    atexit.register(lambda: None if "torch" in sys.modules else gc.freeze())
    print_once = cache(print_message)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_: print_once(str(message))  # type: ignore[assignment]
            return import_module(f"semfeat.cli.{options.command}").run_command(options)
    except KeyboardInterrupt:
        print_message("Stopped.")
        return 130
    except BrokenPipeError:  # the reader, such as head, has exited
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
    except MemoryError as error:
        print_message(f"Out of memory. Use fewer or smaller images. {error}".strip())
    except (ImportError, OSError, ValueError) as error:
        path = getattr(error, "filename", None)
        print_message(f"{path}: {error.strerror}" if isinstance(error, OSError) and path else error)
    return 1


def print_message(message: object) -> None:
    """Print one line to standard error.

    Parameters
    ----------
    message : object
        The text. Newlines and terminal control codes, as a file name may have, become spaces.
    """
    line = "".join(character if character.isprintable() else " " for character in str(message))
    print(f"semfeat: {line}", file=sys.stderr)
