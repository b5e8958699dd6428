"""`ldri check`: what a sample of the data looks like, before a long job."""

from collections import Counter
from dataclasses import dataclass
from typing import Any, NamedTuple, NotRequired, TypedDict

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from scipy.stats import mannwhitneyu

from ldri_tf.config import Config
from ldri_tf.data import validation
from ldri_tf.data.catalogue import Catalogue
from ldri_tf.data.entity_tables import open_table, read_catalogue
from ldri_tf.data.interactions import Cleaner, open_log, table_row
from ldri_tf.data.rejects import FILE, ROW, count_hours, day_range, first_rejects, reject_strays
from ldri_tf.data.shapes.first_seen import FirstSeen, with_intervals
from ldri_tf.data.splits import SPLITS, SplitFiles, plan_split
from ldri_tf.features import numeric
from ldri_tf.features.intervals import HOUR, Intervals
from ldri_tf.features.kinds import Form, form_of, kind_of
from ldri_tf.features.schema import ENTITIES, HASH, IDS, INTERVAL, ITEM_KEY, LABEL, TIME, Field, declare_fields
from ldri_tf.io import stored
from ldri_tf.io.sources import Source
from ldri_tf.io.tables import Block, Piece, Table

_SAMPLE_ROWS, _FILES, _PIECES = 1_500_000, 40, 8
_SCANNED_BYTES = 2 << 30
_LEAST_IDS = 10
_LEAK_ROWS, _LEAK_AUC = 100_000, 0.9


class RowCounts(TypedDict):
    sampled: int
    estimated: int | None
    """The rows of the whole log; None after only the start of a long stream."""


class CheckReport(TypedDict):
    """What a sample of the data looks like."""

    rows: RowCounts
    counts: dict[str, int]
    """The sampled lines that were read, kept, rejected or blank, and the rows under each of the rules."""
    joined: dict[str, float]
    """For each side with a table, the share of rows that find their id in it."""
    label_rate: float
    intervals: dict[str, int]
    """The rows in each release interval."""
    splits: dict[str, int]
    unknown_ids: dict[str, float | None]
    """For each side, the share of held-out rows whose id is too rare in the training rows to be learned."""
    auc_alone: dict[str, float]
    """How well each feature predicts the label by itself."""
    warnings: list[str]
    drift: NotRequired[dict[str, Any]]
    """From the run that `against` names."""


class _FileSample(NamedTuple):
    blocks: list[Block]
    share: float | None
    """How much of the file they are; None for the start of a long stream."""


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
    counts, catalogues, some_ids = Counter[str](), {}, {}
    for side, table in tables.items():
        table_rows, table_counts = read_catalogue(table, config, side, fields)
        catalogues[side], some_ids[side] = Catalogue(table_rows), table_rows[IDS[side]][:6].to_pylist()
        counts += table_counts
    cleaner, sources = Cleaner(config, fields, catalogues), _spread(log.sources, _FILES)
    cleaned, shares = [], []
    for source in sources:
        blocks, share = _sample_file(log, source, len(sources))
        cleaned += [cleaner([block]) for block in blocks]
        shares.append(share)
    counts = sum((part.counts for part in cleaned), counts)
    rejects = [reject for part in cleaned for reject in first_rejects(part.rejects)]
    validation.check_rejects(config, log.name, counts, rejects)
    rows = pa.concat_tables(part.rows for part in cleaned)
    known = [share for share in shares if share is not None]
    share = sum(known) / len(log.sources) if len(known) == len(shares) else None

    days = day_range(config, count_hours(cleaner.intervals.local(rows[TIME].to_numpy())))
    if not (in_range := days.holds(rows[TIME].to_numpy())).all():
        strays, rows = rows.filter(~in_range), rows.filter(in_range)
        counts = counts + Counter(rejected=len(strays)) - cleaner.count(strays)
        validation.check_rejects(config, log.name, counts, rejects + first_rejects(reject_strays(config, strays, days)))
    for side, catalogue in catalogues.items():
        validation.check_join(config, side, counts, tables[side].name, cleaner.unlisted_ids(rows, side), some_ids[side])
        positions = pc.dictionary_encode(stored.one_array(rows[table_row(side)]))
        for name in (field.name for field in fields if field.joined and field.side == side):
            values = catalogue.values(name, positions.dictionary)
            rows = rows.append_column(name, pa.DictionaryArray.from_arrays(positions.indices, values))
    validation.check_release_times(config, counts)
    if config.items.first_seen:
        time, intervals = rows[TIME].to_numpy(), cleaner.intervals
        rows = with_intervals(
            FirstSeen.fit(rows[ITEM_KEY].to_numpy(), time, time != 0, intervals.step).fill(rows), intervals
        )
    return Sample(config, rows.drop_columns([FILE, ROW]), counts, share)


def _spread[T](items: list[T], count: int) -> list[T]:
    return [items[n] for n in np.unique(np.linspace(0, len(items) - 1, count).round().astype(int))] if items else []


def _sample_file(log: Table, source: Source, files: int) -> _FileSample:
    """Blocks from all over one of the sampled files."""
    pieces = log.pieces(source) if source.size <= _SCANNED_BYTES / files else [Piece(source, log.open(source))]
    chosen = _spread(pieces, max(1, _PIECES // files))
    blocks, is_cut_short = [], False
    for piece in chosen:
        rows = 0
        for block in log.read(piece, small=files > _PIECES):
            if rows > _SAMPLE_ROWS / files:
                is_cut_short = True
                break
            rows += len(block) + len(block.malformed)
            blocks.append(block)
    if is_cut_short:
        return _FileSample(blocks, None)
    return _FileSample(blocks, len(chosen) / len(pieces) if pieces else 1.0)


def check_sample(sample: Sample) -> CheckReport:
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
    features = [field for field in declare_fields(config) if form_of(field) is not Form.FLOATS and not field.is_id]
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
        "rows": {
            "sampled": counts["read"],
            "estimated": round(counts["read"] / sample.share) if sample.share else None,
        },
        "counts": dict(counts),
        "joined": {
            side: 1 - counts[f"{side}_not_in_table"] / counts["kept"] for side in ENTITIES if config.side(side).path
        },
        "label_rate": float(label.mean()),
        "intervals": dict(zip([*intervals.labels(), "unknown"], histogram.tolist(), strict=True)),
        "splits": {name: files.rows for name, files in splits.items()},
        "unknown_ids": {side: _unknown_share(rows[IDS[side]], split, config) for side in ENTITIES},
        "auc_alone": predictive,
        "warnings": warnings + _interval_warnings(interval[known], intervals.day(time[known])),
    }


def _unknown_share(ids: pa.ChunkedArray, split: np.ndarray, config: Config) -> float | None:
    """The share of held-out rows whose id is too rare in the training rows to be learned."""
    codes = pc.dictionary_encode(stored.one_array(ids.cast(pa.string()))).indices.to_numpy()
    seen = np.bincount(codes, split == 0) >= config.vocabulary.min_count
    return float(1 - seen[codes[split > 0]].mean()) if split.any() else None


def _auc_alone(field: Field, values: pa.ChunkedArray, label: np.ndarray) -> float:
    """The AUC, on half of the rows, of the label rate that each value had in the other half."""
    plain = stored.decoded(values)
    if not kind_of(field).has_vocabulary:
        numbers = plain.to_numpy(zero_copy_only=False)
        codes = numeric.bin_codes(numeric.fit_bins(field, numbers, 32), numbers)
    else:
        codes = pc.dictionary_encode(plain).indices.to_numpy()
    fitted = np.random.default_rng(0).random(len(label)) < 0.5
    rate = (np.bincount(codes, label * fitted) + label.mean()) / (np.bincount(codes, fitted) + 1)
    predicted, liked = rate[codes[~fitted]], label[~fitted]
    if liked.all() or not liked.any():
        return 0.5
    return float(
        mannwhitneyu(predicted[liked], predicted[~liked], method="asymptotic").statistic / liked.sum() / (~liked).sum()
    )


def _interval_warnings(interval: np.ndarray, day: np.ndarray) -> list[str]:
    largest = np.bincount(interval).max() / len(interval) if len(interval) else 1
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
