"""How the training rows and the learned scores vary with the release interval, by topic."""

import numpy as np
import pandas as pd

from ldri_tf.evaluation.curves import ALL
from ldri_tf.features.encoding import FeatureStore
from ldri_tf.features.schema import INTERVAL, ITEM, LABEL, Field
from ldri_tf.training.inputs import Records
from ldri_tf.training.scoring import Scorer

_TOPICS = 40
_SAMPLE_ROWS = 2048


def ageing_curves(score: Scorer, store: FeatureStore, records: Records) -> pd.DataFrame:
    """One row for each interval and each of the commonest values (`topic`) of each item `feature`.

    `rows` and `positives` count training rows. `score` and `recency` are the mean outputs for a sample of the
    topic's rows, had they all been shown at that interval.
    """
    schema, count = store.schema, store.schema.intervals.count
    fields = [f for f in schema.of_side("item") if f.kind in ("categorical", "multi_valued") and f.name != ITEM]
    names = {ALL: [ALL]} | {field.column: store.tokens(field)[:_TOPICS].to_pylist() for field in fields}
    seen = {name: np.zeros((2, (_TOPICS + 2) * (count + 1))) for name in names}
    stride, sample = -(-schema.train_rows // _SAMPLE_ROWS), []
    for batch in records.in_order("train").as_numpy_iterator():
        for name, topics in _topics(batch, fields).items():
            cells = (topics * (count + 1) + batch[INTERVAL][:, None]).ravel()
            for total, weights in zip(seen[name], (None, np.repeat(batch[LABEL], topics.shape[1])), strict=True):
                total += np.bincount(cells, weights, len(total))
        sample.append({name: column[::stride].copy() for name, column in batch.items()})
    rows = {name: _stack([part[name] for part in sample]) for name in sample[0]}
    # With many intervals, the model is asked at 40 of them, and the curve is drawn through those.
    asked = np.unique(np.linspace(0, count - 1, 40).round()).astype(np.int32)
    outputs = [score(rows | {INTERVAL: np.full_like(rows[INTERVAL], interval)}) for interval in asked]
    curves = {name: np.stack([output[name] for output in outputs], axis=1) for name in ("score", "recency")}
    frames = []
    for name, topics in _topics(rows, fields).items():
        totals = seen[name].reshape(2, -1, count + 1)[:, :, :count].astype(np.int64)
        for code, topic in enumerate(names[name], 1):
            if (members := (topics == code).any(axis=1)).any():
                means = {
                    key: np.interp(range(count), asked, curve[members].mean(axis=0)) for key, curve in curves.items()
                }
                known = {"feature": name, "topic": topic, "interval": range(count), "age": schema.intervals.labels()}
                frames.append(pd.DataFrame(known | {"rows": totals[0, code], "positives": totals[1, code]} | means))
    return pd.concat(frames, ignore_index=True)


def _topics(batch: dict[str, np.ndarray], fields: list[Field]) -> dict[str, np.ndarray]:
    """By feature, [rows, values]: codes, with everything past the commonest in one bucket."""
    rows = len(batch[LABEL])
    codes = {field.column: batch[field.name].reshape(rows, -1).clip(0, _TOPICS + 1) for field in fields}
    return {ALL: np.ones((rows, 1), np.int32)} | codes


def _stack(parts: list[np.ndarray]) -> np.ndarray:
    if parts[0].ndim == 2 and parts[0].dtype == np.int32:
        width = max(part.shape[1] for part in parts)
        parts = [np.pad(part, [(0, 0), (0, width - part.shape[1])], constant_values=-1) for part in parts]
    return np.concatenate(parts)
