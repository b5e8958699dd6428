"""Release times for `items.first_seen`: when each item first appears in the log."""

from typing import NamedTuple, Self

import numpy as np
import pandas as pd
import pyarrow as pa

from ldri_tf.data.catalogue import versions_uri
from ldri_tf.features.activity import text_keys
from ldri_tf.features.encoding import FeatureStore
from ldri_tf.features.intervals import Intervals
from ldri_tf.features.schema import INTERVAL, ITEM, ITEM_KEY, RELEASED, TIME
from ldri_tf.io import files, stored

_LONGEST_START = 0.2
"""The most of the training days in which no item counts as new."""


class FirstSeen(NamedTuple):
    """Items' sorted keys, and their release times: 0 for those that may be older than the log."""

    keys: np.ndarray
    released: np.ndarray

    @classmethod
    def fit(cls, keys: np.ndarray, time: np.ndarray, is_training: np.ndarray, step: int) -> Self:
        """An item that was out before the log began turns up within the usual gap between an item's rows."""
        first = pd.Series(time).groupby(keys).min()
        trained = pd.Series(time[is_training]).groupby(keys[is_training]).agg(["min", "max", "size"]).query("size > 1")
        gaps = (trained["max"] - trained["min"]) / (trained["size"] - 1)
        span = time[is_training].max(initial=time.min()) - time.min()
        start = max(step, min(gaps.quantile(0.9) if len(gaps) else 0, _LONGEST_START * span))
        return cls(first.index.to_numpy(), np.where(first < time.min() + start, 0, first))

    def of(self, keys: np.ndarray) -> np.ndarray:
        place = np.searchsorted(self.keys, keys).clip(max=len(self.keys) - 1)
        return np.where(self.keys[place] == keys, self.released[place], 0)

    def fill(self, table: pa.Table) -> pa.Table:
        """A table of items or of rows, with these release times."""
        keys = table[ITEM_KEY].to_numpy() if ITEM_KEY in table.column_names else text_keys(table[ITEM])
        return table.set_column(table.column_names.index(RELEASED), RELEASED, pa.array(self.of(keys)))

    def fill_catalogue(self, store: FeatureStore) -> None:
        for uri in filter(files.is_file, [store.catalogue_uri("item"), versions_uri(store, "item")]):
            filled = self.fill(stored.load(uri))
            files.remove(uri)  # It may be a link.
            stored.save(uri, filled)


def with_intervals(rows: pa.Table, intervals: Intervals) -> pa.Table:
    """The rows, with the intervals that their times and release times give."""
    interval = intervals.bucketize(rows[TIME].to_numpy(), rows[RELEASED].to_numpy()).astype(np.int32)
    return rows.set_column(rows.column_names.index(INTERVAL), INTERVAL, pa.array(interval))
