"""Parts of a scored table: by release interval, for cold and warm items, the top places, and by probability."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from ldri_tf.evaluation.metrics import request_codes, row_weights
from ldri_tf.evaluation.ranking import Ranking
from ldri_tf.features.schema import Schema

_TOP_PART = 5
"""A request's top places are its best fifth, and at most K."""
_NEW_SHARE, _BINS = 0.25, 20


def slice_codes(table: pa.Table) -> Iterator[tuple[str, np.ndarray]]:
    """Each way to slice the table, with each row's slice; -1 for none."""
    yield "interval", table["release_interval"].fill_null(-1).to_numpy()
    yield "cold", table["cold"].to_numpy().astype(np.int32)


class Slices:
    """In a slice, each request's rows of that slice are ranked among themselves."""

    def __init__(self, scores: Sequence[str], k: int, schema: Schema) -> None:
        self._schema, intervals = schema, schema.intervals.count
        self.scores, self.k, self.intervals = scores, k, intervals
        self._sums: dict[tuple[str, str], list[pd.DataFrame]] = defaultdict(list)
        self._top: dict[str, np.ndarray] = {score: np.zeros(intervals + 1) for score in scores}

    def add(self, chunk: pa.Table, rankings: dict[str, Ranking]) -> None:
        """`rankings` has the chunk's whole lists for each score."""
        label, (requests, _) = chunk["label"].to_numpy(), request_codes(chunk)
        for name, part in slice_codes(chunk):
            codes, keys = pd.factorize(requests.astype(np.int64) << 16 | (part + 1))
            for score in self.scores:
                values = chunk[score].to_numpy()
                ranking = Ranking(codes, label, values)
                ndcg, auc = ranking.top_k(self.k)[f"ndcg@{self.k}"], ranking.auc()
                sums = {"rows": ranking.rows, "positives": ranking.positives, "score": np.bincount(codes, values)}
                sums |= {"ndcg": ndcg, "ndcg_users": ~np.isnan(ndcg)}
                sums |= {"gauc": auc * ranking.rows, "gauc_rows": np.where(np.isnan(auc), 0, ranking.rows)}
                self._sums[name, score].append(pd.DataFrame(sums).groupby((keys & 0xFFFF) - 1).sum())
        interval = chunk["release_interval"].fill_null(self.intervals).to_numpy()
        for score in self.scores:
            ranking = rankings[score]
            ties = ranking.ties(np.arange(len(label)))
            places = np.minimum(-(-ranking.rows // _TOP_PART), min(self.k, len(label)))[ranking.request]
            in_top = np.clip((places - ties.rows_above) / ties.tie_size, 0, 1)
            self._top[score] += np.bincount(interval[ranking.order], in_top, self.intervals + 1)

    def result(self) -> dict[str, Any]:
        """{"interval" or "cold": {score: {slice: metrics}}, "top_k_ages": {score: share of each interval}}."""
        result: dict[str, Any] = defaultdict(dict)
        for (name, score), parts in self._sums.items():
            sums = pd.concat(parts).groupby(level=0).sum().drop(-1, errors="ignore")
            means = {"mean_score": sums["score"] / sums["rows"], "gauc": sums["gauc"] / sums["gauc_rows"]}
            frame = sums[["rows", "positives"]].assign(**means, **{f"ndcg@{self.k}": sums["ndcg"] / sums["ndcg_users"]})
            frame.index = frame.index.map({0: "warm", 1: "cold"}) if name == "cold" else frame.index.astype(str)
            result[name][score] = frame.astype(object).where(frame.notna(), None).to_dict("index")
        return dict(result) | {"top_k_ages": {s: (top[:-1] / top.sum()).tolist() for s, top in self._top.items()}}

    def new_items(self) -> dict[str, Any]:
        """Each score's share of new items in the top places. New are the ages of the youngest quarter of training."""
        rows, intervals = np.cumsum(self._schema.interval_rows), self._schema.intervals
        last = min(int(np.searchsorted(rows, _NEW_SHARE * rows[-1])), intervals.count - 2)
        shares = {score: float(top[: last + 1].sum() / top.sum()) for score, top in self._top.items()}
        return {"younger_than": intervals.edges[last], "unit": intervals.unit} | shares


class Calibration:
    """The positive rate at each level of `probability`."""

    def __init__(self) -> None:
        self._parts: list[pd.DataFrame] = []

    def add(self, chunk: pa.Table) -> None:
        frame = chunk.select(["probability", "label"]).to_pandas().astype(float).assign(weight=1)
        bins = np.sqrt(frame["probability"]) * _BINS // 1  # The square root gives narrow bins to small probabilities.
        self._parts.append(frame.mul(row_weights(chunk), axis=0).assign(rows=1).groupby(bins).sum())

    def result(self) -> list[dict[str, float]]:
        """For each bin: its `rows`, their mean `probability` and their positive `rate`, by weight."""
        sums = pd.concat(self._parts).groupby(level=0).sum()
        means = {"probability": sums["probability"] / sums["weight"], "rate": sums["label"] / sums["weight"]}
        return sums[["rows"]].assign(**means).to_dict("records")
