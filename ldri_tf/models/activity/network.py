"""What activity adds to the matching logit."""

from collections.abc import Iterable

import numpy as np

from ldri_tf.features.schema import Schema
from ldri_tf.legacy_keras import keras, tf
from ldri_tf.models.activity.features import Layout, side_by_side
from ldri_tf.models.backbones.additive import MLP, Head, Terms

_RANK = 16
_PRECISION, _CLICKS_PRECISION = 400, 20
ADDED, KEPT = "activity", "kept"
"""The names of its terms."""
_EXPOSURE_WEIGHT = 0.3
_GAIN = 4.0
"""Few, strong inputs and weights are scaled up, so that they are learned as quickly as the many weak ones."""


class ActivityNetwork(keras.layers.Layer):
    """An MLP over the standardised features, and the product of the history's embedding with the candidate's.

    Without usable state it adds exactly 0, which leaves the model without activity.

    In a log of impressions it also learns which topics are shown to the same users. That needs no labels, so it is
    learned from far fewer rows, and the history is then weighed by each topic's likeness to the candidate's.

    Args:
        sees_age: Whether it reads the item's age, which a log of clicks alone provides.
    """

    def __init__(self, layout: Layout, schema: Schema, sees_age: bool) -> None:
        super().__init__()
        self.widths, self.sees_age = tuple(layout), sees_age
        self.decay = (_CLICKS_PRECISION if schema.clicks_only else _PRECISION) / schema.train_rows
        self.overlap = self.add_weight("overlap", [3], initializer="zeros") if schema.clicks_only else None
        self.mean = self.add_weight("mean", [sum(layout)], initializer="zeros", trainable=False)
        self.scale = self.add_weight("scale", [sum(layout)], initializer="ones", trainable=False)
        self.topic, self.history = (keras.layers.Dense(_RANK, use_bias=False) for _ in range(2))
        # A label says less than a choice among candidates does, and supports a smaller network.
        self.mlp, self.head = MLP([128, 64] if schema.clicks_only else [32]), Head()
        self.linear = keras.layers.Dense(1, use_bias=False, kernel_initializer="zeros")
        self.learns_exposure = bool(layout.topic) and not schema.clicks_only
        if self.learns_exposure:
            self.likeness = self.add_weight("likeness", [layout.topic, layout.topic], initializer="zeros")
            self.by_age = self.add_weight("by_age", [schema.intervals.count + 1, layout.topic + 1], initializer="zeros")

    def adapt(self, batches: Iterable[tf.Tensor]) -> None:
        """Standardise the numbers by these features. The history's parts keep their proportions."""
        sample = np.concatenate(list(batches))
        if len(sample := sample[sample[:, 0] > 0]):
            mean, spread = sample.mean(axis=0), sample.std(axis=0)
            means, spreads = (Layout(*np.split(values, np.cumsum(self.widths)[:-1])) for values in (mean, spread))
            means.known[:], means.topic[:], spreads.known[:], spreads.topic[:] = 0, 0, 1, 1
            spreads.history[:] = np.linalg.norm(spreads.history) / 4
            self.mean.assign(mean)
            self.scale.assign(1 / np.maximum(spread, 0.02))

    def _parts(self, features: tf.Tensor | Layout) -> Layout:
        """From `activity_features` or `features_by_part`."""

        def standardised(values: tf.Tensor, mean: tf.Tensor, scale: tf.Tensor) -> tf.Tensor:
            return tf.clip_by_value((values - mean) * scale, -6, 6)

        if isinstance(features, Layout):
            return Layout(*map(standardised, features, *(tf.split(x, self.widths) for x in (self.mean, self.scale))))
        return Layout(*tf.split(standardised(features, self.mean, self.scale), self.widths, axis=1))

    def call(self, features: tf.Tensor | Layout) -> tf.Tensor:
        _, age, numbers, topic, history = self._parts(features)
        inputs = [numbers, age] if self.sees_age else [numbers]
        if topic.shape[-1]:
            inputs.append(_projected(topic, self.topic) * _projected(history, self.history))
        if self.learns_exposure:
            centred = self.likeness - tf.reduce_mean(self.likeness, axis=1, keepdims=True)
            attention = _GAIN * tf.stop_gradient(tf.matmul(topic, centred, transpose_b=True))
            inputs += [
                tf.reduce_sum(attention * part, axis=-1, keepdims=True) for part in tf.split(history, 3, axis=-1)
            ]
        x = side_by_side(inputs, tf.shape(numbers)[:-1])
        x = tf.reshape(x, [-1, x.shape[-1]])
        return _known(features) * (self.head(self.mlp(x)) + self.linear(x)[:, 0])

    def kept(self, features: tf.Tensor | Layout) -> Terms:
        """For clicks alone: how much of the first-order term, the backbone and the curve counts beside activity.

        They are fitted to stand without it too, and counts of clicks say much of the same.
        """
        if self.overlap is None:
            return {}
        return {KEPT: 1 - _known(features)[:, None] * tf.sigmoid(_GAIN * self.overlap)}

    def penalty(self) -> tf.Tensor:
        """A Gaussian prior on the kernels, which keeps a small log from being fitted by so many features."""
        layers = self.topic, self.history, self.linear, *self.mlp.steps
        return self.decay * tf.add_n([tf.nn.l2_loss(layer.kernel) for layer in layers if layer.built])

    def exposure_loss(self, features: tf.Tensor, interval: tf.Tensor) -> tf.Tensor:
        """The cross-entropy of each row's topic, given what its user was shown before, and the item's age."""
        known, _, _, topic, history = self._parts(features)
        shown, shown_when_old, _ = tf.split(history, 3, axis=1)
        by_age = _GAIN * tf.one_hot(interval, self.by_age.shape[0]) @ self.by_age
        logits = tf.exp(by_age[:, :1]) * ((shown + shown_when_old) @ self.likeness) + by_age[:, 1:]
        return -_EXPOSURE_WEIGHT * tf.reduce_mean(tf.reduce_sum(known * topic * tf.nn.log_softmax(logits), axis=1))

    def topic_number(self, features: tf.Tensor) -> tf.Tensor:
        """Which of the common main topics each row has first, from 1; or 0."""
        return tf.argmax(tf.pad(self._parts(features).topic, [(0, 0), (1, 0)], constant_values=0.5), axis=1)


def _known(features: tf.Tensor | Layout) -> tf.Tensor:
    """For each row, 1 if it has usable state."""
    if isinstance(features, Layout):
        return tf.reshape(tf.broadcast_to(features.known[:, :, 0], tf.shape(features.numbers)[:2]), [-1])
    return features[:, 0]


def _projected(values: tf.Tensor, layer: keras.layers.Dense) -> tf.Tensor:
    """The layer itself would take a dozen ops for an input of three axes."""
    return values @ layer.kernel if layer.built else layer(values)
