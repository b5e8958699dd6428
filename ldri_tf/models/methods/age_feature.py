"""The backbone with the release interval as one more field."""

import numpy as np

from ldri_tf.config import Config
from ldri_tf.features.schema import INTERVAL, Field, Schema
from ldri_tf.legacy_keras import tf
from ldri_tf.models.backbones.additive import Terms, add_terms
from ldri_tf.models.batches import Features
from ldri_tf.models.matching import Matching
from ldri_tf.models.methods.base import Method, Scores, outputs
from ldri_tf.models.noise import Noise

AGE = "@age"


class AgeAsFeature(Method):
    """score = sig(m(u, v, a)). `matching` and Policy 2 are the score at an unknown age, and `recency` the gap."""

    def __init__(self, schema: Schema, config: Config) -> None:
        super().__init__(schema)
        self.count, self.dropout_rate = schema.intervals.count, config.training.token_dropout
        shares = np.append(0, schema.interval_rows) / schema.train_rows
        age = Field(name=AGE, column=AGE, side="age", kind="numeric", size=self.count + 1, shares=shares.tolist())
        self.matching = Matching(schema.model_copy(update={"fields": [*schema.fields, age]}), config)
        self.noise = Noise()

    def _codes(self, features: Features) -> tf.Tensor:
        return (features[INTERVAL] + 1) % (self.count + 1)

    def compute_loss(self, features: Features, training: bool = False) -> tf.Tensor:
        codes = self._codes(features)
        aged = {**features, AGE: tf.where(self.noise(codes) < self.dropout_rate, 0, codes) if training else codes}
        return self.cross_entropy(features, self.matching.of_rows(aged, self.row_terms(features), training)[0])

    def side_terms(self, features: Features, side: str, training: bool = False) -> Terms:
        return self.matching.terms(features, [side], training)

    def from_terms(self, terms: Terms, row_features: Features) -> Scores:
        codes = self._codes(row_features)
        aged, ageless = (
            self.matching(add_terms([terms, self.matching.terms({AGE: age}, ["age"])]))[0] for age in (codes, 0 * codes)
        )
        return outputs(tf.sigmoid(aged), tf.sigmoid(ageless), tf.sigmoid(ageless), tf.sigmoid(aged - ageless))
