"""The matching model M(u, v): embeddings, a first-order term and a backbone."""

import math
from collections.abc import Sequence

from ldri_tf.config import Config
from ldri_tf.features.schema import ITEM, Schema
from ldri_tf.legacy_keras import keras, tf
from ldri_tf.models.activity.network import ADDED, KEPT
from ldri_tf.models.backbones import create_backbone
from ldri_tf.models.backbones.additive import AdditiveBackbone, Terms, add_terms
from ldri_tf.models.batches import Features
from ldri_tf.models.embeddings import FieldEmbeddings

_ITEM_VARIANCE = 0.1
"""Of an item's own effect on the logit, which its features do not explain."""


class Matching(keras.layers.Layer):
    """logit = b + sum_f w_f + backbone(e_1, ..., e_F)."""

    def __init__(self, schema: Schema, config: Config) -> None:
        super().__init__()
        size, training = config.model.embedding_size, config.training
        tightness = 1.0
        if schema.active:  # It explains much that embeddings otherwise would.
            tightness = 6.0 if schema.clicks_only else 2.0
        self.embeddings = FieldEmbeddings(schema.fields, size, training, tightness, design_effect(schema))
        # A value's own effect is larger than any one of its factors, so its prior is wider.
        self.first_order = FieldEmbeddings(schema.fields, 1, training, 0.3 * tightness, design_effect(schema))
        self.bias = self.add_weight("bias", [], initializer=keras.initializers.Constant(base_logit(schema)))
        self.backbone = create_backbone(config.model)
        self.backbone(tf.zeros([1, len(schema.fields), size]))
        self.sides = tuple(dict.fromkeys(field.side for field in schema.fields))

    def terms(self, features: Features, sides: Sequence[str], training: bool = False) -> Terms:
        """The share of these sides."""
        terms = self.first_order.summed(features, sides, self._linear, training)
        if isinstance(self.backbone, AdditiveBackbone):
            return terms | self.embeddings.summed(features, sides, self.backbone.terms, training)
        return terms | {f"{side}_embeddings": self.embeddings(features, side) for side in sides}

    def of_rows(self, features: Features, row_terms: Terms, training: bool = False) -> tuple[tf.Tensor, tf.Tensor]:
        """`call`, on the terms of all sides at once."""
        return self(add_terms([self.terms(features, self.sides, training), row_terms]), training=training)

    def _linear(self, weights: tf.Tensor, positions: list[int]) -> Terms:
        linear = tf.reduce_sum(weights, axis=[1, 2])
        return {"linear": linear + self.bias if 0 in positions else linear}

    def call(self, terms: Terms, training: bool = False) -> tuple[tf.Tensor, tf.Tensor]:
        """The logit [B], and the representation [B, r] with the first-order term in front."""
        if isinstance(self.backbone, AdditiveBackbone):
            logit, representation = self.backbone.from_terms(terms)
        else:
            embeddings = tf.concat([terms[f"{side}_embeddings"] for side in self.sides], axis=1)
            logit, representation = self.backbone(embeddings, training=training)
        linear, logit = terms["linear"], tf.reshape(logit, [-1])
        if KEPT in terms:
            linear, logit = linear * terms[KEPT][:, 0], logit * terms[KEPT][:, 1]
        if ADDED in terms:
            linear += terms[ADDED]
        return linear + logit, tf.concat([linear[:, None], representation], axis=1)


def design_effect(schema: Schema) -> float:
    """How much tighter the prior on an item's features is, because its rows are not independent evidence about them.

    With activity the item's id is often hidden. A value that few items have, such as an author, would take its place,
    learn how those items did in the end, and pass that on to new items in place of their counts.
    """
    return 1 + _ITEM_VARIANCE * schema.train_positives / schema[ITEM].size if schema.active else 1.0


def base_logit(schema: Schema) -> float:
    """The logit of the training rows' positive rate."""
    return math.log(schema.positive_rate / (1 - schema.positive_rate))
