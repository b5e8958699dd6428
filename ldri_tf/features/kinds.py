"""The kinds of feature: how each is read, counted, fitted and encoded. `export.kinds` encodes them in the graph."""

from collections.abc import Callable
from enum import Enum, auto
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ldri_tf.config.data import Vocabulary
from ldri_tf.features import numeric, vocabulary
from ldri_tf.features.schema import Field
from ldri_tf.features.words import split_words
from ldri_tf.io import cells
from ldri_tf.io.stored import one_array
from ldri_tf.io.tables import Block, Fault
from ldri_tf.io.tokens import split_values

Codes = Callable[[pa.Array], np.ndarray]
"""From tokens to their codes in one field's vocabulary."""


class Form(Enum):
    """What a model gets for each row. Records, batches and embeddings depend on this, and not on the kind."""

    CODE = auto()
    CODES = auto()
    FLOATS = auto()


class Fitted(NamedTuple):
    field: Field
    vocabulary: pa.Table | None = None


class Kind:
    """One kind of feature.

    Attributes:
        raw_type: The type of what `read` gives.
        has_vocabulary: Whether `fit` gets the counts of its values, and gives a vocabulary.
        sample_rows: How many training values `fit` gets.
        is_topic: Whether its values name groups of items, such as a section or an author.
    """

    form = Form.CODE
    raw_type = pa.string()
    has_vocabulary = False
    sample_rows = 0
    is_topic = False

    def read(self, block: Block, field: Field) -> tuple[pa.Array, list[Fault]]:
        """The field's raw values, and the cells that could not be read."""
        raise NotImplementedError

    def fit(self, field: Field, sample: pa.Array, counts: pa.Table, settings: Vocabulary) -> Fitted:
        """Learn from the training rows: a sample of their values, or each value (`token`) with its `count`."""
        raise NotImplementedError

    def encode(self, field: Field, values: pa.Array, codes: Codes) -> pa.Array:
        """Raw values in the kind's `form`."""
        raise NotImplementedError

    def inherit(self, field: Field, earlier: Field) -> Field:
        """Before `fit` in a warm start: the field with whatever the earlier weights depend on."""
        return field


class Categorical(Kind):
    has_vocabulary = is_topic = True

    def read(self, block: Block, field: Field) -> tuple[pa.Array, list[Fault]]:
        return (cells.ids if field.is_id else cells.tokens)(block, field.column), []

    def tokens(self, field: Field, values: pa.Array) -> pa.ListArray:
        """Each value's tokens."""
        return pa.ListArray.from_arrays(np.arange(len(values) + 1), values)

    def count_tokens(self, field: Field, counts: pa.Table) -> pa.Table:
        """From the counts of values to those of their tokens."""
        lists = self.tokens(field, one_array(counts["token"]))
        weights = counts["count"].to_numpy()[pc.list_parent_indices(lists).to_numpy()]
        counted = vocabulary.total_by(lists.flatten(), weights)
        return counted if field.is_id else vocabulary.merge_synonyms(counted)

    def fit(self, field: Field, sample: pa.Array, counts: pa.Table, settings: Vocabulary) -> Fitted:
        tokens = vocabulary.fit_vocabulary(self.count_tokens(field, counts), settings)
        return Fitted(field.model_copy(update={"size": len(tokens)}), tokens)

    def encode(self, field: Field, values: pa.Array, codes: Codes) -> pa.Array:
        return pa.array(codes(values))


class MultiValued(Categorical):
    form = Form.CODES
    sample_rows = 20_000

    def read(self, block: Block, field: Field) -> tuple[pa.Array, list[Fault]]:
        return cells.delimited(block, field.column, field.separators), []

    def tokens(self, field: Field, values: pa.Array) -> pa.ListArray:
        return split_values(values, field.separators, field.array_literals)

    def fit(self, field: Field, sample: pa.Array, counts: pa.Table, settings: Vocabulary) -> Fitted:
        field, tokens = super().fit(field, sample, counts, settings)
        lengths = pc.list_value_length(self.tokens(field, sample)).to_numpy()
        usual_length = max(1, int(np.quantile(lengths, 0.99, method="higher")))
        return Fitted(field.model_copy(update={"usual_length": usual_length}), tokens)

    def encode(self, field: Field, values: pa.Array, codes: Codes) -> pa.Array:
        lists = self.tokens(field, values)
        return pa.ListArray.from_arrays(lists.offsets, codes(lists.values))


class Text(MultiValued):
    is_topic = False

    def read(self, block: Block, field: Field) -> tuple[pa.Array, list[Fault]]:
        return block.text(field.column), []

    def tokens(self, field: Field, values: pa.Array) -> pa.ListArray:
        return split_words(values)


class Numeric(Kind):
    raw_type = pa.float64()
    sample_rows = 50_000

    def read(self, block: Block, field: Field) -> tuple[pa.Array, list[Fault]]:
        values, fault = cells.numbers(block, field.column)
        return pa.array(values), [fault]

    def fit(self, field: Field, sample: pa.Array, counts: pa.Table, settings: Vocabulary) -> Fitted:
        numbers = np.asarray(sample)
        if not field.size:  # Otherwise it inherited its bins.
            field = numeric.fit_bins(field, numbers, settings.numeric_bins)
        shares = np.bincount(numeric.bin_codes(field, numbers), minlength=field.size) / len(numbers)
        return Fitted(field.model_copy(update={"shares": shares.tolist()}))

    def encode(self, field: Field, values: pa.Array, codes: Codes) -> pa.Array:
        return pa.array(numeric.bin_codes(field, values.to_numpy(zero_copy_only=False)))

    def inherit(self, field: Field, earlier: Field) -> Field:
        return field.model_copy(update=earlier.model_dump(include={"size", "edges", "dtype"}))


class Vectors(Kind):
    form = Form.FLOATS
    raw_type = pa.list_(pa.float32())
    sample_rows = 2_000

    def read(self, block: Block, field: Field) -> tuple[pa.Array, list[Fault]]:
        return cells.vectors(block, field.column), []

    def fit(self, field: Field, sample: pa.Array, counts: pa.Table, settings: Vocabulary) -> Fitted:
        return Fitted(field if field.size else numeric.fit_vector(field, sample))

    def encode(self, field: Field, values: pa.Array, codes: Codes) -> pa.Array:
        matrix = numeric.vector_matrix(values, field.size, field.column)
        return pa.FixedSizeListArray.from_arrays(matrix.ravel(), field.size)

    def inherit(self, field: Field, earlier: Field) -> Field:
        return field.model_copy(update=earlier.model_dump(include={"size", "mean", "scale"}))


class Probability(Kind):
    """Another ranker's score."""

    form = Form.FLOATS
    raw_type = pa.float64()

    def read(self, block: Block, field: Field) -> tuple[pa.Array, list[Fault]]:
        values, _ = cells.numbers(block, field.column)
        remedy = "A base score is a probability; put a logit or any other score through a sigmoid first"
        block.refuse(Fault((values < 0) | (values > 1), field.column, "is outside 0 to 1", remedy))
        remedy = "Give every row your ranker's probability"
        return pa.array(values), [Fault(np.isnan(values), field.column, "is not a base score", remedy)]

    def fit(self, field: Field, sample: pa.Array, counts: pa.Table, settings: Vocabulary) -> Fitted:
        return Fitted(field.model_copy(update={"size": 1}))

    def encode(self, field: Field, values: pa.Array, codes: Codes) -> pa.Array:
        return pa.FixedSizeListArray.from_arrays(values.cast(pa.float32(), safe=False), 1)


KINDS: dict[str, Kind] = {
    "categorical": Categorical(),
    "numeric": Numeric(),
    "multi_valued": MultiValued(),
    "text": Text(),
    "vectors": Vectors(),
    "probability": Probability(),
}
"""By their keys in the config, but for the last, which is `model.base_score`."""


def kind_of(field: Field) -> Kind:
    return KINDS[field.kind]


def form_of(field: Field) -> Form:
    return kind_of(field).form


def is_category(field: Field) -> bool:
    """Whether it has one token in each row."""
    return kind_of(field).has_vocabulary and form_of(field) is Form.CODE


def topic_fields(fields: list[Field]) -> list[Field]:
    """The item fields, beside the id, whose values name groups of items."""
    return [field for field in fields if field.side == "item" and kind_of(field).is_topic and not field.is_id]


def tokens_of(field: Field, values: pa.Array) -> pa.ListArray:
    """Each raw value's tokens, for a field with a vocabulary."""
    kind = kind_of(field)
    assert isinstance(kind, Categorical)
    return kind.tokens(field, values)


def read_features(block: Block, fields: list[Field]) -> tuple[dict[str, pa.Array], list[Fault]]:
    """The fields' raw values by name, and the cells that could not be read."""
    columns, faults = {}, []
    for field in fields:
        columns[field.name], field_faults = kind_of(field).read(block, field)
        faults += field_faults
    return columns, faults
