"""A Jupyter kernel specification for the current interpreter."""

import json
import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

KERNEL_NAME = "python3"
_HOME_VARIABLES = "JUPYTER_CONFIG_DIR JUPYTER_DATA_DIR IPYTHONDIR MPLCONFIGDIR SEMFEAT_CACHE"


@contextmanager
def use_current_interpreter(*options: str, modules: Path | None = None) -> Iterator[None]:
    """Make the ``python3`` kernel run this interpreter, whatever other kernels are installed.

    If the home directory is read-only, a temporary directory replaces it for Jupyter's files.

    Parameters
    ----------
    *options : str
        Command-line options of the kernel.
    modules : Path, optional
        Directory whose .py files the kernel can import. By default, its working directory.

    Yields
    ------
    None
        The environment variables are restored on exit.
    """
    # ``modules`` goes last in sys.path, so that a user's json.py or pandas.py shadows nothing.
    launch_code = (
        "import sys; from ipykernel.kernelapp import IPKernelApp as App; "
        f"App.init_path = lambda app: sys.path.append({str(modules or '')!a}); "
        "App.launch_instance()"
    )
    argv = [sys.executable, "-Pc", launch_code, "-f", "{connection_file}", *options]
    spec = {"argv": argv, "display_name": "Python 3 (semfeat)", "language": "python"}
    temporary = tempfile.TemporaryDirectory(prefix="semfeat-", ignore_cleanup_errors=True)
    with temporary as directory, ExitStack() as cleanup:
        Path(directory, "kernels", KERNEL_NAME).mkdir(parents=True)
        Path(directory, "kernels", KERNEL_NAME, "kernel.json").write_text(json.dumps(spec))
        search_path = os.pathsep.join(filter(None, [directory, os.environ.get("JUPYTER_PATH")]))
        variables = {"JUPYTER_PATH": search_path}
        if not os.access(Path.home(), os.W_OK):
            variables |= {name: os.environ.get(name, directory) for name in _HOME_VARIABLES.split()}
        cleanup.callback(os.environ.update, {k: v for k, v in os.environ.items() if k in variables})
        for name, value in variables.items():
            os.environ[name] = value
            cleanup.callback(os.environ.pop, name)
        yield
