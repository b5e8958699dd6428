"""From a log's rows to the tables of its timeline."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit, logit

from ldri_tf.activity.tallies import EPOCH, Entries, Tally, key_ranges
from ldri_tf.features.activity import PAIR_REACH, ActivitySpec
from ldri_tf.features.intervals import Intervals
from ldri_tf.io.stored import Arrays
from ldri_tf.threads import in_threads

_PRIOR_ROWS = 20


class Events(NamedTuple):
    """A log's rows, in order of time. `user`, `item` and `context` are keys."""

    user: np.ndarray
    item: np.ndarray
    time: np.ndarray
    released: np.ndarray
    label: np.ndarray
    topics: np.ndarray
    context: np.ndarray


def time_order(time: np.ndarray, hashes: np.ndarray) -> np.ndarray:
    """Ties go by the rows' hashes, so that the order of the files makes no difference."""
    return np.argsort((time - time.min()) << 30 | (hashes >> 34).astype(np.int64))


def build_timeline(
    events: Events, spec: ActivitySpec, intervals: Intervals, totals: Arrays | None = None, liked: Arrays | None = None
) -> Iterator[Arrays]:
    """One table at a time, by "TABLE/ARRAY". Every table has `keys` and `marks`, which are its `Entries`.

    total, items, topic-N: positives and, in a log of impressions, the positives expected of those rows.
    pairs: how often one item was liked after another. liked, shown: each user's rows.
    Without activity there are only `items` and `liked`, and the events need only be the positives.

    Args:
        totals: The rows and positives by age and by context before these events. The events are added to it.
        liked: The users' positives before these events, which theirs follow.
    """
    period = (intervals.local(events.time) // spec.period).astype(np.int32)
    amounts = events.label[:, None].astype(np.float32)
    if spec.counts_impressions:
        amounts = np.column_stack([amounts, _expected(events, period, intervals, {} if totals is None else totals)])

    def tally(name: str, keys: np.ndarray, rows: np.ndarray | None = None) -> Arrays:
        def of_range(places: np.ndarray) -> Tally:
            some = places if rows is None else rows[places]
            return Tally.of_events(
                keys[places], events.time[some], period[some], amounts.take(some, 0), spec.half_lives
            )

        return Tally.join(in_threads(of_range, key_ranges(keys))).named(name)

    if spec.enabled:
        yield tally("total", np.zeros(len(period), np.int8))
    yield tally("items", events.item)
    for number, field in enumerate(spec.topics):
        yield tally(f"topic-{number}", *_filled(events.topics[:, [name == field for name in spec.slots]]))
    if spec.counts_impressions:
        shown, rows = Entries.sort(events.user, events.time)
        yield _history("shown", shown, events, rows) | {"shown/surprise": (amounts[:, 0] - amounts[:, 1])[rows]}
        del shown, rows
    positives = np.flatnonzero(events.label)
    entries, order = Entries.sort(events.user[positives], events.time[positives])
    table = _history("liked", entries, events, positives[order])
    yield table
    if spec.enabled:
        yield _pairs(table, liked, spec, intervals).named("pairs")


def blank_timeline(spec: ActivitySpec, intervals: Intervals) -> Iterator[Arrays]:
    """The tables of a log whose one row lies after all times."""
    one = np.ones(1, np.int64)
    events = Events(one, one, one * (EPOCH - 1), one, one, np.ones((1, len(spec.slots)), np.int32), one)
    return build_timeline(events, spec, intervals)


def _filled(slots: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The keys in [rows, slots] that are not missing, and their rows."""
    cells = np.flatnonzero(slots)
    return slots.ravel()[cells], (cells // slots.shape[1]).astype(np.uint32)


def _expected(events: Events, period: np.ndarray, intervals: Intervals, totals: Arrays) -> np.ndarray:
    """For each row, the positive rate at its age and in its context, in its own and earlier periods."""

    def running(name: str, keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The rows and positives of each row's key, up to the end of its period."""
        cell, cells = pd.factorize(period.astype(np.int64) << 32 | keys.astype(np.uint32))  # In order of time.
        sums = np.column_stack([cells & 0xFFFFFFFF, np.bincount(cell), np.bincount(cell, events.label)])
        by_key = pd.DataFrame(np.vstack([totals.get(name, sums[:0]), sums])).groupby(0)
        totals[name] = by_key.sum().reset_index().to_numpy()
        rows, positives = by_key.cumsum().tail(len(cells)).to_numpy(np.float32).T
        return rows[cell], positives[cell]

    rows, positives = running("all", np.zeros(len(period), np.int8))
    overall = (positives + 1) / (rows + 2)
    log_odds = logit(overall)
    for name, keys in {"age": intervals.bucketize(events.time, events.released), "context": events.context}.items():
        rows, positives = running(name, keys)
        log_odds += logit((positives + _PRIOR_ROWS * overall) / (rows + _PRIOR_ROWS)) - logit(overall)
    return expit(log_odds)


def _history(name: str, entries: Entries, events: Events, rows: np.ndarray) -> Arrays:
    age = (events.time - events.released).astype(np.float32).clip(0)
    age[events.released == 0] = -1
    columns = {"item": events.item.astype(np.int32), "age": age, "topics": events.topics}
    return entries.named(name) | {f"{name}/{column}": values.take(rows, 0) for column, values in columns.items()}


def _pairs(liked: Arrays, earlier: Arrays | None, spec: ActivitySpec, intervals: Intervals) -> Tally:
    """A pair with 0 in second place counts all that followed."""
    user, time, item, is_new = _sequences(liked, earlier)

    def of_range(firsts: np.ndarray) -> Tally:
        keys, rows, weights = [], [], []
        for step in range(1, PAIR_REACH + 1):
            later = firsts[firsts + step < len(user)] + step
            later = later[(user[later] == user[later - step]) & is_new[later]]
            first = item[later - step].astype(np.int64) << 32
            for key in [first + item[later], first] if step == 1 else [first + item[later]]:
                keys.append(key)
                rows.append(later)
                weights.append(np.full((len(later), 1), 1 / step**2, np.float32))
        times = time[np.concatenate(rows)]
        order = np.argsort(times)
        period = intervals.local(times[order]) // spec.period
        keyed, amounts = np.concatenate(keys)[order], np.concatenate(weights)[order]
        return Tally.of_events(keyed, times[order], period, amounts, spec.pair_half_lives)

    return Tally.join(in_threads(of_range, key_ranges(item, PAIR_REACH + 1)))


def _sequences(liked: Arrays, earlier: Arrays | None) -> tuple[np.ndarray, ...]:
    """The user, time and item of each positive, by user and then time, and whether it is not of the `earlier` ones."""
    entries = Entries.of(liked, "liked")
    columns = entries.keys[entries.place], entries.time, liked["liked/item"], np.ones(len(entries.marks), bool)
    if earlier is None:
        return columns
    old = Entries.of(earlier, "liked")
    rows = old.rows_of(entries.keys)
    old = old._replace(marks=old.marks[rows])
    before = old.keys[old.place], old.time, earlier["liked/item"][rows], np.zeros(len(rows), bool)
    both = [np.concatenate(parts) for parts in zip(before, columns, strict=True)]
    order = np.lexsort([both[1], both[0]])
    return tuple(column[order] for column in both)
