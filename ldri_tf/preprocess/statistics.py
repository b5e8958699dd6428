"""Summaries of blocks of rows that merge, in any order, into the summary of all of them."""

import functools
import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from ldri_tf.data.catalogue import keep_last
from ldri_tf.data.interactions import table_row
from ldri_tf.features.kinds import kind_of
from ldri_tf.features.schema import ENTITIES, HASH, IDS, INTERVAL, ITEM, LABEL, RELEASED, TIME, WEIGHT, Field
from ldri_tf.features.vocabulary import total_by
from ldri_tf.io import stored

POPULARITY, SHARDS, STRAYS = "@popularity", "@shards", "@strays"


class MergeableStats(NamedTuple):
    """A table, and the function that reduces several such tables, concatenated, to one."""

    table: pa.Table
    reduce: Callable[[pa.Table], pa.Table]


class RunningMerge:
    """Merges when the waiting rows outnumber the merged ones, so memory follows the result's size."""

    def __init__(self) -> None:
        self._waiting: list[MergeableStats] = []

    def add(self, stats: MergeableStats) -> None:
        self._waiting.append(stats)
        sizes = [len(waiting.table) for waiting in self._waiting]
        if len(sizes) > 256 or sum(sizes) > 3 * sizes[0] + 2_000_000:
            self._waiting = [self.result()]

    def result(self) -> MergeableStats:
        first, *others = self._waiting
        if not others:
            return first
        return first._replace(table=first.reduce(pa.concat_tables(stats.table for stats in self._waiting)))


class StatsFile(NamedTuple):
    """Stored `MergeableStats`. They grow with a vocabulary, and a Beam element may not pass 2 GB."""

    uri: str
    reduce: Callable[[pa.Table], pa.Table]


def store(stats: MergeableStats, folder: str) -> StatsFile:
    """Under a new name, so that a step that a runner repeats overwrites nothing."""
    uri = f"{folder}{uuid.uuid4().hex}.stats"
    stored.write_ipc(uri, stats.table)
    return StatsFile(uri, stats.reduce)


def merge_files(group: Iterable[StatsFile], folder: str) -> StatsFile:
    first, *others = group
    if not others:
        return first
    merge = RunningMerge()
    for uri, reduce in first, *others:
        merge.add(MergeableStats(stored.read_ipc(uri), reduce))
    return store(merge.result(), folder)


def named_counts(counts: Mapping[str, int]) -> MergeableStats:
    return MergeableStats(pa.table({"token": list(counts), "count": list(counts.values())}), _add_counts)


def sample_key(field: Field) -> str:
    return f"@sample/{field.name}"


def latest_key(side: str) -> str:
    return f"@latest/{side}"


def training_stats(rows: pa.Table, fields: list[Field]) -> Iterator[tuple[str, MergeableStats]]:
    """What the schema and vocabularies are fitted to. A joined field is counted by its table's rows."""
    sources = {field.name: table_row(field.side) if field.joined else field.name for field in fields}
    counted = [sources[field.name] for field in fields if kind_of(field).has_vocabulary]
    for column in dict.fromkeys([*counted, INTERVAL]):
        yield column, MergeableStats(total_by(rows[column]), _add_counts)
    yield POPULARITY, MergeableStats(total_by(rows[ITEM], rows[LABEL].to_numpy()), _add_counts)
    if WEIGHT in rows.column_names:
        yield WEIGHT, MergeableStats(_add_weights(rows.select([INTERVAL, LABEL, WEIGHT])), _add_weights)
    for field in fields:
        if sample_rows := kind_of(field).sample_rows:
            reduce = functools.partial(_lowest_hashes, sample_rows)
            yield (
                sample_key(field),
                MergeableStats(reduce(pa.table({HASH: rows[HASH], "value": rows[sources[field.name]]})), reduce),
            )


def latest_values(rows: pa.Table, fields: list[Field]) -> Iterator[tuple[str, MergeableStats]]:
    """For a side without a table, each id's latest values in the log."""
    for side in ENTITIES:
        names = [field.name for field in fields if field.side == side]
        if side == "item":
            names.append(RELEASED)
        if table_row(side) not in rows.column_names:
            table = rows.select([*names, TIME, HASH]).set_column(0, IDS[side], rows[IDS[side]].cast(pa.string()))
            yield latest_key(side), MergeableStats(_latest(table), _latest)


def _add_counts(table: pa.Table) -> pa.Table:
    return total_by(table["token"], table["count"].to_numpy())


def _add_weights(table: pa.Table) -> pa.Table:
    sums = table.group_by([INTERVAL, LABEL], use_threads=False).aggregate([(WEIGHT, "sum")])
    return sums.rename_columns({f"{WEIGHT}_sum": WEIGHT})


def _lowest_hashes(size: int, table: pa.Table) -> pa.Table:
    """A uniform sample that depends on which rows there are, and not on their order or their blocks."""
    hashes = table[HASH].to_numpy()
    return table if len(table) <= size else table.filter(hashes <= np.partition(hashes, size - 1)[size - 1])


def _latest(table: pa.Table) -> pa.Table:
    order = np.lexsort([stored.one_array(table[HASH]).to_numpy(), stored.one_array(table[TIME]).to_numpy()])
    return keep_last(table.take(order), table.column_names[0])
