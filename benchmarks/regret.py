"""Top-10 regret in simulated worlds: the true like probability lost against the ideal top 10 of 200 live items."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import logit

import ldri_tf
from ldri_tf.artifacts.run_folder import RunFolder
from ldri_tf.config.model import METHODS
from ldri_tf.config_file import load_config
from ldri_tf.datasets.simulator import day_time
from ldri_tf.datasets.world import Scenario, World
from ldri_tf.models.fusion import fuse
from ldri_tf.workflow.prepare import prepare
from ldri_tf.workflow.train import train

SIZE = {"users": 500, "items": 1500, "rows": 200_000}
# Defaults were chosen on worlds with seeds 0 to 2. These were fixed before any model was trained on them.
WORLDS: dict[str, dict[str, Any]] = {
    "cliff": {"seed": 101, "decay": "cliff", "exposure_half_life": 6.0, "fan_selection": 3.0},
    "hump": {"seed": 102, "decay": "hump", "exposure_half_life": 2.5, "fan_selection": 1.5},
    "multiplicative": {
        "seed": 103,
        "decay": "exponential",
        "additive": False,
        "exposure_half_life": 8.0,
        "fan_selection": 0.5,
    },
    "no decay": {"seed": 104, "decay": "none"},
}
_FUSION_WEIGHTS = np.linspace(0.3, 1, 8)


def score_pairs(model: ldri_tf.Model, user: np.ndarray, item: np.ndarray, day: Any) -> pd.DataFrame:
    return model.score(pd.DataFrame({"user_id": user, "video_id": item, "date": day_time(day), "tab": 1}))


def regret(model: ldri_tf.Model, world: World, validation: pd.DataFrame) -> dict[str, float]:
    rng, size = np.random.default_rng(0), world.scenario
    day, user = rng.integers(size.days - 6, size.days, 600), rng.integers(size.users, size=600)
    item = np.stack([rng.choice(world.live_items(today), 200, replace=False) for today in day])
    scores = score_pairs(model, user.repeat(200), item.ravel(), day.repeat(200))
    if "fusion_weight" in model.config.model.used():  # It is tuned, on validation rows.
        held = model.score(validation).rename(columns={"user_id": "user", "video_id": "item", "long_view": "label"})
        best = max(
            _FUSION_WEIGHTS, key=lambda beta: ldri_tf.metrics(held.assign(score=_fuse(held, beta)))["aoa"]["gauc"]
        )
        scores["score"] = _fuse(scores, best)
    truth = world.probability(user[:, None], item, day[:, None])
    chosen = np.argsort(-scores["score"].to_numpy().reshape(truth.shape))[:, :10]
    found = {"regret": np.sort(truth)[:, -10:].mean() - np.take_along_axis(truth, chosen, 1).mean()}
    if model.config.model.method == "ldri-residual" and size.decay != "none":
        cells = pd.DataFrame(
            {"topic": world.topic[item].ravel(), "age": scores["release_interval"], "learned": logit(scores["recency"])}
        )
        curves = cells.query("age <= 20").groupby(["topic", "age"])["learned"].mean().unstack().to_numpy()
        both = [(c - c.mean(axis=1, keepdims=True)).ravel() for c in (curves, world.curves[:, :21])]
        found["curve correlation"] = np.corrcoef(both)[0, 1]
    return found


def _fuse(scores: pd.DataFrame, beta: float) -> pd.Series:
    return fuse(scores["matching"], scores["recency"], beta)


def regrets(folder: Path, seeds: int = 5, worlds: Sequence[str] = tuple(WORLDS)) -> dict[str, Any]:
    """Every method at the shared defaults. Finished models are kept, so a stopped run goes on."""
    rows = []
    for name in worlds:
        settings, data = SIZE | WORLDS[name], folder / name / "data"
        path = data / "ldri.yaml" if (data / "ldri.yaml").exists() else ldri_tf.simulate(data, **settings)
        world, prepared = World(Scenario(**settings)), prepare(load_config(path), RunFolder(folder / name))
        log, split = pd.read_csv(data / "log_standard_sim.csv"), prepared.splits["validation"]
        validation = log[(log["time_ms"] // 1000).between(split.first_time, split.last_time + 86399)]
        for method in ("plain", "ldri-residual") if name == "no decay" else METHODS:
            for seed in range(seeds):
                run = RunFolder(folder / name / f"{method}-{seed}")
                train(load_config(path, {"model.method": method, "training.seed": seed}), run, prepared)
                rows.append({"world": name, "method": method} | regret(ldri_tf.load(run.root), world, validation))
    table = pd.DataFrame(rows).groupby(["world", "method"], sort=False).agg(["mean", "std"])
    return {" ".join(key): [round(value, 4) for value in row.dropna()] for key, row in table.iterrows()}
