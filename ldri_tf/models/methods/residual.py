"""LDRI with the ageing curve as an offset on the matching logit."""

import numpy as np

from ldri_tf.config import Config
from ldri_tf.config.model import ResidualSettings
from ldri_tf.features.schema import ACTIVITY, INTERVAL, LABEL, Schema
from ldri_tf.legacy_keras import tf
from ldri_tf.models.activity.network import KEPT
from ldri_tf.models.backbones.additive import Terms, add_terms
from ldri_tf.models.batches import Features
from ldri_tf.models.matching import Matching
from ldri_tf.models.methods.base import Method, Scores, TrainingRows, outputs
from ldri_tf.models.recency import RecencyPerceptron, gather_interval, interval_prior, knot_matrix, one_hot_interval
from ldri_tf.models.selection import Sample, selection_bias


class Residual(Method):
    """One probability, P(y | u, v, a) = sig(m + t_a), for a matching logit m and a curve t.

        Policy 1 = sig(m + t_a)
        Policy 2 = sum_a P(a) sig(m + t_a)          (eq. 6)

    The paper fits t without the user, so it also learns that old items go to their fans. Here m explains
    that. Each curve has mean 0 under P(A): sig(m) is the score at a typical age, and at an unknown one.
    """

    def __init__(self, schema: Schema, config: Config) -> None:
        super().__init__(schema)
        settings: ResidualSettings = config.model
        self.matching = Matching(schema, config)
        self.perceptron = RecencyPerceptron(schema, settings, config.training, settings.knots, width=8)
        prior = interval_prior(schema)
        basis = knot_matrix(schema.interval_rows, settings.knots, schema.clicks_only)
        # The last column is for an unknown interval.
        self.basis = tf.Variable(np.pad(basis - (basis @ prior)[:, None], [(0, 0), (0, 1)]), trainable=False)
        self.prior = np.append(prior, np.float32(0))
        corrects = schema.active and not schema.clicks_only
        self.selection = tf.Variable(0 * self.prior, trainable=False) if corrects else None

    def inherit(self, earlier: Method) -> None:
        """Keep the earlier knots and centring, unless over a tenth of the rows are now older than the last knot."""
        super().inherit(earlier)
        bends = np.flatnonzero(np.diff(earlier.basis.numpy()[:, :-1]).any(axis=0))
        if self.prior[bends.max(initial=-1) + 2 :].sum() <= 0.1:
            self.basis.assign(earlier.basis)

    def learn_after_training(self, training_rows: TrainingRows) -> None:
        if self.selection is None or (activity := self.activity) is None:
            return

        @tf.function(autograph=False, reduce_retracing=True)
        def describe(rows: Features) -> Sample:
            terms = add_terms([self.terms(rows), self.row_terms(rows)])
            topic = activity.topic_number(rows[ACTIVITY])
            matching, knots = self.matching(terms)[0], self.perceptron(rows)
            return Sample(rows[INTERVAL], topic, rows[LABEL], self.row_weights(rows), matching, knots)

        columns = [np.concatenate(parts) for parts in zip(*map(describe, training_rows()), strict=True)]
        dated = columns[0] < len(self.prior) - 1
        if dated.any():
            sample = Sample(*(column[dated] for column in columns))
            bias = selection_bias(sample, self.basis.numpy()[:, :-1], self.prior[:-1])
            self.selection.assign(np.append(bias, 0).astype(np.float32))

    def curves(self, features: Features, training: bool = False) -> tf.Tensor:
        """t: [B, |A| + 1] logits."""
        return self.perceptron(features, training=training) @ self.basis

    def compute_loss(self, features: Features, training: bool = False) -> tf.Tensor:
        row_terms = self.row_terms(features)
        offset = one_hot_interval(_beside_activity(self.curves(features, training), row_terms), features[INTERVAL])
        return self.cross_entropy(features, self.matching.of_rows(features, row_terms, training)[0] + offset)

    def side_terms(self, features: Features, side: str, training: bool = False) -> Terms:
        terms = self.matching.terms(features, [side], training)
        if side == "item":
            curves = self.curves(features, training)
            terms["curve"] = curves if self.selection is None else curves - self.selection
        return terms

    def from_terms(self, terms: Terms, row_features: Features) -> Scores:
        logit, curves = self.matching(terms)[0], _beside_activity(terms["curve"], terms)
        offset, whole_offset = (gather_interval(curve, row_features[INTERVAL]) for curve in (curves, terms["curve"]))
        averaged = tf.reduce_sum(tf.sigmoid(tf.expand_dims(logit, 1) + curves) * self.prior, axis=1)
        return outputs(tf.sigmoid(logit + offset), averaged, tf.sigmoid(logit), recency=tf.sigmoid(whole_offset))


def _beside_activity(curves: tf.Tensor, terms: Terms) -> tf.Tensor:
    return curves * terms[KEPT][:, 2:] if KEPT in terms else curves
