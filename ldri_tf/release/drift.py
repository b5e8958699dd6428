"""How far new rows are from the rows that a model was trained on."""

import os

import numpy as np
import pyarrow as pa

from ldri_tf.artifacts import versions
from ldri_tf.artifacts.run_folder import RunFolder, Trained
from ldri_tf.evaluation.metrics import row_weights
from ldri_tf.features.encoding import FeatureStore
from ldri_tf.features.intervals import DAY
from ldri_tf.features.kinds import Form, form_of, kind_of
from ldri_tf.features.schema import ENTITIES, IDS, LABEL, RELEASED, TIME, WEIGHT, Field
from ldri_tf.io import files, stored
from ldri_tf.release.registry import Registry
from ldri_tf.release.verdict import Drift

_ROWS, _COMMON_VALUES = 200_000, 50


def features_of(folder: str | os.PathLike[str]) -> FeatureStore:
    """The schema and vocabularies of a run, of an export, or of a base path's stable version."""
    root = files.absolute(folder)
    if live := Registry(root).stable:
        root = live.folder
    exported = f"{root}/{versions.EXTRA}/features"
    return FeatureStore(exported) if files.exists(exported) else RunFolder(root).require(Trained).features


def drift(store: FeatureStore, rows: pa.Table) -> Drift:
    """`rows` are labelled raw rows. A distance is the total variation: 0 for the same shares, 1 for none in common."""
    schema = store.schema
    rows = rows.take(np.linspace(0, len(rows) - 1, min(len(rows), _ROWS)).astype(int))
    time = rows[TIME].to_numpy()
    intervals = np.bincount(
        schema.intervals.bucketize(time, rows[RELEASED].to_numpy()), minlength=schema.intervals.count + 1
    )
    fields = [field for field in schema.fields if form_of(field) is not Form.FLOATS and field.name in rows.column_names]
    counted = {field.name: counts for field in fields if (counts := _counts(store, field, rows[field.name]))}
    return {
        "model_age_days": round((int(time.max()) - schema.last_time) / DAY, 2),
        "label_rate": {
            "training": schema.positive_rate,
            "now": float(np.average(rows[LABEL].to_numpy(), weights=row_weights(rows, WEIGHT))),
        },
        "unknown_ids": {
            side: {when: float(c[0] / c.sum()) for when, c in zip(("training", "now"), counted[IDS[side]], strict=True)}
            for side in ENTITIES
        },
        "distance": {"release interval": _distance(np.array(schema.interval_rows), intervals[:-1])}
        | {name: _distance(*counts) for name, counts in counted.items() if name not in IDS.values()},
    }


def _counts(store: FeatureStore, field: Field, column: pa.ChunkedArray) -> tuple[np.ndarray, np.ndarray] | None:
    """Rows by code in training and now, with all but the commonest codes in one bucket. None if its kind changed."""
    values = stored.decoded(column)
    if values.type != kind_of(field).raw_type:
        return None
    codes = FeatureStore(store.folder).encode_values(field, values)
    codes = (codes.flatten() if form_of(field) is Form.CODES else codes).to_numpy()
    last = _COMMON_VALUES if kind_of(field).has_vocabulary else field.size
    trained = np.bincount(np.minimum(np.arange(field.size), last), store.counts(field), last + 1)
    return trained, np.bincount(np.minimum(codes, last), minlength=last + 1)


def _distance(first: np.ndarray, second: np.ndarray) -> float:
    return float(np.abs(first / max(first.sum(), 1) - second / max(second.sum(), 1)).sum() / 2)
