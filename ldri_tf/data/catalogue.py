"""The user and item tables: one row for each id, with its raw features."""

from collections import Counter

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ldri_tf.config import Config
from ldri_tf.config.reading import Reading
from ldri_tf.errors import InputError
from ldri_tf.features.schema import IDS, RELEASED, Field
from ldri_tf.io import cells
from ldri_tf.io.lookup import hash_text
from ldri_tf.io.stored import whole
from ldri_tf.io.tables import Block, Fault, Table
from ldri_tf.io.times import times


def read_features(block: Block, fields: list[Field]) -> tuple[dict[str, pa.Array], list[Fault]]:
    """The fields' raw values: text, float64 or lists of float32."""
    columns, faults = {}, []
    for field in fields:
        if field.kind == "numeric":
            values, fault = cells.numbers(block, field.column)
            columns[field.name] = pa.array(values)
            faults.append(fault)
        elif field.kind == "vectors":
            columns[field.name] = cells.vectors(block, field.column)
        elif field.kind == "multi_valued":
            columns[field.name] = cells.delimited(block, field.column, field.separators)
        else:
            columns[field.name] = (cells.ids if field.name in IDS.values() else cells.tokens)(block, field.column)
    return columns, faults


def open_table(config: Config, side: str) -> Table | None:
    """The side's table, if it has one."""
    section = config.side(side)
    released = [config.items.released] * (side == "item")
    columns = [config.id_column(side), *released, *section.feature_columns]
    return Table(section.path, section, columns) if section.path else None


def open_live_items(config: Config) -> Table:
    return Table(config.export.live_items or [], Reading(), [config.id_column("item")])


def read_catalogue(table: Table, config: Config, side: str, fields: list[Field]) -> tuple[pa.Table, Counter[str]]:
    """A whole table, and counts of what was odd in it. Of rows with one id, the last is kept."""
    joined = [field for field in fields if field.side == side and field.joined]
    parts = []
    for block in table.blocks():
        block.refuse_malformed()
        columns, faults = read_features(block, joined)
        if side == "item":
            columns[RELEASED], fault = times(block, config.items.released, config.timezone)
            faults.append(fault)
        block.refuse(*faults)
        parts.append(pa.table({IDS[side]: cells.ids(block, config.id_column(side)), **columns}))
    if not sum(map(len, parts)):
        raise InputError(f"{table.name} has a header but no rows. Export it again.")
    rows = pa.concat_tables(parts)
    named = pc.not_equal(rows[IDS[side]], "")
    with_id = rows if pc.all(named).as_py() else rows.filter(named)
    catalogue = keep_last(with_id, IDS[side])
    return catalogue, Counter(
        {
            f"{side}_table_rows_without_id": len(rows) - len(with_id),
            f"repeated_{side}_ids": len(with_id) - len(catalogue),
        }
    )


def keep_last(rows: pa.Table, key: str) -> pa.Table:
    """The last row of each key."""
    if np.diff(np.sort(hash_text(rows[key]))).all():
        return rows
    distinct = pc.dictionary_encode(whole(rows[key]))
    last = np.zeros(len(distinct.dictionary), np.int64)
    np.maximum.at(last, distinct.indices.to_numpy(), np.arange(len(rows)))
    return rows.take(np.sort(last))


def _gaps(schema: pa.Schema, count: int) -> pa.Table:
    gap = {pa.string(): "", pa.float64(): np.nan, pa.int64(): 0}
    return pa.table([pa.repeat(pa.scalar(gap.get(field.type), field.type), count) for field in schema], schema=schema)


def blank_rows(schema: pa.Schema, ids: pa.Array) -> pa.Table:
    """Rows for ids that a table lacks: every other value is missing."""
    return _gaps(schema, len(ids)).set_column(0, schema.field(0), ids)


def with_blank_row(catalogue: pa.Table) -> pa.Table:
    """The table and one last row for every id that it lacks, so that position -1 reads as missing."""
    return pa.concat_tables([catalogue, _gaps(catalogue.schema, 1)])


def joined_values(catalogue: pa.Table, name: str) -> pa.Array:
    """One column of `with_blank_row`."""
    return whole(with_blank_row(catalogue.select([name]))[name])
