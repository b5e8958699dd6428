"""The users and items that `rank` knows, inside the SavedModel."""

import numpy as np
import pyarrow as pa

from ldri_tf.data.catalogue import blank_rows
from ldri_tf.export.raw_inputs import Index
from ldri_tf.features.encoding import FeatureStore
from ldri_tf.features.schema import IDS
from ldri_tf.io import stored
from ldri_tf.legacy_keras import tf
from ldri_tf.models.backbones.additive import Terms
from ldri_tf.models.batches import Features, terms_in_chunks, to_tensor
from ldri_tf.models.methods.base import Method

CACHED_BYTES = 256 << 20


class Catalogue(tf.Module):
    """One side's ids, and each one's share of the score. Row 0 is for an unknown id: every feature is missing.

    The shares are computed at export while they fit `CACHED_BYTES`. A larger catalogue keeps the codes of its
    features, about a tenth of the size, and computes the shares for each request.
    """

    def __init__(self, method: Method, store: FeatureStore, side: str, table: pa.Table) -> None:
        super().__init__()
        self.index = Index(stored.one_array(table[IDS[side]]))
        table = pa.concat_tables([blank_rows(table.schema, pa.array([""])), table])
        encoded = store.encode_once(table, store.schema.of_side(side))
        # A function, so that saving does not track the Keras model and trace each of its layers.
        self._side_terms = lambda features: method.side_terms(features, side)
        first = terms_in_chunks(self._side_terms, {name: column[:1] for name, column in encoded.items()})
        self.cached = sum(term.numpy().nbytes for term in first.values()) * len(table) <= CACHED_BYTES
        if self.cached:
            self.names = tuple(first)
            self.columns = [[growing(term)] for term in terms_in_chunks(self._side_terms, encoded).values()]
        else:
            self.names = tuple(encoded)
            self.columns = [_stored(encoded[name]) for name in self.names]

    def add(self, ids: tf.Tensor, features: Features) -> tf.Tensor:
        """Append rows, which the ids have from then on. Returns their numbers."""
        values = self._side_terms(features) if self.cached else features
        rows = tf.shape(self.columns[0][0])[0] + tf.range(tf.size(ids))
        for name, column in zip(self.names, self.columns, strict=True):
            if len(column) == 1:
                extend(column[0], values[name])
            else:
                cells, offsets = column
                cells.assign(tf.concat([cells[:-1], values[name].values, [-1]], axis=0))
                extend(offsets, offsets[-1] + tf.cast(values[name].row_splits[1:], offsets.dtype))
        self.index.table.insert(ids, rows)
        return rows

    def terms(self, places: tf.Tensor) -> Terms:
        """`Method.side_terms` of the rows in `places` [B, N, 1], each as [B, N, ...]."""
        columns = dict(zip(self.names, self.columns, strict=True))
        if self.cached:
            return {name: _gather(column, places) for name, column in columns.items()}
        shape, flat = tf.shape(places), tf.reshape(places, [-1, 1])
        terms = self._side_terms({name: _gather(column, flat) for name, column in columns.items()})
        return {name: tf.reshape(term, [shape[0], shape[1], *term.shape[1:]]) for name, term in terms.items()}


def growing(values: np.ndarray | tf.Tensor, name: str | None = None) -> tf.Variable:
    """A variable whose number of rows a refresh can change."""
    return tf.Variable(values, trainable=False, name=name, shape=[None, *values.shape[1:]])


def extend(variable: tf.Variable, values: tf.Tensor) -> None:
    variable.assign(tf.concat([variable, values], axis=0))


def _stored(column: pa.Array) -> list[tf.Variable]:
    if pa.types.is_list(column.type):  # Padded, one long list would widen every row.
        return [growing(np.append(column.values.to_numpy(), np.int32(-1))), growing(column.offsets.to_numpy())]
    return [growing(to_tensor(column))]


def _gather(column: list[tf.Variable], places: tf.Tensor) -> tf.Tensor:
    if len(column) == 1:
        return tf.gather_nd(column[0], places)  # Unlike `gather`, it does not hand a request's few rows to threads.
    values, offsets = column
    cells = tf.ragged.range(tf.gather_nd(offsets, places), tf.gather_nd(offsets, places + 1))
    return cells.with_values(tf.gather(values, cells.values))
