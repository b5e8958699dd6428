"""DCR-MoE (He et al., 2023), with the release interval as the confounder."""

from ldri_tf.config import Config
from ldri_tf.config.model import DcrMoeSettings
from ldri_tf.features.schema import INTERVAL, Schema
from ldri_tf.legacy_keras import tf
from ldri_tf.models.backbones.additive import Terms
from ldri_tf.models.batches import Features
from ldri_tf.models.experts import Experts
from ldri_tf.models.methods.base import Scores, outputs
from ldri_tf.models.methods.plain import Plain
from ldri_tf.models.recency import gather_interval, interval_prior, nearest_supported, with_average


class DcrMoe(Plain):
    """score = sum_a P(a) sig(f_a(z)), for the backbone's representation z and one expert f_a for each interval.

    Both policies are that average. `matching` is the row's own expert: the score before adjustment.
    """

    fitted_output = "matching"
    sees_age = True

    def __init__(self, schema: Schema, config: Config) -> None:
        super().__init__(schema, config)
        settings: DcrMoeSettings = config.model
        self.count, self.prior = schema.intervals.count, interval_prior(schema)
        self.experts = Experts(self.count, settings.expert_hidden)
        self.supported = nearest_supported(schema.interval_rows, 1)

    def compute_loss(self, features: Features, training: bool = False) -> tf.Tensor:
        representation = self.matching.of_rows(features, self.row_terms(features), training)[1]
        logit = self.experts.routed(representation, tf.minimum(features[INTERVAL], self.count - 1))
        return self.cross_entropy(features, logit, tf.cast(features[INTERVAL] < self.count, tf.float32))

    def from_terms(self, terms: Terms, row_features: Features) -> Scores:
        logits = tf.gather(self.experts(self.matching(terms)[1]), self.supported, axis=1)
        by_interval = with_average(tf.sigmoid(logits), self.prior)
        averaged = by_interval[:, -1]
        routed = gather_interval(by_interval, row_features[INTERVAL])
        return outputs(score=averaged, score_iter=averaged, matching=routed, recency=0.5 * tf.ones_like(routed))
