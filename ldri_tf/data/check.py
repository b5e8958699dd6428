"""`ldri check`: what a sample of the data looks like, before a long job."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from scipy.stats import rankdata

from ldri_tf.config import Config
from ldri_tf.config.reading import is_frame
from ldri_tf.data import validation
from ldri_tf.data.catalogue import joined_values, open_table, read_catalogue
from ldri_tf.data.interactions import Cleaner, open_log, table_row
from ldri_tf.data.splits import SPLITS, SplitFiles, plan_split
from ldri_tf.features import vocabulary
from ldri_tf.features.intervals import HOUR, Intervals
from ldri_tf.features.schema import ENTITIES, HASH, IDS, INTERVAL, LABEL, TIME, Field, declare_fields
from ldri_tf.io import files, stored
from ldri_tf.io.formats import Span
from ldri_tf.io.tables import Block, Piece, Table

_SAMPLE_ROWS, _FILES, _PIECES = 1_500_000, 40, 8
_SCANNED_BYTES = 2 << 30
_LEAST_IDS = 10
_LEAK_ROWS, _LEAK_AUC = 100_000, 0.9


@dataclass
class Sample:
    config: Config
    rows: pa.Table
    """Cleaned rows, with every feature joined."""
    counts: Counter[str]
    share: float | None
    """The part of the log that was read, where that is known."""

    def rows_after(self, time: int) -> pa.Table:
        """The rows later than `time`, or all if there are none."""
        later = self.rows.filter(pc.field(TIME) > time)
        return later if len(later) else self.rows


def read_sample(config: Config) -> Sample:
    """Read blocks from all over the log and the whole of both tables, with the checks that `prepare` makes."""
    fields, log = declare_fields(config), open_log(config)
    tables = {side: table for side in ENTITIES if (table := open_table(config, side))}
    catalogues = {side: read_catalogue(table, config, side, fields) for side, table in tables.items()}
    cleaner = Cleaner(config, fields, {side: catalogue for side, (catalogue, _) in catalogues.items()})
    shares: list[float | None] = []
    cleaned = [cleaner([block]) for block in _spread_blocks(log, shares)]
    counts = sum((part.counts for part in cleaned), sum((odd for _, odd in catalogues.values()), Counter[str]()))
    validation.check_rejects(
        config, log.name, counts, [row for part in cleaned for row in part.rejects[:20].to_pylist()]
    )
    rows = pa.concat_tables(part.rows for part in cleaned)
    for side, (catalogue, _) in catalogues.items():
        place = rows[table_row(side)].to_numpy()
        lost = pc.unique(rows[IDS[side]].filter(place < 0)[:1000].cast(pa.string())).to_pylist()
        validation.check_join(config, side, counts, tables[side].name, lost, catalogue[IDS[side]][:6].to_pylist())
        for field in fields:
            if field.joined and field.side == side:
                values = joined_values(catalogue, field.name)
                rows = rows.append_column(field.name, pa.DictionaryArray.from_arrays(place % len(values), values))
    validation.check_release_times(config, counts)
    known = [share for share in shares if share is not None]
    share = sum(known) / len(log.sources) if len(known) == len(shares) else None
    return Sample(config, rows, counts, share)


def _spread(items: list[Any], count: int) -> list[Any]:
    return [items[n] for n in np.unique(np.linspace(0, len(items) - 1, count).round().astype(int))] if items else []


def _spread_blocks(log: Table, shares: list[float | None]) -> Iterator[Block]:
    """Notes in `shares` how much of each file was read; None for the start of a long stream."""
    sources = _spread(log.sources, _FILES)
    for source in sources:
        scannable = is_frame(source) or files.size(source) <= _SCANNED_BYTES / len(sources)
        pieces = log.pieces(source) if scannable else [Piece(log.open(source), Span())]
        chosen, cut = _spread(pieces, max(1, _PIECES // len(sources))), False
        for piece in chosen:
            rows = 0
            for block in log.read(piece, small=len(sources) > _PIECES):
                if cut := cut or rows > _SAMPLE_ROWS / len(sources):
                    break
                rows += len(block)
                yield block
        shares.append(None if cut else len(chosen) / max(len(pieces), 1) or 1.0)


def check_sample(sample: Sample) -> dict[str, Any]:
    config, rows, counts = sample.config, sample.rows, sample.counts
    intervals = Intervals.create(config.interval, config.timezone)
    time, label, interval = (rows[name].to_numpy() for name in (TIME, LABEL, INTERVAL))
    splitter = plan_split(config.split, np.unique(intervals.local(time) // HOUR), config.timezone)
    split = splitter.assign(time, rows[HASH].to_numpy())
    splits = {
        name: SplitFiles(rows=(split == n).sum(), positives=label[split == n].sum()) for n, name in enumerate(SPLITS)
    }
    if sample.share == 1:
        validation.check_splits(config, splitter, splits, time.min(), time.max())
    histogram = np.bincount(interval, minlength=intervals.count + 1)
    few = np.sort(np.argsort(rows[HASH].to_numpy())[:_LEAK_ROWS])
    features = [field for field in declare_fields(config) if field.kind != "vectors" and field.name not in IDS.values()]
    predictive = {field.column: _auc_alone(field, rows[field.name].take(few), label[few]) for field in features}
    warnings = [
        f"{column!r} alone predicts the label with an AUC of {auc:.2f}. If it is known only after the item was "
        "shown, it gives the label away: remove it."
        for column, auc in predictive.items()
        if auc > _LEAK_AUC
    ]
    if sample.share != 1:
        warnings += [
            f"The sample has no {name} rows. Check `split`." for name in splitter.wanted if not splits[name].rows
        ]
    distinct = {side: pc.count_distinct(rows[IDS[side]].cast(pa.string())).as_py() for side in ENTITIES}
    warnings += [
        f"{getattr(config.interactions, side)!r} has only {count} values. Check that it is the {side}'s id."
        for side, count in distinct.items()
        if count < _LEAST_IDS
    ]
    known = interval < intervals.count
    return {
        "rows": {"sampled": counts["read"], "estimated": sample.share and round(counts["read"] / sample.share)},
        "counts": dict(counts),
        "joined": {
            side: 1 - counts[f"{side}_not_in_table"] / counts["kept"] for side in ENTITIES if config.side(side).path
        },
        "label_rate": float(label.mean()),
        "intervals": dict(zip([*intervals.labels(), "unknown"], histogram.tolist(), strict=True)),
        "splits": {name: found.rows for name, found in splits.items()},
        "unknown_ids": {side: _unknown_share(rows[IDS[side]], split, config) for side in ENTITIES},
        "auc_alone": predictive,
        "warnings": warnings + _interval_warnings(interval[known], intervals.day(time[known])),
    }


def _unknown_share(ids: pa.ChunkedArray, split: np.ndarray, config: Config) -> float | None:
    """The share of held-out rows whose id is too rare in the training rows to be learned."""
    codes = pc.dictionary_encode(stored.whole(ids.cast(pa.string()))).indices.to_numpy()
    seen = np.bincount(codes, split == 0) >= config.vocabulary.min_count
    return float(1 - seen[codes[split > 0]].mean()) if split.any() else None


def _auc_alone(field: Field, values: pa.ChunkedArray, label: np.ndarray) -> float:
    """The AUC, on half of the rows, of the label rate that each value had in the other half."""
    plain = stored.plain(values)
    if field.kind == "numeric":
        numbers = plain.to_numpy(zero_copy_only=False)
        codes = vocabulary.bin_codes(vocabulary.fit_bins(field, numbers, 32), numbers)
    else:
        codes = pc.dictionary_encode(plain).indices.to_numpy()
    fitted = np.random.default_rng(0).random(len(label)) < 0.5
    rate = (np.bincount(codes, label * fitted) + label.mean()) / (np.bincount(codes, fitted) + 1)
    ranks, liked = rankdata(rate[codes[~fitted]]), label[~fitted]
    if liked.all() or not liked.any():
        return 0.5
    return float((ranks[liked].mean() - (liked.sum() + 1) / 2) / (~liked).sum())


def _interval_warnings(interval: np.ndarray, day: np.ndarray) -> list[str]:
    largest = np.bincount(interval).max() / len(interval)
    if largest > 0.9:
        return [
            f"{largest:.0%} of the rows are in one release interval, which leaves LDRI little to learn. "
            "Choose `interval.unit` and `count`, or `edges`, to fit the items' ages."
        ]
    within_day = pd.Series(interval).groupby(day).transform("mean").sub(interval).pow(2).mean()
    if within_day < 0.1 * interval.var():
        return [
            "The release interval is almost the calendar date, because the items came out together. LDRI cannot "
            "tell ageing from changes over time here: expect no gain over the backbone."
        ]
    return []
