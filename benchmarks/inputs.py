"""Simulated inputs in the sizes of KuaiRand's, made once."""

import shutil
from pathlib import Path

from benchmarks.measure import WORK, ldri, settings

SHAPES = {
    "pure": {"rows": 1_440_000, "users": 27_285, "items": 7_583},
    "1k": {"rows": 11_700_000, "users": 1_000, "items": 4_400_000, "popularity_spread": 2.2, "random_rows": 100_000},
    "10m": {"rows": 10_000_000, "users": 27_285, "items": 7_583, "random_rows": 1000},
}


def simulated(shape: str) -> Path:
    """The path of its config without activity, which no peer of these benchmarks has."""
    config = WORK / shape / "ldri.yaml"
    if not config.exists():
        ldri("simulate", "-o", config.parent, *settings(**SHAPES[shape]))
    plain = config.with_name("no-activity.yaml")
    if not plain.exists():
        plain.write_text(config.read_text() + "activity: {enabled: false}\n")
    return plain


def fresh(name: str) -> Path:
    shutil.rmtree(folder := WORK / "out" / name, ignore_errors=True)
    folder.parent.mkdir(parents=True, exist_ok=True)
    return folder
