"""Scored tables of the held-out splits."""

from collections.abc import Callable, Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ldri_tf.artifacts.run_folder import Prepared
from ldri_tf.features.kinds import is_category
from ldri_tf.features.schema import INTERVAL, ITEM, LABEL, OUTPUTS, PROPENSITY, RELEASED, TIME, USER, Schema
from ldri_tf.io import stored
from ldri_tf.legacy_keras import tf
from ldri_tf.models.batches import batch_spec
from ldri_tf.models.methods.base import Method, Scores
from ldri_tf.training.inputs import Records

Scorer = Callable[..., Scores]


def traced_score(method: Method, schema: Schema) -> Scorer:
    """`method.score` as one graph for batches of any size."""
    return tf.function(method.score, input_signature=[batch_spec(schema)], autograph=False)


def scored_split(score: Scorer, prepared: Prepared, records: Records, split: str) -> Iterator[pa.Table]:
    """The split's scored table, a shard at a time, with scores computed from its TFRecords."""
    context = [field.name for field in records.schema.of_side("context") if is_category(field)]
    batches = ({"cold": batch[ITEM].numpy() == 0, **score(batch)} for batch in records.in_order(split))
    pending: list[dict[str, np.ndarray]] = []
    for shard in prepared.splits[split].shards:
        rows = stored.load(prepared.rows_uri(shard))
        while sum(len(batch["cold"]) for batch in pending) < len(rows):
            pending.append(next(batches))
        joined = {name: np.concatenate([batch[name] for batch in pending]) for name in (*OUTPUTS, "cold")}
        pending = [{name: values[len(rows) :] for name, values in joined.items()}]
        interval = rows[INTERVAL].to_numpy()
        columns = {
            "user": rows[USER].cast(pa.string()),
            "item": rows[ITEM].cast(pa.string()),
            "label": rows[LABEL].cast(pa.int8()),
            **{name: values[: len(rows)] for name, values in joined.items()},
            "release_interval": pa.array(interval, mask=interval == records.schema.intervals.count),
            "time": rows[TIME],
            RELEASED: rows[RELEASED],
        }
        if context:
            columns["context"] = pc.binary_join_element_wise(*(rows[name] for name in context), "|")
        if PROPENSITY in rows.column_names:
            columns["propensity"] = rows[PROPENSITY]
        yield pa.table(columns)
