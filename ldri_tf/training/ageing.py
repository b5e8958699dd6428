"""How the training rows and the learned scores vary with the release interval, by topic."""

import numpy as np
import pandas as pd
from scipy.special import expit, logit

from ldri_tf.activity.tallies import EPOCH
from ldri_tf.evaluation.curves import ALL, half_life
from ldri_tf.features.encoding import FeatureStore
from ldri_tf.features.kinds import topic_fields
from ldri_tf.features.schema import INTERVAL, LABEL, OFFSET, WEIGHT, Field, Schema
from ldri_tf.legacy_keras import tf
from ldri_tf.models.activity.state import NEVER
from ldri_tf.models.batches import Features
from ldri_tf.models.recency import knot_matrix
from ldri_tf.training.inputs import Records
from ldri_tf.training.scoring import Scorer

_TOPICS, _KNOTS = 40, 6
_SAMPLE_ROWS = 2048


def ageing_curves(score: Scorer, store: FeatureStore, records: Records) -> pd.DataFrame:
    """One row for each interval and each of the commonest values (`topic`) of each item `feature`.

    `rows` and `positives` count training rows, by weight. `score` and `recency` are the mean outputs for a sample of
    the topic's rows, had they all been shown at that interval. `low` and `high` bound `score`, and `half_life` is the
    topic's. For clicks alone the outputs are without activity, which also falls with age, and `rows` counts the
    live items among the candidates.
    """
    schema, count = store.schema, store.schema.intervals.count
    fields = topic_fields(schema.fields)
    names = {ALL: [ALL]} | {field.column: store.tokens(field)[:_TOPICS].to_pylist() for field in fields}
    totals = {name: np.zeros((2, _TOPICS + 2, count + 1)) for name in names}
    stride, sample = -(-schema.train_rows // _SAMPLE_ROWS) | 1, []  # Odd, so that it meets clicks and candidates.
    for batch in records.in_order("train"):
        interval, label = batch[INTERVAL].numpy(), batch[LABEL].numpy()
        shown = np.exp(batch[OFFSET].numpy()) if schema.clicks_only else np.ones(len(label))
        if schema.weights:
            shown = batch[WEIGHT].numpy() / schema.weights.mean
            label = label * shown
        for name, (row, topic) in _topics(batch, fields).items():
            for total, weights in zip(totals[name], (shown, label), strict=True):
                total += np.bincount(topic * (count + 1) + interval[row], weights[row], total.size).reshape(total.shape)
        sample.append({name: tf.gather(column, np.arange(0, len(label), stride)) for name, column in batch.items()})
    rows = {name: tf.concat([part[name] for part in sample], axis=0) for name in sample[0]}

    # With many intervals, the model is asked at 40 of them, and the curve is drawn through those.
    asked = np.unique(np.linspace(0, count - 1, 40).round()).astype(np.int32)
    rows |= records.activity(rows, 1, -EPOCH if schema.clicks_only else NEVER)
    outputs = [score(rows | {INTERVAL: np.full_like(rows[INTERVAL], interval)}) for interval in asked]
    curves = {name: np.stack([output[name] for output in outputs], axis=1) for name in ("score", "recency")}
    frames, weight = [], rows[WEIGHT].numpy() if schema.weights else np.ones(len(rows[LABEL]), np.float32)
    for name, (row, codes) in _topics(rows, fields).items():
        for code, value in enumerate(names[name], 1):
            if len(members := np.unique(row[codes == code])):
                shown, liked = totals[name][:, code, :count]
                frame = {"feature": name, "topic": value, "interval": range(count), "age": schema.intervals.labels()}
                frame |= {"rows": shown.round().astype(int), "positives": liked.astype(int)}
                for output, curve in curves.items():
                    frame[output] = np.interp(range(count), asked, np.average(curve[members], 0, weight[members]))
                frames.append(_with_uncertainty(pd.DataFrame(frame), schema))
    return pd.concat(frames, ignore_index=True)


def _with_uncertainty(curve: pd.DataFrame, schema: Schema) -> pd.DataFrame:
    """A 95% band for the shape of one curve, as a logistic regression on its own rows would give it."""
    rows, score = curve["rows"].to_numpy(), curve["score"].to_numpy().clip(1e-9, 1 - 1e-6)
    rate = curve["positives"].sum() / max(rows.sum(), 1)
    information = curve["positives"].to_numpy() if schema.clicks_only else rows * rate * (1 - rate)
    basis = knot_matrix(schema.interval_rows, _KNOTS, schema.clicks_only).astype(float)
    covariance = np.linalg.inv((basis * information) @ basis.T + np.eye(_KNOTS))
    centred = basis - (basis @ rows / max(rows.sum(), 1))[:, None]
    margin = 1.96 * np.sqrt(np.einsum("ka,kl,la->a", centred, covariance, centred))

    interest = np.exp(logit(score)) if schema.clicks_only else score
    seen = np.flatnonzero(rows).max(initial=0) + 1
    life = half_life(np.array([0, *schema.intervals.edges])[:seen], np.asarray(interest)[:seen])
    return curve.assign(low=expit(logit(score) - margin), high=expit(logit(score) + margin), half_life=life)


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
