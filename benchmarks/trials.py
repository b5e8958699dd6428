"""Simulated 2x2 trials with one planted effect, to see whether the analysis finds it and nothing else."""

from typing import Any

import numpy as np
import pandas as pd

from ldri_tf import intent
from ldri_tf.intent.effects import effects

PLANTED = {"onboarding": 0.6, "feed": 0.0, "interaction": 0.0}


def simulated_trials(trials: int = 1000, users: int = 104) -> dict[str, Any]:
    rng, rows = np.random.default_rng(0), []
    arms = intent.assign(pd.DataFrame({"user": range(users)})).set_index("user")
    for trial in range(trials):
        outcome = rng.exponential(1, users) + PLANTED["onboarding"] * arms["onboarding"].to_numpy()
        for name, effect in effects(arms, outcome, seed=trial)["effects"].items():
            covered = effect["interval"][0] <= PLANTED[name] <= effect["interval"][1]
            row = {"name": name, "planted": PLANTED[name], "mean estimate": effect["effect"]}
            rows.append(row | {"coverage": covered, "rejected": effect["p"] < 0.05})
    return pd.DataFrame(rows).groupby("name").mean().to_dict("index")
