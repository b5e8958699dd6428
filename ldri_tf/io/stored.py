"""Arrow tables that we store ourselves, as Parquet."""

import io
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from ldri_tf.io import files
from ldri_tf.io.formats import BLOCK_ROWS, reporting_corruption

_QUICK = {"use_dictionary": False, "write_statistics": False, "compression": "lz4"}

Arrays = dict[str, np.ndarray]


def save(uri: str, table: pa.Table) -> None:
    save_parts(uri, [table])


def save_parts(uri: str, parts: Iterable[pa.Table]) -> None:
    with files.open_file(uri, "wb") as stream, ExitStack() as stack:
        writer = None
        for part in parts:
            writer = writer or stack.enter_context(pq.ParquetWriter(stream, part.schema, **_QUICK))
            writer.write_table(part, BLOCK_ROWS)


def write_ipc(uri: str, table: pa.Table) -> None:
    """`save` for a file that lives only during one job: Arrow's own format needs no encoding."""
    with files.open_file(uri, "wb") as stream, pa.ipc.new_stream(stream, table.schema) as writer:
        writer.write_table(table)


def read_ipc(uri: str) -> pa.Table:
    return pa.ipc.open_stream(files.read_bytes(uri)).read_all()


def to_bytes(table: pa.Table) -> pa.Buffer:
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write_table(table)
    return sink.getvalue()


def load(uri: str, columns: Sequence[str] | None = None) -> pa.Table:
    with reporting_corruption(uri), files.open_file(uri) as stream:
        return pq.ParquetFile(stream).read(columns, use_threads=False)


def batches(uri: str, columns: Sequence[str] | None = None) -> Iterator[pa.Table]:
    with reporting_corruption(uri), files.open_file(uri) as stream:
        for batch in pq.ParquetFile(stream).iter_batches(BLOCK_ROWS, columns=columns, use_threads=False):
            yield pa.Table.from_batches([batch])


def save_arrays(uri: str, arrays: dict[str, Any]) -> None:
    with files.open_file(uri, "wb") as stream:
        np.savez(stream, **arrays)


def load_arrays(uri: str, names: Sequence[str] = ()) -> Arrays:
    with files.open_file(uri) as stream:
        arrays = np.load(stream)
        return {name: arrays[name] for name in names or arrays}


def save_array(uri: str, values: np.ndarray) -> None:
    """One array, which a reader can map into memory."""
    with files.open_file(uri, "wb") as stream:
        np.save(stream, values)


def map_array(uri: str) -> np.ndarray:
    """From `save_array`. On a disk, only the parts that are used are read."""
    return np.load(uri, "r") if files.is_local(uri) else np.load(io.BytesIO(files.read_bytes(uri)))


def decoded(column: pa.ChunkedArray) -> pa.Array:
    """A column as one array without a dictionary."""
    return pa.concat_arrays([c.dictionary_decode() if pa.types.is_dictionary(c.type) else c for c in column.chunks])


def one_array(column: pa.Array | pa.ChunkedArray) -> pa.Array:
    """A column as one array."""
    if isinstance(column, pa.ChunkedArray):
        return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
    return column
