"""What activity adds to the matching logit."""

from collections.abc import Iterable

import numpy as np

from ldri_tf.legacy_keras import keras, tf
from ldri_tf.models.activity.features import Layout
from ldri_tf.models.backbones.additive import MLP, Head

_WIDTHS, _EMBEDDING = (128, 64), 8


class ActivityNetwork(keras.layers.Layer):
    """An MLP over the standardised features and the product of the history's embedding with the candidate's.

    Without usable state it adds exactly 0, which leaves the model without activity.

    Args:
        sees_age: Whether it reads the item's age, which a log of clicks alone provides.
    """

    def __init__(self, layout: Layout, sees_age: bool) -> None:
        super().__init__()
        self.layout, self.sees_age = tuple(layout), sees_age
        width = sum(layout) - layout.known
        self.mean = self.add_weight("mean", [width], initializer="zeros", trainable=False)
        self.scale = self.add_weight("scale", [width], initializer="ones", trainable=False)
        self.topic, self.history = (keras.layers.Dense(2 * _EMBEDDING, use_bias=False) for _ in range(2))
        self.mlp, self.head = MLP(_WIDTHS), Head()
        self.linear = keras.layers.Dense(1, use_bias=False, kernel_initializer="zeros")

    def adapt(self, batches: Iterable[tf.Tensor]) -> None:
        """Standardise by these features."""
        sample = np.concatenate(list(batches))
        if len(sample := sample[sample[:, 0] > 0, 1:]):
            _, age, numbers, topic, _ = self.layout
            spread = sample.std(axis=0)
            spread[age + numbers : age + numbers + topic] = 1
            spread[age + numbers + topic :] = 4 * np.sqrt(np.square(spread[age + numbers + topic :]).sum() / 16)
            self.mean.assign(sample.mean(axis=0))
            self.scale.assign(1 / np.maximum(spread, 0.1))

    def call(self, features: tf.Tensor) -> tf.Tensor:
        standard = tf.clip_by_value((features[:, 1:] - self.mean) * self.scale, -6, 6)
        age, numbers, topic, history = tf.split(standard, self.layout[1:], axis=1)
        inputs = [numbers, age] if self.sees_age else [numbers]
        if topic.shape[1]:
            inputs.append(self.topic(topic) * self.history(history))
        x = tf.concat(inputs, axis=1)
        return features[:, 0] * (self.head(self.mlp(x)) + self.linear(x)[:, 0])
