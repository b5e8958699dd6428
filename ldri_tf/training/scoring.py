"""Scored tables of the held-out splits."""

from collections.abc import Callable, Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ldri_tf.artifacts.run_folder import Prepared
from ldri_tf.data.requests import Requests
from ldri_tf.evaluation.held_out import NEVER_REFRESHED
from ldri_tf.evaluation.metrics import ROW_WEIGHT
from ldri_tf.evaluation.rules import SimpleRules
from ldri_tf.features.kinds import is_category
from ldri_tf.features.schema import INTERVAL, ITEM, LABEL, OUTPUTS, PROPENSITY, RELEASED, REQUEST, TIME, USER, WEIGHT
from ldri_tf.io import stored
from ldri_tf.legacy_keras import tf
from ldri_tf.models.activity.rows import with_activity
from ldri_tf.models.activity.state import NEVER
from ldri_tf.models.batches import Features, batch_spec, to_tensors
from ldri_tf.models.methods.base import Method, Scores
from ldri_tf.training.inputs import Records

Scorer = Callable[..., Scores]


def traced_score(method: Method, records: Records) -> Scorer:
    """`method.score` as one graph for batches of any size. Activity is known up to a second argument, if given."""

    @tf.function(input_signature=[batch_spec(records.schema), tf.TensorSpec([], tf.int64)], autograph=False)
    def score(batch: Features, last_refresh: tf.Tensor) -> Scores:
        return method.score(with_activity(records.state, batch, last_refresh)) | method.rivals(batch)

    return lambda batch, last_refresh=NEVER: score(batch, last_refresh)


class HeldOutRows:
    """One split, scored from its TFRecords as `rank` would score its requests."""

    def __init__(self, prepared: Prepared, records: Records, split: str) -> None:
        self.prepared, self.records, self.split, self.schema = prepared, records, split, records.schema
        self._store = prepared.features
        self._requests = Requests(self.schema, (rows for _, rows in self._shards()))

    def _shards(self) -> Iterator[tuple[str, pa.Table]]:
        return (
            (shard, stored.load(self.prepared.rows_uri(shard))) for shard in self.prepared.splits[self.split].shards
        )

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
            parts, start = [], 0
            for logged in self.records.in_order(self.split, shard):
                end = start + len(logged[LABEL])
                batch = logged | to_tensors({name: column[start:end] for name, column in changed.items()})
                part = score(batch) | {"cold": batch[ITEM] == 0}
                part["probability"] = (score(logged) if changed else part)[fitted_output]
                if for_report and self.schema.active:
                    part[NEVER_REFRESHED] = score(batch, split_start)["score"]
                parts.append(part)
                start = end
            names = [*OUTPUTS, *(name for name in parts[0] if name not in OUTPUTS)]
            scores = {name: np.concatenate([part[name] for part in parts]) for name in names}
            if for_report:
                rules = rules or SimpleRules(self._store, held)
                scores |= rules(held)
            yield self._table(rows, scores)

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
