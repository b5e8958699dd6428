"""Which rows were ranked together, and those rows as one call of `rank` would have seen them."""

from collections.abc import Iterable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ldri_tf.config.data import Interactions
from ldri_tf.features.intervals import Intervals
from ldri_tf.features.schema import ITEM, REQUEST, TIME, USER, Schema
from ldri_tf.io.lookup import hash_text, mix


def request_keys(rows: pa.Table, log: Interactions, intervals: Intervals, named: pa.Array | None) -> np.ndarray:
    """A number for each row's request, given the `request` column if there is one. No two users share a request."""
    time = rows[TIME].to_numpy()
    if log.positives_only:
        within_user = mix(time) ^ hash_text(rows[ITEM])
    elif log.label and log.label.listed_in:
        within_user = time.view(np.uint64)
    else:
        within_user = (intervals.local(time) // intervals.step).view(np.uint64)
    if named is not None:
        within_user = np.where(pc.equal(named, ""), within_user, hash_text(named))
    return mix(mix(hash_text(rows[USER])) ^ within_user)


class Requests:
    """Each request's first row. A feature such as position, which varies within a request, is not known to `rank`."""

    def __init__(self, schema: Schema, parts: Iterable[pa.Table]) -> None:
        self._context, self._step = [field.name for field in schema.of_side("context")], schema.intervals.step
        first = self._first(pa.concat_tables(self._first(self._ordered(rows)) for rows in parts))
        self._first_rows, self._keys = first.combine_chunks(), first[REQUEST].to_numpy()

    def _ordered(self, rows: pa.Table) -> pa.Table:
        """Ties in time go by the item's hash, because a file may list the positives first."""
        tie_breaks = pa.array(mix(hash_text(rows[ITEM]) ^ rows[REQUEST].to_numpy()))
        return rows.select([REQUEST, TIME, *self._context]).append_column("@tie", tie_breaks)

    @staticmethod
    def _first(rows: pa.Table) -> pa.Table:
        order = np.lexsort([rows[name].to_numpy() for name in ("@tie", TIME, REQUEST)])
        keys = rows[REQUEST].to_numpy()[order]
        return rows.take(order[np.append(True, keys[1:] != keys[:-1])[: len(keys)]])

    def hold(self, rows: pa.Table) -> pa.Table:
        """The rows with their request's first context and, within one hour or day, its first time.

        A later row's activity would otherwise know the labels of the earlier ones.
        """
        first = self._first_rows.take(np.searchsorted(self._keys, rows[REQUEST].to_numpy()))
        held = {name: first[name] for name in self._context}
        time, start = rows[TIME].to_numpy(), first[TIME].to_numpy()
        held[TIME] = np.where(time - start <= self._step, start, time)
        return pa.table({name: held.get(name, rows[name]) for name in rows.column_names})
