"""An item's age as a release interval: one definition, for Beam and for the SavedModel."""

import bisect
import functools
from collections.abc import Callable
from datetime import datetime
from typing import Any, Self
from zoneinfo import ZoneInfo

import numpy as np
from pydantic import BaseModel

from ldri_tf.config.data import Interval

HOUR, DAY = 3600, 86400
_FAR = np.int64(2**60)
_YEAR_2100 = 4102444800


class ArrayOps:
    """The two operations that NumPy and TensorFlow spell differently."""

    where: Callable[..., Any] = staticmethod(np.where)

    @staticmethod
    def step(edges: list[int], values: list[int], x: Any) -> Any:
        """values[i], where i is the number of edges that are at most x."""
        return np.asarray(values, np.int64)[np.searchsorted(edges, x, side="right")]


class Intervals(BaseModel):
    """Interval a holds the ages from edges[a - 1] up to edges[a]. Interval `count` means "unknown".

    The time zone is kept as its changes of UTC offset, which a SavedModel can hold.
    """

    unit: str
    edges: list[int]
    timezone: str
    offset_changes: list[int]
    offsets: list[int]

    @classmethod
    def create(cls, interval: Interval, timezone: str) -> Self:
        edges = [edge for edge in interval.edges or range(interval.count) if edge > 0]
        changes, offsets = _offset_table(timezone)
        return cls(unit=interval.unit, edges=edges, timezone=timezone, offset_changes=changes, offsets=offsets)

    @property
    def count(self) -> int:
        return len(self.edges) + 1

    @property
    def scaled_edges(self) -> list[int]:
        """The edges on the axis of `age_axis`."""
        return [edge * {"hour": HOUR, "day": 1, "week": 7}[self.unit] for edge in self.edges]

    @property
    def step(self) -> int:
        """The seconds in which no item's interval changes by more than one: an hour or a day."""
        return HOUR if self.unit == "hour" else DAY

    def local(self, time: Any, ops: type[ArrayOps] = ArrayOps) -> Any:
        """Unix seconds as the zone's clocks show them."""
        return time + (ops.step(self.offset_changes, self.offsets, time) if self.offset_changes else self.offsets[0])

    def day(self, time: Any, ops: type[ArrayOps] = ArrayOps) -> Any:
        """The calendar day, counted from 1970."""
        return self.local(time, ops) // DAY

    def age_axis(self, time: Any, ops: type[ArrayOps] = ArrayOps) -> Any:
        """Times on the axis along which ages are measured: seconds for hours, else calendar days."""
        return time if self.unit == "hour" else self.day(time, ops)

    def release_position(self, released: Any, ops: type[ArrayOps] = ArrayOps) -> Any:
        """Each release on the age axis. A missing one maps to a sentinel, which gives the unknown interval."""
        return ops.where(released == 0, _FAR, self.age_axis(released, ops))

    def bucketize_from(self, time: Any, start: Any, ops: type[ArrayOps] = ArrayOps) -> Any:
        """The interval of each row. A row before the release is in interval 0."""
        age = ops.where(time == 0, -_FAR, self.age_axis(time, ops)) - start
        return ops.step([-int(_FAR) // 2, *self.scaled_edges], [self.count, *range(self.count)], age)

    def bucketize(self, time: Any, released: Any, ops: type[ArrayOps] = ArrayOps) -> Any:
        return self.bucketize_from(time, self.release_position(released, ops), ops)

    def labels(self) -> list[str]:
        """Each interval's ages, such as "0", "3-6" and "29+"."""
        starts = [0, *self.edges]
        closed = [f"{a}" if b == a + 1 else f"{a}-{b - 1}" for a, b in zip(starts, self.edges, strict=False)]
        return [*closed, f"{starts[-1]}+"]


@functools.cache
def _offset_table(timezone: str) -> tuple[list[int], list[int]]:
    """When a zone's UTC offset changes from 1970 to 2100, and the offsets between those moments."""
    zone = ZoneInfo(timezone)

    def offset(second: int) -> int:
        shift = datetime.fromtimestamp(second, zone).utcoffset()
        return int(shift.total_seconds()) if shift else 0

    changes, offsets, stride = [], [offset(0)], 3 * DAY
    for start in range(0, _YEAR_2100, stride):
        if offset(start + stride) != offsets[-1]:
            seconds = range(start, start + stride + 1)
            changes.append(start + bisect.bisect_left(seconds, True, key=lambda s: offset(s) != offsets[-1]))
            offsets.append(offset(changes[-1]))
    return changes, offsets
