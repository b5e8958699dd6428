"""Each kind of feature in TensorFlow ops: what `features.kinds` does to a file's cells, for a request's values."""

from collections.abc import Callable

import numpy as np

from ldri_tf.export.raw_inputs import Index, require
from ldri_tf.features.encoding import FeatureStore
from ldri_tf.features.kinds import kind_of
from ldri_tf.features.schema import Field
from ldri_tf.features.vocabulary import spellings
from ldri_tf.features.words import MAX_WORDS, WORD_REWRITES
from ldri_tf.io.tokens import LIST_PUNCTUATION, MAX_LIST_VALUES, list_rewrites
from ldri_tf.legacy_keras import tf
from ldri_tf.serving.tensors import Spec

Codes = Callable[[tf.Tensor], tf.Tensor]
"""From tokens to their codes in one field's vocabulary."""


class Categorical:
    def spec(self, field: Field) -> Spec:
        """The signature's input."""
        return Spec("string")

    def tokens(self, field: Field, values: tf.Tensor) -> tf.Tensor | tf.RaggedTensor:
        return values

    def encode(self, field: Field, values: tf.Tensor, codes: Codes) -> tf.Tensor | tf.RaggedTensor:
        """The input in the kind's form."""
        return tf.ragged.map_flat_values(codes, self.tokens(field, values))


class MultiValued(Categorical):
    def tokens(self, field: Field, values: tf.Tensor) -> tf.RaggedTensor:
        """`io.tokens.split_values`. The lists stay ragged: padded, one long list would widen every row."""
        cells = tf.strings.strip(values)
        for applies_to, pattern, replacement in list_rewrites(field.separators, field.array_literals):
            applies = tf.strings.regex_full_match(cells, f"(?s:.*?)(?:{applies_to})(?s:.*)")
            cells = tf.where(applies, tf.strings.regex_replace(cells, pattern, replacement), cells)
        places, parts, shape = tf.raw_ops.StringSplit(input=cells, delimiter=field.separators)
        short = require(shape[1] <= MAX_LIST_VALUES, f"{field.name} is over the limit of {MAX_LIST_VALUES} values.")
        with tf.control_dependencies([short]):
            parts = tf.strings.regex_replace(parts, LIST_PUNCTUATION, "")
        filled = tf.where(tf.not_equal(parts, ""))[:, 0]
        rows = tf.gather(places[:, 0], filled)
        return tf.RaggedTensor.from_value_rowids(tf.gather(parts, filled), rows, shape[0], validate=False)


class Text(Categorical):
    def tokens(self, field: Field, values: tf.Tensor) -> tf.RaggedTensor:
        """`features.words.split_words`."""
        for pattern, replacement in WORD_REWRITES:
            values = tf.strings.regex_replace(values, pattern, replacement)
        return tf.strings.split(tf.strings.lower(values, "utf-8"))[:, :MAX_WORDS]


class Numeric:
    def spec(self, field: Field) -> Spec:
        return Spec(field.dtype)

    def encode(self, field: Field, values: tf.Tensor, codes: Codes) -> tf.Tensor:
        reached = values[:, None] >= tf.constant([-np.inf, *field.edges], values.dtype)  # NaN reaches no edge.
        return tf.reduce_sum(tf.cast(reached, tf.int32), axis=1)


class Vectors:
    def spec(self, field: Field) -> Spec:
        return Spec("float32", (-1, field.size))

    def encode(self, field: Field, values: tf.Tensor, codes: Codes) -> tf.Tensor:
        return tf.ensure_shape(values, [None, field.size])


class Probability:
    def spec(self, field: Field) -> Spec:
        return Spec("float32")

    def encode(self, field: Field, values: tf.Tensor, codes: Codes) -> tf.Tensor:
        message = f"{field.name} must be a probability from 0 to 1 for every item, and none may be missing."
        with tf.control_dependencies([require(tf.reduce_all((values >= 0) & (values <= 1)), message)]):
            return tf.expand_dims(values, 1)


GRAPH_KINDS: dict[str, Categorical | Numeric | Vectors | Probability] = {
    "categorical": Categorical(),
    "numeric": Numeric(),
    "multi_valued": MultiValued(),
    "text": Text(),
    "vectors": Vectors(),
    "probability": Probability(),
}


def input_spec(field: Field) -> Spec:
    return GRAPH_KINDS[field.kind].spec(field)


class Encoder(tf.Module):
    """The vocabularies, inside the SavedModel."""

    def __init__(self, store: FeatureStore) -> None:
        super().__init__()
        fields = [field for field in store.schema.fields if kind_of(field).has_vocabulary]
        self.indexes = [Index(*spellings(field, store.tokens(field))) for field in fields]
        self._position = [field.name for field in fields].index

    def __call__(self, field: Field, values: tf.Tensor) -> tf.Tensor | tf.RaggedTensor:
        def codes(tokens: tf.Tensor) -> tf.Tensor:
            return self.indexes[self._position(field.name)].find(tokens)

        return GRAPH_KINDS[field.kind].encode(field, values, codes)
