"""The users and items that `rank` knows, inside the SavedModel."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ldri_tf.config import Config
from ldri_tf.data.catalogue import blank_rows, open_live_items
from ldri_tf.errors import InputError
from ldri_tf.export.raw_inputs import Index
from ldri_tf.features.encoding import FeatureStore
from ldri_tf.features.intervals import DAY
from ldri_tf.features.schema import IDS, ITEM, RELEASED
from ldri_tf.io import cells, stored
from ldri_tf.legacy_keras import tf
from ldri_tf.models.backbones.additive import Terms
from ldri_tf.models.batches import to_tensor
from ldri_tf.models.methods.base import Method
from ldri_tf.scoring.row_scorer import terms_in_chunks

CACHED_BYTES = 256 << 20


def live_catalogue(store: FeatureStore, config: Config, last_time: int) -> pa.Table:
    """The items that `export.live_items` and `export.max_age_days` leave."""
    items, settings = stored.load(store.catalogue_uri("item")), config.export
    if settings.live_items:
        listed = []
        for block in open_live_items(config).blocks():
            block.refuse_malformed()
            listed.append(cells.ids(block, config.id_column("item")))
        items = items.filter(pc.is_in(items[ITEM], pa.chunked_array(listed, pa.string())))
    if settings.max_age_days:
        released = items[RELEASED].to_numpy()
        items = items.filter((released == 0) | (released >= last_time - settings.max_age_days * DAY))
    if not len(items):
        raise InputError("`export.live_items` and `export.max_age_days` leave no item of the catalogue. Check them.")
    return items


class Catalogue(tf.Module):
    """One side's ids, and each one's share of the score. Row 0 is for an unknown id: every feature is missing.

    The shares are computed at export while they fit `CACHED_BYTES`. A larger catalogue keeps the codes of its
    features, about a tenth of the size, and computes the shares for each request.
    """

    def __init__(self, method: Method, store: FeatureStore, side: str, table: pa.Table) -> None:
        super().__init__()
        self.index = Index(stored.one_array(table[IDS[side]]))
        table = pa.concat_tables([blank_rows(table.schema, pa.array([""])), table])
        if side == "item":
            self.starts = _variable(store.schema.intervals.release_position(table[RELEASED].to_numpy()))
        encoded = store.encode_once(table, store.schema.of_side(side))
        # A function, so that saving does not track the Keras model and trace each of its layers.
        self._side_terms = lambda features: method.side_terms(features, side)
        first = terms_in_chunks(self._side_terms, {name: column[:1] for name, column in encoded.items()})
        self.cached = sum(term.numpy().nbytes for term in first.values()) * len(table) <= CACHED_BYTES
        if self.cached:
            self.names = tuple(first)
            self.columns = [[_variable(term)] for term in terms_in_chunks(self._side_terms, encoded).values()]
        else:
            self.names = tuple(encoded)
            self.columns = [_stored(encoded[name]) for name in self.names]

    def terms(self, places: tf.Tensor) -> Terms:
        """`Method.side_terms` of the rows in `places` [B, N, 1], each as [B, N, ...]."""
        columns = dict(zip(self.names, self.columns, strict=True))
        if self.cached:
            return {name: _gather(column, places) for name, column in columns.items()}
        shape, flat = tf.shape(places), tf.reshape(places, [-1, 1])
        terms = self._side_terms({name: _gather(column, flat) for name, column in columns.items()})
        return {name: tf.reshape(term, [shape[0], shape[1], *term.shape[1:]]) for name, term in terms.items()}


def _variable(values: np.ndarray | tf.Tensor) -> tf.Variable:
    return tf.Variable(values, trainable=False)


def _stored(column: pa.Array) -> list[tf.Variable]:
    if pa.types.is_list(column.type):  # Padded, one long list would widen every row.
        return [_variable(np.append(column.values.to_numpy(), np.int32(-1))), _variable(column.offsets.to_numpy())]
    return [_variable(to_tensor(column))]


def _gather(column: list[tf.Variable], places: tf.Tensor) -> tf.Tensor:
    if len(column) == 1:
        return tf.gather_nd(column[0], places)  # Unlike `gather`, it does not hand a request's few rows to threads.
    values, offsets = column
    cells = tf.ragged.range(tf.gather_nd(offsets, places), tf.gather_nd(offsets, places + 1))
    return cells.with_values(tf.gather(values, cells.values))
