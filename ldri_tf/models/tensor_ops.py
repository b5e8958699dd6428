"""Searches in sorted arrays, for inputs of any shape."""

import numpy as np

from ldri_tf.features.intervals import ArrayOps
from ldri_tf.legacy_keras import tf


def search_sorted(ordered: tf.Tensor, values: tf.Tensor, side: str = "left") -> tf.Tensor:
    """`np.searchsorted`."""
    search = tf.raw_ops.LowerBound if side == "left" else tf.raw_ops.UpperBound
    found = search(sorted_inputs=tf.expand_dims(ordered, 0), values=tf.reshape(values, [1, -1]))
    return tf.ensure_shape(tf.reshape(found, tf.shape(values)), values.shape)


class TensorOps(ArrayOps):
    where = staticmethod(tf.where)

    @staticmethod
    def step(edges: list[int], values: list[int], x: tf.Tensor) -> tf.Tensor:
        return tf.gather(np.array(values, np.int64), search_sorted(np.array(edges, np.int64), x, "right"))
