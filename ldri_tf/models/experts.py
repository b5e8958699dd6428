"""One small MLP for each value of a confounder."""

from collections.abc import Sequence
from itertools import pairwise

from ldri_tf.legacy_keras import keras, tf

_TILE = 32


class Experts(keras.layers.Layer):
    """`count` independent ReLU networks, f_a(x) = W_L relu(... relu(W_1 x + b_1)) + b_L.

    Args:
        count: How many experts. Their kernels are stacked, as [count, in, out].
        hidden: The widths of each one's hidden layers.

    Call arguments:
        x: A representation, [B, r].

    Returns:
        Every expert's logit, [B, count]. `routed` gives one expert's for each row.
    """

    def __init__(self, count: int, hidden: Sequence[int]) -> None:
        super().__init__()
        self.count, self.hidden = count, tuple(hidden)

    def build(self, shape: tf.TensorShape) -> None:
        self.kernels, self.biases = [], []
        for n, (rows, columns) in enumerate(pairwise([shape[1], *self.hidden, 1])):
            # All start alike, so that experts differ by what they learn and not by chance.
            start = tf.tile(keras.initializers.GlorotUniform()([rows, columns])[None], [self.count, 1, 1])
            self.kernels.append(self.add_weight(f"kernel_{n}", start.shape, initializer=lambda *_, s=start, **__: s))
            self.biases.append(self.add_weight(f"bias_{n}", [self.count, 1, columns], initializer="zeros"))

    def call(self, x: tf.Tensor) -> tf.Tensor:
        return tf.transpose(self._apply(x[None], self.kernels, self.biases)[:, :, 0])

    def routed(self, x: tf.Tensor, expert: tf.Tensor) -> tf.Tensor:
        """Each row's logit from its own expert, without running the others: [B].

        Rows are packed into tiles that have one expert each. A batch needs at most B / tile + count of
        them, so every shape is known and the step can be compiled.
        """
        tiles = (x.shape[0] or tf.shape(x)[0]) // _TILE + self.count
        place = tf.cumsum(tf.one_hot(expert, self.count, dtype=tf.int32))
        needed = (place[-1] + _TILE - 1) // _TILE
        ends = tf.cumsum(needed)
        slot = tf.gather(ends - needed, expert) * _TILE + tf.gather(place, expert, batch_dims=1) - 1
        packed = tf.reshape(tf.scatter_nd(slot[:, None], x, [tiles * _TILE, x.shape[1]]), [tiles, _TILE, x.shape[1]])
        owner = tf.one_hot(tf.reduce_sum(tf.cast(tf.range(tiles)[:, None] >= ends, tf.int32), axis=1), self.count)
        kernels, biases = ([tf.tensordot(owner, w, 1) for w in weights] for weights in (self.kernels, self.biases))
        return tf.gather(tf.reshape(self._apply(packed, kernels, biases), [-1]), slot)

    @staticmethod
    def _apply(x: tf.Tensor, kernels: Sequence[tf.Tensor], biases: Sequence[tf.Tensor]) -> tf.Tensor:
        for n, (kernel, bias) in enumerate(zip(kernels, biases, strict=True)):
            x = (tf.nn.relu(x) if n else x) @ kernel + bias
        return x
