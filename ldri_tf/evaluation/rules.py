"""Simple rules that need no model, and know only what the counts knew at each row's time."""

import numpy as np
import pyarrow as pa

from ldri_tf.activity.timeline import Timeline
from ldri_tf.evaluation.metrics import average, per_request
from ldri_tf.features.activity import text_keys
from ldri_tf.features.encoding import FeatureStore
from ldri_tf.features.schema import ITEM, LABEL, RELEASED, REQUEST, TIME

NEWEST, TRENDING, POPULAR = RULES = ("newest first", "trending", "most popular")
_TIE_BREAK = 1e-12


class SimpleRules:
    """Trending counts positives that fade, at the half-life that does best on `sample`. Ties go to the newest.

    Args:
        sample: Labelled raw rows.
    """

    def __init__(self, store: FeatureStore, sample: pa.Table) -> None:
        self.spec, self.intervals = store.schema.activity, store.schema.intervals
        self.tally = Timeline(store).tally("items") if self.spec else None
        requests, counts = pa.table({"user": sample[REQUEST], "label": sample[LABEL]}), self._counts(sample)
        results = [
            average(per_request(requests.append_column("count", [count]), "count", []))["mrr"] for count in counts
        ]
        self._trending = int(np.argmax([result or 0 for result in results[:-1]] or [0]))

    def __call__(self, rows: pa.Table) -> dict[str, np.ndarray]:
        counts = self._counts(rows)
        return {NEWEST: self._newness(rows), TRENDING: counts[self._trending], POPULAR: counts[-1]}

    @staticmethod
    def _newness(rows: pa.Table) -> np.ndarray:
        return rows[RELEASED].to_numpy().astype(np.float64)

    def _counts(self, rows: pa.Table) -> np.ndarray:
        """[half-lives, rows]."""
        time, counts = rows[TIME].to_numpy(), np.zeros((1, len(rows)))
        if self.spec and self.tally:
            refreshed = time - self.intervals.local(time) % self.spec.period
            counts = self.tally.at(text_keys(rows[ITEM]), refreshed, self.spec.half_lives)[:, 0].T
        return counts + _TIE_BREAK * (self._newness(rows) - time)
