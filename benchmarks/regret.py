"""Top-10 regret in simulated worlds: the true like probability lost against the ideal top 10 of 200 live items."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import ldri_tf
from ldri_tf.artifacts.run_folder import RunFolder
from ldri_tf.config_file import load_config
from ldri_tf.datasets.simulator import day_time
from ldri_tf.datasets.world import Scenario, World
from ldri_tf.models.fusion import fuse
from ldri_tf.workflow.prepare import prepare
from ldri_tf.workflow.train import train

SIZE = {"users": 2000, "items": 1500, "rows": 200_000, "policy_error": 0.7}
# Defaults are chosen on these worlds with other seeds.
WORLDS: dict[str, dict[str, Any]] = {
    "cliff": {"seed": 101, "decay": "cliff", "users": 500, "exposure_half_life": 6.0, "fan_selection": 3.0},
    "hump": {"seed": 102, "decay": "hump", "exposure_half_life": 2.5, "fan_selection": 1.5, "policy_error": 0.0},
    "multiplicative": {"seed": 103, "additive": False, "exposure_half_life": 8.0, "fan_selection": 0.5},
    "few rows a user": {"seed": 105, "users": 10_000, "fan_selection": 3.0},
    "survivors": {"seed": 106, "decay": "linear", "survival": 1.5},
    "hourly": {"seed": 107, "unit": "hour", "days": 5, "items": 3000},
    "no decay": {"seed": 104, "decay": "none", "fan_selection": 3.0, "survival": 1.0},
}
RANKERS = ("plain", "age-as-feature", "ldri-residual", "lightgbm")
_REQUESTS, _CANDIDATES, _NEW_AGE = 600, 200, 3
_FUSION_WEIGHTS = np.linspace(0.3, 1, 8)


class Trial:
    """One world's files, and requests from the last fifth of its log."""

    def __init__(self, folder: Path, settings: Mapping[str, Any]) -> None:
        self.folder, self.world = folder, World(Scenario(**settings))
        self.config = folder / "data/ldri.yaml"
        if not self.config.exists():
            ldri_tf.simulate(folder / "data", **settings)
        rng, scenario = np.random.default_rng(0), self.world.scenario
        day = rng.integers(scenario.steps * 4 // 5, scenario.steps, (_REQUESTS, 1))
        user = rng.integers(scenario.users, size=(_REQUESTS, 1))
        item = np.stack([rng.choice(self.world.live_items(today), _CANDIDATES, replace=False) for today in day[:, 0]])
        self.truth, self.age = self.world.probability(user, item, day), day - self.world.release_day[item]
        time = day_time(day, scenario.unit).repeat(_CANDIDATES)
        self.rows = pd.DataFrame({"user_id": user.repeat(_CANDIDATES), "video_id": item.ravel(), "tab": 1})
        self.rows = self.rows.assign(date=time, time_ms=time * 1000)

    def judge(self, scores: Any) -> dict[str, float]:
        """The regret, and the new items' part of the top 10 as a fraction of their part of the ideal one."""
        chosen, ideal = (np.argsort(-np.reshape(s, self.truth.shape))[:, :10] for s in (np.asarray(scores), self.truth))
        liked, new = (
            [np.take_along_axis(of, top, 1).mean() for top in (chosen, ideal)]
            for of in (self.truth, self.age <= _NEW_AGE)
        )
        return {"regret": liked[1] - liked[0], "new items": new[0] / new[1]}

    def ours(self, method: str, seed: int, overrides: Mapping[str, Any] = {}) -> dict[str, float]:
        config = load_config(self.config, {"model.method": method, "training.seed": seed, **overrides})
        run = RunFolder(self.folder / f"{method}-{seed}")
        train(config, run, prepare(config, RunFolder(self.folder / "prepared")))
        model = ldri_tf.load(run.root)
        scores = model.score(self.rows)
        if "fusion_weight" in config.model.used():
            scores["score"] = fuse(scores["matching"], scores["recency"], self._tuned_fusion(model))
        by_age = scores["recency"].groupby(np.minimum(self.age.ravel(), 15)).mean()
        return self.judge(scores["score"]) | {"recency moves": by_age.max() - by_age.min()}

    def _split(self) -> tuple[pd.DataFrame, pd.DataFrame, pd.DataFrame]:
        """The whole log, its training rows and its validation rows."""
        splits = prepare(load_config(self.config), RunFolder(self.folder / "prepared")).splits
        log = pd.read_csv(self.folder / "data/log_standard_sim.csv")
        log = log.assign(user=log["user_id"], item=log["video_id"], time=log["time_ms"] // 1000, label=log["long_view"])
        if self.world.scenario.unit == "day":
            log["time"] -= (log["time"] - day_time(0)) % 86400
        validation, test = splits["validation"].first_time, splits["test"].first_time
        return log, log[log["time"] < validation], log[log["time"].between(validation, test - 1)]

    def _tuned_fusion(self, model: ldri_tf.Model) -> float:
        held = model.score(self._split()[2])

        def gauc(beta: float) -> float:
            return ldri_tf.metrics(held.assign(score=fuse(held["matching"], held["recency"], beta)))["aoa"]["gauc"]

        return max(_FUSION_WEIGHTS, key=gauc)

    def lightgbm(self, seed: int) -> dict[str, float]:
        from benchmarks.peers.boosted_trees import Rival

        world, (log, training, validation) = self.world, self._split()
        columns = {"topic": world.topic, "author": world.author, "duration": world.duration}
        items = pd.DataFrame(columns | {"released": day_time(world.release_day, world.scenario.unit)})
        period = day_time(1, world.scenario.unit) - day_time(0)
        rival = Rival(log, items, ["topic", "author"], period, offset=8 * 3600, context=["tab"])
        rows = self.rows.rename(columns={"user_id": "user", "video_id": "item", "date": "time"})
        return self.judge(rival.fit(training, validation, seed).predict(rival.features(rows)))


def regrets(
    folder: Path, seeds: int = 3, worlds: Sequence[str] = tuple(WORLDS), rankers: Sequence[str] = RANKERS
) -> dict[str, Any]:
    """Means over the seeds, but one for `plain` and the trees. Finished models are kept, so a stopped run goes on."""
    rows = []
    for name in worlds:
        trial = Trial(folder / name, SIZE | WORLDS[name])
        for ranker in rankers:
            for seed in range(1 if ranker in ("plain", "lightgbm") else seeds):
                found = trial.lightgbm(seed) if ranker == "lightgbm" else trial.ours(ranker, seed)
                rows.append({"world": name, "ranker": ranker} | found)
    table = pd.DataFrame(rows).groupby(["world", "ranker"], sort=False).mean().round(4)
    return {", ".join(key): row.dropna().to_dict() for key, row in table.iterrows()}
