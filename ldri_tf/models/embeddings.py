"""The embeddings of many fields, in one table."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from ldri_tf.config.model import Training
from ldri_tf.features.schema import ITEM, Field
from ldri_tf.legacy_keras import keras, tf
from ldri_tf.models.backbones.additive import Terms, add_terms
from ldri_tf.models.noise import Noise

Features = Mapping[str, tf.Tensor]
"""By field name: codes [B], lists of codes [B, L] that are ragged or padded with -1, or vectors [B, size]."""
Share = Callable[[tf.Tensor, list[int]], Terms]
"""From the embeddings [B, F, d] of the fields at some positions to their share of sums over all fields."""
_SINGLE = ("categorical", "numeric")
_FEW_VALUES, _FIELDS_AT_ONCE = 40, 16


class Read(NamedTuple):
    table: tf.Variable
    rows: tf.Tensor
    values: tf.Tensor
    uses: tf.Tensor | None
    """How many of the batch's rows each stands for, if not one."""


_reads: ContextVar[list[Read] | None] = ContextVar("reads", default=None)


@contextmanager
def recording_reads() -> Iterator[list[Read]]:
    """The table rows that the block reads, so that an optimiser can update just those."""
    reads: list[Read] = []
    token = _reads.set(reads)
    try:
        yield reads
    finally:
        _reads.reset(token)


class FieldEmbeddings(keras.layers.Layer):
    """Maps each field to one vector, with one gather for all the single-valued fields of a side.

    A multi-valued field is the mean of its values. A vector field is centred, scaled and projected. In training
    some values read their field's unknown row, so that it learns.

    Args:
        prior_weight: The multiple of `training.regularization` that this table bears.
    """

    def __init__(self, fields: Sequence[Field], width: int, training: Training, prior_weight: float = 1.0) -> None:
        super().__init__()
        self.fields, self.precision = tuple(fields), training.regularization * prior_weight
        coded = [field for field in fields if field.kind != "vectors"]
        # Row 0 is what padding reads, with weight 0.
        starts = list(accumulate((field.size for field in coded), initial=1))
        self.starts = {field.name: start for field, start in zip(coded, starts, strict=False)}
        self.hide_rates = {
            field.name: training.id_dropout if field.name == ITEM else training.token_dropout for field in fields
        }
        self.table = self.add_weight("table", [starts[-1], width], initializer=keras.initializers.RandomNormal(0, 0.03))
        self.projections = [
            keras.layers.Dense(width, kernel_initializer=keras.initializers.RandomNormal(0, 0.05))
            for field in fields
            if field.kind == "vectors"
        ]
        self.noise = Noise()

    def call(self, features: Features, side: str, training: bool = False) -> tf.Tensor:
        """[B, the side's fields, width]."""
        return self._embed(features, [field for field in self.fields if field.side == side], training)

    def summed(self, features: Features, sides: Sequence[str], share: Share, training: bool = False) -> Terms:
        """`share` of all the sides' fields.

        In training, a field with few values has its share computed for each value and not for each row.
        """
        fields = [field for field in self.fields if field.side in sides]
        few = [f for f in fields[1:] if training and f.kind in _SINGLE and f.size <= _FEW_VALUES]
        others = [f for f in fields if f not in few]
        others = [f for kinds in (_SINGLE, ["multi_valued"], ["vectors"]) for f in others if f.kind in kinds]
        shares = [share(self._embed(features, others, training), self._positions(others))]
        for start in range(0, len(few), _FIELDS_AT_ONCE):
            shares.append(self._by_value(features, few[start : start + _FIELDS_AT_ONCE], share))
        return add_terms(shares)

    def _positions(self, fields: list[Field]) -> list[int]:
        return [self.fields.index(field) for field in fields]

    def _by_value(self, features: Features, fields: list[Field], share: Share) -> Terms:
        """A table of each value's share, multiplied by which values each row holds."""
        owner = np.repeat(np.eye(len(fields), dtype=np.float32), [field.size for field in fields], axis=0)
        rows = np.concatenate([self.starts[field.name] + np.arange(field.size, dtype=np.int32) for field in fields])
        codes = np.concatenate([np.arange(field.size, dtype=np.float32) for field in fields])
        given = tf.cast(self._codes(features, fields, training=True), tf.float32) @ owner.T
        holds = tf.cast(tf.equal(given, codes), tf.float32)
        values = self._read(tf.constant(rows), uses=tf.reduce_sum(holds, axis=0))
        table = share(values[:, None] * owner[:, :, None], self._positions(fields))
        columns = [tf.reshape(term, [len(rows), -1]) for term in table.values()]
        parts = tf.split(holds @ tf.concat(columns, axis=1), [column.shape[1] for column in columns], axis=1)
        return {name: tf.reshape(x, [-1, *table[name].shape[1:]]) for name, x in zip(table, parts, strict=True)}

    def _embed(self, features: Features, fields: list[Field], training: bool) -> tf.Tensor:
        """The single-valued fields, then the lists, then the vectors."""
        parts = []
        if single := [field for field in fields if field.kind in _SINGLE]:
            parts.append(self._read(self._codes(features, single, training) + [self.starts[f.name] for f in single]))
        for field in fields:
            if field.kind == "multi_valued":
                parts.append(self._pool(features[field.name], field.name, training))
        for field, projection in zip((f for f in self.fields if f.kind == "vectors"), self.projections, strict=True):
            if field in fields:
                centred = (features[field.name] - tf.constant(field.mean)) / field.scale
                parts.append(projection(tf.where(tf.math.is_finite(centred), centred, 0.0))[:, None])
        return tf.concat(parts, axis=1)

    def _codes(self, features: Features, fields: list[Field], training: bool) -> tf.Tensor:
        names = [field.name for field in fields]
        return self._hide(tf.stack([features[name] for name in names], axis=1), names, training)

    def _read(self, rows: tf.Tensor, uses: tf.Tensor | None = None) -> tf.Tensor:
        values = tf.gather(self.table, rows)
        if (reads := _reads.get()) is not None:
            reads.append(Read(self.table, rows, values, uses))
        return values

    def _pool(self, codes: tf.Tensor, name: str, training: bool) -> tf.Tensor:
        if isinstance(codes, tf.RaggedTensor):
            values = self._read(codes.values + self.starts[name])
            return tf.math.unsorted_segment_mean(values, codes.value_rowids(), codes.nrows())[:, None]
        present = tf.cast(codes >= 0, tf.int32)
        rows = self._read((self._hide(codes, [name], training) + self.starts[name]) * present)
        weights = tf.cast(present, tf.float32)
        weights /= tf.maximum(tf.reduce_sum(weights, axis=1, keepdims=True), 1)
        return tf.reduce_sum(rows * weights[:, :, None], axis=1, keepdims=True)

    def _hide(self, codes: tf.Tensor, names: list[str], training: bool) -> tf.Tensor:
        if not training:
            return codes
        return tf.where(self.noise(codes) < [self.hide_rates[name] for name in names], 0, codes)
