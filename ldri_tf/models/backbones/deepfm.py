"""DeepFM (Guo et al., 2017)."""

from collections.abc import Sequence

from ldri_tf.legacy_keras import tf
from ldri_tf.models.backbones.additive import MLP, AdditiveBackbone, FieldDense, Head, Terms, flatten


class DeepFM(AdditiveBackbone):
    """logit = sum_{f<g} <e_f, e_g> + h . MLP([e_1; ...; e_F]).

    The pair sum is (|sum_f e_f|^2 - sum_f |e_f|^2) / 2. The representation is that scalar and the
    last hidden layer.
    """

    def __init__(self, hidden: Sequence[int]) -> None:
        super().__init__()
        self.first_width = hidden[0]
        self.mlp = MLP(hidden[1:])
        self.head = Head()

    def build(self, shape: tf.TensorShape) -> None:
        self.first = FieldDense(shape[1], shape[2], self.first_width)
        super().build(shape)

    def terms(self, embeddings: tf.Tensor, positions: list[int]) -> Terms:
        return {
            "sum": tf.reduce_sum(embeddings, axis=1),
            "squares": tf.reduce_sum(tf.square(flatten(embeddings)), axis=1),
            "hidden": self.first(embeddings, positions),
        }

    def from_terms(self, terms: Terms) -> tuple[tf.Tensor, tf.Tensor]:
        pairs = (tf.reduce_sum(tf.square(terms["sum"]), axis=1) - terms["squares"]) / 2
        hidden = self.mlp(tf.nn.relu(terms["hidden"]))
        return pairs + self.head(hidden), tf.concat([pairs[:, None], hidden], axis=1)
