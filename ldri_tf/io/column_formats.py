"""Tables that come in typed columns: Parquet files, DataFrames and Arrow tables."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from ldri_tf.config.reading import is_frame
from ldri_tf.errors import InputError
from ldri_tf.io.formats import BLOCK_ROWS, Format, Rows, Span, as_array, is_list, nested_names, select, unique_names
from ldri_tf.io.text_blocks import is_compressed, open_bytes

MAX_INFLATED_BYTES = 256 << 20
IN_MEMORY = "the DataFrame"


class Parquet(Format):
    def __init__(self, uri: str) -> None:
        self.name = self._uri = uri
        with self._open() as file:
            self.columns, self.nested = file.schema_arrow.names, list(nested_names(file.schema_arrow))
            self._group_rows = [file.metadata.row_group(n).num_rows for n in range(file.num_row_groups)]
            # Spark, Hive and Impala write instants in this type, which cannot say that it is UTC.
            self._instants = {column.path for column in file.schema if column.physical_type == "INT96"}

    @contextmanager
    def _open(self) -> Iterator[pq.ParquetFile]:
        with open_bytes(self._uri) as stream:
            if is_compressed(self._uri):
                stream = pa.BufferReader(stream.read(MAX_INFLATED_BYTES + 1))
                if stream.size() > MAX_INFLATED_BYTES:
                    raise InputError(
                        f"{self.name} is over the limit of {MAX_INFLATED_BYTES >> 20} MiB for Parquet inside "
                        "a compressed file. Decompress it: Parquet has its own compression."
                    )
            yield pq.ParquetFile(stream, coerce_int96_timestamp_unit="us")

    def spans(self) -> list[Span]:
        first_rows = np.cumsum([0, *self._group_rows])
        starts = np.unique(first_rows[:-1] // BLOCK_ROWS, return_index=True)[1]
        lengths = np.diff(starts, append=len(self._group_rows))
        return [Span(int(s), int(n), int(first_rows[s]) + 1) for s, n in zip(starts, lengths, strict=True)]

    def read(self, span: Span, columns: list[str], small: bool) -> Iterator[Rows]:
        groups = None if span.length is None else range(span.start, span.start + span.length)
        row = span.first_row
        with self._open() as file:
            for batch in file.iter_batches(BLOCK_ROWS // 16 if small else BLOCK_ROWS, groups, columns):
                cells = select(pa.Table.from_batches([batch]), columns)
                for name in self._instants.intersection(columns):
                    cells = cells.set_column(columns.index(name), name, cells[name].cast(pa.timestamp("us", "UTC")))
                yield Rows(cells, np.arange(row, row + len(batch)))
                row += len(batch)


class InMemory(Format):
    """An Arrow table, or a pandas DataFrame, whose named index levels count as columns."""

    def __init__(self, table: Any) -> None:
        self.name = IN_MEMORY
        if is_frame(table):
            levels = [name for name in table.index.names if name is not None and name not in table.columns]
            table = table.reset_index(levels) if levels else table
            self.columns = list(unique_names(map(str, table.columns)))
            self._table = table.set_axis(self.columns, axis=1)
            objects = self._table.head(1000).select_dtypes(exclude=["number", "datetime", "category"])
            fields = [pa.field(name, as_array(objects[name]).type) for name in objects]
        else:
            self.columns = list(unique_names(table.column_names))
            self._table = table.rename_columns(self.columns)
            fields = self._table.schema
        self.nested = list(nested_names(fields))

    def read(self, span: Span, columns: list[str], small: bool) -> Iterator[Rows]:
        roots = list(dict.fromkeys(name if name in self.columns else name.partition(".")[0] for name in columns))
        if is_frame(self._table):
            table = pa.table({name: as_array(self._table[name]) for name in roots})
        else:
            table = pa.table({name: self._table[name].cast(_without_views(self._table[name].type)) for name in roots})
        for start in range(0, len(table), BLOCK_ROWS):
            cells = select(table.slice(start, BLOCK_ROWS), columns)
            yield Rows(cells, np.arange(start + 1, start + len(cells) + 1))


def _without_views(kind: pa.DataType) -> pa.DataType:
    """Polars gives its text as views, which few of Arrow's functions take."""
    if "_view" not in str(kind):
        return kind
    if pa.types.is_struct(kind):
        return pa.struct([field.with_type(_without_views(field.type)) for field in kind])
    if pa.types.is_dictionary(kind):
        return pa.dictionary(pa.int32(), _without_views(kind.value_type))
    if is_list(kind):
        return pa.large_list(_without_views(kind.value_type))
    return {pa.string_view(): pa.large_string(), pa.binary_view(): pa.large_binary()}.get(kind, kind)
