"""Ageing curves on top of another ranker's probability."""

import numpy as np

from ldri_tf.config import Config
from ldri_tf.features.encoding import FeatureStore
from ldri_tf.features.schema import BASE_SCORE, INTERVAL, ITEM, LABEL, ONE_CURVE, Schema
from ldri_tf.legacy_keras import tf
from ldri_tf.models.backbones.additive import Terms
from ldri_tf.models.batches import Features
from ldri_tf.models.methods.base import Method, Scores, TrainingRows, outputs
from ldri_tf.models.offset_curves import KNOTS, Rows, Values, curve_basis, fit_curves
from ldri_tf.models.recency import gather_interval, interval_prior
from ldri_tf.models.selection import rise_of

SMALLEST_PROBABILITY = 1e-6
_MOST_ROWS = 2_000_000


class BaseScore(Method):
    """`Residual`, with a given logit z in place of the matching model.

        Policy 1 = sig(slope z + t_a)
        Policy 2 = sum_a P(a) sig(slope z + t_a)

    `matching` is the calibrated base score, and t the sum of a common curve and those of the item's values.
    """

    needs_gradient_descent = False

    def __init__(self, schema: Schema, config: Config) -> None:
        super().__init__(schema)
        assert schema.base_score is not None
        self.sides, self.base_name = ("candidate", "item"), schema.base_score.name
        self.fields = tuple(schema.of_side("item")[1:])
        self.prior = np.append(interval_prior(schema), np.float32(0))
        self.basis = curve_basis(schema.interval_rows, self.prior[:-1]).astype(np.float32)
        self.slope, self.single_slope = tf.Variable(1.0), tf.Variable(1.0)
        self.common, self.single_curve = (tf.Variable(0 * self.prior) for _ in range(2))
        self.tables = [tf.Variable(tf.zeros([field.size, KNOTS])) for field in self.fields]

    def learn_statistics(self, training_rows: TrainingRows, store: FeatureStore) -> None:
        stride = store.schema.train_rows // _MOST_ROWS + 1
        batches = [batch for number, batch in enumerate(training_rows()) if number % stride == 0]
        batch = {name: tf.concat([part[name] for part in batches], axis=0) for name in batches[0]}
        columns = self._base_logit(batch), batch[INTERVAL], batch[LABEL], self.row_weights(batch)
        rows = Rows(*(column.numpy() for column in columns))
        features = []
        for field in self.fields:
            row, code = _pairs(batch[field.name])
            features.append(Values(row.numpy(), code.numpy(), field.size))

        single, curves = fit_curves(rows, [], self.basis), fit_curves(rows, features, self.basis)
        # Old items go to their fans, whom the base score knows only in part. A rise in all items is taken for that.
        fans = np.append(rise_of((single.common @ self.basis)[:-1], self.prior[:-1]), 0)
        for variable, value in [
            (self.slope, curves.slope),
            (self.common, curves.common @ self.basis - fans),
            (self.single_slope, single.slope),
            (self.single_curve, single.common @ self.basis - fans),
            *zip(self.tables, curves.by_value, strict=True),
        ]:
            variable.assign(np.float32(value))

    def _base_logit(self, features: Features) -> tf.Tensor:
        base = tf.clip_by_value(features[self.base_name][:, 0], SMALLEST_PROBABILITY, 1 - SMALLEST_PROBABILITY)
        return tf.math.log(base / (1 - base))

    def side_terms(self, features: Features, side: str, training: bool = False) -> Terms:
        if side == "candidate":
            return {"base": self.slope * self._base_logit(features)}
        count = tf.size(features[ITEM])
        knots = tf.zeros([count, KNOTS])
        for field, table in zip(self.fields, self.tables, strict=True):
            row, code = _pairs(features[field.name])
            knots += tf.math.unsorted_segment_sum(tf.gather(table, code), row, count)
        return {"knots": knots}

    def from_terms(self, terms: Terms, row_features: Features) -> Scores:
        base, curves = terms["base"], terms["knots"] @ self.basis + self.common
        offset = gather_interval(curves, row_features[INTERVAL])
        averaged = tf.reduce_sum(tf.sigmoid(tf.expand_dims(base, 1) + curves) * self.prior, axis=1)
        calibrated = tf.sigmoid(base + self.common[-1])
        return outputs(tf.sigmoid(base + offset), averaged, calibrated, recency=tf.sigmoid(offset - curves[:, -1]))

    def rivals(self, features: Features) -> Scores:
        one_curve = self.single_slope * self._base_logit(features) + tf.gather(self.single_curve, features[INTERVAL])
        return {BASE_SCORE: features[self.base_name][:, 0], ONE_CURVE: tf.sigmoid(one_curve)}


def _pairs(codes: tf.Tensor | tf.RaggedTensor) -> tuple[tf.Tensor, tf.Tensor]:
    """The row and the code of each value."""
    if isinstance(codes, tf.RaggedTensor):
        return codes.value_rowids(), codes.values
    return tf.range(tf.size(codes)), codes
