"""How likely each of a split's rows was to be shown, as far as its rows and the training rows tell."""

from collections.abc import Iterable
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
import pyarrow as pa

from ldri_tf.config.release import Evaluation
from ldri_tf.evaluation.metrics import count_items
from ldri_tf.evaluation.propensities import Exposure, exposure_weights, from_intervals, live_items, model_popularity
from ldri_tf.features.encoding import FeatureStore
from ldri_tf.features.schema import RELEASED
from ldri_tf.io import stored
from ldri_tf.io.lookup import hash_text


class LoggingPolicy(NamedTuple):
    """`source` is where propensities come from, and `usual` is the mean of those that rows are weighed by."""

    exposure: Exposure
    source: str
    usual: float

    @classmethod
    def estimate(cls, batches: Iterable[pa.Table], store: FeatureStore, settings: Evaluation) -> Self:
        intervals, items, logged = store.schema.intervals, [], []
        interval_rows, first, last, oldest = np.zeros(intervals.count + 1), 2**62, 0, 0
        for batch in batches:
            time, released = batch["time"].to_numpy(), batch[RELEASED].to_numpy()
            items.append(count_items(batch))
            interval_rows += np.bincount(batch["release_interval"].fill_null(intervals.count), None, len(interval_rows))
            ages = (intervals.age_axis(time) - intervals.age_axis(released))[released != 0]
            first, last, oldest = min(first, time.min()), max(last, time.max()), ages.max(initial=oldest)
            if "propensity" in batch.column_names:
                logged.append(batch["propensity"].to_numpy().sum())

        counted = stored.load(store.popularity_uri)
        popularity = pd.Series(counted["count"].to_numpy(), hash_text(counted["token"]))
        exposure = model_popularity(popularity, pd.concat(items)["rows"].groupby(level=0).sum(), settings.gamma)
        released = stored.load(store.catalogue_uri("item"), [RELEASED])[RELEASED].to_numpy()
        exposure.by_interval = from_intervals(interval_rows[:-1], live_items(intervals, released, first, last, oldest))
        if logged:
            return cls(exposure, "column", sum(logged) / interval_rows.sum())
        return cls(exposure, settings.propensity, np.average(exposure.by_interval, weights=interval_rows))

    def weights(self, rows: pa.Table) -> np.ndarray:
        """The inverse of each row's logged propensity or, without one, of the exposure at its age."""
        if self.source == "column":
            return exposure_weights(rows["propensity"].to_numpy(), self.usual)
        assert self.exposure.by_interval is not None
        return exposure_weights(
            self.exposure.by_interval[rows["release_interval"].fill_null(-1).to_numpy()], self.usual
        )
