"""AOA, IPS and SNIPS in simulations where the truth is known."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit

import ldri_tf
from ldri_tf.config.data import Interval
from ldri_tf.datasets.simulator import day_time
from ldri_tf.datasets.world import Scenario, World
from ldri_tf.evaluation.estimators import Estimator, estimates
from ldri_tf.evaluation.positives import catalogue_ranks
from ldri_tf.evaluation.propensities import Exposure, from_intervals, live_items
from ldri_tf.features.intervals import DAY, Intervals


def known_propensities(draws: int = 200, users: int = 200, items: int = 500) -> dict[str, Any]:
    """A scorer that leans to popular items, whose likes are also the ones most often observed. The metric is AUC."""
    rng = np.random.default_rng(0)
    popularity = rng.normal(size=items)
    seen = 0.05 + 0.7 * expit(2 * popularity - 1)

    def draw(users: int) -> pd.DataFrame:
        taste = rng.normal(size=(users, items))
        user, item = np.nonzero(rng.random(taste.shape) < expit(1.5 * taste - 1))
        ranks = catalogue_ranks((taste + popularity).__getitem__, user, item, items)
        return pd.DataFrame(ranks | {"user": user, "propensity": seen[item]})

    truth, rows = Estimator(draw(5000), []).aoa()["auc"].mean(), []
    for _ in range(draws):
        liked = draw(users)
        observed = liked[rng.random(len(liked)) < liked["propensity"]]
        found = estimates(observed, [], Exposure(), "column", liked=liked["user"].value_counts())
        for name, spans in found["intervals"].items():
            rows.append(
                {"name": name, "gap": found[name]["auc"] - truth, "covers": spans["auc"][0] <= truth <= spans["auc"][1]}
            )
    return {
        name: {
            "bias": own["gap"].mean(),
            "standard error": own["gap"].sem(),
            "error": own["gap"].abs().mean(),
            "coverage": own["covers"].mean(),
        }
        for name, own in pd.DataFrame(rows).groupby("name")
    }


def ordering(folder: Any) -> dict[str, Any]:
    """LDRI against newest-first, over the whole catalogue, in a world that shows almost only new items."""
    settings = {
        "users": 300,
        "items": 3000,
        "rows": 200_000,
        "exposure_half_life": 1.0,
        "fan_selection": 0.5,
        "seed": 5,
    }
    world, config = World(Scenario(**settings)), ldri_tf.simulate(folder / "data", **settings)
    model = ldri_tf.run(config, folder / "run")
    test, day = model.scored(), world.scenario.days - 1
    test = test[test["time"] == test["time"].max()].astype({"user": int, "item": int})
    live, users = world.live_items(day), np.arange(world.scenario.users)
    age = day - world.release_day[live]
    pairs = pd.DataFrame({"user_id": users.repeat(len(live)), "video_id": np.tile(live, len(users)), "tab": 1})
    scorers = {
        "ldri": model.score(pairs.assign(date=day_time(day)))["score"].to_numpy().reshape(len(users), -1),
        "newest first": np.tile(-1.0 * age, (len(users), 1)),
    }
    intervals = Intervals.create(Interval(), "UTC")
    alive = live_items(intervals, (world.release_day + 100) * DAY, (day + 100) * DAY, (day + 100) * DAY, age.max())
    exposure = Exposure(by_interval=from_intervals(np.bincount(test["release_interval"], minlength=30), alive))
    observed = test[test["label"] == 1]
    everything = np.nonzero(
        np.random.default_rng(0).random(scorers["ldri"].shape) < world.probability(users[:, None], live, day)
    )
    found = {}
    for name, scores in scorers.items():
        ranks = catalogue_ranks(
            scores.__getitem__, observed["user"].to_numpy(), np.searchsorted(live, observed["item"]), len(live)
        )
        logged = pd.DataFrame(
            ranks | {"user": observed["user"].to_numpy(), "interval": observed["release_interval"].to_numpy()}
        )
        truth = Estimator(
            pd.DataFrame(catalogue_ranks(scores.__getitem__, *everything, len(live)) | {"user": everything[0]}), []
        )
        estimated = estimates(logged, [], exposure, "interval")
        found[name] = {"true AUC": truth.aoa()["auc"].mean()} | {key: estimated[key]["auc"] for key in ("aoa", "snips")}
    return found
