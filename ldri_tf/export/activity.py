"""The activity state inside the SavedModel, and the keys that a request's strings have in it."""

from collections.abc import Iterable, Mapping

import numpy as np
import pyarrow as pa

from ldri_tf.activity.keys import topic_keys
from ldri_tf.export.catalogues import extend, growing
from ldri_tf.export.kinds import GRAPH_KINDS, Categorical
from ldri_tf.export.raw_inputs import canonical
from ldri_tf.features.activity import HASH_KEY, KEY_RANGE, LIKED, ActivitySpec, text_keys
from ldri_tf.features.schema import ITEM, RELEASED, TIME, USER, Schema
from ldri_tf.io.stored import Arrays
from ldri_tf.io.tokens import SYNONYMS
from ldri_tf.legacy_keras import tf
from ldri_tf.models.activity.features import Layout, features_by_part
from ldri_tf.models.activity.rows import features_in_chunks, look_up_at
from ldri_tf.models.activity.state import ActivityState, Asked, History, variable_values

Described = tuple[tf.Tensor, tf.Tensor, tf.Tensor]
"""Items' keys, release times and topics."""
_USUAL_WAIT = 60
"""The seconds between recent items that come without times."""


def graph_keys(text: tf.Tensor) -> tf.Tensor:
    """`features.activity.text_keys`."""
    text = canonical(text)
    for first, *others in SYNONYMS:
        text = tf.where(tf.reduce_any(tf.equal(text[..., None], others), axis=-1), first, text)
    keys = tf.strings.to_hash_bucket_strong(text, KEY_RANGE, np.frombuffer(HASH_KEY.encode(), "<u8").tolist())
    return tf.where(tf.equal(text, ""), np.int64(0), keys)


class ServedActivity(tf.Module):
    """The state, with the key, release time and topics of each row of the item catalogue.

    Args:
        items: The catalogue, after its row for unknown ids.
    """

    def __init__(
        self, schema: Schema, spec: ActivitySpec, tables: Iterable[Arrays], is_latest: bool, items: pa.Table
    ) -> None:
        super().__init__()
        self._fields = schema.__getitem__
        self.state = ActivityState(spec, schema.intervals, variable_values(tables, is_latest))
        columns = text_keys(items[ITEM]), items[RELEASED].to_numpy(), topic_keys(spec, schema.fields, items)
        self.keys, self.released, self.topics = map(growing, columns)

    def add(self, inputs: Mapping[str, tf.Tensor]) -> None:
        """Describe more rows of the catalogue."""
        for column, values in zip((self.keys, self.released, self.topics), self._described(inputs), strict=True):
            extend(column, values)

    def of_rows(self, inputs: Mapping[str, tf.Tensor]) -> tf.Tensor:
        """The features of rows that bring all their item's values."""
        items = (values[:, None] for values in self._described(inputs))
        return features_in_chunks(self.state, Asked(graph_keys(inputs[USER]), inputs[TIME], *items))

    def _described(self, inputs: Mapping[str, tf.Tensor]) -> Described:
        """Items that come with their raw values."""
        spec, item = self.state.spec, graph_keys(inputs[ITEM])
        topics = [tf.zeros([tf.size(item), 0], tf.int64)]
        for name in spec.topics:
            field = self._fields(name)
            kind, slots = GRAPH_KINDS[field.kind], spec.slots.count(name)
            assert isinstance(kind, Categorical)
            keys = tf.ragged.map_flat_values(graph_keys, kind.tokens(field, inputs[name]))
            topics.append(
                keys.to_tensor(0, shape=[None, slots]) if isinstance(keys, tf.RaggedTensor) else keys[:, None]
            )
        return item, inputs[RELEASED], tf.cast(tf.concat(topics, axis=1), tf.int32)

    def of_candidates(self, user: tf.Tensor, time: tf.Tensor, items: Described, recent: History | None) -> Layout:
        return features_by_part(
            self.state, look_up_at(self.state, Asked(graph_keys(user), time, *items), recent=recent)
        )

    def describe(self, rows: tf.Tensor, ids: tf.Tensor | None = None) -> Described:
        """These rows [B, N] of the catalogue. Their `ids` give the keys of those that it lacks."""
        keys, released, topics = (tf.gather(column, rows) for column in (self.keys, self.released, self.topics))
        if ids is not None:
            unknown = tf.where(tf.equal(rows, 0))
            keys = tf.tensor_scatter_nd_update(keys, unknown, graph_keys(tf.gather_nd(ids, unknown)))
        return keys, released, topics

    def recent(self, user: tf.Tensor, now: tf.Tensor, ids: tf.Tensor, rows: tf.Tensor, times: tf.Tensor) -> History:
        """Those of the sent items, oldest first, that the state does not hold already. A time of 0 is unknown."""
        keys, released, topics = self.describe(rows, ids)
        item, state = tf.cast(keys, tf.int32), self.state
        stored = state.history("liked", state.liked_before(graph_keys(user), state.known_at(now)[1]), LIKED)
        is_stored = tf.reduce_any(tf.equal(item[:, :, None], stored.item[:, None]), axis=2)
        undated, sent = tf.equal(times, 0), tf.not_equal(keys, 0)
        back = tf.cumsum(tf.cast(sent, tf.int64), axis=1, reverse=True)
        time = tf.where(undated, now[:, None] - _USUAL_WAIT * back, times)
        is_new = tf.where(undated, ~is_stored, (time > stored.time[:, :1]) & (time < now[:, None]))
        age = tf.where(tf.equal(released, 0), -1.0, tf.cast(tf.maximum(time - released, 0), tf.float32))
        present = sent & is_new
        history = History(present, item, time, age, topics)
        return History(*(tf.reverse(values, [1]) for values in history))
