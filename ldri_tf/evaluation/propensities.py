"""Models of how likely a liked item was to be observed. Only ratios matter to SNIPS."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from ldri_tf.features.intervals import Intervals

_MOST_WEIGHT = 20


def from_popularity(popularity: np.ndarray, gamma: float) -> np.ndarray:
    """n^((gamma + 1) / 2), for n positives in training. An item that training never saw counts as seen once."""
    return np.maximum(popularity, 1) ** ((gamma + 1) / 2)


def fit_gamma(popularity: np.ndarray, showings: np.ndarray) -> float | None:
    """The slope of log(mean showings of the items with popularity n) on log n; None without two such n."""
    levels, level = np.unique(popularity[popularity > 0], return_inverse=True)
    mean = np.bincount(level, showings[popularity > 0]) / np.bincount(level)
    if (mean > 0).sum() < 2:
        return None
    return float(np.polyfit(np.log(levels[mean > 0]), np.log(mean[mean > 0]), 1)[0])


def live_items(intervals: Intervals, released: np.ndarray, first: int, last: int, oldest: int) -> np.ndarray:
    """By interval, the time that items spent in it between two moments. Items past the age `oldest` are gone.

    Times and ages are on the axis of `Intervals.age_axis`.
    """
    positions, items = np.unique(intervals.age_axis(released[released != 0]), return_counts=True)
    start, end = intervals.age_axis(first) - positions, intervals.age_axis(last) + 1 - positions
    edges = np.minimum([0, *intervals.scaled_edges, oldest + 1], oldest + 1)
    return np.diff([np.sum(items * (np.clip(edge, start, end) - start)) for edge in edges]).astype(np.float64)


def from_intervals(rows: np.ndarray, live: np.ndarray) -> np.ndarray:
    """Exposure per live item in each interval, then the overall figure, for rows whose interval (-1) is unknown."""
    overall = max(rows.sum(), 1) / max(live.sum(), 1)
    return np.append(np.where((rows > 0) & (live > 0), rows / np.maximum(live, 1), overall), overall)


def exposure_weights(propensity: np.ndarray, usual: float) -> np.ndarray:
    """Rows' weights against a usual row's. The limit keeps a few very rare rows from deciding everything."""
    return np.minimum(usual / propensity, _MOST_WEIGHT)


@dataclass
class Exposure:
    """What is known about the logging policy.

    Args:
        popularity: Positives for each item, indexed by its hash.
        by_interval: From `from_intervals`.
    """

    popularity: pd.Series | None = None
    gamma: float = 1.0
    by_interval: np.ndarray | None = None

    def popularity_of(self, positives: pd.DataFrame) -> np.ndarray:
        assert self.popularity is not None
        return np.append(self.popularity.to_numpy(), 0)[self.popularity.index.get_indexer(positives["item"])]

    def propensities(self, positives: pd.DataFrame, source: str) -> np.ndarray:
        """`source` is column, popularity, interval or both."""
        if source == "column":
            return positives["propensity"].to_numpy()
        propensity = np.ones(len(positives))
        if source != "interval":
            propensity *= from_popularity(self.popularity_of(positives), self.gamma)
        if source != "popularity":
            assert self.by_interval is not None
            propensity *= self.by_interval[positives["interval"].to_numpy()]
        return propensity


def model_popularity(popularity: pd.Series, showings: pd.Series, gamma: float | None) -> Exposure:
    """Both are indexed by item hash. Without `gamma`, it is fitted to how often each item was shown."""
    if gamma is None:
        fitted = fit_gamma(popularity.to_numpy(), showings.reindex(popularity.index, fill_value=0).to_numpy())
        gamma = 1.0 if fitted is None else max(fitted, -1.0)
    return Exposure(popularity, gamma)
