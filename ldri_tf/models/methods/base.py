"""What every method is."""

from collections.abc import Callable, Iterable
from typing import Any

from ldri_tf.features.encoding import FeatureStore
from ldri_tf.features.schema import ACTIVITY, INTERVAL, LABEL, OFFSET, WEIGHT, Schema
from ldri_tf.legacy_keras import keras, tf, tfrs
from ldri_tf.models.activity.network import ADDED, ActivityNetwork
from ldri_tf.models.activity.rows import feature_layout
from ldri_tf.models.backbones.additive import Terms, add_terms
from ldri_tf.models.batches import Features

_LEVEL_WEIGHT = 0.01
Scores = dict[str, tf.Tensor]
TrainingRows = Callable[[], Iterable[Features]]


def outputs(score: tf.Tensor, score_iter: tf.Tensor, matching: tf.Tensor, recency: tf.Tensor) -> Scores:
    """What every method returns: Policy 1, Policy 2, the score before adjustment, and the age term alone."""
    return {"score": score, "score_iter": score_iter, "matching": matching, "recency": recency}


class Method(tfrs.Model):
    """A way to train and score: `compute_loss` and `score`.

    `score` has two steps. `side_terms` computes what depends on the user, the context or the item alone,
    and terms of the same name are added. `score_terms` does the rest. So the `rank` signature can keep
    the first step's results for users and items, and still share all the arithmetic.

    A subclass is built from the schema and the config, and reads `config.model` as its own settings class.

    Call arguments:
        features: A batch of `batch_spec`: each field's codes, [B] or [B, L], with the interval and the day.

    Returns:
        `score`, `score_iter`, `matching` and `recency`, each [B].
    """

    fitted_output = "score"
    """The output whose validation log loss early stopping watches. For `ldri` that is the fused score."""

    sees_age = True
    needs_gradient_descent = True
    """If not, `learn_statistics` fits everything."""

    def __init__(self, schema: Schema) -> None:
        super().__init__()
        self.sides, self.group = schema.sides, schema.group
        self.mean_weight = schema.weights.mean if schema.weights else 1.0
        self.activity = ActivityNetwork(feature_layout(schema), schema, self.sees_age) if schema.active else None
        self.task = tfrs.tasks.Ranking(loss=keras.losses.BinaryCrossentropy(from_logits=True))

    def side_terms(self, features: Features, side: str, training: bool = False) -> Terms:
        """The named partial sums, each [B, ...], that the fields of one side give."""
        raise NotImplementedError

    def row_terms(self, features: Features) -> Terms:
        """The partial sums that depend on the user, the item and the moment together."""
        if not self.activity:
            return {}
        return {ADDED: self.activity(features[ACTIVITY])} | self.activity.kept(features[ACTIVITY])

    def from_terms(self, terms: Terms, row_features: Features) -> Scores:
        """The `OUTPUTS`, each [B], from the sums of all terms."""
        raise NotImplementedError

    def score_terms(self, terms: Terms, row_features: Features) -> Scores:
        """The `OUTPUTS`, from the sides' terms and each row's interval, day and activity."""
        return self.from_terms(add_terms([terms, self.row_terms(row_features)]), row_features)

    def learn_statistics(self, training_rows: TrainingRows, store: FeatureStore) -> None:
        """Fit what gradient descent does not, before it starts."""

    def learn_after_training(self, training_rows: TrainingRows) -> None:
        """Fit what depends on the trained weights. The rows come with their activity."""

    def inherit(self, earlier: "Method") -> None:
        """Take from the model of a warm start what, beside trainable weights, its scores depend on."""
        if self.activity and earlier.activity:
            self.activity.set_weights(earlier.activity.get_weights())

    def auxiliary_losses(self, features: Features) -> list[tf.Tensor]:
        """What training minimises beside `compute_loss`."""
        losses = [*self.losses, self.activity.penalty()] if self.activity else self.losses
        if self.activity and self.activity.learns_exposure:
            losses.append(self.activity.exposure_loss(features[ACTIVITY], features[INTERVAL]))
        return losses

    def row_weights(self, features: Features) -> tf.Tensor:
        """With a mean of 1 in the training rows, so that their unit changes nothing."""
        return features[WEIGHT] / self.mean_weight if WEIGHT in features else tf.ones(tf.shape(features[LABEL]))

    def rivals(self, features: Features) -> Scores:
        """More scores, which the evaluation compares with."""
        return {}

    def terms(self, features: Features, training: bool = False) -> Terms:
        return add_terms(self.side_terms(features, side, training) for side in self.sides)

    def score(self, features: Features) -> Scores:
        return self.score_terms(self.terms(features), features)

    def call(self, features: Features, training: Any = None) -> Scores:
        return self.score(features)

    def cross_entropy(self, features: Features, logit: tf.Tensor, weight: tf.Tensor | None = None) -> tf.Tensor:
        """The mean binary cross-entropy of logits [B] against the batch's labels, with optional row weights [B].

        For clicks alone it is the sampled softmax of each click among its candidates. A small penalty
        then keeps the logits near 0, as the softmax leaves their level free.
        """
        if self.group > 1:
            groups = tf.reshape(logit + features[OFFSET], [-1, self.group])
            level = tf.reduce_logsumexp(groups, axis=1)
            return tf.reduce_mean(level - groups[:, 0] + _LEVEL_WEIGHT * tf.square(level)) / self.group
        if WEIGHT in features:
            weight = self.row_weights(features) * (1 if weight is None else weight)
        return self.task(tf.cast(features[LABEL], tf.float32)[:, None], logit[:, None], sample_weight=weight)
