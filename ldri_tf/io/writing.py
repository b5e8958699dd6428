"""Write a table for the user, in the form that its file name asks for."""

import itertools
import json
from collections.abc import Iterable
from contextlib import ExitStack
from typing import IO

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq

from ldri_tf.errors import InputError
from ldri_tf.io import files
from ldri_tf.io.tables import is_list

_SUFFIXES = (".csv", ".tsv", ".jsonl", ".parquet", ".csv.gz", ".tsv.gz", ".jsonl.gz")


def check_output_name(uri: str) -> None:
    if not uri.lower().endswith(_SUFFIXES) or (files.exists(uri) and not files.is_file(uri)):
        raise InputError(f"Cannot write a table to {uri}. Name a file that ends in {', '.join(_SUFFIXES)}.")


def write_table(uri: str, parts: Iterable[pa.Table]) -> int:
    """Write parts with the same columns as one file, which appears only when whole. Returns its rows."""
    check_output_name(uri)
    parts = iter(parts)
    first = next(parts)
    name, rows = uri.lower().removesuffix(".gz"), 0
    with ExitStack() as stack:
        stream = stack.enter_context(files.replacing(uri))
        if name != uri.lower():
            stream = stack.enter_context(pa.CompressedOutputStream(stream, "gzip"))
        # A column that is empty in the first part has no type yet.
        schema = pa.schema([f.with_type(pa.string()) if f.type == pa.null() else f for f in first.schema])
        parquet = stack.enter_context(pq.ParquetWriter(stream, schema)) if name.endswith(".parquet") else None
        for part in itertools.chain([first], parts):
            if parquet:
                parquet.write_table(_conform(part, schema, uri))
            elif name.endswith(".jsonl"):
                stream.write("".join(_json(row) + "\n" for row in part.to_pylist()).encode())
            else:
                _write_delimited(stream, part, "\t" if name.endswith(".tsv") else ",", header=part is first)
            rows += len(part)
    return rows


def _conform(part: pa.Table, schema: pa.Schema, uri: str) -> pa.Table:
    columns = [
        _as_text(column) if field.type == pa.string() else column
        for field, column in zip(schema, part.columns, strict=True)
    ]
    try:
        return pa.table(columns, part.column_names).cast(schema)
    except (pa.ArrowException, ValueError) as error:
        raise InputError(f"The input's columns change type along the way ({error}). Write {uri} as CSV.") from None


def _write_delimited(stream: IO[bytes], part: pa.Table, delimiter: str, header: bool) -> None:
    options = pyarrow.csv.WriteOptions(include_header=header, delimiter=delimiter, batch_size=1 << 14)
    text = pa.BufferOutputStream()
    pyarrow.csv.write_csv(pa.table(list(map(_as_text, part.columns)), part.column_names), text, options)
    stream.write(text.getvalue())


def _as_text(column: pa.ChunkedArray) -> pa.ChunkedArray | pa.Array:
    """What a cell of text cannot hold as it is: a list between commas where that loses nothing, or else as JSON."""
    if is_list(column.type) and not pa.types.is_nested(column.type.value_type):
        lists = column.cast(pa.list_(pa.string()))
        if pc.all(pc.invert(pc.match_substring(pc.list_flatten(lists), ",")), skip_nulls=False, min_count=0).as_py():
            return pc.binary_join(lists, ",")
    if pa.types.is_nested(column.type):
        return pa.array([None if cell is None else _json(cell) for cell in column.to_pylist()], pa.string())
    if isinstance(column.type, pa.BaseExtensionType) or "binary" in str(column.type):
        return pa.array([cell if cell is None else _plain_value(cell) for cell in column.to_pylist()], pa.string())
    return column


def _json(value: object) -> str:
    return json.dumps(value, default=_plain_value)


def _plain_value(value: object) -> str:
    return value.decode(errors="backslashreplace") if isinstance(value, bytes) else str(value)


def escape_formulas(table: pa.Table) -> pa.Table:
    """A summary for people: text that a spreadsheet would run as a formula gets a leading apostrophe."""
    text = pa.string(), pa.large_string()
    columns = [
        pc.replace_substring_regex(column, r"^([=+\-@\t\r])", r"'\1") if column.type in text else column
        for column in table.columns
    ]
    return pa.table(columns, table.column_names)
