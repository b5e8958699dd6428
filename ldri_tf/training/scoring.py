"""Scored tables of the held-out splits."""

from collections.abc import Callable, Hashable, Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ldri_tf.artifacts.run_folder import Prepared
from ldri_tf.data.requests import Requests
from ldri_tf.data.shapes.live_items import HELD_OUT_GROUP
from ldri_tf.evaluation.held_out import NEVER_REFRESHED
from ldri_tf.evaluation.metrics import ROW_WEIGHT
from ldri_tf.evaluation.rules import SimpleRules
from ldri_tf.features.kinds import is_category
from ldri_tf.features.schema import (
    ACTIVITY,
    INTERVAL,
    ITEM,
    LABEL,
    OUTPUTS,
    PROPENSITY,
    RELEASED,
    REQUEST,
    TIME,
    USER,
    WEIGHT,
    Schema,
)
from ldri_tf.io import stored
from ldri_tf.legacy_keras import tf
from ldri_tf.models.batches import Features, batch_spec, to_tensors
from ldri_tf.models.methods.base import Method, Scores
from ldri_tf.training.inputs import Batch, Records

Scorer = Callable[[Features], Scores]


def traced_score(method: Method, schema: Schema) -> Scorer:
    """`method.score` as one graph for batches of any size. They come with their `Records.activity`."""
    specs = batch_spec(schema)
    if method.activity:
        specs[ACTIVITY] = tf.TensorSpec([None, sum(method.activity.widths)], tf.float32)
    return tf.function(lambda batch: method.score(batch) | method.rivals(batch), [specs], autograph=False)


class HeldOutRows:
    """One split, scored from its TFRecords as `rank` would score its requests.

    Args:
        spare_bytes: Memory in which activity features, which no training changes, are kept for the next pass.
        every: Of a shard's batches, only the first of each so many is scored. Not for the report.
    """

    def __init__(self, prepared: Prepared, records: Records, split: str, spare_bytes: int = 0, every: int = 1) -> None:
        self.prepared, self.records, self.split, self.schema = prepared, records, split, records.schema
        self._store, self._spare_bytes, self._every = prepared.features, spare_bytes, every
        self._requests = Requests(self.schema, (rows for _, rows in self._shards()))
        self._group = HELD_OUT_GROUP if self.schema.clicks_only else 1
        self._kept: dict[Hashable, Features] = {}

    def _activity(self, batch: Features, place: Hashable) -> Features:
        if place in self._kept:
            return self._kept[place]
        activity = self.records.activity(batch, self._group)
        self._spare_bytes -= sum(4 * values.shape.num_elements() for values in activity.values())
        if self._spare_bytes > 0:
            self._kept[place] = activity
        return activity

    def _shards(self) -> Iterator[tuple[str, pa.Table]]:
        return (
            (shard, stored.load(self.prepared.rows_uri(shard))) for shard in self.prepared.splits[self.split].shards
        )

    def _batches(self, shard: str) -> Iterator[tuple[int, int, Batch]]:
        """Those that are scored, each with the span of its rows."""
        end = 0
        for number, batch in enumerate(self.records.in_order(self.split, shard)):
            start, end = end, end + len(batch[LABEL])
            if number % self._every == 0:
                yield start, end, batch

    def scored(self, score: Scorer, fitted_output: str, for_report: bool = False) -> Iterator[pa.Table]:
        """The scored table, a shard at a time.

        `probability` is the fitted output for the row as it was logged. `for_report` adds the simple rules' scores,
        and the score with the activity state of the split's start.
        """
        context = self.schema.of_side("context")
        rules, split_start = None, self.prepared.splits[self.split].first_time
        for shard, rows in self._shards():
            held = self._requests.hold(rows)
            changed = self._store.encode(held, [field for field in context if held[field.name] != rows[field.name]])
            if self.schema.active and held[TIME] != rows[TIME]:
                changed[TIME] = stored.one_array(held[TIME])
            parts, chosen = [], []
            for start, end, logged in self._batches(shard):
                chosen.append(rows[start:end])
                logged |= self._activity(logged, (shard, start, "logged"))
                batch = logged | to_tensors({name: column[start:end] for name, column in changed.items()})
                if TIME in changed and not np.array_equal(batch[TIME], logged[TIME]):
                    batch |= self._activity(batch, (shard, start, "held"))
                part = score(batch) | {"cold": batch[ITEM] == 0}
                part["probability"] = (score(logged) if changed else part)[fitted_output]
                if for_report and self.schema.active:
                    stale = self.records.activity(batch, self._group, split_start)
                    part[NEVER_REFRESHED] = score(batch | stale)["score"]
                parts.append(part)
            names = [*OUTPUTS, *(name for name in parts[0] if name not in OUTPUTS)]
            scores = {name: np.concatenate([part[name] for part in parts]) for name in names}
            if for_report:
                rules = rules or SimpleRules(self._store, held)
                scores |= rules(held)
            yield self._table(pa.concat_tables(chosen), scores)

    def _table(self, rows: pa.Table, scores: dict[str, np.ndarray]) -> pa.Table:
        interval = rows[INTERVAL].to_numpy()
        columns = {
            "user": rows[USER].cast(pa.string()),
            "item": rows[ITEM].cast(pa.string()),
            "label": rows[LABEL].cast(pa.int8()),
            **scores,
            "release_interval": pa.array(interval, mask=interval == self.schema.intervals.count),
            "time": rows[TIME],
            RELEASED: rows[RELEASED],
            "request": rows[REQUEST],
        }
        if context := [field.name for field in self.schema.of_side("context") if is_category(field)]:
            columns["context"] = pc.binary_join_element_wise(*(rows[name] for name in context), "|")
        if WEIGHT in rows.column_names:
            columns[ROW_WEIGHT] = rows[WEIGHT]
        if PROPENSITY in rows.column_names:
            columns["propensity"] = rows[PROPENSITY]
        return pa.table(columns)
