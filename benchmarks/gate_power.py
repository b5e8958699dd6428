"""How often the gate passes a candidate that is truly as good as the live model, or truly worse."""

from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from scipy.optimize import brentq
from scipy.special import expit

import ldri_tf
from ldri_tf.artifacts.run_folder import RunFolder
from ldri_tf.config.release import Gate
from ldri_tf.config_file import load_config
from ldri_tf.evaluation.metrics import average, per_request
from ldri_tf.features.encoding import FeatureStore
from ldri_tf.features.schema import ITEM, LABEL, RELEASED, REQUEST, TIME, USER
from ldri_tf.release.gate import Trial
from ldri_tf.workflow.prepare import prepare

_LIVE_NOISE, _DAY = 0.5, 86400
_DRAWS = {25: 300, 80: 300, 250: 200, 1000: 150, 5000: 40}
"""By the number of users."""


def _draw(users: int, median_rows: int, noise: float, rng: np.random.Generator) -> pa.Table:
    """Both models see the true logit through the same error, and each through an error of its own."""
    user = np.repeat(np.arange(users), np.ceil(rng.lognormal(np.log(median_rows), 0.8, users)).astype(int))
    truth, shared, live, candidate = rng.normal(size=(4, len(user)))
    return pa.table(
        {
            "user": user,
            "label": rng.random(len(user)) < expit(truth - 0.5),
            "live": truth + shared + _LIVE_NOISE * live,
            "candidate": truth + shared + noise * candidate,
        }
    )


def noise_for(loss: float, median_rows: int) -> float:
    """The candidate's own error at which its GAUC over very many users is this much below the live model's."""

    def excess(noise: float) -> float:
        rows = _draw(400_000 // median_rows, median_rows, noise, np.random.default_rng(0))
        live, candidate = (average(per_request(rows, name, []))["gauc"] for name in ("live", "candidate"))
        return live - candidate - loss

    return brentq(excess, _LIVE_NOISE, 3, xtol=0.005) if loss else _LIVE_NOISE


def pass_rate(store: FeatureStore, users: int, median_rows: int, noise: float, draws: int) -> float:
    """The share of draws that pass every comparison with the live model, those of slices included."""
    rng, passed = np.random.default_rng([users, median_rows]), 0
    for _ in range(draws):
        drawn = _draw(users, median_rows, noise, rng)
        count, now = len(drawn), store.schema.last_time
        rows = {
            USER: drawn["user"],
            REQUEST: drawn["user"],
            LABEL: drawn["label"],
            ITEM: rng.integers(200, size=count).astype(str),
        }
        rows |= {TIME: np.full(count, now), RELEASED: now - _DAY * rng.integers(20, size=count)}
        rows |= {
            field.name: rng.choice(store.tokens(field).to_pylist(), count) for field in store.schema.of_side("context")
        }
        scores = [pa.table({"score": drawn[name], "rank": drawn[name]}) for name in ("candidate", "live")]
        trial = Trial(pa.table(rows), store, Gate(), *scores)
        passed += all(check["passed"] for check in trial.against_live())
    return passed / draws


def simulated_store(folder: Path) -> FeatureStore:
    config = load_config(ldri_tf.simulate(folder, rows=3000, users=50, items=150))
    return prepare(config, RunFolder(folder / "run")).features


def gate_power(folder: Path) -> dict[str, Any]:
    store, rates = simulated_store(folder), {}
    for median_rows in 4, 20:
        for loss in 0.0, 0.03:
            noise = noise_for(loss, median_rows)
            rates[f"{median_rows} rows a user, {loss} worse"] = {
                users: pass_rate(store, users, median_rows, noise, draws) for users, draws in _DRAWS.items()
            }
    return rates
