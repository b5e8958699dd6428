"""TCCM (Chen et al., 2023), a news model, adapted to tabular features."""

from ldri_tf.config import Config
from ldri_tf.config.model import TccmSettings
from ldri_tf.features.encoding import FeatureStore
from ldri_tf.features.schema import DAY_NUMBER, INTERVAL, Schema
from ldri_tf.legacy_keras import keras, tf
from ldri_tf.models.activity.network import ADDED
from ldri_tf.models.backbones.additive import Terms
from ldri_tf.models.batches import Features
from ldri_tf.models.embeddings import FieldEmbeddings
from ldri_tf.models.matching import base_logit, design_effect
from ldri_tf.models.methods.base import Method, Scores, TrainingRows, outputs
from ldri_tf.models.recency import gather_interval, interval_prior, nearest_supported, one_hot_interval, with_average
from ldri_tf.models.token_rates import BUCKETS, TokenRates


class Tower(keras.layers.Layer):
    """One self-attention layer with a skip connection, then additive pooling. [B, F, d] to [B, d]."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.query, self.value = (keras.layers.Dense(width, use_bias=False) for _ in range(2))
        self.hidden, self.weight = keras.layers.Dense(width, "tanh"), keras.layers.Dense(1, use_bias=False)

    def call(self, x: tf.Tensor) -> tf.Tensor:
        # Products and sums, because many tiny matrix products are slow.
        attention = tf.nn.softmax(tf.reduce_sum(self.query(x)[:, :, None] * x[:, None], axis=3) / x.shape[2] ** 0.5)
        x += tf.reduce_sum(attention[..., None] * self.value(x)[:, None], axis=2)
        # Scaled to a sum, which keeps each field's gradient the size that it has in the backbones.
        return x.shape[1] * tf.reduce_sum(tf.nn.softmax(self.weight(self.hidden(x)), axis=1) * x, axis=1)


def _head(*widths: int) -> keras.Sequential:
    hidden = [keras.layers.Dense(width, "tanh") for width in widths]
    return keras.Sequential([*hidden, keras.layers.Dense(1, "sigmoid")])


class Tccm(Method):
    """score = sig(2 s), where s = g s_m + (1 - g) s_p s_t.

    s_m is the product of a user tower and an item tower, g a gate on the user, s_p the popularity of the
    item's tokens on earlier days, and s_t = (1 / t')^lambda depends on the interval alone. `matching` is
    sig(2 s_m) and `recency` is 1 - t'. It takes no backbone.
    """

    timeliness_power = 2.0

    def __init__(self, schema: Schema, config: Config) -> None:
        super().__init__(schema)
        settings: TccmSettings = config.model
        width, training, count = settings.embedding_size, config.training, schema.intervals.count
        self.embeddings = FieldEmbeddings(schema.fields, width, training, item_weight=design_effect(schema))
        self.towers = {name: Tower(width) for name in (*self.sides, "popularity")}
        self.rates = TokenRates(schema)
        self.bucket_table = self.add_weight("buckets", [BUCKETS, width], initializer="random_normal")
        self.interval_table = self.add_weight("intervals", [count, width], initializer="random_normal")
        self.gate, self.popularity, self.timeliness = _head(32), _head(32), _head(32)
        # At the start g = s_p = 1/2 and s_t = 4, which adds 2 to the logit.
        self.bias = self.add_weight("bias", [], initializer=keras.initializers.Constant(base_logit(schema) - 2))
        self.count, self.prior = count, interval_prior(schema)
        self.supported = nearest_supported(schema.interval_rows, settings.min_interval_rows)

    def learn_statistics(self, training_rows: TrainingRows, store: FeatureStore) -> None:
        self.rates.fit(training_rows())

    def side_terms(self, features: Features, side: str, training: bool = False) -> Terms:
        vector = self.towers[side](self.embeddings(features, side))
        return {"item": vector, "tokens": self.rates.tokens(features)} if side == "item" else {"user": vector}

    def _logits(self, terms: Terms, row_features: Features) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
        """2 s at every interval [B, |A|], 2 s_m [B] and t' [1, |A|]."""
        # One coordinate of each tower is its bias, as the first-order term is in the backbones.
        user, item = terms["user"], terms["item"]
        matching = self.bias + user[:, 0] + item[:, 0] + tf.reduce_sum(user[:, 1:] * item[:, 1:], axis=1)
        matching += terms.get(ADDED, 0.0)
        buckets = tf.gather(tf.identity(self.bucket_table), self.rates(terms["tokens"], row_features[DAY_NUMBER]))
        popularity = self.popularity(self.towers["popularity"](buckets))
        staleness = tf.maximum(tf.gather(self.timeliness(self.interval_table)[:, 0], self.supported), 0.1)[None]
        gate = self.gate(user)
        mixed = gate * matching[:, None] + (1 - gate) * popularity * staleness**-self.timeliness_power
        return 2 * mixed, 2 * matching, staleness

    def compute_loss(self, features: Features, training: bool = False) -> tf.Tensor:
        terms = self.terms(features, training) | self.row_terms(features)
        logit = one_hot_interval(self._logits(terms, features)[0], features[INTERVAL])
        return self.cross_entropy(features, logit, tf.cast(features[INTERVAL] < self.count, tf.float32))

    def from_terms(self, terms: Terms, row_features: Features) -> Scores:
        logits, matching, staleness = self._logits(terms, row_features)
        by_interval = with_average(tf.sigmoid(logits), self.prior)
        score = gather_interval(by_interval, row_features[INTERVAL])
        recency = 1 - tf.gather(with_average(staleness, self.prior)[0], row_features[INTERVAL])
        return outputs(score, by_interval[:, -1], tf.sigmoid(matching), recency)
