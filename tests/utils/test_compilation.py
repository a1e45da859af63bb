import errno
import importlib
import os
import subprocess
import sys

import numba
import pytest
from numba.core.caching import IndexDataCacheFile

SOURCE = """
from semfeat._utils.compilation import compile_kernel

def double(x):
    return 2 * x

print(compile_kernel(double)(21))
"""


def run_script(script, **variables):
    environment = {k: v for k, v in os.environ.items() if k != "NUMBA_CACHE_DIR"} | variables
    return subprocess.run([sys.executable, script], env=environment, capture_output=True, text=True)


@pytest.mark.slow
def test_compilation_is_announced_once(tmp_path):
    (tmp_path / "script.py").write_text(SOURCE)
    first, second = run_script(tmp_path / "script.py"), run_script(tmp_path / "script.py")
    assert first.stdout == second.stdout == "42\n"
    assert "compiling" in first.stderr and "compiling" not in second.stderr


@pytest.mark.slow
def test_kernel_runs_without_writable_cache_directory(tmp_path):
    (tmp_path / "script.py").write_text(SOURCE)
    blocked = tmp_path / "__pycache__"  # a file, so not even root can make a directory there
    blocked.touch()
    homes = dict.fromkeys(["HOME", "XDG_CACHE_HOME", "LOCALAPPDATA"], str(blocked))
    assert run_script(tmp_path / "script.py", **homes).stdout == "42\n"


@pytest.mark.slow
def test_compiled_and_cached_kernels_give_equal_regions(tmp_path):
    (tmp_path / "script.py").write_text(
        "import semfeat as sf\n"
        "print(sf.HarrisAffine().detect(sf.load_images('clutter')[0]).frames.tobytes().hex())"
    )
    first, second = (
        run_script(tmp_path / "script.py", NUMBA_CACHE_DIR=str(tmp_path)) for _ in range(2)
    )
    assert "compiling" in first.stderr and len(first.stdout) > 1000
    assert first.stdout == second.stdout


@pytest.fixture
def load_kernel(tmp_path, monkeypatch):
    """Load a kernel as a new process would, with its cache in ``tmp_path``."""
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    (tmp_path / "loop.py").write_text(SOURCE.replace("print(compile_kernel(double)(21))", ""))
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "loop", raising=False)
    loop = importlib.import_module("loop")
    return lambda: loop.compile_kernel(loop.double)


def zero_machine_code(content):
    start = len(content) // 20
    return content[:start] + bytes(400) + content[start + 400 :]


@pytest.mark.parametrize("suffix", ["nbi", "nbc"])
@pytest.mark.parametrize("corrupt", [lambda _: b"", lambda b: b[::-1], zero_machine_code])
@pytest.mark.slow
def test_corrupt_cache_file_is_recompiled(load_kernel, tmp_path, suffix, corrupt):
    load_kernel()(1)
    (path,) = tmp_path.rglob(f"*.{suffix}")
    path.write_bytes(corrupt(path.read_bytes()))
    first, second = load_kernel(), load_kernel()
    assert first(21) == second(21) == 42
    assert not first.stats.cache_hits and second.stats.cache_hits


@pytest.mark.parametrize("failing", ["_open_for_write", "_save_data"])
@pytest.mark.slow
def test_full_disk_does_not_stop_kernel_or_mix_entries(load_kernel, tmp_path, monkeypatch, failing):
    def raise_disk_full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    load_kernel()(1)
    next(tmp_path.rglob("*.nbi")).write_bytes(b"")
    monkeypatch.setattr(IndexDataCacheFile, failing, raise_disk_full)
    assert load_kernel()(0.25) == load_kernel()(0.25) == 0.5
