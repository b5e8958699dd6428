"""Candidates for a log of clicks alone, drawn from the items that were live at each click.

An item is live once it is released, while its release or an earlier click is within a window. A draw depends only
on the click's own hash and on what came before it.
"""

from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from ldri_tf.features.intervals import DAY
from ldri_tf.io.lookup import mix

HELD_OUT_GROUP = 32
"""The rows that a held-out click makes: itself and its candidates."""
_MANY_CLICKS = 1_000_000
_WINDOWS = np.array([2, 7, 30, 90, 365, 3650]) * DAY
_COVERED = 0.85
_LATEST_CLICKS = 256
_ATTEMPTS = 200


def training_group(clicks: int) -> int:
    """The rows that a training click makes, in a log of so many. A large log learns nearly as much from fewer."""
    return 16 if clicks < _MANY_CLICKS else 4


class Draw(NamedTuple):
    """`items` [clicks, group] has the click first. A click that had no live rival is not among `clicks`.

    Attributes:
        offset: For each of them, how much rarer it is in the draw than among the live items, as a logarithm.
    """

    clicks: np.ndarray
    items: np.ndarray
    offset: np.ndarray


class LiveItems(NamedTuple):
    """Items are numbered from 0, in an order that later rows do not change.

    Attributes:
        starts, ends, owners: Spans in which an item is live, by start. None crosses a multiple of `window`.
        click_times, clicked: The clicks on released items, in order.
    """

    window: int
    starts: np.ndarray
    ends: np.ndarray
    owners: np.ndarray
    click_times: np.ndarray
    clicked: np.ndarray

    @classmethod
    def create(
        cls, released: np.ndarray, announced: bool, item: np.ndarray, time: np.ndarray, is_training: np.ndarray
    ) -> Self:
        """From each item's release time and the clicks, in order. An `announced` item is live before any click."""
        is_out = time >= released[item]
        item, time, is_training = item[is_out], time[is_out], is_training[is_out]
        dated = np.flatnonzero(released * announced)
        owners, starts = np.append(dated, item), np.append(released[dated], time + 1)
        order = np.lexsort([starts, owners])
        owners, starts = owners[order], starts[order]
        gaps = np.where(np.diff(owners, prepend=-1) == 0, np.diff(starts, prepend=0), np.inf)

        waits = gaps[np.append(np.zeros(len(dated), bool), is_training)[order] & np.isfinite(gaps)]
        window = int(next((w for w in _WINDOWS if (waits <= w).sum() >= _COVERED * len(waits)), _WINDOWS[-1]))
        first = np.flatnonzero(gaps > window)
        ends = np.maximum.reduceat(starts, first) + window if len(first) else starts
        starts, ends, owners = _cut(starts[first], ends, owners[first], window)
        return cls(window, starts, ends, owners, time, item)


def _cut(starts: np.ndarray, ends: np.ndarray, owners: np.ndarray, window: int) -> tuple[np.ndarray, ...]:
    pieces = (ends - 1) // window - starts // window + 1
    span = np.repeat(np.arange(len(starts)), pieces)
    grid = (starts[span] // window + pd.Series(span).groupby(span).cumcount().to_numpy()) * window
    starts, ends, owners = np.maximum(starts[span], grid), np.minimum(ends[span], grid + window), owners[span]
    order = np.lexsort([owners, starts])
    return starts[order], ends[order], owners[order]


class Sampler:
    def __init__(self, live: LiveItems) -> None:
        self.live, self._sorted_ends = live, np.sort(live.ends)
        self._by_item = np.sort(live.clicked.astype(np.int64) << 32 | np.arange(len(live.clicked)))
        self._spans = np.sort(live.owners.astype(np.int64) << 32 | np.arange(len(live.owners)))

    def draw(self, item: np.ndarray, time: np.ndarray, seed: np.ndarray, group: int, training: bool) -> Draw:
        """Held-out candidates are uniform over the other live items.

        In training, half are the items of the latest clicks, which are the hard ones. They may repeat the click.
        """
        live = self.live
        begun = np.searchsorted(live.starts, time, "right")
        pool = begun - np.searchsorted(self._sorted_ends, time, "right")
        clicks = np.flatnonzero(self._is_live(item, time, begun) & (pool > 1))
        item, time, begun, pool = item[clicks], time[clicks], begun[clicks], pool[clicks]
        seeds = mix((seed[clicks, None] + np.arange(group, dtype=np.uint64)).ravel()).reshape(-1, group)
        items = self._uniform(time, begun, seeds, np.full_like(item, -1) if training else item)
        offset = np.zeros(items.shape, np.float32)
        items[:, 0] = item
        if training:
            last = np.searchsorted(live.click_times, time)[:, None]
            latest = np.minimum(last - np.searchsorted(live.click_times, time - live.window)[:, None], _LATEST_CLICKS)
            is_hard = (seeds >> 63 == 1) & (latest > 0) & (np.arange(group) > 0)
            drawn = last - 1 - (seeds & 0xFFFFFFFF).astype(np.int64) % np.maximum(latest, 1)
            items[is_hard] = live.clicked[drawn[is_hard]]
            before, after = (np.searchsorted(self._by_item, items << 32 | edge) for edge in (last - latest, last))
            times_as_likely = 0.5 + 0.5 * pool[:, None] * (after - before) / np.maximum(latest, 1)
            offset = np.where(latest > 0, -np.log(times_as_likely), 0).astype(np.float32)
        done = (items >= 0).all(axis=1)
        return Draw(clicks[done], items[done], offset[done])

    def _is_live(self, item: np.ndarray, time: np.ndarray, begun: np.ndarray) -> np.ndarray:
        if not len(self._spans):
            return np.zeros(len(item), bool)
        last = self._spans[np.searchsorted(self._spans, item.astype(np.int64) << 32 | begun) - 1]
        span = last & 0xFFFFFFFF
        return (last >> 32 == item) & (span < begun) & (self.live.ends[span] > time)

    def _uniform(self, time: np.ndarray, begun: np.ndarray, seeds: np.ndarray, excluded: np.ndarray) -> np.ndarray:
        """Draw among the spans that began in this window, again while the span is over. -1 if that never ends."""
        live, items = self.live, np.full(seeds.size, -1)
        first = np.searchsorted(live.starts, time // live.window * live.window)
        cells, bits = np.arange(seeds.size), seeds.ravel()
        for _ in range(_ATTEMPTS):
            row, bits = cells // seeds.shape[1], mix(bits)
            span = first[row] + (bits >> 1).astype(np.int64) % (begun - first)[row]
            fits = (live.ends[span] > time[row]) & (live.owners[span] != excluded[row])
            items[cells[fits]] = live.owners[span[fits]]
            cells, bits = cells[~fits], bits[~fits]
            if not len(cells):
                break
        return items.reshape(seeds.shape)
