"""A request's times and strings in TensorFlow ops: checks, release intervals and lookups."""

import time
from typing import Any

import numpy as np
import pyarrow as pa

from ldri_tf.features.intervals import DAY, Intervals
from ldri_tf.features.schema import DAY_NUMBER, INTERVAL
from ldri_tf.io.tokens import WHOLE_NUMBER
from ldri_tf.legacy_keras import tf
from ldri_tf.models.tensor_ops import TensorOps

_YEAR_1800, _YEAR_1973, _YEAR_2033 = -5_400_000_000, 100_000_000, 1_990_000_000
_KEYS_AT_ONCE = 1 << 18
_NO_KEYS = b"\xff\x00", b"\xff\x01"  # They are not UTF-8, so no id is either of them.


def time_features(intervals: Intervals, seconds: tf.Tensor, start: tf.Tensor) -> dict[str, tf.Tensor]:
    """The interval and the day of each row, flat. `seconds` is broadcast against the release positions."""
    interval = intervals.bucketize_from(seconds, start, TensorOps)
    day = tf.broadcast_to(intervals.day(seconds, TensorOps), tf.shape(interval))
    return {name: tf.cast(tf.reshape(x, [-1]), tf.int32) for name, x in {INTERVAL: interval, DAY_NUMBER: day}.items()}


def require(condition: tf.Tensor, message: str) -> tf.Operation:
    """An op that fails the request with INVALID_ARGUMENT unless the condition holds."""
    return tf.raw_ops.Assert(condition=condition, data=[tf.constant(message)])


class SecondsCheck:
    """Fails a request whose times are not Unix seconds, which would otherwise be scored at a wrong age.

    Too large are milliseconds and 2024040218. Too small are a year, a day's number and 20240402: as seconds they
    lie before 1974, where a real release is on the quarter hour. What the model's own data holds is always allowed.
    """

    def __init__(self, known_times: np.ndarray) -> None:
        self.earliest = min(_YEAR_1800, int(known_times.min()))
        self.latest = max(_YEAR_2033, int(time.time()) + 5 * 365 * DAY, int(known_times.max()) + 365 * DAY)
        self.allows_small = bool(self._is_small(known_times).any())

    @staticmethod
    def _is_small(seconds: Any) -> Any:
        return (seconds > 0) & (seconds < _YEAR_1973) & (seconds % 900 > 0)

    def __call__(self, name: str, seconds: tf.Tensor) -> tf.Operation:
        wrong = (seconds < self.earliest) | (seconds > self.latest)
        if not self.allows_small:
            wrong |= self._is_small(seconds)
        advice = "Send Unix seconds, such as 1712016000, not milliseconds or a date as a number."
        return require(~tf.reduce_any(wrong), f"{name} is out of range. {advice}")


def canonical(text: tf.Tensor) -> tf.Tensor:
    """As a file's cell is read. Bytes that are not UTF-8 fail the request, where they would score as unknown."""
    text = tf.strings.unicode_transcode(text, "UTF-8", "UTF-8", errors="strict")
    return tf.strings.regex_replace(tf.strings.strip(text), WHOLE_NUMBER, r"\1")


class Index(tf.Module):
    """Strings to their codes, by default 1, 2, ..., and all others to 0.

    The table is saved with the variables: as a constant, it would count against the graph's 2 GB.
    """

    def __init__(self, keys: pa.Array, codes: np.ndarray | None = None) -> None:
        super().__init__()
        codes = np.arange(1, len(keys) + 1, dtype=np.int32) if codes is None else codes
        buckets = 1 << int(1.3 * len(keys) + 4).bit_length()
        self.table = tf.lookup.experimental.DenseHashTable(tf.string, tf.int32, 0, *_NO_KEYS, buckets)
        for start in range(0, len(keys), _KEYS_AT_ONCE):
            part = keys[start : start + _KEYS_AT_ONCE].to_numpy(zero_copy_only=False)
            self.table.insert(tf.constant(part, tf.string), codes[start : start + len(part)])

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
