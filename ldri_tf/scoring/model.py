"""A trained run, opened for scoring."""

import functools
import os
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from ldri_tf import progress
from ldri_tf.artifacts.run_folder import RunFolder, Scored, Trained, read_versioned
from ldri_tf.config import Config
from ldri_tf.config.reading import Reading, is_frame
from ldri_tf.data.joining import Joiner
from ldri_tf.errors import InputError
from ldri_tf.features.schema import OUTPUTS, RELEASED, TIME
from ldri_tf.io import files, stored
from ldri_tf.io.formats import plain_name
from ldri_tf.io.tables import Block, Table
from ldri_tf.io.writing import check_output_name, write_table

ADDED = pa.schema(dict.fromkeys(OUTPUTS, pa.float32()) | {"release_interval": pa.int32()})


class Model:
    """What `ldri_tf.load` and `ldri_tf.run` return."""

    def __init__(self, folder: str | os.PathLike[str]) -> None:
        self.run = RunFolder(folder)
        self.trained = self.run.require(Trained)
        self.config = Config.model_validate(self.trained.config)
        self._store = self.trained.features
        self.joiner = Joiner(self.config, self._store)

    def __repr__(self) -> str:
        return f"<{self.config.model.method} on {self.config.model.backbone}, in {self.run.root}>"

    @property
    def metrics(self) -> dict[str, Any]:
        """The contents of metrics.json."""
        self._scored()
        return read_versioned(self.run.metrics_uri)

    def _scored(self) -> Scored:
        scored = self.run.require(Scored)
        if scored.model != self.trained.fingerprint:
            raise InputError(
                f"The evaluation in {self.run.root} is of another model. Run `ldri evaluate`, and load again."
            )
        return scored

    def curves(self) -> pd.DataFrame:
        """The learned ageing curves, with their support: one row for each feature, topic and interval."""
        return stored.load(self._scored().curves_uri).to_pandas()

    def scored(self, split: str = "test") -> pd.DataFrame:
        """The scored table of a held-out split."""
        return stored.load(self._scored().table_uri(split)).to_pandas()

    def score(self, rows: Any) -> pd.DataFrame:
        """A DataFrame's or a file's rows, in order, with the four scores and `release_interval` added."""
        table = self.joiner.open([rows])
        if not is_frame(rows):
            return pa.concat_tables(self.scored_parts(table), promote_options="permissive").to_pandas()
        table.optional = self.joiner.optional_columns
        added = pa.concat_tables([ADDED.empty_table(), *map(self.score_block, table.blocks())])
        frame = added.to_pandas(types_mapper={pa.int32(): pd.Int32Dtype()}.get).set_axis(rows.index)
        return rows.rename(columns=_kept_name).assign(**{name: frame[name].array for name in frame})

    def score_file(
        self, sources: Sequence[Any], output: str, reading: Reading | None = None, beam_flags: Sequence[str] = ()
    ) -> int:
        """Score tables of any size into one file, through Beam if it has flags. Returns the number of rows."""
        output = files.absolute(output)
        check_output_name(output)
        table = self.joiner.open(list(sources), reading)
        if beam_flags:
            from ldri_tf.scoring.batch import score_with_beam

            return score_with_beam(self, table, output, beam_flags)
        with progress.bar("score"):
            return write_table(output, self.scored_parts(table))

    def scored_parts(self, table: Table) -> Iterator[pa.Table]:
        """While one block is scored, the next is read and the last is written."""
        columns = column_names(table)
        with ThreadPoolExecutor(1) as worker:
            pending = None
            for block in table.blocks():
                pending, done = worker.submit(self.with_scores, block, columns), pending
                if done:
                    yield done.result()
            yield pending.result() if pending else empty_result(columns)

    def with_scores(self, block: Block, columns: list[str]) -> pa.Table:
        own = {_kept_name(name): _cells(block, name) for name in columns}
        return pa.table(own | dict(zip(ADDED.names, self.score_block(block).columns, strict=True)))

    def score_block(self, block: Block) -> pa.Table:
        schema, columns = self._store.schema, self.joiner.read(block)
        if not len(block):
            return ADDED.empty_table()
        time, released = (columns[name].expand().to_numpy() for name in (TIME, RELEASED))
        interval = schema.intervals.of(time, released).astype(np.int32)
        scores = self._score(columns, time, interval)
        return pa.table([*scores, pa.array(interval, mask=interval == schema.intervals.count)], schema=ADDED)

    @functools.cached_property
    def _score(self) -> Any:
        from ldri_tf.models.storage import load_method
        from ldri_tf.scoring.row_scorer import RowScorer

        return RowScorer(load_method(self.trained), self._store)


def column_names(table: Table) -> list[str]:
    """Every column of any of the table's files, as the first of them spells it."""
    first, *others = (table.open(source).columns for source in table.sources)
    known = set(map(plain_name, first))
    return first + list(
        {plain_name(c): c for columns in others for c in columns if plain_name(c) not in known}.values()
    )


def empty_result(columns: list[str]) -> pa.Table:
    return pa.schema([*((_kept_name(name), pa.string()) for name in columns), *ADDED]).empty_table()


def _cells(block: Block, name: str) -> pa.Array | pa.ChunkedArray:
    if name in block.cells.column_names:
        return block.cells[name]
    return block.column(name) if name in block else pa.nulls(len(block))


def _kept_name(column: Any) -> Any:
    """An input column with an output's name is kept under another."""
    return f"input_{column}" if column in ADDED.names else column
