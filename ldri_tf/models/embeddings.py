"""The embeddings of many fields, in one table."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from ldri_tf.config.model import Training
from ldri_tf.features.kinds import Form, form_of
from ldri_tf.features.schema import ITEM, Field
from ldri_tf.legacy_keras import keras, tf
from ldri_tf.models.backbones.additive import Terms, add_terms
from ldri_tf.models.batches import PADDING, Features

PartialSums = Callable[[tf.Tensor, list[int]], Terms]
"""From the embeddings [B, F, d] of the fields at some positions to their part of each sum over all fields."""
_FEW_VALUES, _FIELDS_AT_ONCE = 40, 16


class EmbeddingLookup(NamedTuple):
    table: tf.Variable
    rows: tf.Tensor
    values: tf.Tensor
    counts: tf.Tensor | None
    """How many of the batch's rows each stands for, if not one."""


_lookups: ContextVar[list[EmbeddingLookup] | None] = ContextVar("lookups", default=None)


@contextmanager
def recording_lookups() -> Iterator[list[EmbeddingLookup]]:
    """The table rows that the block looks up, so that an optimiser can update just those."""
    lookups: list[EmbeddingLookup] = []
    token = _lookups.set(lookups)
    try:
        yield lookups
    finally:
        _lookups.reset(token)


class FieldEmbeddings(keras.layers.Layer):
    """Maps each field to one vector, with one gather for all the single-valued fields of a side.

    A list of codes is the mean of their embeddings. A vector is centred, scaled and projected.

    Args:
        prior_weight: The multiple of `training.regularization` that this table bears.
        item_weight: A further multiple for the known values of the item's features, other than its id.
    """

    def __init__(
        self,
        fields: Sequence[Field],
        width: int,
        training: Training,
        prior_weight: float = 1.0,
        item_weight: float = 1.0,
    ) -> None:
        super().__init__()
        self.fields, self.precision = tuple(fields), training.regularization * prior_weight
        self.item_weight = item_weight
        coded = [field for field in fields if form_of(field) is not Form.FLOATS]
        # Row 0 is what padding reads, with weight 0.
        starts = list(accumulate((field.size for field in coded), initial=1))
        self.starts = {field.name: start for field, start in zip(coded, starts, strict=False)}
        self.table = self.add_weight("table", [starts[-1], width], initializer=keras.initializers.RandomNormal(0, 0.03))
        self.projections = [
            keras.layers.Dense(width, kernel_initializer=keras.initializers.RandomNormal(0, 0.05))
            for _ in _of_form(Form.FLOATS, fields)
        ]

    def precisions(self) -> np.ndarray:
        """Of the Gaussian prior on each row of the table."""
        weights = np.ones(self.table.shape[0], np.float32)
        for field in self.fields:
            if field.side == "item" and field.name != ITEM and field.name in self.starts:
                unknown = self.starts[field.name]
                weights[unknown + 1 : unknown + field.size] = self.item_weight
        return self.precision * weights

    def call(self, features: Features, side: str) -> tf.Tensor:
        """[B, the side's fields, width]."""
        return self._embed(features, [field for field in self.fields if field.side == side])

    def summed(self, features: Features, sides: Sequence[str], sums: PartialSums, training: bool = False) -> Terms:
        """`sums` over all the sides' fields."""
        fields = [field for field in self.fields if field.side in sides]
        few = [field for field in _of_form(Form.CODE, fields[1:]) if training and field.size <= _FEW_VALUES]
        others = [field for form in Form for field in _of_form(form, fields) if field not in few]
        parts = [sums(self._embed(features, others), self._positions(others))]
        for start in range(0, len(few), _FIELDS_AT_ONCE):
            parts.append(self._by_value(features, few[start : start + _FIELDS_AT_ONCE], sums))
        return add_terms(parts)

    def _positions(self, fields: list[Field]) -> list[int]:
        return [self.fields.index(field) for field in fields]

    def _by_value(self, features: Features, fields: list[Field], sums: PartialSums) -> Terms:
        """For low-cardinality fields: compute the terms once for each value, and select with a one-hot matmul."""
        owner = np.repeat(np.eye(len(fields), dtype=np.float32), [field.size for field in fields], axis=0)
        rows = np.concatenate([self.starts[field.name] + np.arange(field.size, dtype=np.int32) for field in fields])
        codes = np.concatenate([np.arange(field.size, dtype=np.float32) for field in fields])
        given = tf.cast(_stacked(features, fields), tf.float32) @ owner.T
        one_hot = tf.cast(tf.equal(given, codes), tf.float32)
        values = self._look_up(tf.constant(rows), counts=tf.reduce_sum(one_hot, axis=0))
        table = sums(values[:, None] * owner[:, :, None], self._positions(fields))
        columns = [tf.reshape(term, [len(rows), -1]) for term in table.values()]
        parts = tf.split(one_hot @ tf.concat(columns, axis=1), [column.shape[1] for column in columns], axis=1)
        return {name: tf.reshape(x, [-1, *table[name].shape[1:]]) for name, x in zip(table, parts, strict=True)}

    def _embed(self, features: Features, fields: list[Field]) -> tf.Tensor:
        """The fields in the order of their forms."""
        parts = []
        if single := _of_form(Form.CODE, fields):
            parts.append(self._look_up(_stacked(features, single) + [self.starts[f.name] for f in single]))
        parts += [self._pool(features[field.name], field.name) for field in _of_form(Form.CODES, fields)]
        for field, projection in zip(_of_form(Form.FLOATS, self.fields), self.projections, strict=True):
            if field in fields:
                centred = (features[field.name] - tf.constant(field.mean)) / field.scale
                parts.append(projection(tf.where(tf.math.is_finite(centred), centred, 0.0))[:, None])
        return tf.concat(parts, axis=1)

    def _look_up(self, rows: tf.Tensor, counts: tf.Tensor | None = None) -> tf.Tensor:
        values = tf.gather(self.table, rows)
        if (lookups := _lookups.get()) is not None:
            lookups.append(EmbeddingLookup(self.table, rows, values, counts))
        return values

    def _pool(self, codes: tf.Tensor, name: str) -> tf.Tensor:
        if isinstance(codes, tf.RaggedTensor):
            values = self._look_up(codes.values + self.starts[name])
            return tf.math.unsorted_segment_mean(values, codes.value_rowids(), codes.nrows())[:, None]
        present = tf.cast(codes != PADDING, tf.int32)
        rows = self._look_up((codes + self.starts[name]) * present)
        weights = tf.cast(present, tf.float32)
        weights /= tf.maximum(tf.reduce_sum(weights, axis=1, keepdims=True), 1)
        return tf.reduce_sum(rows * weights[:, :, None], axis=1, keepdims=True)


def _of_form(form: Form, fields: Sequence[Field]) -> list[Field]:
    return [field for field in fields if form_of(field) is form]


def _stacked(features: Features, fields: list[Field]) -> tf.Tensor:
    return tf.stack([features[field.name] for field in fields], axis=1)
