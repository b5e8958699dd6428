"""Read the user and item tables: raw features, once for each id or each of its versions."""

import itertools
from collections import Counter
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ldri_tf.config import Config
from ldri_tf.data.catalogue import AS_OF, SINCE_ALWAYS, are_distinct, with_blank_first_versions
from ldri_tf.errors import InputError, quote
from ldri_tf.features.kinds import read_features
from ldri_tf.features.schema import IDS, RELEASED, Field, declare_fields
from ldri_tf.io import cells
from ldri_tf.io.stored import one_array
from ldri_tf.io.tables import Block, Fault, Piece, Table
from ldri_tf.io.times import times
from ldri_tf.threads import in_threads


class TableRows(NamedTuple):
    """A table as `Catalogue` takes it, and counts of what was odd in it."""

    rows: pa.Table
    counts: Counter[str]


def side_columns(config: Config, side: str) -> list[str]:
    """The columns that describe a user or an item, in its table or in a flat log."""
    features = [field.column for field in declare_fields(config) if field.side == side and not field.is_id]
    return [config.items.released, *features] if side == "item" and config.items.released else features


def release_times(block: Block, config: Config) -> tuple[np.ndarray, Fault]:
    """Under `first_seen` they are missing until the whole log has been read."""
    if config.items.released is None:
        return np.zeros(len(block), np.int64), Fault(np.zeros(len(block), bool), "", "", "")
    return times(block, config.items.released, config.timezone)


def open_table(config: Config, side: str) -> Table | None:
    """The side's table, if it has one."""
    section = config.side(side)
    columns = [config.id_column(side), *side_columns(config, side)]
    if section.as_of:
        columns.append(section.as_of)
    return Table(section.path, section, columns) if section.path else None


def read_catalogue(table: Table, config: Config, side: str, fields: list[Field]) -> TableRows:
    """A whole table, with one row for each id or, under `as_of`, for each of its versions."""
    joined = [field for field in fields if field.side == side and field.joined]

    def read(piece: Piece) -> list[tuple[pa.Table, tuple[str, np.ndarray]]]:
        return [(_read_block(b, config, side, joined), (b.file.name, b.numbers)) for b in table.read(piece)]

    pieces = (piece for source in table.sources for piece in table.pieces(source))
    blocks = list(itertools.chain.from_iterable(in_threads(read, pieces)))
    parts, origins = [part for part, _ in blocks], [origin for _, origin in blocks]
    if not sum(map(len, parts)):
        raise InputError(f"{table.name} has a header but no rows. Export it again.")
    rows = pa.concat_tables(parts)
    has_id = pc.not_equal(rows[IDS[side]], "").to_numpy()
    counts = Counter({f"{side}_table_rows_without_id": int((~has_id).sum())})
    if AS_OF not in rows.column_names and has_id.all() and are_distinct(rows[IDS[side]]):
        return TableRows(rows, counts)

    earlier, later, order = _repeats(rows, has_id)
    columns = {field.name: field.column for field in joined} | {RELEASED: config.items.released or ""}
    for name in rows.column_names[1:]:
        if (is_other := differs(rows[name].take(earlier), rows[name].take(later))).any():
            pair = earlier[is_other.argmax()], later[is_other.argmax()]
            places = " and ".join(_origin(origins, position) for position in pair)
            raise _conflict(config, side, places, rows[IDS[side]][pair[0]].as_py(), columns[name])
    counts[f"repeated_{side}_ids"] = len(later)
    kept = order[~np.isin(order, later)]
    if AS_OF in rows.column_names:
        return TableRows(with_blank_first_versions(rows.take(kept)), counts)
    return TableRows(rows.take(np.sort(kept)), counts)


def _read_block(block: Block, config: Config, side: str, fields: list[Field]) -> pa.Table:
    block.refuse_malformed()
    columns, faults = read_features(block, fields)
    if side == "item":
        columns[RELEASED], fault = release_times(block, config)
        faults.append(fault)
    if as_of := config.side(side).as_of:
        seconds, fault = times(block, as_of, config.timezone)
        text = block.text(as_of)
        unset = cells.gaps(text) | ((seconds == 0) & cells.matches(text, "(?i)^([2-9]|inf)"))
        remedy = "`as_of` names the column that says from when a row holds, and every row needs it"
        faults += [fault, Fault(unset, as_of, "is not the start of a version", remedy)]
        columns[AS_OF] = np.where(seconds == 0, SINCE_ALWAYS, seconds)
    block.refuse(*faults)
    return pa.table({IDS[side]: cells.ids(block, config.id_column(side)), **columns})


def _repeats(rows: pa.Table, has_id: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The earlier and the later of each two rows with one id and `as_of`, and all rows in order of those."""
    ids = pc.dictionary_encode(one_array(rows.column(0))).indices.to_numpy()
    as_of = rows[AS_OF].to_numpy() if AS_OF in rows.column_names else np.zeros(len(rows), np.int8)
    order = np.lexsort([as_of, ids])
    order = order[has_id[order]]
    earlier, later = order[:-1], order[1:]
    same = (ids[earlier] == ids[later]) & (as_of[earlier] == as_of[later])
    return earlier[same], later[same], order


def differs(first: pa.ChunkedArray, second: pa.ChunkedArray) -> np.ndarray:
    """Where two columns have different values. Two gaps are the same."""
    first, second = one_array(first), one_array(second)
    if pa.types.is_list(first.type):
        first, second = (pc.binary_join(v.cast(pa.list_(pa.string())), ",").fill_null("") for v in (first, second))
    both_missing = pc.and_(first.is_null(nan_is_null=True), second.is_null(nan_is_null=True))
    return cells.mask(pc.and_not(pc.not_equal(first, second), both_missing))


def _origin(origins: list[tuple[str, np.ndarray]], position: int) -> str:
    """The file and row of a table's row, given each block's file and row numbers."""
    starts = np.cumsum([0, *(len(numbers) for _, numbers in origins)])
    block = np.searchsorted(starts, position, "right") - 1
    name, numbers = origins[block]
    return f"{name}, row {numbers[position - starts[block]]}"


def _conflict(config: Config, side: str, places: str, key: str, column: str) -> InputError:
    remedy = (
        f"If the table has versions of a row, set `{side}s.as_of` to the column that says from when each holds; "
        "otherwise keep one row for each id"
    )
    if as_of := config.side(side).as_of:
        remedy = f"They also have the same {quote(as_of)}. Keep one, or give each its own time"
    return InputError(f"{places} are both for the {side} {quote(key)}, but differ in column {quote(column)}. {remedy}.")
