"""How often the verdict claims a gain from age, and how often each estimate orders two rankers as the truth does."""

import itertools
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pandas as pd

import ldri_tf
from ldri_tf.config_file import load_config
from ldri_tf.evaluation.rules import RULES
from ldri_tf.report.findings import gains_from_age
from ldri_tf.workflow.api import run_stages

SIZE = {"rows": 80_000, "users": 800, "items": 800, "random_rows": 120_000}
_CLEARLY = 0.02


def _settings(number: int, decay: str) -> dict[str, Any]:
    """Worlds that differ in the logging policy's strength, its error, and whether good items survive."""
    policy = {"fan_selection": (3.0, 1.5)[number % 2], "policy_error": (0.0, 0.7, 0.3)[number % 3]}
    return SIZE | policy | {"seed": 200 + number, "decay": decay, "survival": 0.5 * (number % 4 // 2)}


def _pairs(metrics: dict[str, Any]) -> Iterator[dict[str, float]]:
    """Differences between two rankers: in truth, on random exposures, and as estimated on the logged test rows."""
    true, logged = (metrics[split] | metrics[split]["rules"] for split in ("random_exposure", "test"))
    for first, second in itertools.combinations(["score", "matching", *RULES], 2):
        yield {
            "truth": true[first]["gauc"] - true[second]["gauc"],
            "weighted_gauc": logged[first]["weighted_gauc"] - logged[second]["weighted_gauc"],
            "aoa": logged[first]["gauc"] - logged[second]["gauc"],
        }


def verdicts(folder: Path, flat: int = 20, ageing: int = 10) -> dict[str, Any]:
    """The verdict sees the logged rows alone. Finished runs are kept, so a stopped benchmark goes on."""
    decays = ["none"] * flat + [("exponential", "cliff")[number // 2 % 2] for number in range(ageing)]
    claims, pairs = [], []
    for number, decay in enumerate(decays):
        config = folder / f"{number}/ldri.yaml"
        if not config.exists():
            ldri_tf.simulate(config.parent, **_settings(number, decay))
        metrics = run_stages(load_config(config), config.parent / "run", "evaluate")
        claims.append(gains_from_age(metrics, "test"))
        pairs += _pairs(metrics)
    clear = pd.DataFrame(pairs).query(f"abs(truth) > {_CLEARLY}")
    return {
        "gains claimed without ageing": f"{sum(claims[:flat])} of {flat}",
        "gains claimed with ageing": f"{sum(claims[flat:])} of {ageing}",
        "pairs that clearly differ": len(clear),
        "right sign": {name: (clear[name] * clear["truth"] > 0).mean() for name in ("weighted_gauc", "aoa")},
    }
