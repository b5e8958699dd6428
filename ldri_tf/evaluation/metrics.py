"""Metrics of a whole scored table, from the metrics of its users."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import pyarrow as pa

from ldri_tf.evaluation.chunks import group_codes
from ldri_tf.evaluation.positives import logged_positives
from ldri_tf.evaluation.ranking import Ranking
from ldri_tf.io.lookup import hash_text

_SMALLEST_PROBABILITY = 1e-7


def per_group(table: pa.Table, score: str, ks: Sequence[int], keys: Sequence[str] = ("user",)) -> pd.DataFrame:
    """The metrics of each user's list, or of each list that `keys` tell apart, indexed by the user."""
    return _rank(table, score, ks, keys)[1]


def _rank(table: pa.Table, score: str, ks: Sequence[int], keys: Sequence[str]) -> tuple[Ranking, pd.DataFrame]:
    codes, member = group_codes(table, keys)
    ranking = Ranking(codes, table["label"].to_numpy(), table[score].to_numpy())
    return ranking, ranking.per_user(ks).set_index(pd.Index(table["user"].take(member).to_pandas()))


def count_items(table: pa.Table) -> pd.DataFrame:
    """Each item's rows and positives, indexed by its hash."""
    codes, member = group_codes(table, ["item"])
    totals = {"rows": np.bincount(codes), "positives": np.bincount(codes, table["label"].to_numpy())}
    return pd.DataFrame(totals, hash_text(table["item"].take(member)))


def weights_of(users: pd.DataFrame, metric: str) -> np.ndarray:
    """GAUC weighs a user by their rows, and the others weigh all alike. NaN users weigh nothing."""
    return np.where(users[metric].notna(), users["rows"] if metric == "gauc" else 1, 0)


def average(users: pd.DataFrame) -> dict[str, float | None]:
    """Each metric over all users; None where no user has it."""
    means = {}
    for metric in users.columns.drop(["rows", "positives"]):
        weights = weights_of(users, metric)
        means[metric] = float(np.average(users[metric].fillna(0), weights=weights)) if weights.any() else None
    return means


def count_users(users: pd.DataFrame, ks: Sequence[int]) -> dict[str, int]:
    counts = {
        "rows": users["rows"].sum(),
        "positives": users["positives"].sum(),
        "users": len(users),
        "users_without_positive": (users["positives"] == 0).sum(),
        "users_with_both_labels": users["gauc"].notna().sum(),
    } | {f"users_with_fewer_than_{k}_rows": (users["rows"] < k).sum() for k in ks}
    return {name: int(count) for name, count in counts.items()}


class Pointwise:
    """AUC and log loss over all rows, taken a batch at a time. Exact AUC keeps each row's score."""

    def __init__(self) -> None:
        self._positive: list[np.ndarray] = []
        self._negative: list[np.ndarray] = []
        self._loss = 0.0

    def add(self, label: np.ndarray, score: np.ndarray) -> None:
        label = label.astype(bool)
        self._positive.append(score[label])
        self._negative.append(score[~label])
        probability = np.clip(score.astype(np.float64), _SMALLEST_PROBABILITY, 1 - _SMALLEST_PROBABILITY)
        is_probability = ((score >= 0) & (score <= 1)).all()
        self._loss -= np.log(np.where(label, probability, 1 - probability)).sum() if is_probability else np.nan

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
            "log_loss": None if np.isnan(self._loss) else float(self._loss / (positives + len(negative))),
        }


class Scorecard:
    """Every plain metric of one score column, from chunks of whole users."""

    def __init__(self, score: str, ks: Sequence[int], keep_positives: bool = False) -> None:
        self.score, self.ks, self.keep_positives = score, ks, keep_positives
        self._users: list[pd.DataFrame] = []
        self._positives: list[pd.DataFrame] = []
        self._pointwise = Pointwise()

    def add(self, chunk: pa.Table) -> Ranking:
        ranking, users = _rank(chunk, self.score, self.ks, ["user"])
        self._users.append(users)
        self._pointwise.add(chunk["label"].to_numpy(), chunk[self.score].to_numpy())
        if self.keep_positives:
            self._positives.append(logged_positives(chunk, ranking))
        return ranking

    @property
    def is_empty(self) -> bool:
        return not self._users

    @property
    def users(self) -> pd.DataFrame:
        self._users = [pd.concat(self._users)]
        return self._users[0]

    @property
    def positives(self) -> pd.DataFrame:
        self._positives = [pd.concat(self._positives, ignore_index=True)]
        return self._positives[0]

    def result(self) -> dict[str, float | None]:
        return average(self.users) | self._pointwise.result()
