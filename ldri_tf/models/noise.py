"""Seeded noise for dropout. TensorFlow's own generator took a quarter of a compiled training step."""

import itertools
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from ldri_tf.legacy_keras import keras, tf
from ldri_tf.models.seeding import next_seed

_FAR_APART, _MOST_DRAWS = 0x9E3779B1, 1 << 10
_draws: ContextVar[Iterator[tf.Tensor] | None] = ContextVar("draws", default=None)


@contextmanager
def drawing_for_batch(number: tf.Tensor) -> Iterator[None]:
    """Inside, noise depends on this number and moves no counter, so that several batches can draw at once."""
    token = _draws.set(number * _MOST_DRAWS + draw for draw in itertools.count())
    try:
        yield
    finally:
        _draws.reset(token)


class Noise(keras.layers.Layer):
    """Uniform numbers in [0, 1) in the shape of the input: a hash of a counter that each call moves on."""

    def __init__(self) -> None:
        super().__init__()
        start = keras.initializers.Constant(next_seed())
        self.counter = self.add_weight("counter", [], tf.int64, start, trainable=False)

    def call(self, like: tf.Tensor) -> tf.Tensor:
        size = like.shape.num_elements() or tf.size(like)
        if (draws := _draws.get()) is None:
            start = self.counter.assign_add(tf.cast(size, tf.int64))
        else:
            start = self.counter + next(draws) * _FAR_APART
        bits = tf.cast(tf.range(size), tf.uint32) + tf.cast(start, tf.uint32)
        for shift, factor in (16, 0x85EBCA6B), (13, 0xC2B2AE35):  # MurmurHash3's finaliser.
            bits = tf.bitwise.bitwise_xor(bits, tf.bitwise.right_shift(bits, shift)) * tf.constant(factor, tf.uint32)
        uniform = tf.cast(tf.bitcast(tf.bitwise.right_shift(bits, 8), tf.int32), tf.float32) / (1 << 24)
        return tf.reshape(uniform, tf.shape(like))


class Dropout(keras.layers.Layer):
    def __init__(self, rate: float) -> None:
        super().__init__()
        self.rate, self.noise = rate, Noise()

    def call(self, x: tf.Tensor, training: bool = False) -> tf.Tensor:
        if not (training and self.rate):
            return x
        return x * tf.where(self.noise(x) < self.rate, 0.0, 1 / (1 - self.rate))
