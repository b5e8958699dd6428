"""The tensors that a model takes. Lists of codes are ragged, except in training, where XLA needs them padded."""

from collections.abc import Callable, Mapping

import pyarrow as pa

from ldri_tf.features.encoding import Encoded
from ldri_tf.features.kinds import Form, form_of
from ldri_tf.features.schema import (
    DAY_NUMBER,
    INTERVAL,
    ITEM_KEY,
    LABEL,
    OFFSET,
    RELEASED,
    TIME,
    TOPICS,
    USER_KEY,
    WEIGHT,
    Field,
    Schema,
)
from ldri_tf.legacy_keras import tf
from ldri_tf.models.backbones.additive import Terms

Features = Mapping[str, tf.Tensor]
"""By field name: codes [B], lists of codes [B, L], or vectors [B, size]."""
PADDING = -1
ROWS_AT_ONCE = 4096


def field_spec(field: Field) -> tf.TensorSpec | tf.RaggedTensorSpec:
    if form_of(field) is Form.CODES:
        return tf.RaggedTensorSpec([None, None], tf.int32, row_splits_dtype=tf.int64)
    if form_of(field) is Form.FLOATS:
        return tf.TensorSpec([None, field.size], tf.float32)
    return tf.TensorSpec([None], tf.int32)


def batch_spec(schema: Schema) -> dict[str, tf.TensorSpec | tf.RaggedTensorSpec]:
    """The batches that records hold."""
    extras = {name: tf.TensorSpec([None], tf.int32) for name in (LABEL, INTERVAL, DAY_NUMBER)}
    if schema.weights:
        extras[WEIGHT] = tf.TensorSpec([None], tf.float32)
    if schema.clicks_only:
        extras[OFFSET] = tf.TensorSpec([None], tf.float32)
    return {field.name: field_spec(field) for field in schema.fields} | extras | activity_spec(schema)


def activity_spec(schema: Schema) -> dict[str, tf.TensorSpec]:
    """What a row's activity is looked up by."""
    if not schema.active:
        return {}
    specs = {name: tf.TensorSpec([None], tf.int64) for name in (USER_KEY, ITEM_KEY, TIME, RELEASED)}
    if slots := len(schema.active.slots):
        specs[TOPICS] = tf.TensorSpec([None, slots], tf.int32)
    return specs


def to_tensor(column: pa.Array) -> tf.Tensor | tf.RaggedTensor:
    if pa.types.is_fixed_size_list(column.type):
        return tf.constant(column.flatten().to_numpy().reshape(len(column), column.type.list_size))
    if pa.types.is_list(column.type):
        lengths = column.value_lengths().to_numpy().astype("int64")
        return tf.RaggedTensor.from_row_lengths(column.flatten().to_numpy(), lengths, validate=False)
    return tf.constant(column.to_numpy())


def to_tensors(encoded: Encoded) -> dict[str, tf.Tensor]:
    return {name: to_tensor(column) for name, column in encoded.items()}


def terms_in_chunks(side_terms: Callable[[Features], Terms], encoded: Encoded) -> Terms:
    """`Method.side_terms` of any number of rows."""
    parts = []
    for start in range(0, len(next(iter(encoded.values()))), ROWS_AT_ONCE):
        chunk = {name: column[start : start + ROWS_AT_ONCE] for name, column in encoded.items()}
        parts.append(side_terms(to_tensors(chunk)))
    return {name: tf.concat([part[name] for part in parts], axis=0) for name in parts[0]}


def padded(codes: tf.Tensor | tf.RaggedTensor, field: Field) -> tf.Tensor:
    """A field's lists, cut or padded to its usual length. Any other column is unchanged."""
    if isinstance(codes, tf.RaggedTensor):
        return codes.to_tensor(PADDING, shape=[None, field.usual_length])
    return codes
