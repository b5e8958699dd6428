"""The neural factorisation machine (He and Chua, 2017)."""

from collections.abc import Sequence

from ldri_tf.legacy_keras import tf
from ldri_tf.models.backbones.additive import MLP, AdditiveBackbone, Head, Terms


class NFM(AdditiveBackbone):
    """logit = h . MLP(bi), where bi = sum_{f<g} e_f * e_g = ((sum_f e_f)^2 - sum_f e_f^2) / 2.

    The representation is bi.
    """

    def __init__(self, hidden: Sequence[int]) -> None:
        super().__init__()
        self.mlp = MLP(hidden)
        self.head = Head()

    def terms(self, embeddings: tf.Tensor, positions: list[int]) -> Terms:
        return {"sum": tf.reduce_sum(embeddings, axis=1), "squares": tf.reduce_sum(tf.square(embeddings), axis=1)}

    def from_terms(self, terms: Terms) -> tuple[tf.Tensor, tf.Tensor]:
        interactions = (tf.square(terms["sum"]) - terms["squares"]) / 2
        return self.head(self.mlp(interactions)), interactions
