"""AOA, IPS and SNIPS (Yang et al., RecSys 2018). Each is a mean over users u of

    AOA     sum_i c(Z_ui) / (u's observed positives)
    IPS     sum_i c(Z_ui) / P_ui / (all the items that u likes)
    SNIPS   sum_i c(Z_ui) / P_ui / sum_i 1 / P_ui

with i running over u's observed positives.
"""

from collections.abc import Sequence
from typing import cast

import numpy as np
import pandas as pd

from ldri_tf.evaluation.bootstrap import confidence_interval, resampled_means
from ldri_tf.evaluation.positives import gains
from ldri_tf.evaluation.propensities import Exposure, from_popularity
from ldri_tf.evaluation.results import Estimates

GAMMAS = (1.5, 2.0, 2.5, 3.0)
_SENSITIVITY_CLIP = 0.95


class Estimator:
    """Per-user estimates for one table of ranked positives."""

    def __init__(self, positives: pd.DataFrame, ks: Sequence[int]) -> None:
        self.code, self.users = pd.factorize(positives["user"].to_numpy())
        self.gains = dict(gains(positives, ks))

    def weighted(self, weights: np.ndarray, divisor: np.ndarray | None = None) -> pd.DataFrame:
        """Each user's weighted sum of gains, over `divisor` or else over the sum of their weights."""
        divisor = np.bincount(self.code, weights) if divisor is None else divisor
        sums = {name: np.bincount(self.code, gain * weights) / divisor for name, gain in self.gains.items()}
        return pd.DataFrame(sums, self.users)

    def aoa(self) -> pd.DataFrame:
        return self.weighted(np.ones(len(self.code)))

    def snips(self, propensity: np.ndarray, clip: float = 1.0) -> pd.DataFrame:
        return self.weighted(clipped_weights(propensity, clip))

    def ips(self, propensity: np.ndarray, liked: pd.Series, clip: float = 1.0) -> pd.DataFrame:
        """`liked` has every user who likes anything. One with no observed positive counts as 0."""
        sums = self.weighted(clipped_weights(propensity, clip), liked.reindex(self.users).to_numpy())
        return sums.reindex(liked.index, fill_value=0)


def clipped_weights(propensity: np.ndarray, clip: float) -> np.ndarray:
    weights = 1 / propensity
    return weights if clip == 1 else np.minimum(weights, np.quantile(weights, clip))


def estimates(
    positives: pd.DataFrame,
    ks: Sequence[int],
    exposure: Exposure,
    source: str,
    clip: float = 1.0,
    liked: pd.Series | None = None,
) -> Estimates:
    """The estimates by estimator and metric, with their intervals, weights and sensitivity."""
    if positives.empty:
        return {}
    estimator, propensity = Estimator(positives, ks), exposure.propensities(positives, source)
    users = {"aoa": estimator.aoa(), "snips": estimator.snips(propensity, clip)}
    if liked is not None:
        users["ips"] = estimator.ips(propensity, liked, clip)
    sensitivity = {f"clip={_SENSITIVITY_CLIP}": estimator.snips(propensity, _SENSITIVITY_CLIP).mean().to_dict()}
    if exposure.popularity is not None:
        popularity = exposure.popularity_of(positives)
        others = exposure.propensities(positives, "interval") if source == "both" else 1
        for gamma in GAMMAS:
            snips = estimator.snips(others * from_popularity(popularity, gamma), clip)
            sensitivity[f"gamma={gamma:g}"] = snips.mean().to_dict()
    weights = clipped_weights(propensity, clip)
    normalised = weights / np.bincount(estimator.code, weights)[estimator.code]
    result = cast(Estimates, {name: frame.mean().to_dict() for name, frame in users.items()})
    result["intervals"] = {name: _confidence_intervals(frame) for name, frame in users.items()}
    result["sensitivity"] = sensitivity
    result["weights"] = {
        "propensity": source,
        "gamma": exposure.gamma if source in ("popularity", "both") else None,
        "clip": clip,
        "clipped_share": float(np.mean(weights < 1 / propensity)),
        "positives": len(positives),
        "effective_sample_size": float(weights.sum() ** 2 / np.square(weights).sum()),
        "effective_sample_size_within_users": float(np.sum(1 / np.bincount(estimator.code, normalised**2))),
    }
    return result


def _confidence_intervals(users: pd.DataFrame) -> dict[str, list[float]]:
    draws = resampled_means(users.to_numpy(), np.ones(users.shape), users.index.to_numpy())
    return {name: confidence_interval(column) for name, column in zip(users.columns, draws.T, strict=True)}
