"""From a block of the log to clean, joined and labelled rows, and the rows that cannot be used."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ldri_tf.config import Config
from ldri_tf.data.catalogue import read_features
from ldri_tf.data.labels import labels
from ldri_tf.features.intervals import Intervals
from ldri_tf.features.schema import ENTITIES, HASH, IDS, INTERVAL, ITEM, LABEL, PROPENSITY, RELEASED, TIME, USER, Field
from ldri_tf.io import cells
from ldri_tf.io.lookup import Lookup, hash_text, mix
from ldri_tf.io.stored import whole
from ldri_tf.io.tables import MALFORMED, Block, Fault, Table
from ldri_tf.io.times import times

REJECTS = pa.schema(
    {"file": pa.string(), "row": pa.int64()} | dict.fromkeys(["column", "value", "reason", "remedy"], pa.string())
)


def table_row(side: str) -> str:
    """The column with each row's position in the side's table, or -1."""
    return f"@{side}_row"


def open_log(config: Config, sources: list[Any] | None = None) -> Table:
    """The config's log, or other `sources` with its columns."""
    log = config.interactions
    columns = [log.user, log.item, log.time, *log.label.columns, *log.feature_columns]
    columns += [log.propensity] if log.propensity and sources is None else []
    for side in ENTITIES:
        if config.side(side).path is None:
            columns += config.side(side).feature_columns + [config.items.released] * (side == "item")
    return Table(sources or log.path, log, columns)


@dataclass
class Cleaned:
    rows: pa.Table
    rejects: pa.Table
    counts: Counter[str]


class Cleaner:
    """Applies the config's rules to blocks of the log.

    Args:
        catalogues: For each side that has a table, its ids, and for items their release times.
    """

    def __init__(self, config: Config, fields: list[Field], catalogues: dict[str, pa.Table]) -> None:
        self.config = config
        self.fields = [field for field in fields if not field.joined]
        self.intervals = Intervals.create(config.interval, config.timezone)
        self.lookups = {side: Lookup(table[IDS[side]]) for side, table in catalogues.items()}
        self.released = np.append(catalogues["item"][RELEASED].to_numpy(), 0) if "item" in catalogues else None

    def __call__(self, blocks: Sequence[Block]) -> Cleaned:
        usable, unusable = zip(*map(self._sift, blocks), strict=True)
        rows, rejects = self._join(pa.concat_tables(usable)), pa.concat_tables(unusable)
        read = sum(len(block) + len(block.malformed) for block in blocks)
        return Cleaned(rows, rejects, self._count(rows) + Counter(read=read, rejected=len(rejects)))

    def _sift(self, block: Block) -> tuple[pa.Table, pa.Table]:
        columns, faults = self._read(block)
        rejects, kept = _reject(block, faults)
        return pa.table(columns).filter(kept) if len(rejects) else pa.table(columns), rejects

    def _read(self, block: Block) -> tuple[dict[str, pa.Array], list[Fault]]:
        log, zone = self.config.interactions, self.config.timezone
        columns, feature_faults = read_features(block, self.fields)
        faults = [
            Fault(cells.mask(pc.equal(columns[IDS[side]], "")), getattr(log, side), "is not an id", "Fill it in")
            for side in ENTITIES
        ]
        columns[TIME], fault = times(block, log.time, zone)
        faults.append(fault._replace(rows=columns[TIME] == 0))
        if self.released is None:
            columns[RELEASED], fault = times(block, self.config.items.released, zone)
            faults.append(fault)
        columns[LABEL], label_faults = labels(block, log.label)
        if log.propensity and log.propensity in block:
            columns[PROPENSITY] = cells.propensities(block, log.propensity)
        return columns, faults + label_faults + feature_faults

    def _join(self, rows: pa.Table) -> pa.Table:
        columns = dict(zip(rows.column_names, map(whole, rows.columns), strict=True))
        for side in ENTITIES:
            ids = columns[IDS[side]] = pc.dictionary_encode(columns[IDS[side]])
            if side in self.lookups:
                columns[table_row(side)] = self.lookups[side].find(ids)
        time = rows[TIME].to_numpy()
        released = rows[RELEASED].to_numpy() if self.released is None else self.released[columns[table_row("item")]]
        row_hash = mix(mix(hash_text(columns[USER]) ^ time.view(np.uint64)) ^ hash_text(columns[ITEM]))
        interval = self.intervals.of(time, released).astype(np.int32)
        return pa.table(columns | {RELEASED: released, INTERVAL: interval, HASH: row_hash})

    def _count(self, rows: pa.Table) -> Counter[str]:
        time, released = rows[TIME].to_numpy(), rows[RELEASED].to_numpy()
        early = (released != 0) & (self.intervals.position(time) < self.intervals.position(released))
        keys = np.sort(rows[HASH].to_numpy() ^ rows[LABEL].to_numpy())
        counts = {
            "kept": len(rows),
            "repeated": (keys[1:] == keys[:-1]).sum(),
            "no_release_time": (released == 0).sum(),
            "before_release": early.sum(),
        } | {f"{side}_not_in_table": (rows[table_row(side)].to_numpy() < 0).sum() for side in self.lookups}
        return Counter({name: int(count) for name, count in counts.items()})


def _reject(block: Block, faults: list[Fault]) -> tuple[pa.Table, np.ndarray]:
    """The unusable rows, each with its first fault, and a mask of the others."""
    kept = np.ones(len(block), bool)
    remedy = "A cell that holds the delimiter needs double quotes"
    found = [(number, "", line[:200], f"is {MALFORMED}", remedy) for number, line in block.malformed]
    for fault in faults:
        rows = np.flatnonzero(fault.rows & kept)
        if rows.size:
            kept[rows] = False
            values = pc.utf8_slice_codeunits(block.text(fault.column).take(rows), 0, 200).to_pylist()
            numbers = block.numbers[rows].tolist()
            found += [(n, fault.column, v, fault.problem, fault.remedy) for n, v in zip(numbers, values, strict=True)]
    records = [dict(zip(REJECTS.names, (block.file.name, *row), strict=True)) for row in sorted(found)]
    return pa.Table.from_pylist(records, REJECTS), kept
