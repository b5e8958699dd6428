"""The activity state at every moment of a log, as arrays that one search reads at any time."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit, logit

from ldri_tf.activity.keys import slot_columns
from ldri_tf.activity.tallies import EPOCH, Entries, Tally
from ldri_tf.features.activity import ActivitySpec
from ldri_tf.features.intervals import Intervals
from ldri_tf.io import files

LIKED, SHOWN = 32, 128
"""How many of a user's latest positives, and of their latest rows, are read."""
PAIR_REACH = 3
"""A positive counts as following this many of the user's earlier ones."""
_PRIOR_ROWS = 20

Arrays = dict[str, np.ndarray]
"""By "TABLE/ARRAY". Every table has `keys` and `marks`, which are its `Entries`."""


class Events(NamedTuple):
    """A log's rows, in order of time. `user`, `item` and `context` are keys."""

    user: np.ndarray
    item: np.ndarray
    time: np.ndarray
    released: np.ndarray
    label: np.ndarray
    topics: np.ndarray
    context: np.ndarray


def build_timeline(events: Events, spec: ActivitySpec, intervals: Intervals) -> Iterator[Arrays]:
    """One table at a time.

    total, items, topic-N: positives and, in a log of impressions, the positives expected of those rows.
    pairs: how often one item was liked after another. liked, shown: each user's rows.
    """
    period = intervals.local(events.time) // spec.period
    amounts = events.label[:, None].astype(np.float32)
    if not spec.clicks_only:
        amounts = np.column_stack([amounts, _expected(events, period, intervals)])

    def tally(name: str, keys: np.ndarray, rows: np.ndarray | slice = slice(None)) -> Arrays:
        return _named(name, Tally.of_events(keys, events.time[rows], period[rows], amounts[rows], spec.half_lives))

    yield tally("total", np.zeros(len(period), np.int64))
    yield tally("items", events.item)
    if not spec.enabled:
        return
    for number, field in enumerate(spec.topics):
        keys = events.topics[:, [name == field for name in spec.slots]]
        rows, slots = np.nonzero(keys)
        yield tally(f"topic-{number}", keys[rows, slots].astype(np.int64), rows)

    positives = np.flatnonzero(events.label)
    liked, order = Entries.sort(events.user[positives], events.time[positives])
    yield _history("liked", liked, events, positives[order])
    yield _named("pairs", _pairs(events, liked, positives[order], period, spec))
    if not spec.clicks_only:
        shown, order = Entries.sort(events.user, events.time)
        yield _history("shown", shown, events, order) | {"shown/surprise": (amounts[:, 0] - amounts[:, 1])[order]}


def _expected(events: Events, period: np.ndarray, intervals: Intervals) -> np.ndarray:
    """For each row, the positive rate at its age and in its context, in its own and earlier periods."""

    def totals(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The rows and positives of each row's key, up to the end of its period."""
        cell, cells = pd.factorize(period << 32 | keys.astype(np.uint32))  # In order of time.
        sums = pd.DataFrame({"rows": np.bincount(cell), "positives": np.bincount(cell, events.label)})
        rows, positives = sums.groupby(cells & 0xFFFFFFFF).cumsum().to_numpy(np.float32).T
        return rows[cell], positives[cell]

    rows, positives = totals(np.zeros(len(period), np.int64))
    overall = (positives + 1) / (rows + 2)
    log_odds = logit(overall)
    for keys in intervals.bucketize(events.time, events.released), events.context:
        rows, positives = totals(keys)
        log_odds += logit((positives + _PRIOR_ROWS * overall) / (rows + _PRIOR_ROWS)) - logit(overall)
    return expit(log_odds)


def _history(name: str, entries: Entries, events: Events, rows: np.ndarray) -> Arrays:
    age = np.where(events.released[rows] == 0, -1, (events.time[rows] - events.released[rows]).clip(0))
    columns = {"item": events.item[rows].astype(np.int32), "age": age.astype(np.float32), "topics": events.topics[rows]}
    return {f"{name}/{column}": values for column, values in (entries._asdict() | columns).items()}


def _pairs(events: Events, liked: Entries, rows: np.ndarray, period: np.ndarray, spec: ActivitySpec) -> Tally:
    """`rows` are the positives in the order of `liked`. A pair with 0 in second place counts all that followed."""
    place, item = liked.place, events.item[rows].astype(np.int32)
    later = np.flatnonzero(place[1:] == place[:-1]) + 1
    later = later[np.argsort(rows[later])]
    steps = np.arange(1, PAIR_REACH + 1)
    earlier = later[:, None] - steps
    weights = np.where((earlier >= 0) & (place[earlier.clip(0)] == place[later, None]), 1 / steps**2, 0)
    keys = np.column_stack([pair_key(item[earlier.clip(0)], item[later, None]), pair_key(item[later - 1], 0)])
    weights = np.column_stack([weights, np.ones(len(later))]).astype(np.float32)
    pair, step = np.nonzero(weights)
    row = rows[later[pair]]
    return Tally.of_events(
        keys[pair, step], events.time[row], period[row], weights[pair, step, None], spec.pair_half_lives
    )


def pair_key(first: np.ndarray, second: np.ndarray | int) -> np.ndarray:
    return (first.astype(np.int64) << 32) + second


def _named(name: str, tally: Tally) -> Arrays:
    return {f"{name}/keys": tally.entries.keys, f"{name}/marks": tally.entries.marks, f"{name}/sums": tally.sums}


def entries_of(arrays: Arrays, table: str) -> Entries:
    return Entries(arrays[f"{table}/keys"], arrays[f"{table}/marks"])


def latest(table: Arrays) -> Arrays:
    """Only what is read at times after the log's end."""
    name = table_name(table)
    kept = entries_of(table, name).from_end() < {"liked": LIKED, "shown": SHOWN}.get(name, 1)
    return {key: values if key.endswith("/keys") else values[kept] for key, values in table.items()}


def save_arrays(uri: str, arrays: dict[str, Any]) -> None:
    with files.open_file(uri, "wb") as stream:
        np.savez(stream, **arrays)


def load_arrays(uri: str) -> Arrays:
    with files.open_file(uri) as stream:
        return dict(np.load(stream))


class Timeline:
    """A folder with one file for each table."""

    def __init__(self, folder: str) -> None:
        self.folder = folder

    def save(self, table: Arrays) -> None:
        name = table_name(table)
        save_arrays(f"{self.folder}/{name}.npz", table)

    @property
    def names(self) -> list[str]:
        return [name.removesuffix(".npz") for name in files.children(self.folder)]

    def load(self, name: str) -> Arrays:
        return load_arrays(f"{self.folder}/{name}.npz")

    def tables(self) -> Iterator[Arrays]:
        return map(self.load, self.names)

    def tally(self, name: str) -> Tally:
        arrays = self.load(name)
        return Tally(entries_of(arrays, name), arrays[f"{name}/sums"])


def blank_timeline(spec: ActivitySpec, intervals: Intervals) -> Iterator[Arrays]:
    """The tables of a log whose one row lies after all times."""
    one = np.ones(1, np.int64)
    events = Events(one, one, one * (EPOCH - 1), one, one, np.ones((1, len(spec.slots)), np.int32), one)
    return build_timeline(events, spec, intervals)


def adapted(
    timeline: Timeline, built: ActivitySpec | None, wanted: ActivitySpec, intervals: Intervals
) -> Iterator[Arrays]:
    """A timeline's tables as a model with other topics reads them. What the timeline lacks is blank."""
    is_alike = built is not None and built.enabled and built.half_lives == wanted.half_lives
    for blank in blank_timeline(wanted, intervals):
        name = source = table_name(blank)
        if built and name.startswith("topic-"):
            field = wanted.topics[int(name.removeprefix("topic-"))]
            source = f"topic-{built.topics.index(field)}" if field in built.topics else ""
        if not (built and is_alike and source):
            yield blank
            continue
        table = {key.replace(source, name): values for key, values in timeline.load(source).items()}
        if (topics := table.get(f"{name}/topics")) is not None:
            table[f"{name}/topics"] = np.pad(topics, [(0, 0), (0, 1)])[:, slot_columns(built, wanted)]
        yield table


def table_name(table: Arrays) -> str:
    return next(iter(table)).partition("/")[0]
