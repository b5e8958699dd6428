"""The rival that a careful engineer would build: LightGBM on hand-made features, each as of its row's time."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import lightgbm
import numpy as np
import pandas as pd

GRID = [
    {"num_leaves": leaves, "min_data_in_leaf": least, "feature_fraction": 0.7, "learning_rate": 0.05}
    for leaves, least in [(7, 200), (31, 50), (31, 500), (127, 200)]
]


class RunningSums:
    """Sums of some amounts by key, over the events before any time."""

    def __init__(self, keys: np.ndarray, time: np.ndarray, amounts: np.ndarray) -> None:
        place, self.keys = pd.factorize(keys)
        marks = place.astype(np.int64) << 32 | time
        order = np.argsort(marks)
        self.marks, self.sums = marks[order], np.pad(np.cumsum(amounts[order], axis=0), [(1, 0), (0, 0)])

    def between(self, keys: np.ndarray, start: np.ndarray | int, end: np.ndarray) -> np.ndarray:
        """[amounts, rows]."""
        base = pd.Index(self.keys).get_indexer(keys).astype(np.int64) << 32
        first, last = (np.searchsorted(self.marks, base + np.maximum(time, 0)) for time in (start, end))
        return (self.sums[last] - self.sums[first]).T


@dataclass
class Rival:
    """`log` has `user`, `item`, `time` and `label`. `items` is indexed by item, with `released`. Ids are integers.

    Attributes:
        topics: Item columns of integers that name groups of items.
        context: More columns of the rows, which are features as they stand.
        period: Counts know the log up to the last whole one. `offset` is the time zone's.
        recent: Whether the user's own rows are known up to the moment.
        hidden: A pattern for the names of features to leave out.
    """

    log: pd.DataFrame
    items: pd.DataFrame
    topics: Sequence[str]
    period: int
    offset: int = 0
    recent: bool = False
    context: Sequence[str] = ()
    hidden: str | None = None
    threads: int = 1

    def features(self, rows: pd.DataFrame) -> pd.DataFrame:
        log, time = self.log, rows["time"].to_numpy()
        tick = time - (time + self.offset) % self.period
        own = time if self.recent else tick
        shown, asked = (self.items.reindex(table["item"]).reset_index(names="item") for table in (log, rows))
        age = np.maximum(log["time"].to_numpy() - shown["released"].to_numpy(), 0) / self.period
        label = log["label"].to_numpy(float)
        expected = pd.Series(label).groupby(np.log1p(age) * 4 // 1).transform("mean").to_numpy()
        amounts = np.column_stack([np.ones(len(log)), label, label - expected, age > 7, np.log1p(age)])

        def sums(keys: Any) -> RunningSums:
            return RunningSums(np.asarray(keys), log["time"].to_numpy(), amounts)

        found = {name: asked[name] for name in self.items.columns.drop("released")}
        found |= {name: rows[name].to_numpy() for name in self.context}
        found |= {"age": time - asked["released"], "age_at_tick": tick - asked["released"]}
        everything = sums(np.zeros(len(log), int))
        user = sums(log["user"]).between(rows["user"].to_numpy(), 0, own)
        found |= {"user_rows": user[0], "user_surprise": user[2] / (user[0] + 10), "user_age": user[4] / (user[0] + 1)}
        for name in "item", *self.topics:
            by_value = sums(shown[name])
            for periods in 1, 4, 24, 168, 10**5:
                count = by_value.between(asked[name].to_numpy(), tick - periods * self.period, tick)
                total = everything.between(np.zeros(len(rows), int), tick - periods * self.period, tick)
                share = count[0] / (total[0] + 1)
                found |= {f"{name}_{periods}": count[1], f"{name}_share_{periods}": share}
                found[f"{name}_surprise_{periods}"] = count[2] / (count[0] + 15)
            pair = sums(_pairs(log["user"], shown[name])).between(_pairs(rows["user"], asked[name]), 0, own)
            found |= {f"user_{name}": pair[0], f"user_{name}_liked": pair[1]}
            found[f"user_{name}_surprise"] = pair[2] / (pair[0] + 5)
            found[f"user_{name}_lift"] = (pair[0] + 1) / (share * user[0] + 1)
            found[f"user_{name}_old_lift"] = (pair[3] + 1) / (share * user[3] + 1)
        table = pd.DataFrame(found | self._after_last(rows, asked, own, tick)).astype(np.float32)
        return table.drop(columns=table.filter(regex=self.hidden).columns) if self.hidden else table

    def _after_last(self, rows: pd.DataFrame, asked: pd.DataFrame, own: np.ndarray, tick: np.ndarray) -> dict[str, Any]:
        """The candidate against the user's last positive."""
        liked = self.log[self.log["label"] == 1].sort_values("time", kind="stable")
        moments = pd.DataFrame({"user": rows["user"].to_numpy(), "time": own}).sort_values("time")
        last = pd.merge_asof(moments, liked.assign(then=liked["time"]), "time", by="user", allow_exact_matches=False)
        last = last.set_index(moments.index).sort_index()
        item = last["item"].fillna(-1).to_numpy(np.int64)
        before = liked.groupby("user")["item"].shift(fill_value=-2)
        followed = RunningSums(_pairs(before, liked["item"]), liked["time"].to_numpy(), np.ones((len(liked), 1)))
        known = self.items.reindex(item)
        found = {f"last_{name}": known[name].to_numpy() == asked[name].to_numpy() for name in self.topics}
        found |= {"idle": rows["time"].to_numpy() - last["then"], "last_item": item == asked["item"]}
        found["release_gap"] = asked["released"] - known["released"].to_numpy()
        found["followed"] = followed.between(_pairs(item, asked["item"]), 0, tick)[0]
        return found

    def fit(self, train: pd.DataFrame, validation: pd.DataFrame, seed: int, grid: Sequence[dict] = GRID) -> Any:
        """The model of the grid with the least validation log loss."""
        few = [name for name in self.topics if self.items[name].nunique() <= 100 and self.items[name].min() >= 0]
        fitting = lightgbm.Dataset(self.features(train), train["label"], categorical_feature=few)
        fitting.params = {"feature_pre_filter": False}
        checking = fitting.create_valid(self.features(validation), validation["label"])
        stop = [lightgbm.early_stopping(30, verbose=False)]
        shared = {"objective": "binary", "verbose": -1, "seed": seed, "num_threads": self.threads}
        models = [lightgbm.train(shared | settings, fitting, 1500, [checking], callbacks=stop) for settings in grid]
        return min(models, key=lambda model: model.best_score["valid_0"]["binary_logloss"])


def _pairs(first: Any, second: Any) -> np.ndarray:
    return np.asarray(first, np.int64) * 1_000_000_007 + np.asarray(second, np.int64)
