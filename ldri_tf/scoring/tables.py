"""Scores for the blocks of a user's table, beside its own columns."""

import functools
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from ldri_tf.artifacts.snapshot import Snapshot
from ldri_tf.config import Config
from ldri_tf.data.joining import Joiner
from ldri_tf.features.schema import OUTPUTS, RELEASED, TIME
from ldri_tf.forks import refuse_after_fork
from ldri_tf.io.formats import plain_name
from ldri_tf.io.tables import Block, Table

if TYPE_CHECKING:
    from ldri_tf.scoring.recommender import Recommender
    from ldri_tf.scoring.row_scorer import RowScorer

ADDED = pa.schema(dict.fromkeys(OUTPUTS, pa.float32()) | {"release_interval": pa.int32()})


class TableScorer:
    """TensorFlow and the weights are loaded for the first score."""

    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot, self.trained = snapshot, snapshot.trained
        self.config, self.store = Config.from_stored(self.trained.config), self.trained.features
        self.joiner = Joiner(self.config, self.store)
        self._recommender: Recommender | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._snapshot,)

    def scored_parts(self, table: Table) -> Iterator[pa.Table]:
        """While one block is scored, the next is read and the last is written."""
        refuse_after_fork()
        columns = column_names(table)
        with ThreadPoolExecutor(1) as worker:
            pending = None
            for block in table.blocks():
                pending, done = worker.submit(self.with_scores, block, columns), pending
                if done:
                    yield done.result()
            yield pending.result() if pending else empty_result(columns)

    def with_scores(self, block: Block, columns: list[str]) -> pa.Table:
        cells = [_cells(block, name) for name in columns]
        return pa.table([*cells, *self.score_block(block).columns], empty_result(columns).column_names)

    def score_block(self, block: Block) -> pa.Table:
        """The `ADDED` columns."""
        refuse_after_fork()
        intervals, columns = self.store.schema.intervals, self.joiner.read(block)
        if not len(block):
            return ADDED.empty_table()
        time, released = (columns[name].expand().to_numpy() for name in (TIME, RELEASED))
        interval = intervals.bucketize(time, released).astype(np.int32)
        scores = self._score_rows(columns, time, interval)
        return pa.table([*scores, pa.array(interval, mask=interval == intervals.count)], schema=ADDED)

    def recommender(self, time: int) -> "Recommender":
        """The last one is kept."""
        from ldri_tf.scoring.recommender import Recommender

        if self._recommender is None or not self._recommender.holds_at(time):
            self._recommender = Recommender(self.trained, self.config, time)
        return self._recommender

    @functools.cached_property
    def _score_rows(self) -> "RowScorer":
        from ldri_tf.models.storage import load_method
        from ldri_tf.scoring.row_scorer import RowScorer

        return RowScorer(load_method(self.trained), self.store)


def column_names(table: Table) -> list[str]:
    """Every column of any of the table's files, as the first to have it spells it."""
    names: list[str] = []
    for source in table.sources:
        known = set(map(plain_name, names))
        names += [name for name in table.open(source).columns if plain_name(name) not in known]
    return names


def kept_names(columns: list[Any], added: Sequence[str] = ADDED.names) -> dict[Any, Any]:
    """Each input column's name in the output: its own, or with `input_` in front until it is no other's."""
    taken, names = {*columns, *added}, {}
    for column in columns:
        name = column
        while column in added and name in taken:
            name = f"input_{name}"
        names[column] = name
    return names


def empty_result(columns: list[str]) -> pa.Table:
    return pa.schema([*((name, pa.string()) for name in kept_names(columns).values()), *ADDED]).empty_table()


def _cells(block: Block, name: str) -> pa.Array | pa.ChunkedArray:
    if name in block.cells.column_names:
        return block.cells[name]
    return block.column(name) if name in block else pa.nulls(len(block))
