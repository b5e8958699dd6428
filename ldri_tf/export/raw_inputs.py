"""From raw values to a model's inputs in TensorFlow ops: `data.cells` and `data.encoding`, for a SavedModel."""

import numpy as np
import pyarrow as pa

from ldri_tf.features.encoding import FeatureStore
from ldri_tf.features.intervals import ArrayOps, Intervals
from ldri_tf.features.schema import DAY_NUMBER, INTERVAL, Field
from ldri_tf.io.tokens import LIST_PUNCTUATION, MAX_LIST_VALUES, WHOLE_NUMBER
from ldri_tf.legacy_keras import tf

_KEYS_AT_ONCE = 1 << 18
_NO_KEYS = b"\xff\x00", b"\xff\x01"  # They are not UTF-8, so no id is either of them.


class TensorOps(ArrayOps):
    where = staticmethod(tf.where)

    @staticmethod
    def step(edges: list[int], values: list[int], x: tf.Tensor) -> tf.Tensor:
        found = tf.raw_ops.UpperBound(sorted_inputs=np.array([edges], np.int64), values=tf.reshape(x, [1, -1]))
        return tf.reshape(tf.gather(np.array(values, np.int64), found), tf.shape(x))


def moment(intervals: Intervals, time: tf.Tensor, start: tf.Tensor) -> dict[str, tf.Tensor]:
    """The interval and the day of each row, flat. `time` is broadcast against `start`, from `Intervals.start`."""
    interval = intervals.since(time, start, TensorOps)
    day = tf.broadcast_to(intervals.day(time, TensorOps), tf.shape(interval))
    return {name: tf.cast(tf.reshape(x, [-1]), tf.int32) for name, x in {INTERVAL: interval, DAY_NUMBER: day}.items()}


def require(condition: tf.Tensor, message: str) -> tf.Operation:
    """An op that fails the request with INVALID_ARGUMENT unless the condition holds."""
    return tf.raw_ops.Assert(condition=condition, data=[tf.constant(message)])


def canonical(text: tf.Tensor) -> tf.Tensor:
    return tf.strings.regex_replace(tf.strings.strip(text), WHOLE_NUMBER, r"\1")


class Index(tf.Module):
    """Strings to 1, 2, ... by position, and all others to 0.

    The table is saved with the variables: as a constant, it would count against the graph's 2 GB.
    """

    def __init__(self, keys: pa.Array) -> None:
        super().__init__()
        buckets = 1 << int(1.3 * len(keys) + 4).bit_length()
        self.table = tf.lookup.experimental.DenseHashTable(tf.string, tf.int32, 0, *_NO_KEYS, buckets)
        for start in range(0, len(keys), _KEYS_AT_ONCE):
            part = keys[start : start + _KEYS_AT_ONCE].to_numpy(zero_copy_only=False)
            self.table.insert(tf.constant(part, tf.string), np.arange(len(part), dtype=np.int32) + start + 1)

    def find(self, text: tf.Tensor) -> tf.Tensor:
        return self._lookup(canonical(text))

    def _lookup(self, keys: tf.Tensor) -> tf.Tensor:
        codes = self.table.lookup(keys)
        codes.set_shape(keys.shape)
        return codes

    def find_many(self, text: tf.Tensor) -> tf.Tensor:
        """`find`, where most strings are keys as they stand: only the others pay for the regular expression."""
        codes = self._lookup(text)
        missed = tf.where(tf.equal(codes, 0))
        return tf.tensor_scatter_nd_update(codes, missed, self.find(tf.gather_nd(text, missed)))


class Encoder(tf.Module):
    def __init__(self, store: FeatureStore) -> None:
        super().__init__()
        fields = [field for field in store.schema.fields if field.kind in ("categorical", "multi_valued")]
        self.indexes = [Index(store.tokens(field)) for field in fields]
        self._position = [field.name for field in fields].index

    def __call__(self, field: Field, values: tf.Tensor) -> tf.Tensor:
        if field.kind == "vectors":
            return tf.ensure_shape(values, [None, field.size])
        if field.kind == "numeric":
            reached = tf.cast(values[:, None] >= tf.constant([-np.inf, *field.edges], values.dtype), tf.int32)
            return tf.reduce_sum(reached, axis=1)  # NaN reaches no edge.
        index = self.indexes[self._position(field.name)]
        if field.kind == "categorical":
            return index.find(values)
        places, parts, shape = tf.raw_ops.StringSplit(input=values, delimiter=field.separators)
        short = require(shape[1] <= MAX_LIST_VALUES, f"{field.name} is over the limit of {MAX_LIST_VALUES} values.")
        with tf.control_dependencies([short]):
            parts = tf.strings.regex_replace(parts, LIST_PUNCTUATION, "")
        filled = tf.where(tf.not_equal(parts, ""))[:, 0]
        codes, rows = index.find(tf.gather(parts, filled)), tf.gather(places[:, 0], filled)
        lists = tf.RaggedTensor.from_value_rowids(codes, rows, shape[0], validate=False)
        return tf.ensure_shape(lists.to_tensor(-1), [None, None])
