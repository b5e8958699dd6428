"""The recency perceptron T(v), and the fixed matrices that turn its outputs into curves."""

import numpy as np

from ldri_tf.config.model import PerceptronSettings, Training
from ldri_tf.features.schema import ITEM, Schema
from ldri_tf.legacy_keras import keras, tf
from ldri_tf.models.backbones.additive import FieldDense
from ldri_tf.models.batches import Features
from ldri_tf.models.embeddings import FieldEmbeddings
from ldri_tf.models.noise import Dropout


class RecencyPerceptron(keras.layers.Layer):
    """t = h + W3 h, where h = relu(W2 dropout(relu(W1 v))) (eq. 11, a Res-MLP).

    v joins the perceptron's own embeddings of the item's fields.

    Args:
        outputs: The length of t: one value for each interval, or for each knot.
        width: d, the width of each embedding. The first layer is four times as wide.

    Call arguments:
        features: A batch with the F item fields, from which v [B, F * d] is looked up.

    Returns:
        t: [B, outputs] logits.
    """

    def __init__(
        self, schema: Schema, settings: PerceptronSettings, training: Training, outputs: int, width: int = 16
    ) -> None:
        super().__init__()
        fields = schema.of_side("item")
        if not settings.recency_item_id:
            # With the id, the perceptron memorises items where it should learn how content ages.
            fields = [field for field in fields if field.name != ITEM] or fields
        # A curve takes more rows to learn than a level does, so its prior is tighter.
        self.embeddings = FieldEmbeddings(fields, width, training, prior_weight=3)
        self.first = FieldDense(len(fields), width, 4 * width)
        self.dropout = Dropout(settings.recency_dropout)
        self.second = keras.layers.Dense(outputs, "relu")
        self.residual = keras.layers.Dense(outputs)

    def call(self, features: Features, training: bool = False) -> tf.Tensor:
        terms = self.embeddings.summed(features, ["item"], lambda *some: {"hidden": self.first(*some)}, training)
        hidden = self.second(self.dropout(tf.nn.relu(terms["hidden"]), training=training))
        return hidden + self.residual(hidden)


def interval_prior(schema: Schema) -> np.ndarray:
    """P(A): each interval's share of the training rows, by weight."""
    rows = np.array(schema.weights.intervals if schema.weights else schema.interval_rows, np.float32)
    return rows / rows.sum()


def window_matrix(count: int, window: int) -> np.ndarray:
    """t @ this is t' of eq. 12: the mean of t_{a-N}, ..., t_{a+N}, with the ends repeated."""
    neighbours = np.clip(np.arange(count)[:, None] + np.arange(-window, window + 1), 0, count - 1)
    counts = np.stack([np.bincount(row, minlength=count) for row in neighbours], axis=1)
    return counts.astype(np.float32) / (2 * window + 1)


def knot_matrix(interval_rows: list[int], knots: int, clicks_only: bool = False) -> np.ndarray:
    """[knots, |A|]: values at the knots, times this, are a piecewise-linear curve.

    The knots are quantiles of P(A), so the curve bends where there are rows to show it, and is flat
    beyond the ages that training saw. For clicks alone most candidates are old, and they crowd the young ages
    instead, where clicks fall fastest.
    """
    reached = np.cumsum(interval_rows) / sum(interval_rows)
    places = np.unique(np.searchsorted(reached, 1 - np.linspace(0.999, 0.03, knots) ** 1.5))
    if clicks_only:
        places = np.unique(np.round(places[-1] * np.linspace(0, 1, knots) ** 2))
    units = np.eye(knots, len(places))
    return np.stack([np.interp(np.arange(len(reached)), places, unit) for unit in units]).astype(np.float32)


def nearest_supported(interval_rows: list[int], min_rows: int) -> np.ndarray:
    """For each interval, the nearest one with enough training rows. Untrained outputs are noise."""
    rows = np.array(interval_rows)
    supported = np.flatnonzero(rows >= min(min_rows, rows.max()))
    return supported[np.abs(np.arange(len(rows))[:, None] - supported).argmin(axis=1)]


def one_hot_interval(curves: tf.Tensor, interval: tf.Tensor) -> tf.Tensor:
    """curves[b, interval[b]], from [B, |A|] and [B] to [B]. An interval past the last gives 0."""
    return tf.reduce_sum(curves * tf.one_hot(interval, curves.shape[1]), axis=1)


def gather_interval(curves: tf.Tensor, interval: tf.Tensor) -> tf.Tensor:
    """`one_hot_interval` for scoring: cheaper, but with a gradient that is slow to compile."""
    return tf.gather(curves, interval, batch_dims=1)


def with_average(curves: tf.Tensor, prior: np.ndarray) -> tf.Tensor:
    """Curves with one more column, their mean under P(A), which an unknown interval reads."""
    return tf.concat([curves, curves @ prior[:, None]], axis=1)
