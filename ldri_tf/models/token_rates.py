"""The like rates of an item's content tokens, from training rows of strictly earlier days."""

from collections.abc import Iterable
from itertools import accumulate

import numpy as np

from ldri_tf.features.kinds import Form, form_of
from ldri_tf.features.schema import DAY_NUMBER, ITEM, LABEL, Schema
from ldri_tf.legacy_keras import keras, tf
from ldri_tf.models.batches import Features, padded

BUCKETS = 200
_SNAPSHOTS = 32


class TokenRates(keras.layers.Layer):
    """bucket = ceil(200 * likes / (showings + 0.01)), at most 199, and 0 for a token not yet seen.

    The rates are kept as of at most 32 days, and a row reads the last of those that is not after its own.
    """

    def __init__(self, schema: Schema) -> None:
        super().__init__()
        coded = [field for field in schema.of_side("item") if form_of(field) is not Form.FLOATS]
        self.fields = tuple([field for field in coded if field.name != ITEM] or coded)
        self.starts = tuple(accumulate((field.size for field in self.fields), initial=0))
        first, last = (schema.intervals.day(time) for time in (schema.first_time, schema.last_time))
        self.days = np.unique(np.linspace(first + 1, last + 1, _SNAPSHOTS).round()).astype(np.int32)
        self.buckets = self.add_weight(
            "buckets", [(len(self.days) + 1) * self.starts[-1]], tf.uint8, "zeros", trainable=False
        )

    def tokens(self, features: Features) -> tf.Tensor:
        """[B, T]: each row's tokens, and 0 for unknown ones and padding."""
        columns = []
        for field, start in zip(self.fields, self.starts, strict=False):
            codes = tf.reshape(padded(features[field.name], field), [-1, field.usual_length])
            columns.append(tf.where(codes > 0, codes + start, 0))
        return tf.concat(columns, axis=1)

    def fit(self, batches: Iterable[Features]) -> None:
        shown, liked = np.zeros((2, len(self.days) + 1, self.starts[-1]), np.float32)
        for batch in batches:
            cells = np.searchsorted(self.days, batch[DAY_NUMBER], "right")[:, None] + 1, self.tokens(batch).numpy()
            np.add.at(shown, cells, np.float32(1))
            np.add.at(liked, cells, np.asarray(batch[LABEL], np.float32)[:, None])
        liked[:, 0] = 0
        rates = np.cumsum(liked, axis=0, out=liked) / (np.cumsum(shown, axis=0, out=shown) + 0.01)
        self.buckets.assign(np.minimum(np.ceil(BUCKETS * rates), BUCKETS - 1).astype(np.uint8).ravel())

    def call(self, tokens: tf.Tensor, day: tf.Tensor) -> tf.Tensor:
        snapshot = tf.reduce_sum(tf.cast(day[:, None] >= self.days, tf.int32), axis=1, keepdims=True)
        return tf.cast(tf.gather(self.buckets, snapshot * self.starts[-1] + tokens), tf.int32)
