"""Seeded noise for dropout. TensorFlow's own generator took a quarter of a compiled training step."""

from ldri_tf.legacy_keras import keras, tf
from ldri_tf.models.seeding import next_seed


class Noise(keras.layers.Layer):
    """Uniform numbers in [0, 1) in the shape of the input: a hash of a counter that each call moves on."""

    def __init__(self) -> None:
        super().__init__()
        start = keras.initializers.Constant(next_seed())
        self.counter = self.add_weight("counter", [], tf.int64, start, trainable=False)

    def call(self, like: tf.Tensor) -> tf.Tensor:
        size = like.shape.num_elements() or tf.size(like)
        bits = tf.cast(tf.range(size), tf.uint32) + tf.cast(self.counter.assign_add(tf.cast(size, tf.int64)), tf.uint32)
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
