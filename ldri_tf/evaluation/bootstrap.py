"""Confidence intervals for means over users, by resampling users."""

import numpy as np
import pandas as pd

from ldri_tf.evaluation.metrics import by_user, difference
from ldri_tf.evaluation.results import Estimate

_DRAWS, _BLOCKS = 1000, 1000


def resampled_means(values: np.ndarray, weights: np.ndarray, users: np.ndarray) -> np.ndarray:
    """[draws, metrics]: weighted means of values [users, metrics], over users drawn with replacement.

    Many users are first summed into random blocks, which keeps the variance and bounds the cost. The blocks
    come from the users' hashes, so their order does not matter.
    """
    blocks = min(len(users), _BLOCKS)
    block = np.argsort(np.argsort(users)) % blocks
    tops, bottoms = (
        np.stack([np.bincount(block, column, blocks) for column in matrix.T], axis=1)
        for matrix in (np.nan_to_num(values) * weights, weights)
    )
    drawn = np.random.default_rng(0).integers(blocks, size=(_DRAWS, blocks)) + blocks * np.arange(_DRAWS)[:, None]
    counts = np.bincount(drawn.ravel(), minlength=_DRAWS * blocks).reshape(_DRAWS, blocks).astype(np.float64)
    with np.errstate(invalid="ignore"):
        return counts @ tops / (counts @ bottoms)


def confidence_interval(draws: np.ndarray) -> list[float]:
    """The central 95% of one metric's draws."""
    return np.nanquantile(draws, [0.025, 0.975]).tolist()


def estimate(requests: pd.DataFrame, metric: str) -> Estimate | None:
    """The mean of a metric over requests, with its confidence interval and its p-value against 0."""
    users = by_user(requests, metric)
    if users.empty:
        return None
    values, weights = users["value"].to_numpy(), users["weight"].to_numpy()
    draws = resampled_means(values[:, None], weights[:, None], users.index.to_numpy())[:, 0]
    low, high = confidence_interval(draws)
    p_value = min(1.0, 2 * (min((draws <= 0).sum(), (draws >= 0).sum()) + 1) / (len(draws) + 1))
    mean = float(np.average(values, weights=weights))
    return {"mean": mean, "low": low, "high": high, "p": float(p_value), "users": len(users)}


def paired_difference(requests: pd.DataFrame, others: pd.DataFrame, metric: str) -> Estimate | None:
    """`estimate` for the difference between two scorers' metrics on the same requests."""
    return estimate(difference(requests, others, metric), metric)
