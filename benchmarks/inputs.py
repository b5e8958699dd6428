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
    """The config's path."""
    config = WORK / shape / "ldri.yaml"
    if not config.exists():
        ldri("simulate", "-o", config.parent, *settings(**SHAPES[shape]))
    return config


def fresh(name: str) -> Path:
    shutil.rmtree(folder := WORK / "out" / name, ignore_errors=True)
    folder.parent.mkdir(parents=True, exist_ok=True)
    return folder
