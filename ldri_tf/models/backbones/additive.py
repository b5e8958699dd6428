"""Backbones that begin with sums over the fields."""

from collections.abc import Iterable, Sequence

from ldri_tf.legacy_keras import keras, tf

Terms = dict[str, tf.Tensor]


def add_terms(shares: Iterable[Terms]) -> Terms:
    total: Terms = {}
    for share in shares:
        total |= {name: total[name] + term if name in total else term for name, term in share.items()}
    return total


class AdditiveBackbone(keras.layers.Layer):
    """A backbone whose first step is a sum over fields.

    The user's share of that sum is then computed once for a request, and each item's once at export.
    """

    def terms(self, embeddings: tf.Tensor, positions: list[int]) -> Terms:
        """The share of the fields at these positions in each sum. An embedding of zeros must add nothing."""
        raise NotImplementedError

    def from_terms(self, terms: Terms) -> tuple[tf.Tensor, tf.Tensor]:
        raise NotImplementedError

    def call(self, embeddings: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        return self.from_terms(self.terms(embeddings, list(range(embeddings.shape[1]))))


class FieldDense(keras.layers.Layer):
    """Some fields' share of W [e_1; ...; e_F] + b. The first field's share has b."""

    def __init__(self, fields: int, width: int, units: int) -> None:
        super().__init__()
        self.fields = fields
        self.kernel = self.add_weight("kernel", [fields * width, units])
        self.bias = self.add_weight("bias", [units], initializer="zeros")

    def call(self, embeddings: tf.Tensor, positions: list[int]) -> tf.Tensor:
        blocks = tf.gather_nd(tf.reshape(self.kernel, [self.fields, -1]), [[position] for position in positions])
        share = flatten(embeddings) @ tf.reshape(blocks, [-1, self.kernel.shape[1]])
        return share + self.bias if 0 in positions else share


class MLP(keras.layers.Layer):
    """ReLU layers of the given widths."""

    def __init__(self, widths: Sequence[int]) -> None:
        super().__init__()
        self.steps = [keras.layers.Dense(width, "relu") for width in widths]

    def call(self, x: tf.Tensor) -> tf.Tensor:
        for step in self.steps:
            x = step(x)
        return x


class Head(keras.layers.Layer):
    """h . x: [B, r] to [B]. A matrix product with one column is slower."""

    def build(self, shape: tf.TensorShape) -> None:
        self.h = self.add_weight("h", [shape[1]])

    def call(self, x: tf.Tensor) -> tf.Tensor:
        return tf.reduce_sum(x * self.h, axis=1)


def flatten(embeddings: tf.Tensor) -> tf.Tensor:
    """[B, F, d] as [B, F * d]."""
    return tf.reshape(embeddings, [-1, embeddings.shape[1] * embeddings.shape[2]])
