"""`model.base_score` on top of other rankers, and `interactions.weight` on a down-sampled log."""

import copy
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit, logit

import ldri_tf
from benchmarks.real_logs import measure, travel_tables, with_negatives
from benchmarks.regret import SIZE, WORLDS, Trial
from ldri_tf.config_file import load_config
from ldri_tf.datasets.simulator import day_time
from ldri_tf.io.lookup import mix
from ldri_tf.workflow.api import run_stages

RANKERS = {"age-blind": (False, 0.0), "age-blind, with errors": (False, 0.3), "knows age, with errors": (True, 0.3)}
"""Whether each simulated ranker knows how items age, and the sd of its lasting error about a user and an item."""
_HOUR = 3600


def regrets(folder: Path, worlds: Sequence[str] = tuple(WORLDS)) -> dict[str, Any]:
    """Top-10 regret of each ranker alone, with our curves, and with boosted trees on the same offset."""
    result = {}
    for name in worlds:
        trial = Trial(folder / name, SIZE | WORLDS[name])
        log = pd.read_csv(trial.folder / "data/log_standard_sim.csv")
        for ranker, (knows_age, error) in RANKERS.items():
            if WORLDS[name].get("decay") == "none" and ranker != "age-blind, with errors":
                continue
            logged, asked = (_with_base(trial, rows, knows_age, error) for rows in (log, trial.rows))
            overrides = {"interactions.path": logged, "interactions.random_exposure": None, "model.base_score": "base"}
            run_stages(load_config(trial.config, overrides), run := trial.folder / "on-base", "train")
            scores = {"alone": asked["base"], "ours": ldri_tf.load(run).score(asked)["score"]}
            scores["trees"] = _trees_on_offset(logged, asked)
            result[f"{name}: {ranker}"] = {key: round(trial.judge(score)["regret"], 4) for key, score in scores.items()}
    return result


def _with_base(trial: Trial, rows: pd.DataFrame, knows_age: bool, error: float) -> pd.DataFrame:
    world, user, item = copy.copy(trial.world), rows["user_id"].to_numpy(), rows["video_id"].to_numpy()
    day = (rows["time_ms"].to_numpy() // 1000 - day_time(0)) // (day_time(1, world.scenario.unit) - day_time(0))
    world.curves = world.curves * knows_age
    noise = np.random.default_rng(0).normal(size=1 << 20)[mix(user << 32 | item) % (1 << 20)]
    base = expit(logit(world.probability(user, item, day, rows["tab"].to_numpy())) + error * noise)
    described = {"topic": world.topic[item], "duration": world.duration[item], "age": day - world.release_day[item]}
    return rows.assign(base=base, day=day, **described)


def _trees_on_offset(logged: pd.DataFrame, asked: pd.DataFrame) -> np.ndarray:
    import lightgbm

    from benchmarks.peers.boosted_trees import GRID

    def dataset(rows: pd.DataFrame) -> Any:
        settings = {"init_score": logit(rows["base"]), "params": {"feature_pre_filter": False, "verbose": -1}}
        return lightgbm.Dataset(rows[columns], rows["long_view"], categorical_feature=["topic"], **settings)

    columns, part = ["topic", "duration", "age", "base"], logged["day"] / (logged["day"].max() + 1)
    fitting, checking = dataset(logged[part < 0.7]), dataset(logged[part.between(0.7, 0.8, "left")])
    stop = [lightgbm.early_stopping(30, verbose=False)]
    shared = {"objective": "binary", "verbose": -1, "num_threads": 1}
    models = [lightgbm.train(shared | settings, fitting, 1000, [checking], callbacks=stop) for settings in GRID]
    best = min(models, key=lambda model: model.best_score["valid_0"]["binary_logloss"])
    return logit(asked["base"]) + best.predict(asked[columns], raw_score=True)


def travel_questions(folder: Path) -> dict[str, Any]:
    """MRR among 32 live questions. The trees learn from the first years, and their scores are logged in the rest.

    Counts over a short time give an item's age away, so one ranker lacks them and the other has them.
    """
    from benchmarks.peers.boosted_trees import Rival

    log, items = travel_tables()
    moments = {"logged": "2016-07-01", "validation_from": "2017-01-01", "test_from": "2017-04-01"}
    logged_from, validation_from, test_from = (pd.Timestamp(day, tz="UTC").timestamp() for day in moments.values())
    early = with_negatives(log[log["time"] < validation_from], items, 0)
    rows = with_negatives(log, items, 1, group=32).assign(request=lambda table: table.index // 32)
    rows = rows[rows["time"] >= logged_from]
    validation, test = rows[rows["time"].between(validation_from, test_from - 1)], rows[rows["time"] >= test_from]
    config = {
        "interactions": {"user": "user", "item": "item", "time": "time", "label": "label", "request": "request"},
        "items": {"path": items.reset_index(names="item"), "released": "released", "categorical": ["asker"]},
        "interval": {"unit": "hour", "edges": [1, 2, 3, 4, 6, 8, 12, 18, 24, 36, 48, 72, 168, 720]},
        "split": {name: moments[name] for name in ("validation_from", "test_from")},
        "model": {"base_score": "base"},
    }
    ages, result = "age|release_gap|old_lift", {}
    for name, counts in {"without counts": r"|^(item|asker)_|user_\w+_lift|followed", "with counts": ""}.items():
        blind, seeing = (
            Rival(log, items, ["asker"], _HOUR, recent=True, hidden=hidden) for hidden in (ages + counts, counts[1:])
        )
        before = early["time"] < logged_from
        trees = blind.fit(early[before], early[~before], 0)
        scored = rows.assign(base=trees.predict(blind.features(rows)))
        model = ldri_tf.run(config, folder, overrides={"interactions.path": scored})
        retrained = seeing.fit(early, validation.groupby("request").head(8), 0)
        scores = {"alone": scored["base"][test.index], "ours": model.score(scored.loc[test.index])["score"]}
        scores["retrained with age"] = retrained.predict(seeing.features(test))
        result[name] = {key: round(measure(test, score, "mrr"), 4) for key, score in scores.items()}
    return result


def down_sampled(folder: Path) -> dict[str, float]:
    """A simulated log with nine in ten negatives dropped: the mean score of all test rows over their rate."""
    config = ldri_tf.simulate(folder / "data")
    log = pd.read_csv(folder / "data/log_standard_sim.csv")
    is_kept = (log["long_view"] == 1) | (np.random.default_rng(0).random(len(log)) < 0.1)
    sampled, result = log[is_kept].assign(weight=lambda rows: 10 - 9 * rows["long_view"]), {}
    for name, weight in {"weighted": "weight", "unweighted": None}.items():
        overrides = {"interactions.path": sampled, "interactions.weight": weight, "interactions.random_exposure": None}
        model = ldri_tf.run(config, folder / name, overrides=overrides)
        test = log[log["time_ms"] >= 1000 * model.metrics["data"]["splits"]["test"]["first_time"]]
        result[name] = round(model.score(test)["score"].mean() / test["long_view"].mean(), 4)
    return result
