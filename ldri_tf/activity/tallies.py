"""Sums that fade with time, for each key, as they stood at the end of every period."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from ldri_tf.io.stored import Arrays

TIME_BITS = 34
EPOCH = 1 << 33
"""Added to a time, so that it fills the low `TIME_BITS` of a mark whatever its sign."""
_EVENTS_AT_ONCE = 1 << 17


def mark(place: np.ndarray, time: np.ndarray) -> np.ndarray:
    return (place << TIME_BITS) + np.minimum(time, EPOCH - 1) + EPOCH


def table_name(table: Arrays) -> str:
    return next(iter(table)).partition("/")[0]


def key_ranges(keys: np.ndarray, events_each: int = 1) -> list[np.ndarray]:
    """The rows of one range of hashed keys after another, each few enough to stay in the processor's cache."""
    count = min(len(keys) * events_each // _EVENTS_AT_ONCE + 1, 255)
    low, high = int(keys.min(initial=0)), int(keys.max(initial=0))
    number = ((keys - np.float32(low)) * np.float32(count / (high - low + 1))).astype(np.uint8)
    return np.split(np.argsort(number, kind="stable"), np.cumsum(np.bincount(number))[:-1])


class Entries(NamedTuple):
    """Rows in order of key and then time. One search of `marks` finds a key's last row before any moment.

    Attributes:
        keys: The distinct keys, sorted.
        marks: For each row, its key's place in `keys`, above the bits of its time.
    """

    keys: np.ndarray
    marks: np.ndarray

    @classmethod
    def sort(cls, keys: np.ndarray, time: np.ndarray) -> tuple[Self, np.ndarray]:
        """The entries for events that are in order of time, and the order of their events."""
        place, distinct = pd.factorize(keys, sort=True)
        packed = np.sort(place.astype(np.int64) << 32 | np.arange(len(keys)))
        order = packed & 0xFFFFFFFF
        return cls(distinct.astype(np.int64), mark(packed >> 32, time[order])), order

    @classmethod
    def of(cls, table: Arrays, name: str) -> Self:
        return cls(table[f"{name}/keys"], table[f"{name}/marks"])

    def named(self, name: str) -> Arrays:
        return {f"{name}/keys": self.keys, f"{name}/marks": self.marks}

    @property
    def place(self) -> np.ndarray:
        return self.marks >> TIME_BITS

    @property
    def time(self) -> np.ndarray:
        return (self.marks & (1 << TIME_BITS) - 1) - EPOCH

    def places_of(self, keys: np.ndarray) -> np.ndarray:
        """Each key's place, or -1."""
        if not len(self.keys):
            return np.full(len(keys), -1)
        place = np.searchsorted(self.keys, keys).clip(max=len(self.keys) - 1)
        return np.where(self.keys[place] == keys, place, -1)

    def rows_of(self, keys: np.ndarray) -> np.ndarray:
        """All the rows of these keys."""
        place = self.places_of(keys)
        start, end = (np.searchsorted(self.marks, edge << TIME_BITS) for edge in (place, place + 1))
        counts = end - start
        return np.arange(counts.sum()) + np.repeat(start - (np.cumsum(counts) - counts), counts)

    def find(self, keys: np.ndarray, before: np.ndarray) -> np.ndarray:
        """Each key's last row before that time, or -1."""
        place = self.places_of(keys)
        row = np.searchsorted(self.marks, mark(place, before)) - 1
        return np.where(row >= np.searchsorted(self.marks, place << TIME_BITS), row, -1)


class Tally(NamedTuple):
    """One entry for each key and period with events, at the time of the last of them.

    Attributes:
        sums: [entries, quantities, half-lives]: all the key's events so far, faded to the entry's time.
    """

    entries: Entries
    sums: np.ndarray

    @classmethod
    def of_events(
        cls, keys: np.ndarray, time: np.ndarray, period: np.ndarray, amounts: np.ndarray, half_lives: Sequence[float]
    ) -> Self:
        """From events in order of time, each with its period's number and its `amounts` [events, quantities]."""
        events, order = Entries.sort(keys, time)
        time, place, period = time[order], events.place, period[order]
        is_last = np.append((place[1:] != place[:-1]) | (period[1:] != period[:-1]), True)[: len(time)]
        entry = np.cumsum(is_last) - is_last
        entries = Entries(events.keys, events.marks[is_last])
        waited, amounts = (time[is_last][entry] - time).astype(np.float32), amounts[order]
        sums = np.zeros((len(entries.marks), amounts.shape[1], len(half_lives)), np.float32)
        for column, half_life in enumerate(half_lives):
            faded = np.exp2(waited / np.float32(-half_life))
            for quantity in range(amounts.shape[1]):
                sums[:, quantity, column] = np.bincount(entry, faded * amounts[:, quantity])
        _accumulate(entries, sums, half_lives)
        return cls(entries, sums)

    @classmethod
    def join(cls, parts: Iterable[Self]) -> Self:
        """From the tallies of rising ranges of keys."""
        keys, marks, sums, places = [], [], [], 0
        for entries, some in parts:
            keys.append(entries.keys)
            marks.append(entries.marks + (places << TIME_BITS))
            sums.append(some)
            places += len(entries.keys)
        return cls(Entries(np.concatenate(keys), np.concatenate(marks)), np.concatenate(sums))

    def named(self, name: str) -> Arrays:
        return self.entries.named(name) | {f"{name}/sums": self.sums}

    def at(self, keys: np.ndarray, before: np.ndarray, half_lives: Sequence[float]) -> np.ndarray:
        """[rows, quantities, half-lives]: the sums of the periods before that time, faded to it."""
        row = self.entries.find(keys, before)
        sums, known = np.zeros((len(row), *self.sums.shape[1:])), row >= 0
        waited = before[known] - Entries(keys, self.entries.marks[row[known]]).time
        sums[known] = self.sums[row[known]] * np.exp2(-waited[:, None, None] / np.array(half_lives))
        return sums


def _accumulate(entries: Entries, sums: np.ndarray, half_lives: Sequence[float]) -> None:
    """Add to each entry all its key's earlier ones, reaching twice as far back in each step."""
    place, time, rates = entries.place, entries.time, -1 / np.array(half_lives, np.float32)
    rows, reach = np.flatnonzero(place[1:] == place[:-1]) + 1, 1
    while len(rows):
        # From the end, so that no block reads what an earlier one has written.
        for block in np.array_split(rows, len(rows) // (1 << 15) + 1)[::-1]:
            waited = (time[block] - time[block - reach]).astype(np.float32)
            sums[block] += sums[block - reach] * np.exp2(waited[:, None, None] * rates)
        reach *= 2
        rows = rows[rows >= reach]
        rows = rows[place[rows] == place[rows - reach]]
