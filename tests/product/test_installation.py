import tomllib
from importlib import metadata

import pytest
from packaging.requirements import Requirement

from tests.support import ROOT

COLAB = {"tensorflow": "2.20.0", "tf-keras": "2.20.0", "protobuf": "5.29.5", "pandas": "2.2.3", "pyarrow": "18.1.0"}
OURS = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]


@pytest.mark.parametrize("asker", ["ldri-tf", "tensorflow-serving-api", "tensorflow-recommenders"])
def test_installing_leaves_colabs_packages_alone(asker):
    asked = map(Requirement, OURS if asker == "ldri-tf" else metadata.requires(asker))
    shared = [r for r in asked if r.name in COLAB and (not r.marker or r.marker.evaluate({"extra": ""}))]
    assert "tensorflow" in [r.name for r in shared]
    assert [str(r) for r in shared if COLAB[r.name] not in r.specifier] == []


def test_the_pinned_versions_meet_the_requirements():
    lines = (line.partition("#")[0].strip() for line in (ROOT / "constraints.txt").read_text().splitlines())
    pins = dict(line.lower().split("==") for line in lines if line)
    assert [str(r) for r in map(Requirement, OURS) if pins[r.name.lower()] not in r.specifier] == []
