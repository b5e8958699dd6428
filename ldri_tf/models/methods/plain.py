"""The backbone alone."""

from ldri_tf.config import Config
from ldri_tf.features.schema import Schema
from ldri_tf.legacy_keras import tf
from ldri_tf.models.backbones.additive import Terms
from ldri_tf.models.batches import Features
from ldri_tf.models.matching import Matching
from ldri_tf.models.methods.base import Method, Scores, outputs


class Plain(Method):
    """All three scores are the matching probability, and `recency` is 0.5: age plays no part."""

    sees_age = False

    def __init__(self, schema: Schema, config: Config) -> None:
        super().__init__(schema)
        self.matching = Matching(schema, config)

    def side_terms(self, features: Features, side: str, training: bool = False) -> Terms:
        return self.matching.terms(features, [side], training)

    def compute_loss(self, features: Features, training: bool = False) -> tf.Tensor:
        return self.cross_entropy(features, self.matching.of_rows(features, self.row_terms(features), training)[0])

    def from_terms(self, terms: Terms, row_features: Features) -> Scores:
        matching = tf.sigmoid(self.matching(terms)[0])
        return outputs(score=matching, score_iter=matching, matching=matching, recency=0.5 * tf.ones_like(matching))
