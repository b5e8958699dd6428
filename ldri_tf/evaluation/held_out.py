"""Everything that metrics.json says about one held-out split."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from ldri_tf.config.release import Evaluation
from ldri_tf.evaluation.bootstrap import estimate, paired_difference
from ldri_tf.evaluation.chunks import user_chunks
from ldri_tf.evaluation.estimators import estimates
from ldri_tf.evaluation.metrics import Scorecard, average, count_items, count_users, per_group
from ldri_tf.evaluation.propensities import Exposure, from_intervals, live_items, model_popularity
from ldri_tf.evaluation.slices import Slices
from ldri_tf.features.encoding import FeatureStore
from ldri_tf.features.schema import RELEASED, SCORES
from ldri_tf.io import stored
from ldri_tf.io.lookup import hash_text


class HeldOut:
    """Measures one split. `result` reads its scored table, once, in chunks of whole users.

    Args:
        biased: Whether a recommender chose the rows, so that SNIPS has something to correct.
    """

    def __init__(self, batches: Iterable[pa.Table], store: FeatureStore, settings: Evaluation, biased: bool) -> None:
        self._batches, self.store, self.settings, self.biased = iter(batches), store, settings, biased
        intervals = store.schema.intervals
        self.cards = {score: Scorecard(score, settings.k, keep_positives=biased) for score in SCORES}
        self.slices = Slices(("score", "matching"), max(settings.k), intervals.count)
        self._within: dict[str, list[pd.DataFrame]] = {score: [] for score in SCORES}
        self._items: list[pd.DataFrame] = []
        self._interval_rows = np.zeros(intervals.count)
        self._first, self._last, self._oldest = 2**62, 0, 0
        self.source: str = settings.propensity

    def _add(self, chunk: pa.Table) -> None:
        self.slices.add(chunk, {score: card.add(chunk) for score, card in self.cards.items()})
        if "context" in chunk.column_names:
            for score, parts in self._within.items():
                parts.append(per_group(chunk, score, [], ("user", "context")).dropna().reset_index(drop=True))
        if "propensity" in chunk.column_names:
            self.source = "column"
        intervals, time, released = self.store.schema.intervals, chunk["time"].to_numpy(), chunk[RELEASED].to_numpy()
        self._items.append(count_items(chunk))
        self._interval_rows += np.bincount(chunk["release_interval"].drop_null().to_numpy(), minlength=intervals.count)
        ages = (intervals.age_axis(time) - intervals.age_axis(released))[released != 0]
        self._oldest = max(self._oldest, int(ages.max(initial=0)))
        self._first, self._last = min(self._first, int(time.min())), max(self._last, int(time.max()))

    def exposure(self) -> Exposure:
        """The logging policy, as far as this split's rows and the training rows show it. Call `result` first."""
        counted = stored.load(self.store.popularity_uri)
        popularity = pd.Series(counted["count"].to_numpy(), hash_text(counted["token"]))
        showings = pd.concat(self._items)["rows"].groupby(level=0).sum()
        exposure = model_popularity(popularity, showings, self.settings.gamma)
        released = stored.load(self.store.catalogue_uri("item"), [RELEASED])[RELEASED].to_numpy()
        live = live_items(self.store.schema.intervals, released, self._first, self._last, self._oldest)
        exposure.by_interval = from_intervals(self._interval_rows, live)
        return exposure

    def result(self) -> dict[str, Any]:
        """The split's part of metrics.json, whose keys docs/evaluation.md lists."""
        for chunk in user_chunks(self._batches):
            self._add(chunk)
        settings, users = self.settings, {score: card.users for score, card in self.cards.items()}
        result: dict[str, Any] = {score: card.result() for score, card in self.cards.items()}
        for score, parts in self._within.items():
            if parts:
                result[score]["gauc_within_context"] = average(pd.concat(parts))["gauc"]
        compared = "gauc", f"ndcg@{max(settings.k)}"
        result["counts"] = count_users(users["score"], settings.k)
        result["intervals"] = {metric: estimate(users["score"], metric) for metric in compared}
        result["adjustment"] = {m: paired_difference(users["score"], users["matching"], m) for m in compared}
        if self.biased:
            exposure = self.exposure()
            result["estimators"] = {
                score: estimates(card.positives, settings.k, exposure, self.source, settings.clip)
                for score, card in self.cards.items()
            }
        return result | {"slices": self.slices.result()}
