"""How the training rows and the learned scores vary with the release interval, by topic."""

import numpy as np
import pandas as pd

from ldri_tf.evaluation.curves import ALL
from ldri_tf.features.encoding import FeatureStore
from ldri_tf.features.kinds import topic_fields
from ldri_tf.features.schema import INTERVAL, LABEL, Field
from ldri_tf.legacy_keras import tf
from ldri_tf.models.batches import Features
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
    fields = topic_fields(schema.fields)
    names = {ALL: [ALL]} | {field.column: store.tokens(field)[:_TOPICS].to_pylist() for field in fields}
    totals = {name: np.zeros((2, _TOPICS + 2, count + 1), np.int64) for name in names}
    stride, sample = -(-schema.train_rows // _SAMPLE_ROWS), []
    for batch in records.in_order("train"):
        interval, label = batch[INTERVAL].numpy(), batch[LABEL].numpy()
        for name, (row, topic) in _topics(batch, fields).items():
            for total, chosen in zip(totals[name], (slice(None), label[row] == 1), strict=True):
                cells = topic[chosen] * (count + 1) + interval[row[chosen]]
                total += np.bincount(cells, minlength=total.size).reshape(total.shape)
        sample.append({name: tf.gather(column, np.arange(0, len(label), stride)) for name, column in batch.items()})
    rows = {name: tf.concat([part[name] for part in sample], axis=0) for name in sample[0]}

    # With many intervals, the model is asked at 40 of them, and the curve is drawn through those.
    asked = np.unique(np.linspace(0, count - 1, 40).round()).astype(np.int32)
    outputs = [score(rows | {INTERVAL: np.full_like(rows[INTERVAL], interval)}) for interval in asked]
    curves = {name: np.stack([output[name] for output in outputs], axis=1) for name in ("score", "recency")}
    frames = []
    for name, (row, codes) in _topics(rows, fields).items():
        for code, value in enumerate(names[name], 1):
            if len(members := np.unique(row[codes == code])):
                shown, liked = totals[name][:, code, :count]
                frame = {"feature": name, "topic": value, "interval": range(count), "age": schema.intervals.labels()}
                frame |= {"rows": shown, "positives": liked}
                for output, curve in curves.items():
                    frame[output] = np.interp(range(count), asked, curve[members].mean(axis=0))
                frames.append(pd.DataFrame(frame))
    return pd.concat(frames, ignore_index=True)


def _topics(batch: Features, fields: list[Field]) -> dict[str, tuple[np.ndarray, np.ndarray]]:
    """By feature, each pair of a row and one of its codes. Everything past the commonest is in one bucket."""
    rows = np.arange(len(batch[LABEL]))
    pairs = {ALL: (rows, np.ones_like(rows))}
    for field in fields:
        codes, row = batch[field.name], rows
        if isinstance(codes, tf.RaggedTensor):
            codes, row = codes.values, codes.value_rowids().numpy()
        pairs[field.column] = row, np.minimum(codes.numpy(), _TOPICS + 1)
    return pairs
