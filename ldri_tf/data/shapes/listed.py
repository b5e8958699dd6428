"""A log with one row for each list that was shown."""

import dataclasses
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ldri_tf.config.data import Interactions
from ldri_tf.config.reading import Reading
from ldri_tf.io import cells
from ldri_tf.io.formats import plain_name
from ldri_tf.io.tables import Block, Piece, Table
from ldri_tf.io.tokens import split_values


class ListedTable(Table):
    """Gives one row for each item in the `item` column. An empty list is one row without an item."""

    item: str

    def read(self, piece: Piece, small: bool = False) -> Iterator[Block]:
        for block in super().read(piece, small):
            separators = self.reading.separators
            lists = split_values(cells.delimited(block, self.item, separators), separators)
            lists = pc.if_else(pc.equal(lists.value_lengths(), 0), pa.scalar([""], lists.type), lists)
            rows = pc.list_parent_indices(lists).to_numpy()
            place = np.argmax([plain_name(name) == plain_name(self.item) for name in block.cells.column_names])
            others = block.cells.remove_column(place).take(rows)
            shown = others.add_column(place, block.cells.column_names[place], lists.flatten())
            yield dataclasses.replace(block, cells=shown, numbers=block.numbers[rows])


def log_table(
    log: Interactions, sources: Sequence[Any], reading: Reading, required: list[str], optional: list[str] | None
) -> Table:
    """A table in the log's shape, read as one row for each item."""
    if not (log.label and log.label.listed_in):
        return Table(sources, reading, required, optional)
    table = ListedTable(sources, reading, required, optional)
    table.item = log.item
    return table
