"""The attentional factorisation machine (Xiao et al., 2017)."""

import numpy as np

from ldri_tf.legacy_keras import keras, tf
from ldri_tf.models.backbones.additive import flatten


class AFM(keras.layers.Layer):
    """logit = p . sum_{f<g} a_fg (e_f * e_g), where a = softmax over pairs of h . relu(W (e_f * e_g) + c).

    The representation is the weighted sum of the pairs.
    """

    def __init__(self, attention_size: int = 8) -> None:
        super().__init__()
        self.attention_size = attention_size

    def build(self, shape: tf.TensorShape) -> None:
        self.w = self.add_weight("w", [shape[2], self.attention_size])
        self.c = self.add_weight("c", [self.attention_size], initializer="zeros")
        self.h = self.add_weight("h", [self.attention_size, 1])
        # Attention averages the pairs where a factorisation machine adds them, so p starts large.
        self.p = self.add_weight("p", [shape[2], 1], initializer=keras.initializers.Constant(float(shape[1])))

    def call(self, embeddings: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        _, fields, width = embeddings.shape
        # With the fields in a ring, each is paired with those up to half a turn on: products of whole rows.
        flat, shifts = flatten(embeddings), range(1, fields // 2 + 1)
        ring, count = tf.concat([flat, flat], axis=1), len(shifts) * fields
        pairs = tf.stack([flat * ring[:, shift * width : (shift + fields) * width] for shift in shifts], axis=1)
        projected = tf.reshape(pairs, [-1, width]) @ tf.concat([self.w, self.p], axis=1)
        scores = tf.reshape(tf.reduce_sum(tf.nn.relu(projected[:, :-1] + self.c) * self.h[:, 0], axis=1), [-1, count])
        # Exactly half a turn meets each pair twice, so the repeats get no weight. The floor keeps out subnormal
        # numbers, which are slow.
        scores -= tf.stop_gradient(tf.reduce_max(scores, axis=1, keepdims=True))
        weights = tf.exp(tf.maximum(scores, -25)) * (np.arange(count) < fields * (fields - 1) // 2).astype(np.float32)
        attention = weights / tf.reduce_sum(weights, axis=1, keepdims=True)
        logit = tf.reduce_sum(attention * tf.reshape(projected[:, -1], [-1, count]), axis=1)
        return logit, tf.reduce_sum(attention[:, :, None] * tf.reshape(pairs, [-1, count, width]), axis=1)
