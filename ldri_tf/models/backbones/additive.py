"""Backbones that begin with sums over the fields."""

from collections.abc import Sequence

from ldri_tf.legacy_keras import keras, tf

Terms = dict[str, tf.Tensor]


class AdditiveBackbone(keras.layers.Layer):
    """A backbone whose first step is a sum over fields.

    The user's share of that sum is then computed once for a request, and each item's once at export.
    """

    def terms(self, embeddings: tf.Tensor, first_field: int) -> Terms:
        """The share of consecutive fields, from `first_field`, in each sum."""
        raise NotImplementedError

    def from_terms(self, terms: Terms) -> tuple[tf.Tensor, tf.Tensor]:
        raise NotImplementedError

    def call(self, embeddings: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        return self.from_terms(self.terms(embeddings, 0))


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
