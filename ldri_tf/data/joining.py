"""Rows to score: from a block of ids, times and context to every raw value that a model reads."""

import functools
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ldri_tf.config import Config
from ldri_tf.config.reading import Reading
from ldri_tf.data.catalogue import Catalogue, stored_catalogue
from ldri_tf.data.entity_tables import release_times, side_columns
from ldri_tf.data.shapes.listed import log_table
from ldri_tf.features.encoding import FeatureStore
from ldri_tf.features.kinds import read_features
from ldri_tf.features.schema import ENTITIES, IDS, LOGGED, RELEASED, TIME
from ldri_tf.io.tables import Block, Table
from ldri_tf.io.times import times


class Column(NamedTuple):
    """A column as values[rows], so that a feature is encoded once for each id and not once for each row."""

    values: pa.Array
    rows: np.ndarray | None = None

    def expand(self, values: pa.Array | None = None) -> pa.Array:
        values = self.values if values is None else values
        return values if self.rows is None else values.take(self.rows)


class Joiner:
    """Completes rows from a model's catalogues.

    A row's own feature columns are used where the catalogue lacks its id. Where training read a feature
    from the log itself, they are always used. Where a table has versions, a row gets the one that held at its time.
    """

    def __init__(self, config: Config, store: FeatureStore) -> None:
        self.config, self.store, log = config, store, config.interactions
        # The log's delimiter and encoding say nothing about another file, but its conventions for cells do.
        self.reading = Reading(time_format=log.time_format, decimal=log.decimal, separators=log.separators)

    def open(self, sources: list[object], reading: Reading | None = None) -> Table:
        log = self.config.interactions
        columns = [log.user, log.item, log.time, *self.config.log_features()]
        return log_table(log, sources, reading or self.reading, columns, None)

    @property
    def optional_columns(self) -> list[str]:
        return [column for side in ENTITIES for column in side_columns(self.config, side)]

    @functools.cached_property
    def _catalogues(self) -> dict[str, Catalogue]:
        return {side: stored_catalogue(self.config, self.store, side) for side in ENTITIES}

    def read(self, block: Block) -> dict[str, Column]:
        """Every field's raw values, with `time` and `released`."""
        block.refuse_malformed()
        schema = self.store.schema
        given, faults = read_features(block, [f for f in schema.fields if f.side in LOGGED or f.name in IDS.values()])
        time, fault = times(block, self.config.interactions.time, self.config.timezone)
        block.refuse(fault, *faults)
        return self.complete(given | {TIME: pa.array(time)}, block)

    def complete(self, given: dict[str, pa.Array], block: Block | None = None) -> dict[str, Column]:
        """The given columns, with those that they lack taken from the catalogues, or from the block."""
        columns = {name: Column(values) for name, values in given.items()}
        for side, catalogue in self._catalogues.items():
            ids = pc.dictionary_encode(given[IDS[side]])
            positions = catalogue.find(ids, given[TIME].to_numpy())
            # The rows with one id and one version of it share their values.
            groups = pc.dictionary_encode(positions.astype(np.int64) * len(ids.dictionary) + ids.indices.to_numpy())
            group_positions, group_ids = np.divmod(groups.dictionary.to_numpy(), len(ids.dictionary))
            rows = groups.indices.to_numpy()
            joined = {name: Column(catalogue.values(name, group_positions), rows) for name in catalogue.names}
            columns = joined | columns | {IDS[side]: Column(ids.dictionary.take(group_ids), rows)}
            unlisted = (positions == len(catalogue)) | catalogue.is_too_early(positions)
            unlisted |= self.config.side(side).path is None
            if block is not None and unlisted.any():
                for name, values in self._from_block(block, side).items():
                    choice = np.arange(len(rows)) + np.where(unlisted, 0, len(rows))
                    both = pa.concat_arrays([values, joined[name].expand().cast(values.type)])
                    columns[name] = Column(both.take(choice))
        return columns

    def _from_block(self, block: Block, side: str) -> dict[str, pa.Array]:
        fields = [field for field in self.store.schema.of_side(side)[1:] if field.column in block]
        values, faults = read_features(block, fields)
        if side == "item" and self.config.items.released and self.config.items.released in block:
            released, fault = release_times(block, self.config)
            values[RELEASED], faults = pa.array(released), [*faults, fault]
        block.refuse(*faults)
        return values


def raw_table(columns: dict[str, Column]) -> pa.Table:
    return pa.table({name: column.expand() for name, column in columns.items()})
