"""Metrics of a whole scored table, from the metrics of its requests."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import pyarrow as pa

from ldri_tf.evaluation.chunks import group_codes
from ldri_tf.evaluation.positives import logged_positives
from ldri_tf.evaluation.ranking import Ranking
from ldri_tf.io.lookup import hash_text

ROW_WEIGHT = "row_weight"
"""The column of a scored table that holds `interactions.weight`."""
_SMALLEST_PROBABILITY = 1e-7
_WEIGHTS = {"gauc": "rows", "weighted_gauc": "pair_weight"}


def row_weights(table: pa.Table, column: str = ROW_WEIGHT) -> np.ndarray:
    return table[column].to_numpy().astype(np.float64) if column in table.column_names else np.ones(len(table))


def request_codes(table: pa.Table, within: Sequence[str] = ()) -> tuple[np.ndarray, np.ndarray]:
    """`group_codes` of the requests. Without a `request` column, each user's rows are one."""
    return group_codes(table, [key for key in ("user", "request", *within) if key in table.column_names])


def per_request(table: pa.Table, score: str, ks: Sequence[int], within: Sequence[str] = ()) -> pd.DataFrame:
    """The metrics of each request, indexed by its user. A `weight` column adds `weighted_gauc`.

    Args:
        within: More columns, whose values split a request.
    """
    return _rank(table, score, ks, within)[1]


def _rank(table: pa.Table, score: str, ks: Sequence[int], within: Sequence[str] = ()) -> tuple[Ranking, pd.DataFrame]:
    codes, member = request_codes(table, within)
    ranking = Ranking(codes, table["label"].to_numpy(), table[score].to_numpy())
    requests = ranking.per_request(ks)
    if "weight" in table.column_names:
        requests["weighted_gauc"], pairs = ranking.weighted_auc(table["weight"].to_numpy())
        requests["pair_weight"] = pairs / ranking.rows
    return ranking, requests.set_index(pd.Index(hash_text(table["user"].take(member))))


def count_items(table: pa.Table) -> pd.DataFrame:
    """Each item's rows and positives, indexed by its hash."""
    codes, member = group_codes(table, ["item"])
    totals = {"rows": np.bincount(codes), "positives": np.bincount(codes, table["label"].to_numpy())}
    return pd.DataFrame(totals, hash_text(table["item"].take(member)))


def weights_of(requests: pd.DataFrame, metric: str) -> np.ndarray:
    """GAUC weighs a request by its rows, and the top-K metrics weigh all alike. NaN weighs nothing."""
    return np.where(requests[metric].notna(), requests[_WEIGHTS[metric]] if metric in _WEIGHTS else 1.0, 0.0)


def average(requests: pd.DataFrame) -> dict[str, float | None]:
    """Each metric over all requests; None where none has it."""
    means = {}
    for metric in requests.columns.difference(["positives", *_WEIGHTS.values()], sort=False):
        weights = weights_of(requests, metric)
        means[metric] = float(np.average(requests[metric].fillna(0), weights=weights)) if weights.any() else None
    return means


def by_user(requests: pd.DataFrame, metric: str) -> pd.DataFrame:
    """The `value` and `weight` of each user who has the metric, whose weighted mean is its `average`."""
    weights = weights_of(requests, metric)
    sums = pd.DataFrame({"value": requests[metric] * weights, "weight": weights}).groupby(level=0).sum()
    sums = sums[sums["weight"] > 0]
    return sums.assign(value=sums["value"] / sums["weight"])


def difference(requests: pd.DataFrame, others: pd.DataFrame, metric: str) -> pd.DataFrame:
    """`requests`, with the metric less that of another scorer on the same rows."""
    return requests.assign(**{metric: requests[metric].to_numpy() - others[metric].to_numpy()})


def users_with_both_labels(requests: pd.DataFrame) -> int:
    return requests.index[requests["gauc"].notna()].nunique()


def count_users(requests: pd.DataFrame, ks: Sequence[int]) -> dict[str, int]:
    users = requests[["rows", "positives"]].groupby(level=0).sum()
    counts = {
        "rows": users["rows"].sum(),
        "positives": users["positives"].sum(),
        "requests": len(requests),
        "requests_with_both_labels": requests["gauc"].notna().sum(),
        "users": len(users),
        "users_without_positive": (users["positives"] == 0).sum(),
        "users_with_both_labels": users_with_both_labels(requests),
    } | {f"users_with_fewer_than_{k}_rows": (users["rows"] < k).sum() for k in ks}
    return {name: int(count) for name, count in counts.items()}


class Pointwise:
    """AUC and log loss over all rows, taken a batch at a time. Exact AUC keeps each row's score."""

    def __init__(self) -> None:
        self._positive: list[np.ndarray] = []
        self._negative: list[np.ndarray] = []
        self._loss = self._weight = 0.0

    def add(self, label: np.ndarray, score: np.ndarray, weight: np.ndarray) -> None:
        """The weights count in the log loss."""
        label = label.astype(bool)
        self._positive.append(score[label])
        self._negative.append(score[~label])
        probability = np.clip(score.astype(np.float64), _SMALLEST_PROBABILITY, 1 - _SMALLEST_PROBABILITY)
        is_probability = ((score >= 0) & (score <= 1)).all()
        self._loss -= (
            (weight * np.log(np.where(label, probability, 1 - probability))).sum() if is_probability else np.nan
        )
        self._weight += weight.sum()

    def result(self) -> dict[str, float | None]:
        negative = np.sort(np.concatenate(self._negative))
        positives = sum(map(len, self._positive))
        wins = sum(
            np.searchsorted(negative, batch, side).sum()
            for batch in map(np.sort, self._positive)
            for side in ("left", "right")
        )
        return {
            "auc": float(wins / 2 / positives / len(negative)) if positives and len(negative) else None,
            "log_loss": None if np.isnan(self._loss) else float(self._loss / self._weight),
        }


class Scorecard:
    """Every plain metric of one score column, from chunks of whole users.

    Args:
        clicks_only: Whether each request is one click and its candidates. The log loss is then that of the choice.
    """

    def __init__(self, score: str, ks: Sequence[int], keep_positives: bool = False, clicks_only: bool = False) -> None:
        self.score, self.ks, self.keep_positives, self.clicks_only = score, ks, keep_positives, clicks_only
        self._requests: list[pd.DataFrame] = []
        self._positives: list[pd.DataFrame] = []
        self._pointwise = Pointwise()

    def add(self, chunk: pa.Table, pointwise: str | None = None) -> Ranking:
        """`pointwise` names another column for the AUC and log loss over all rows."""
        ranking, requests = _rank(chunk, self.score, self.ks)
        if self.clicks_only:
            requests["log_loss"] = _choice_loss(ranking, chunk[self.score].to_numpy())
        self._requests.append(requests)
        self._pointwise.add(chunk["label"].to_numpy(), chunk[pointwise or self.score].to_numpy(), row_weights(chunk))
        if self.keep_positives:
            self._positives.append(logged_positives(chunk, ranking))
        return ranking

    @property
    def is_empty(self) -> bool:
        return not self._requests

    @property
    def requests(self) -> pd.DataFrame:
        self._requests = [pd.concat(self._requests)]
        return self._requests[0]

    @property
    def positives(self) -> pd.DataFrame:
        self._positives = [pd.concat(self._positives, ignore_index=True)]
        return self._positives[0]

    def result(self) -> dict[str, float | None]:
        means = average(self.requests)
        return means | self._pointwise.result() | means


def _choice_loss(ranking: Ranking, score: np.ndarray) -> np.ndarray:
    """Each request's -log(the positives' share of the odds)."""
    probability = np.clip(score[ranking.order].astype(np.float64), 1e-12, 1 - _SMALLEST_PROBABILITY)
    odds, rows = probability / (1 - probability), np.arange(len(score))
    return np.log(ranking.total(rows, odds) / ranking.total(rows, odds * ranking.label))
