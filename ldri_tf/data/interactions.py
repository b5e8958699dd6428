"""From a block of the log to clean, joined and labelled rows, and the rows that cannot be used."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ldri_tf.config import Config
from ldri_tf.data.catalogue import Catalogue
from ldri_tf.data.entity_tables import release_times, side_columns
from ldri_tf.data.labels import labels
from ldri_tf.data.rejects import FILE, ROW, reject_faulty
from ldri_tf.data.requests import request_keys
from ldri_tf.data.shapes.listed import log_table
from ldri_tf.features.activity import text_keys
from ldri_tf.features.intervals import Intervals
from ldri_tf.features.kinds import read_features
from ldri_tf.features.schema import (
    ENTITIES,
    HASH,
    IDS,
    INTERVAL,
    ITEM,
    KEYS,
    LABEL,
    PROPENSITY,
    RELEASED,
    REQUEST,
    TIME,
    USER,
    WEIGHT,
    Field,
)
from ldri_tf.io import cells
from ldri_tf.io.lookup import hash_text, mix
from ldri_tf.io.stored import one_array
from ldri_tf.io.tables import Block, Fault, Table
from ldri_tf.io.times import times

_MAX_WEIGHT = 10**12


def table_row(side: str) -> str:
    """The column with each row's position in the side's `Catalogue`."""
    return f"@{side}_row"


def open_log(config: Config, sources: list[Any] | None = None) -> Table:
    """The config's log, or other `sources` with its columns."""
    log = config.interactions
    columns = [log.user, log.item, log.time, *log.label_columns, *config.log_features()]
    if sources is None:
        columns += filter(None, [log.propensity, log.request, log.weight])
    for side in ENTITIES:
        if config.side(side).path is None:
            columns += side_columns(config, side)
    return log_table(log, sources or log.path, log, columns, list(filter(None, [log.request, log.weight])))


def weights(block: Block, column: str) -> tuple[np.ndarray, Fault]:
    """A log that may lack the column, such as one of random exposures, weighs every row as 1."""
    values = cells.numbers(block, column)[0] if column in block else np.ones(len(block))
    is_bad = ~((values > 0) & (values <= _MAX_WEIGHT))
    remedy = f"Give every row a number above 0, and up to {_MAX_WEIGHT:,}"
    return np.where(is_bad, 1, values).astype(np.float32), Fault(is_bad, column, "is not a weight", remedy)


@dataclass
class Cleaned:
    rows: pa.Table
    rejects: pa.Table
    counts: Counter[str]
    """Every line after the header is `blank` or `read`, and every one that is read is `kept` or `rejected`."""


class Cleaner:
    """Applies the config's rules to blocks of the log.

    Args:
        catalogues: For each side that has a table, at least its ids, and for items their release times.
    """

    def __init__(self, config: Config, fields: list[Field], catalogues: Mapping[str, Catalogue]) -> None:
        self.config, self.catalogues = config, catalogues
        self.fields = [field for field in fields if not field.joined]
        self.intervals = Intervals.create(config.interval, config.timezone)

    def __call__(self, blocks: Sequence[Block]) -> Cleaned:
        usable, unusable = zip(*map(self._clean, blocks), strict=True)
        rows, rejects = self._join(pa.concat_tables(usable)), pa.concat_tables(unusable)
        lines = Counter(
            read=sum(len(block) + len(block.malformed) for block in blocks),
            rejected=len(rejects),
            blank=sum(block.blank for block in blocks),
        )
        return Cleaned(rows, rejects, self.count(rows) + lines)

    def _clean(self, block: Block) -> tuple[pa.Table, pa.Table]:
        columns, faults = self._read(block)
        columns[FILE] = pa.DictionaryArray.from_arrays(np.zeros(len(block), np.int16), [block.file.name])
        rows = pa.table(columns | {ROW: block.numbers})
        rejects, kept = reject_faulty(block, faults)
        return rows.filter(kept) if len(rejects) else rows, rejects

    def _read(self, block: Block) -> tuple[dict[str, pa.Array], list[Fault]]:
        log, zone = self.config.interactions, self.config.timezone
        columns, feature_faults = read_features(block, self.fields)
        faults = [
            Fault(cells.mask(pc.equal(columns[IDS[side]], "")), getattr(log, side), "is not an id", "Fill it in")
            for side in ENTITIES
        ]
        columns[TIME], fault = times(block, log.time, zone)
        faults.append(fault._replace(rows=columns[TIME] == 0))
        if "item" not in self.catalogues:
            columns[RELEASED], fault = release_times(block, self.config)
            faults.append(fault)
        columns[LABEL], label_faults = labels(block, log)
        if log.propensity and log.propensity in block:
            columns[PROPENSITY] = cells.propensities(block, log.propensity)
        if log.weight:
            columns[WEIGHT], fault = weights(block, log.weight)
            faults.append(fault)
        named = cells.ids(block, log.request) if log.request and log.request in block else None
        columns[REQUEST] = request_keys(pa.table(columns), log, self.intervals, named)
        return columns, faults + label_faults + feature_faults

    def _join(self, rows: pa.Table) -> pa.Table:
        columns = dict(zip(rows.column_names, map(one_array, rows.columns), strict=True))
        time = columns[TIME].to_numpy()
        for side in ENTITIES:
            ids = columns[IDS[side]] = pc.dictionary_encode(columns[IDS[side]])
            columns[KEYS[side]] = text_keys(ids)
            if side in self.catalogues:
                columns[table_row(side)] = self.catalogues[side].find(ids, time)
        if "item" in self.catalogues:
            columns[RELEASED] = self.catalogues["item"].values(RELEASED, columns[table_row("item")])
        row_hash = mix(mix(hash_text(columns[USER]) ^ time.view(np.uint64)) ^ hash_text(columns[ITEM]))
        interval = self.intervals.bucketize(time, columns[RELEASED].to_numpy()).astype(np.int32)
        return pa.table(columns | {INTERVAL: interval, HASH: row_hash})

    def count(self, rows: pa.Table) -> Counter[str]:
        """How many cleaned rows there are, and how many fall under each rule."""
        time, released = rows[TIME].to_numpy(), rows[RELEASED].to_numpy()
        early = (released != 0) & (self.intervals.age_axis(time) < self.intervals.age_axis(released))
        keys = np.sort(rows[HASH].to_numpy() ^ rows[LABEL].to_numpy())
        counts = {
            "kept": len(rows),
            "repeated": (keys[1:] == keys[:-1]).sum(),
            "no_release_time": (released == 0).sum(),
            "before_release": early.sum(),
        }
        if self.config.items.first_seen:  # They are not known yet.
            del counts["no_release_time"]
        for side, catalogue in self.catalogues.items():
            positions = rows[table_row(side)].to_numpy()
            counts[f"{side}_not_in_table"] = (positions == len(catalogue)).sum()
            counts[f"before_first_{side}_version"] = catalogue.is_too_early(positions).sum()
        return Counter({name: int(count) for name, count in counts.items()})

    def unlisted_ids(self, rows: pa.Table, side: str) -> list[str]:
        """A few of the cleaned rows' ids that the side's table lacks."""
        unlisted = np.flatnonzero(rows[table_row(side)].to_numpy() == len(self.catalogues[side]))
        return list(dict.fromkeys(rows[IDS[side]].take(unlisted[:50]).to_pylist()))
