import tomllib
from pathlib import Path

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet

COLAB_VERSIONS = {
    "ipykernel": "6.17.1",
    "ipython": "7.34.0",
    "ipywidgets": "7.7.1",
    "jupyter-client": "7.4.9",
    "numba": "0.61.2",
    "numpy": "2.1.3",
    "pandas": "2.2.3",
    "pillow": "11.3.0",
    "scikit-learn": "1.6.1",
}


def test_requirements_allow_colab_preinstalled_versions():
    text = (Path(__file__).parents[1] / "pyproject.toml").read_text(encoding="utf-8")
    project = tomllib.loads(text)["project"]
    assert "3.13" in SpecifierSet(project["requires-python"])
    colab = {"sys_platform": "linux", "python_version": "3.13"}
    requirements = map(Requirement, project["dependencies"])
    requirements = [
        requirement
        for requirement in requirements
        if not requirement.marker or requirement.marker.evaluate(colab)
    ]
    preinstalled = [
        requirement for requirement in requirements if requirement.name in COLAB_VERSIONS
    ]
    assert {requirement.name for requirement in preinstalled} == set(COLAB_VERSIONS)
    assert [
        str(requirement)
        for requirement in preinstalled
        if COLAB_VERSIONS[requirement.name] not in requirement.specifier
    ] == []
    # pillow-heif 1.9 asks for Pillow 13.
    assert any(
        "1.9.0" not in requirement.specifier
        for requirement in requirements
        if "heif" in requirement.name
    )
