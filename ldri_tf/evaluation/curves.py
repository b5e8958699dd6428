"""Reading the table of ageing curves."""

import numpy as np
import pandas as pd

ALL = "(all)"
_SUPPORT, _COMMON, _CLEAR_RISE = 0.002, 0.05, 0.02


def decline(curves: pd.DataFrame) -> pd.DataFrame:
    """By feature and topic: its `rows`, and the `decline` in score from its first supported interval to its last."""
    totals = curves.groupby(["feature", "topic"], sort=False)["rows"]
    supported = curves[curves["rows"] >= np.maximum(totals.transform("sum") * _SUPPORT, 1)]
    scores = supported.groupby(["feature", "topic"], sort=False)["score"]
    return pd.DataFrame({"rows": totals.sum(), "decline": scores.first() - scores.last()}).dropna()


def topic_feature(curves: pd.DataFrame, chosen: str | None = None) -> str:
    """The chosen feature, or else the one whose common topics differ most in how they age."""
    if chosen in set(curves["feature"]):
        return str(chosen)
    topics = decline(curves)
    overall, rows = topics.loc[ALL].iloc[0][["decline", "rows"]]
    spread = (topics["rows"] / rows * (topics["decline"] - overall) ** 2).groupby("feature", sort=False).sum()
    others = spread.drop(ALL)
    return str(others.idxmax()) if len(others) else ALL


def commonest(curves: pd.DataFrame, feature: str, count: int) -> dict[str, pd.DataFrame]:
    """The curves of the feature's commonest topics."""
    by_topic = dict(list(curves[curves["feature"] == feature].groupby("topic", sort=False)))
    ranked = sorted(by_topic, key=lambda topic: -by_topic[topic]["rows"].sum())
    return {str(topic): by_topic[topic] for topic in ranked[:count]}


def rises(curves: pd.DataFrame) -> bool:
    """Whether the curve of all items, or of a common topic, ends clearly above its start."""
    topics = decline(curves)
    return bool((topics["decline"][topics["rows"] >= _COMMON * topics["rows"].max()] < -_CLEAR_RISE).any())


def half_life(ages: np.ndarray, interest: np.ndarray) -> float:
    """The age at which interest has fallen to half of its peak; NaN if it never does."""
    peak = int(interest.argmax())
    below = peak + np.flatnonzero(interest[peak:] <= interest[peak] / 2)
    if not len(below):
        return np.nan
    around = [below[0], below[0] - 1]
    return float(np.interp(-np.log(2), np.log(interest[around] / interest[peak]), ages[around]))
