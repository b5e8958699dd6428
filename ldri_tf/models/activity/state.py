"""A timeline's tables as variables, and what they held for some rows at some moment."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from ldri_tf.activity.tallies import EPOCH, TIME_BITS, Entries
from ldri_tf.features.activity import LIKED, PAIR_REACH, ActivitySpec
from ldri_tf.features.intervals import Intervals
from ldri_tf.io.stored import Arrays
from ldri_tf.legacy_keras import tf
from ldri_tf.models.tensor_ops import TensorOps, search_sorted

NEVER = EPOCH - 1
COMPLETE_FROM = "complete_from"
Found = dict[str, tf.Tensor]
"""What `ActivityState.look_up` gives. Each is [R, ...] for R requests."""


class Asked(NamedTuple):
    """R requests of N candidates each: `user` and `time` are [R], `item` and `released` [R, N], `topics` [R, N, S].

    Requests that share their time and their candidates may give those once.
    """

    user: tf.Tensor
    time: tf.Tensor
    item: tf.Tensor
    released: tf.Tensor
    topics: tf.Tensor


class History(NamedTuple):
    """Each request's user's latest rows, [R, H], the latest first. `topics` is [R, H, S], and an unknown `age` -1."""

    present: tf.Tensor
    item: tf.Tensor
    time: tf.Tensor
    age: tf.Tensor
    topics: tf.Tensor


def variable_values(tables: Iterable[Arrays], is_latest: bool) -> Iterable[tuple[str, np.ndarray]]:
    """Each array with one more row, which a search that finds nothing reads.

    Args:
        is_latest: Whether the tables hold only the last state, which every time then reads.
    """
    for table in tables:
        if "total/marks" in table:
            yield COMPLETE_FROM, np.array([-EPOCH if is_latest else Entries.of(table, "total").time.max() + 1])
        for name, values in table.items():
            if name.endswith("/keys"):
                yield name, np.append(values, np.iinfo(np.int64).max)
            else:
                blank = np.full((1, *values.shape[1:]), -1 if name.endswith("/marks") else 0, values.dtype)
                yield name, np.concatenate([blank, values])


def without_blanks(values: Arrays) -> Arrays:
    """One table, back from its `variable_values`."""
    return {name: array[:-1] if name.endswith("/keys") else array[1:] for name, array in values.items()}


def variable_name(array: str) -> str:
    return f"activity/{array}"


class ActivityState(tf.Module):
    def __init__(self, spec: ActivitySpec, intervals: Intervals, values: Iterable[tuple[str, np.ndarray]]) -> None:
        super().__init__()
        self.spec, self.intervals = spec, intervals
        self.arrays = {
            name: tf.Variable(array, trainable=False, name=variable_name(name), shape=[None, *array.shape[1:]])
            for name, array in values
        }

    def last_refresh(self, time: tf.Tensor) -> tf.Tensor:
        """Rows before this are in the counts: the start of the period or, after the log's end, all."""
        start = time - self.intervals.local(time, TensorOps) % self.spec.period
        return tf.where(time >= self.arrays[COMPLETE_FROM][0], np.int64(NEVER), start)

    def known_at(self, time: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """Before when the counts, and the user's positives, are known at these times."""
        refreshed = self.last_refresh(time)
        return refreshed, tf.maximum(time, refreshed) if self.spec.recent else refreshed

    def look_up(self, asked: Asked, counted: tf.Tensor, liked: tf.Tensor, recent: History | None = None) -> Found:
        """The searches, which XLA has no quick form of.

        Args:
            counted: [R]: the time before which the counts and the user's shown rows are known.
            liked: [R]: the same for the user's positives.
            recent: Later positives, from the request itself.
        """
        spec, found = self.spec, dict(asked._asdict())
        found["total"], found["as_of"] = self._sums("total", tf.zeros_like(counted), counted)
        found["items"], found["items/time"] = self._sums("items", asked.item, counted[:, None])
        for number, field in enumerate(spec.topics):
            keys, name = tf.cast(slots_of(spec, field, asked.topics), tf.int64), f"topic-{number}"
            found[name], found[f"{name}/time"] = self._sums(name, keys, counted[:, None, None])
        found |= self.liked_before(asked.user, liked)
        if not spec.clicks_only:
            found["shown/last"], found["shown/count"] = self._rows_before("shown", asked.user, counted)
        if recent:
            found |= {f"recent/{name}": values for name, values in recent._asdict().items()}

        latest = self.liked(found, PAIR_REACH)
        first = tf.cast(latest.item, tf.int64)[:, None] * (1 << 32)
        second = tf.pad(tf.cast(tf.cast(asked.item, tf.int32), tf.int64), [(0, 0), (1, 0)])[:, :, None]
        found["pairs"], found["pairs/time"] = self._sums("pairs", first + second, counted[:, None, None])
        return found

    def liked_before(self, user: tf.Tensor, before: tf.Tensor) -> Found:
        return dict(zip(("liked/last", "liked/count"), self._rows_before("liked", user, before), strict=True))

    def has_liked(self, user: tf.Tensor, before: tf.Tensor, item: tf.Tensor) -> tf.Tensor:
        """[R, N]: whether each user has any positive before that time on each of the items [1, N]."""
        last, count = self._rows_before("liked", user, before)
        rows = tf.ragged.range(last + 1 - count, last + 1)
        liked = tf.cast(tf.gather(self.arrays["liked/item"], rows.values), tf.int64)
        pairs = tf.sort(tf.concat([rows.value_rowids() * (1 << 32) + liked, [np.iinfo(np.int64).max]], axis=0))
        asked = tf.range(tf.size(user, tf.int64))[:, None] * (1 << 32) + tf.cast(tf.cast(item, tf.int32), tf.int64)
        return tf.equal(tf.gather(pairs, search_sorted(pairs, asked)), asked)

    def liked(self, found: Found, length: int = LIKED) -> History:
        stored = self.history("liked", found, length)
        if "recent/item" not in found:
            return stored
        both = [tf.concat([found[f"recent/{name}"], values], axis=1) for name, values in stored._asdict().items()]
        # A stable sort by presence. The stored rows' own blanks come before those of the request.
        place, width = tf.range(tf.shape(both[0])[1]), tf.shape(both[0])[1]
        order = tf.math.top_k(tf.where(both[0], 2 * width - place, place), length).indices
        return History(*(_with_length(tf.gather(values, order, batch_dims=1), length) for values in both))

    def history(self, table: str, found: Found, length: int) -> History:
        rows = self.history_rows(table, found, length)
        item, age, topics = (tf.gather(self.arrays[f"{table}/{name}"], rows) for name in ("item", "age", "topics"))
        return History(rows > 0, item, _time_of(tf.gather(self._whole(f"{table}/marks"), rows)), age, topics)

    def history_rows(self, table: str, found: Found, length: int) -> tf.Tensor:
        back = tf.range(length)
        return tf.where(back < found[f"{table}/count"][:, None], found[f"{table}/last"][:, None] - back, 0)

    def _whole(self, name: str) -> tf.Tensor:
        """An array that is searched. After one gather from the variable itself, TensorFlow copies it for each read."""
        return self.arrays[name].value()

    def _find(self, table: str, keys: tf.Tensor, before: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """`Entries.find`, with 0 for none; and the lowest mark that each key can have."""
        marks, known = self._whole(f"{table}/marks"), self._whole(f"{table}/keys")
        place = search_sorted(known, keys)
        lowest = tf.cast(place, tf.int64) * (1 << TIME_BITS)
        row = search_sorted(marks, lowest + tf.clip_by_value(before, -EPOCH, NEVER) + EPOCH) - 1
        return tf.where(tf.equal(tf.gather(known, place), keys) & (tf.gather(marks, row) >= lowest), row, 0), lowest

    def _sums(self, table: str, keys: tf.Tensor, before: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """Each key's last sums before that time, and their time: 0 for none."""
        row, _ = self._find(table, keys, before)
        time = tf.where(row > 0, _time_of(tf.gather(self._whole(f"{table}/marks"), row)), np.int64(0))
        return tf.gather(self.arrays[f"{table}/sums"], row), time

    def _rows_before(self, table: str, keys: tf.Tensor, before: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """Each key's last row before that time, and how many it has up to there."""
        row, lowest = self._find(table, keys, before)
        return row, tf.where(row > 0, row + 1 - search_sorted(self._whole(f"{table}/marks"), lowest), 0)


def slots_of(spec: ActivitySpec, field: str, topics: tf.Tensor) -> tf.Tensor:
    start = spec.slots.index(field)
    return topics[..., start : start + spec.slots.count(field)]


def _time_of(marks: tf.Tensor) -> tf.Tensor:
    return tf.bitwise.bitwise_and(marks, (1 << TIME_BITS) - 1) - EPOCH


def _with_length(values: tf.Tensor, length: int) -> tf.Tensor:
    return tf.ensure_shape(values, [None, length, *values.shape[2:]])
