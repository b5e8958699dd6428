"""The attentional factorisation machine (Xiao et al., 2017)."""

import numpy as np

from ldri_tf.legacy_keras import keras, tf


class AFM(keras.layers.Layer):
    """logit = p . sum_{f<g} a_fg (e_f * e_g), where a = softmax over pairs of h . relu(W (e_f * e_g) + c).

    The representation is the weighted sum of the pairs.
    """

    cached_rows = 128
    """The pairs of this many rows fit a CPU's cache, so training takes a batch in slices of this size."""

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
        # Pairs are picked by matrix products, with the batch last: their gradients are then products too.
        first, second = (np.eye(fields, dtype=np.float32)[chosen] for chosen in np.triu_indices(fields, 1))
        by_field = tf.reshape(tf.transpose(embeddings, [1, 0, 2]), [fields, -1])
        pairs = tf.reshape(tf.matmul(first, by_field) * tf.matmul(second, by_field), [-1, width])
        scores = tf.nn.relu(pairs @ self.w + self.c) @ self.h
        attention = tf.nn.softmax(tf.reshape(scores, [len(first), -1]), axis=0)
        logit = tf.reduce_sum(attention * tf.reshape(pairs @ self.p, [len(first), -1]), axis=0)
        return logit, tf.reduce_sum(attention[:, :, None] * tf.reshape(pairs, [len(first), -1, width]), axis=0)
