"""The log's rows that cannot be used, each with its reason: faulty cells, and times from wrong clocks."""

from collections import Counter
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from ldri_tf.config import Config
from ldri_tf.features.intervals import DAY, HOUR
from ldri_tf.features.schema import TIME
from ldri_tf.io.tables import Block, Fault

FILE, ROW = "@file", "@row"
"""Where a cleaned row came from."""
REJECTS = pa.schema(
    {"file": pa.string(), "row": pa.int64()} | dict.fromkeys(["column", "value", "reason", "remedy"], pa.string())
)
_STRAY_SHARE = 0.05
_WEEK, _YEAR = 7, 365


class Reject(NamedTuple):
    """A row of `REJECTS`."""

    file: str
    row: int
    column: str
    value: str
    reason: str
    remedy: str


def first_rejects(rejects: pa.Table) -> list[Reject]:
    return [Reject(**row) for row in rejects[:20].to_pylist()]


def _as_table(rejects: list[Reject]) -> pa.Table:
    return pa.Table.from_pylist([reject._asdict() for reject in sorted(rejects)], REJECTS)


def reject_faulty(block: Block, faults: list[Fault]) -> tuple[pa.Table, np.ndarray]:
    """The unusable rows, each with its first fault, and a mask of the others."""
    kept, file = np.ones(len(block), bool), block.file.name
    rejects = [Reject(file, row, "", text[:200], problem, remedy) for row, text, problem, remedy in block.malformed]
    for faulty, column, problem, remedy in faults:
        rows = np.flatnonzero(faulty & kept)
        if rows.size:
            kept[rows] = False
            values = pc.utf8_slice_codeunits(block.text(column).take(rows), 0, 200).to_pylist()
            for row, value in zip(block.numbers[rows].tolist(), values, strict=True):
                rejects.append(Reject(file, row, column, value, problem, remedy))
    return _as_table(rejects), kept


class DayRange(NamedTuple):
    """The first and last day of a log, counted from 1970. Rows outside it are strays."""

    first: int = -(2**40)
    last: int = 2**40

    def holds(self, time: np.ndarray) -> np.ndarray:
        """With a day to spare for any time zone: the strays are at least a week away."""
        return (time >= (self.first - 1) * DAY) & (time < (self.last + 2) * DAY)


def count_hours(local_time: np.ndarray) -> Counter[int]:
    return Counter(pd.Series(local_time // HOUR).value_counts(sort=False).to_dict())


def day_range(config: Config, rows_by_hour: Counter[int]) -> DayRange:
    """The log's days, without a few rows that lie beyond a long gap. Those would otherwise be its test days.

    The gap is longer than the middle 90% of the log. It is also over a year or, after the log, over a week
    if the days beyond it have far fewer rows than usual.
    """
    if config.interactions.keep_stray_times or not rows_by_hour:
        return DayRange()
    by_day = pd.Series(rows_by_hour).groupby(lambda hour: hour * HOUR // DAY).sum()
    days, rows = by_day.index.to_numpy(), by_day.to_numpy()
    shares = np.cumsum(rows) / rows.sum()
    start, end = np.searchsorted(shares, _STRAY_SHARE, "right"), np.searchsorted(shares, 1 - _STRAY_SHARE)
    gap_after, span = np.diff(days), days[end] - days[start]
    is_wide = gap_after > max(_YEAR, span)
    most_rows_later = np.maximum.accumulate(rows[::-1])[::-1][1:]
    is_thin = (gap_after > max(_WEEK, span)) & (most_rows_later < np.median(rows[start : end + 1]) / 2)
    before, after = np.flatnonzero(is_wide[:start]), end + np.flatnonzero((is_wide | is_thin)[end:])
    return DayRange(int(days[before[-1] + 1 if before.size else 0]), int(days[after[0] if after.size else -1]))


def reject_strays(config: Config, strays: pa.Table, days: DayRange) -> pa.Table:
    """`REJECTS` for cleaned rows that are outside the log's days."""
    first, last = np.array(days, "datetime64[D]")
    reason = f"is far from the log's other days, {first} to {last}"
    remedy = "Mend the clock; if the time is right, set `interactions.keep_stray_times: true`"
    times = np.datetime_as_string(strays[TIME].to_numpy().astype("datetime64[s]"), timezone="UTC").tolist()
    places = zip(strays[FILE].to_pylist(), strays[ROW].to_pylist(), times, strict=True)
    return _as_table([Reject(file, row, config.interactions.time, time, reason, remedy) for file, row, time in places])
