"""Which rows train, validate and test."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime

import numpy as np
import pandas as pd
from pydantic import BaseModel

from ldri_tf.config.data import Split
from ldri_tf.errors import InputError
from ldri_tf.features.intervals import DAY, HOUR
from ldri_tf.io.times import to_seconds

SPLITS = ("train", "validation", "test")
RANDOM_EXPOSURE = "random_exposure"
NEW = "new"
"""The training rows that are later than all those of a warm start's model."""
TRAINING = ("train", NEW)
_NEVER = 2**62


class SplitFiles(BaseModel):
    rows: int = 0
    positives: int = 0
    first_time: int = 0
    last_time: int = 0
    shards: list[str] = []


@dataclass(frozen=True)
class Splitter:
    """Two cuts: in Unix seconds, or for a random split in the range of row hashes."""

    validation_from: int
    test_from: int
    random: bool = False

    def assign(self, time: np.ndarray, row_hash: np.ndarray) -> np.ndarray:
        """Each row's index in `SPLITS`. Repeats have the same hash, so they stay together."""
        key = (row_hash % (1 << 32)).astype(np.int64) if self.random else time
        return (key >= self.validation_from).astype(np.int8) + (key >= self.test_from)

    def after_training(self, time: np.ndarray) -> np.ndarray:
        """Which rows of another log a model may be tested on."""
        return self.random | (time >= (self.test_from if self.test_from < _NEVER else self.validation_from))

    @property
    def wanted(self) -> list[str]:
        """The splits that must not be empty."""
        end = 1 << 32 if self.random else _NEVER
        has_room = True, self.validation_from < self.test_from, self.test_from < end
        return [split for split, room in zip(SPLITS, has_room, strict=True) if room]


def plan_split(split: Split, local_hours: Iterable[int], timezone: str) -> Splitter:
    """Fix the cuts, given the hours (since 1970, on local clocks) in which the log has rows."""
    if split.random:
        shares = np.cumsum(split.random) / sum(split.random)
        return Splitter(round(shares[0] * (1 << 32)), round(shares[1] * (1 << 32)), random=True)

    def seconds(moment: datetime) -> int:
        return int(to_seconds(pd.DatetimeIndex([moment]), timezone)[0])

    clock = np.unique(np.fromiter(local_hours, np.int64)) * HOUR
    periods = np.unique(clock // DAY * DAY)
    if len(periods) < 3 and not (split.validation_days or split.test_days):
        periods = clock  # A log of a day or two is split by hours.
    starts = to_seconds(pd.DatetimeIndex(periods.astype("datetime64[s]")), timezone)

    def cut(before: int, days: int | None, share: float) -> int:
        earlier = starts[starts < before]
        days = max(1, round(share * len(starts))) if days is None else days
        if days >= len(earlier) and days:
            raise InputError(
                f"The log has too few days ({len(np.unique(clock // DAY))}) for this split: none would be left "
                "to train on. Give more days of logs, change `split`, or use `split: {random: [6, 1, 3]}`."
            )
        return int(earlier[-days]) if days else before

    if split.test_from:
        test = seconds(split.test_from)
    elif split.validation_from and split.test_days is None:
        test = _NEVER
    else:
        test = cut(_NEVER, split.test_days, 0.2)
    validation = seconds(split.validation_from) if split.validation_from else cut(test, split.validation_days, 0.1)
    if validation > test:
        raise InputError("`split.validation_from` is after the start of the test days. Make it earlier.")
    return Splitter(validation, test)
