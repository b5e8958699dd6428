"""A small table, read whole into a DataFrame through the one reader."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal

import pandas as pd
import pyarrow as pa

from ldri_tf.config.reading import Reading
from ldri_tf.errors import InputError, quote
from ldri_tf.io import cells
from ldri_tf.io.tables import Block, Table
from ldri_tf.io.times import times
from ldri_tf.io.tokens import split_values

Kind = Literal["id", "text", "list", "number", "time", "vector"]
ROW = "@row"
_TYPES = {"list": pa.list_(pa.string()), "number": pa.float64(), "time": pa.int64(), "vector": pa.list_(pa.float32())}


def read_frame(
    source: Any, columns: Mapping[str, Kind], optional: Sequence[str] = (), timezone: str = "UTC"
) -> pd.DataFrame:
    """The columns, with each row's number in its file under `ROW`. An optional one that the table lacks is left out.

    The frame's `attrs["name"]` names the table, for messages.
    """
    table = Table([source], Reading(), [name for name in columns if name not in optional], optional)
    parts = []
    for block in table.blocks():
        block.refuse_malformed()
        values = {name: _read(block, name, kind, timezone) for name, kind in columns.items() if name in block}
        parts.append(pa.table(values | {ROW: block.numbers}))
    empty = pa.schema(
        {name: _TYPES.get(kind, pa.string()) for name, kind in columns.items() if name not in optional}
        | {ROW: pa.int64()}
    )
    frame = pa.concat_tables(parts or [empty.empty_table()], promote_options="permissive").to_pandas()
    frame.attrs["name"] = table.name
    return frame


def _read(block: Block, name: str, kind: Kind, timezone: str) -> Any:
    if kind in ("number", "time"):
        values, fault = cells.numbers(block, name) if kind == "number" else times(block, name, timezone)
        block.refuse(fault)
        return values
    if kind == "list":
        return split_values(cells.delimited(block, name, ",;|"), ",;|")
    return {"id": cells.keys, "text": cells.tokens, "vector": cells.vectors}[kind](block, name)


def refuse_row(frame: pd.DataFrame, faulty: Any, column: str, problem: str) -> None:
    """Stop at the first faulty row of a frame from `read_frame`, if there is one."""
    if faulty.any():
        row = frame[faulty].iloc[0]
        raise InputError(
            f"{frame.attrs['name']}, row {row[ROW]}, column {quote(column)}: {quote(row[column])} {problem}."
        )


def columns_of(source: Any) -> list[str]:
    table = Table([source], Reading(), [])
    return table.open(table.sources[0]).columns
