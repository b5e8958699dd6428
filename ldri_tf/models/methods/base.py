"""What every method is."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from ldri_tf.features.encoding import FeatureStore
from ldri_tf.features.schema import LABEL, Schema
from ldri_tf.legacy_keras import keras, tf, tfrs
from ldri_tf.models.backbones.additive import Terms, add_terms
from ldri_tf.models.embeddings import Features

Scores = dict[str, tf.Tensor]
TrainingRows = Callable[[], Iterable[dict[str, np.ndarray]]]


class Method(tfrs.Model):
    """A way to train and score: `compute_loss` and `score`.

    `score` has two steps. `side_terms` computes what depends on the user, the context or the item alone,
    and terms of the same name are added. `score_terms` does the rest. So the `rank` signature can keep
    the first step's results for users and items, and still share all the arithmetic.
    """

    fitted_output = "score"
    """The output that training fits to the label. Early stopping watches its log loss."""

    def __init__(self, schema: Schema) -> None:
        super().__init__()
        self.sides = schema.sides
        self.task = tfrs.tasks.Ranking(loss=keras.losses.BinaryCrossentropy(from_logits=True))

    def side_terms(self, features: Features, side: str, training: bool = False) -> Terms:
        raise NotImplementedError

    def score_terms(self, terms: Terms, moment: Features) -> Scores:
        """The `OUTPUTS`, each [B]. `moment` has each row's interval and day."""
        raise NotImplementedError

    def learn_statistics(self, training_rows: TrainingRows, store: FeatureStore) -> None:
        """Fit what gradient descent does not, before it starts."""

    def inherit(self, earlier: "Method") -> None:
        """Take from the model of a warm start what, beside trainable weights, its scores depend on."""

    def terms(self, features: Features, training: bool = False) -> Terms:
        return add_terms(self.side_terms(features, side, training) for side in self.sides)

    def score(self, features: Features) -> Scores:
        return self.score_terms(self.terms(features), features)

    def call(self, features: Features, training: Any = None) -> Scores:
        return self.score(features)

    def cross_entropy(self, features: Features, logit: tf.Tensor, weight: tf.Tensor | None = None) -> tf.Tensor:
        return self.task(tf.cast(features[LABEL], tf.float32)[:, None], logit[:, None], sample_weight=weight)
