import tomllib
from importlib import metadata

import pytest
from packaging.requirements import Requirement

from tests.support import ROOT

COLAB = {"tensorflow": "2.20.0", "tf-keras": "2.20.0", "protobuf": "5.29.5", "pandas": "2.2.3", "pyarrow": "18.1.0"}
OURS = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]


def applying(requirements, python):
    environment = {"extra": "", "python_version": python}
    return [r for r in map(Requirement, requirements) if not r.marker or r.marker.evaluate(environment)]


@pytest.mark.parametrize("asker", ["ldri-tf", "tensorflow-recommenders"])
def test_installing_leaves_colabs_packages_alone(asker):
    shared = [r for r in applying(OURS if asker == "ldri-tf" else metadata.requires(asker), "3.13") if r.name in COLAB]
    assert "tensorflow" in [r.name for r in shared]
    assert [str(r) for r in shared if COLAB[r.name] not in r.specifier] == []


def test_colab_gets_the_serving_api_of_its_own_tensorflow():
    (serving,) = (r for r in applying(OURS, "3.13") if r.name == "tensorflow-serving-api")
    assert list(serving.specifier.filter(["2.19.0", "2.20.0", "2.21.0", "2.22.0"])) == [COLAB["tensorflow"]]


def test_the_pinned_versions_meet_the_requirements():
    python = (ROOT / ".python-version").read_text().strip()
    lines = [line for line in (ROOT / "constraints.txt").read_text().splitlines() if not line.startswith("#")]
    pins = {r.name: str(r.specifier).removeprefix("==") for r in applying(lines, python)}
    assert [str(r) for r in applying(OURS, python) if pins[r.name.lower()] not in r.specifier] == []
