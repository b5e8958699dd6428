"""Tests of whether one ranker is worse than another, from each user's AUC under both."""

import math

import numpy as np
import pandas as pd
from scipy import special

from ldri_tf.evaluation.metrics import by_user, difference
from ldri_tf.release.verdict import Change, Check

FEWEST_USERS = 20
_RARE_CHANGE = 0.5
"""The change in one user's AUC that a sample is assumed to have just missed."""


def user_mean(values: np.ndarray, weights: np.ndarray, confidence: float = 0.95) -> Change:
    """The weighted mean of a value for each user, with a t interval. Users whose value is NaN are left out.

    The variance is the jackknife's, which stays honest when a few heavy users carry the mean. A bootstrap's
    interval is too short for a few dozen users, and has no width if none of them happens to differ.
    """
    known = ~np.isnan(values)
    if known.sum() < 2:
        return Change(mean=0.0, low=-1.0, high=1.0, users=int(known.sum()))
    values, shares = values[known], weights[known] / weights[known].sum()
    mean, effective_users = float(shares @ values), 1 / float(shares @ shares)
    variance = np.sum((shares * (values - mean) / (1 - shares)) ** 2) + (_RARE_CHANGE / effective_users) ** 2
    half = float(special.stdtrit(max(effective_users - 1, 1), (1 + confidence) / 2)) * math.sqrt(variance)
    return Change(mean=mean, low=mean - half, high=mean + half, users=len(values))


def mean_of(requests: pd.DataFrame, metric: str, confidence: float = 0.95) -> Change:
    """`user_mean` of a metric in a `per_request` table."""
    users = by_user(requests, metric)
    mean = user_mean(users["value"].to_numpy(), users["weight"].to_numpy(), confidence)
    mean["metric"] = metric
    return mean


def change_in(metric: str, requests: pd.DataFrame, others: pd.DataFrame, confidence: float = 0.95) -> Change:
    """`mean_of` the difference between two `per_request` tables of the same rows."""
    return mean_of(difference(requests, others, metric), metric, confidence)


def shown_not_worse(name: str, change: Change, tolerance: float, margin: float, rows: int) -> Check:
    """A non-inferiority test: the interval must rule out a loss of `tolerance + margin`. Doubt fails it."""
    check, limit = not_clearly_worse(name, change, tolerance), tolerance + margin
    if not check["passed"] or change["low"] >= -limit:
        return check
    # With an interval of this width, an equal model passes nine times in ten.
    needed = rows * max(2, ((change["mean"] - change["low"]) / (0.6 * limit)) ** 2) if limit else math.inf
    advice = f"About {float(f'{needed:.2g}'):,.0f} rows would do, where there are {rows:,}: give more test days."
    check["passed"] = False
    check["detail"] += f" That is too little evidence to rule out a loss of {limit:g}. {advice}"
    return check


def not_clearly_worse(name: str, change: Change, tolerance: float) -> Check:
    """Fails only on a loss that is both past the tolerance and more than chance."""
    passed = change["mean"] >= -tolerance or change["high"] >= 0
    detail = (
        f"{change.get('metric', 'gauc').upper()} changes by {describe(change, '+')}; the tolerance is {tolerance:g}."
    )
    return Check(name=name, passed=passed, detail=detail, gauc_change=change)


def describe(change: Change, sign: str = "") -> str:
    return f"{change['mean']:{sign}.4f} ({change['low']:{sign}.4f} to {change['high']:{sign}.4f})"
