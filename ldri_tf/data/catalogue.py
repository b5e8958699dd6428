"""The join of log rows to a user or item table, which may have versions of a row."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ldri_tf.config import Config
from ldri_tf.config.reading import Reading
from ldri_tf.features.encoding import FeatureStore
from ldri_tf.features.schema import IDS, RELEASED
from ldri_tf.io import files, stored
from ldri_tf.io.lookup import Lookup, hash_text
from ldri_tf.io.stored import one_array
from ldri_tf.io.tables import Table

AS_OF = "@as_of"
"""In a table with versions: from when each row holds."""
_BEFORE_ALL = np.iinfo(np.int64).min
SINCE_ALWAYS = _BEFORE_ALL + 1


class Catalogue:
    """A user or item table that log rows are joined to.

    Position `len(catalogue)` is a row of missing values, for every id that the table lacks.

    Args:
        rows: From `read_catalogue`, or some of its columns: the ids first, and `AS_OF` if it has that.
    """

    def __init__(self, rows: pa.Table) -> None:
        self.names = [name for name in rows.column_names[1:] if name != AS_OF]
        self._size, self._columns = len(rows), {name: joined_values(rows, name) for name in self.names}
        self._as_of = rows[AS_OF].to_numpy() if AS_OF in rows.column_names else None
        if self._as_of is None:
            self._lookup = Lookup(rows.column(0))
        else:
            is_first = self._as_of == _BEFORE_ALL
            self._lookup, self._moments = Lookup(rows.column(0).filter(is_first)), np.unique(self._as_of)
            self._keys = self._key(np.cumsum(is_first) - 1, self._as_of)

    def __len__(self) -> int:
        return self._size

    def _key(self, id_number: np.ndarray, time: np.ndarray) -> np.ndarray:
        """One number that sorts by id, and then by time."""
        return id_number.astype(np.int64) * (len(self._moments) + 1) + np.searchsorted(self._moments, time, "right")

    def find(self, ids: pa.Array | pa.ChunkedArray, time: np.ndarray) -> np.ndarray:
        """The position of each id's row: with versions, of the one that held at that time."""
        id_number = positions = self._lookup.find(ids)
        if self._as_of is not None:
            positions = np.searchsorted(self._keys, self._key(id_number, time), "right") - 1
        return np.where(id_number < 0, len(self), positions).astype(np.int32)

    def values(self, name: str, positions: np.ndarray) -> pa.Array:
        return self._columns[name].take(positions)

    def is_too_early(self, positions: np.ndarray) -> np.ndarray:
        """Where the id is in the table, but none of its versions held yet."""
        if self._as_of is None:
            return np.zeros(len(positions), bool)
        return (positions < len(self)) & (self._as_of.take(positions, mode="clip") == _BEFORE_ALL)


def open_live_items(config: Config) -> Table:
    return Table(config.export.live_items or [], Reading(), [config.id_column("item")])


def with_blank_first_versions(versions: pa.Table) -> pa.Table:
    """Before an id's first version its features are missing. Its release time gives nothing away, so it is kept."""
    ids = pc.dictionary_encode(one_array(versions.column(0))).indices.to_numpy()
    starts = np.flatnonzero(np.diff(ids, prepend=-1))
    first = versions.take(starts)
    blank = _gaps(versions.schema, len(first))
    for position, name in enumerate(versions.column_names):
        if position == 0 or name == RELEASED:
            blank = blank.set_column(position, name, first[name])
        elif name == AS_OF:
            blank = blank.set_column(position, name, pa.repeat(_BEFORE_ALL, len(first)))
    order = np.insert(np.arange(len(versions)), starts, len(versions) + np.arange(len(first)))
    return pa.concat_tables([versions, blank]).take(order)


def versions_uri(store: FeatureStore, side: str) -> str:
    """Where a table's every version is kept, beside the catalogue of the latest."""
    return f"{store.folder}/{side}-versions.parquet"


def stored_catalogue(config: Config, store: FeatureStore, side: str) -> Catalogue:
    """With every version, if its table has them."""
    return Catalogue(stored.load(versions_uri(store, side) if config.side(side).as_of else store.catalogue_uri(side)))


def catalogue_files(store: FeatureStore, side: str) -> list[str]:
    """What `save_catalogue` may write."""
    return [store.catalogue_uri(side), versions_uri(store, side), store.unlisted_uri(side)]


def save_catalogue(store: FeatureStore, side: str, rows: pa.Table) -> None:
    """Store a table from `read_catalogue`, for scoring."""
    if AS_OF in rows.column_names:
        stored.save(versions_uri(store, side), rows)
        rows = latest_versions(rows)
    # The model knows some ids that the table lacks, so `rank` must too.
    known = store.tokens(store.schema[IDS[side]])
    unlisted = blank_rows(rows.schema, known.filter(Lookup(rows[IDS[side]]).find(known) < 0))
    if len(unlisted):
        stored.save(store.unlisted_uri(side), unlisted.select([0]))
    stored.save(store.catalogue_uri(side), pa.concat_tables([rows, unlisted]))


def is_listed(store: FeatureStore, side: str, rows: pa.Table) -> np.ndarray:
    """Which of these rows of a catalogue its table has."""
    if not files.is_file(store.unlisted_uri(side)):
        return np.ones(len(rows), bool)
    return ~pc.is_in(rows[IDS[side]], stored.load(store.unlisted_uri(side)).column(0)).to_numpy()


def latest_versions(rows: pa.Table) -> pa.Table:
    """One row for each id, from a table with versions."""
    return keep_last(rows, rows.column_names[0]).drop_columns(AS_OF)


def are_distinct(keys: pa.ChunkedArray) -> bool:
    return bool(np.diff(np.sort(hash_text(keys))).all())


def keep_last(rows: pa.Table, key: str) -> pa.Table:
    """The last row of each key."""
    if are_distinct(rows[key]):
        return rows
    distinct = pc.dictionary_encode(one_array(rows[key]))
    last = np.zeros(len(distinct.dictionary), np.int64)
    np.maximum.at(last, distinct.indices.to_numpy(), np.arange(len(rows)))
    return rows.take(np.sort(last))


def _gaps(schema: pa.Schema, count: int) -> pa.Table:
    gap = {pa.string(): "", pa.float64(): np.nan, pa.int64(): 0}
    return pa.table([pa.repeat(pa.scalar(gap.get(field.type), field.type), count) for field in schema], schema=schema)


def blank_rows(schema: pa.Schema, ids: pa.Array) -> pa.Table:
    """Rows for ids that a table lacks: every other value is missing."""
    return _gaps(schema, len(ids)).set_column(0, schema.field(0), ids)


def joined_values(rows: pa.Table, name: str) -> pa.Array:
    """A table's column by `Catalogue` position: its values, and then a missing one."""
    column = rows.select([name])
    return one_array(pa.concat_tables([column, _gaps(column.schema, 1)])[name])
