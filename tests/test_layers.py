import ast
import importlib.util
import subprocess
import sys
from pathlib import Path

import pytest

import semfeat

PACKAGE = Path(semfeat.__file__).parent
LAYERS = ["files", "_utils", "images", "features", "topics", "encoders", "estimators", "tasks"]
LAYERS += ["migration", "storage", "display", "course", "reports", "cli", "__main__"]


def iterate_imports(path, walk=ast.walk):
    package = ".".join(path.relative_to(PACKAGE.parent).parts[:-1])
    for node in walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            module = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
            for alias in node.names:
                is_public = module == "semfeat" and alias.name in semfeat.__all__
                defining_module = getattr(semfeat, alias.name).__module__ if is_public else module
                yield f"{defining_module}.{alias.name}"


@pytest.mark.parametrize("layer", LAYERS)
def test_layer_imports_only_earlier_layers(layer):
    paths = [*PACKAGE.glob(f"{layer}.py"), *PACKAGE.glob(f"{layer}/**/*.py")]
    imported_names = [name.split(".") for path in paths for name in iterate_imports(path)]
    allowed = {*LAYERS[: LAYERS.index(layer) + 1], "__version__"}
    if layer == "topics":
        allowed -= {"images", "features"}
    assert paths and {name[1] for name in imported_names if name[0] == "semfeat"} <= allowed
    assert "unittest" not in {name[0] for name in imported_names}
    if "display" not in allowed:
        assert not {name[0] for name in imported_names} & {"matplotlib", "ipywidgets"}


def test_every_module_is_in_a_layer():
    modules = {path.relative_to(PACKAGE).parts[0] for path in PACKAGE.rglob("*.py")}
    assert {name.removesuffix(".py") for name in modules} == {*LAYERS, "__init__"}


@pytest.mark.slow
def test_every_public_name_loads_and_is_documented():
    for name in semfeat.__all__:
        assert getattr(semfeat, name).__doc__


@pytest.mark.slow
def test_import_does_not_modify_global_state():
    modules = [
        ".".join(p.relative_to(PACKAGE.parent).with_suffix("").parts)
        for p in PACKAGE.rglob("[a-z]*.py")
    ]
    libraries = {
        name.rpartition(".")[0] or name
        for p in PACKAGE.rglob("*.py")
        for name in iterate_imports(p, ast.iter_child_nodes)
    }
    libraries = sorted(name for name in libraries if not name.startswith("semfeat"))
    script = f"""
import importlib, os, warnings
[*map(importlib.import_module, {libraries})]
from matplotlib import font_manager
from PIL import Image
def get_state():
    font_count = len(font_manager.fontManager.ttflist)
    pillow = "HEIF" in Image.OPEN, Image.MAX_IMAGE_PIXELS
    return [*warnings.filters], dict(os.environ), font_count, pillow
before = get_state()
[*map(importlib.import_module, {modules})]
assert get_state() == before
"""
    subprocess.run([sys.executable, "-c", script], check=True)
