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
                stream.write("".join(json.dumps(row, default=str) + "\n" for row in part.to_pylist()).encode())
            else:
                _write_delimited(stream, part, "\t" if name.endswith(".tsv") else ",", header=part is first)
            rows += len(part)
    return rows


def _conform(part: pa.Table, schema: pa.Schema, uri: str) -> pa.Table:
    try:
        return part.cast(schema)
    except (pa.ArrowException, ValueError) as error:
        raise InputError(f"The input's columns change type along the way ({error}). Write {uri} as CSV.") from None


def _write_delimited(stream: IO[bytes], part: pa.Table, delimiter: str, header: bool) -> None:
    columns = [pc.binary_join(c.cast(pa.list_(pa.string())), ",") if is_list(c.type) else c for c in part.columns]
    options = pyarrow.csv.WriteOptions(include_header=header, delimiter=delimiter, batch_size=1 << 14)
    text = pa.BufferOutputStream()
    pyarrow.csv.write_csv(pa.table(columns, part.column_names), text, options)
    stream.write(text.getvalue())


def inert(table: pa.Table) -> pa.Table:
    """A summary for people: text that a spreadsheet would run as a formula gets a leading apostrophe."""
    text = pa.string(), pa.large_string()
    columns = [
        pc.replace_substring_regex(column, r"^([=+\-@\t\r])", r"'\1") if column.type in text else column
        for column in table.columns
    ]
    return pa.table(columns, table.column_names)
