"""LDRI as the paper defines it."""

import numpy as np

from ldri_tf.config import Config
from ldri_tf.config.model import LdriSettings
from ldri_tf.features.schema import INTERVAL, Schema
from ldri_tf.legacy_keras import tf
from ldri_tf.models import recency
from ldri_tf.models.backbones.additive import Terms
from ldri_tf.models.batches import Features
from ldri_tf.models.fusion import fuse
from ldri_tf.models.matching import Matching
from ldri_tf.models.methods.base import Method, Scores, outputs


class Ldri(Method):
    """A matching probability m and a windowed curve t', trained side by side and mixed.

        loss     = alpha BCE(m, y) + (1 - alpha) BCE(sig(t'_a), y)      (eq. 13)
        Policy 1 = beta m + (1 - beta) sig(t'_a)                        (eq. 15)
        Policy 2 = beta m + (1 - beta) sum_a P(a) sig(t'_a)             (eq. 9)

    With `policy_2: printed`, Policy 2 is sig(beta m + (1 - beta) sum_a P(a) t'_a) (eq. 16).
    """

    def __init__(self, schema: Schema, config: Config) -> None:
        super().__init__(schema)
        settings: LdriSettings = config.model
        self.count = schema.intervals.count
        self.matching_loss_weight, self.fusion_weight = settings.matching_loss_weight, settings.fusion_weight
        self.printed = settings.policy_2 == "printed"
        self.matching = Matching(schema, config)
        self.perceptron = recency.RecencyPerceptron(schema, settings, config.training, self.count)
        supported = recency.nearest_supported(schema.interval_rows, settings.min_interval_rows)
        self.window: np.ndarray = recency.window_matrix(self.count, settings.window)[:, supported]
        self.prior = recency.interval_prior(schema)

    def curves(self, features: Features, training: bool = False) -> tf.Tensor:
        """t': [B, |A|] logits."""
        return self.perceptron(features, training=training) @ self.window

    def compute_loss(self, features: Features, training: bool = False) -> tf.Tensor:
        matching_loss = self.cross_entropy(
            features, self.matching.of_rows(features, self.row_terms(features), training)[0]
        )
        logit = recency.one_hot_interval(self.curves(features, training), features[INTERVAL])
        recency_loss = self.cross_entropy(features, logit, tf.cast(features[INTERVAL] < self.count, tf.float32))
        return self.matching_loss_weight * matching_loss + (1 - self.matching_loss_weight) * recency_loss

    def side_terms(self, features: Features, side: str, training: bool = False) -> Terms:
        terms = self.matching.terms(features, [side], training)
        if side == "item":
            logits = self.curves(features, training)
            terms["recency"] = recency.with_average(tf.sigmoid(logits), self.prior)
            terms["expected"] = tf.linalg.matvec(logits, self.prior) if self.printed else terms["recency"][:, -1]
        return terms

    def from_terms(self, terms: Terms, row_features: Features) -> Scores:
        matching = tf.sigmoid(self.matching(terms)[0])
        at_age = recency.gather_interval(terms["recency"], row_features[INTERVAL])
        averaged = fuse(matching, terms["expected"], self.fusion_weight)
        score_iter = tf.sigmoid(averaged) if self.printed else averaged
        return outputs(fuse(matching, at_age, self.fusion_weight), score_iter, matching, at_age)
