"""Rankers that need no model, to give a metric its scale."""

import numpy as np
import pyarrow as pa

from ldri_tf.features.encoding import FeatureStore
from ldri_tf.features.schema import RELEASED
from ldri_tf.io import stored
from ldri_tf.io.lookup import Lookup

TRIVIAL = ("random", "most popular", "newest first")


class TrivialRankers:
    def __init__(self, store: FeatureStore) -> None:
        counted = stored.load(store.popularity_uri)
        self.lookup, self.positives = Lookup(counted["token"]), np.append(counted["count"].to_numpy(), 0)

    def __call__(self, table: pa.Table) -> pa.Table:
        """A scored table with one more column for each ranker. Metrics average over ties, so 0 is random."""
        scores = np.zeros(len(table)), self.positives[self.lookup.find(table["item"])], table[RELEASED].to_numpy()
        for name, score in zip(TRIVIAL, scores, strict=True):
            table = table.append_column(name, pa.array(score.astype(np.float64)))
        return table
