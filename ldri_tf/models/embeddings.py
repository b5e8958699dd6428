"""The embeddings of many fields, in one table."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from itertools import accumulate
from typing import NamedTuple

from ldri_tf.config import Training
from ldri_tf.data.schema import ITEM, Field
from ldri_tf.legacy_keras import keras, tf
from ldri_tf.models.noise import Noise

Features = Mapping[str, tf.Tensor]
"""By field name: codes [B], lists of codes padded with -1 [B, L], or vectors [B, size]."""


class Read(NamedTuple):
    table: tf.Variable
    rows: tf.Tensor
    values: tf.Tensor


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
        fields = [field for field in self.fields if field.side == side]
        parts = []
        if single := [field.name for field in fields if field.kind in ("categorical", "numeric")]:
            codes = self._hide(tf.stack([features[name] for name in single], axis=1), single, training)
            parts.append(self._read(codes + [self.starts[name] for name in single]))
        for field in fields:
            if field.kind == "multi_valued":
                parts.append(self._pool(features[field.name], field.name, training))
        for field, projection in zip((f for f in self.fields if f.kind == "vectors"), self.projections, strict=True):
            if field.side == side:
                centred = (features[field.name] - tf.constant(field.mean)) / field.scale
                parts.append(projection(tf.where(tf.math.is_finite(centred), centred, 0.0))[:, None])
        return tf.concat(parts, axis=1)

    def _read(self, rows: tf.Tensor) -> tf.Tensor:
        values = tf.gather(self.table, rows)
        if (reads := _reads.get()) is not None:
            reads.append(Read(self.table, rows, values))
        return values

    def _pool(self, codes: tf.Tensor, name: str, training: bool) -> tf.Tensor:
        present = tf.cast(codes >= 0, tf.int32)
        rows = self._read((self._hide(codes, [name], training) + self.starts[name]) * present)
        weights = tf.cast(present, tf.float32)
        weights /= tf.maximum(tf.reduce_sum(weights, axis=1, keepdims=True), 1)
        return tf.reduce_sum(rows * weights[:, :, None], axis=1, keepdims=True)

    def _hide(self, codes: tf.Tensor, names: list[str], training: bool) -> tf.Tensor:
        if not training:
            return codes
        return tf.where(self.noise(codes) < [self.hide_rates[name] for name in names], 0, codes)
