"""Tables that come in typed columns: Parquet files, and DataFrames."""

import io
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq

from ldri_tf.io import text_blocks
from ldri_tf.io.formats import BLOCK_ROWS, Format, Rows, Span, as_array, distinct, naming_damage


class Parquet(Format):
    def __init__(self, uri: str) -> None:
        self.name = uri
        with naming_damage(uri), self._open() as file:
            self.columns = file.schema_arrow.names
            self.group_rows = [file.metadata.row_group(n).num_rows for n in range(file.num_row_groups)]

    @contextmanager
    def _open(self) -> Iterator[pq.ParquetFile]:
        with text_blocks.open_bytes(self.name) as stream:
            yield pq.ParquetFile(io.BytesIO(stream.read()) if text_blocks.compression_of(self.name) else stream)

    def spans(self) -> list[Span]:
        first_rows = np.cumsum([0, *self.group_rows])
        starts = np.unique(first_rows[:-1] // BLOCK_ROWS, return_index=True)[1]
        lengths = np.diff(starts, append=len(self.group_rows))
        return [Span(int(s), int(n), int(first_rows[s]) + 1) for s, n in zip(starts, lengths, strict=True)]

    def read(self, span: Span, columns: list[str], small: bool) -> Iterator[Rows]:
        groups = None if span.length is None else range(span.start, span.start + span.length)
        row = span.first_row
        with self._open() as file:
            for batch in file.iter_batches(BLOCK_ROWS // (16 if small else 1), groups, columns):
                yield Rows(pa.Table.from_batches([batch]), np.arange(row, row + len(batch)))
                row += len(batch)


class Frame(Format):
    """A pandas DataFrame. Named index levels count as columns."""

    def __init__(self, frame: pd.DataFrame) -> None:
        levels = [name for name in frame.index.names if name is not None and name not in frame.columns]
        self.name, self.frame = "the DataFrame", frame.reset_index(levels) if levels else frame
        self.columns = distinct([str(name) for name in self.frame.columns])

    def spans(self) -> list[Span]:
        return [Span()]

    def read(self, span: Span, columns: list[str], small: bool) -> Iterator[Rows]:
        for start in range(0, len(self.frame), BLOCK_ROWS):
            part = self.frame.iloc[start : start + BLOCK_ROWS]
            cells = {name: as_array(part.iloc[:, self.columns.index(name)]) for name in columns}
            yield Rows(pa.table(cells), np.arange(start + 1, start + len(part) + 1))
