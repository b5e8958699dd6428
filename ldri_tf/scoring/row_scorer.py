"""Scores for raw rows, with each distinct user's and item's share computed once."""

import functools

import numpy as np

from ldri_tf.activity.keys import field_keys
from ldri_tf.data.joining import Column
from ldri_tf.features.activity import text_keys
from ldri_tf.features.encoding import FeatureStore
from ldri_tf.features.schema import DAY_NUMBER, IDS, INTERVAL, KEYS, OUTPUTS, RELEASED, TIME, TOPICS, Schema
from ldri_tf.legacy_keras import tf
from ldri_tf.models.activity.rows import load_state, with_activity
from ldri_tf.models.backbones.additive import Terms, add_terms
from ldri_tf.models.batches import ROWS_AT_ONCE, Features, field_spec, terms_in_chunks
from ldri_tf.models.methods.base import Method, Scores


class RowScorer:
    """The two steps of `Method.score`, as `rank` takes them."""

    def __init__(self, method: Method, store: FeatureStore) -> None:
        self.method, self.store = method, store
        self._side_terms = {
            side: tf.function(
                functools.partial(method.side_terms, side=side),
                input_signature=[{field.name: field_spec(field) for field in store.schema.of_side(side)}],
                autograph=False,
            )
            for side in method.sides
        }
        self._state = load_state(store)
        self._finish: tf.types.experimental.ConcreteFunction | None = None

    def __call__(self, columns: dict[str, Column], time: np.ndarray, interval: np.ndarray) -> list[np.ndarray]:
        """The `OUTPUTS`."""
        sides = self.method.sides
        shares, places = zip(*(self._shares(side, columns, len(time)) for side in sides), strict=True)
        indexes = {
            INTERVAL: interval,
            DAY_NUMBER: self.store.schema.intervals.day(time),
            **dict(zip(sides, places, strict=True)),
        }
        rows = {name: values.astype(np.int32) for name, values in indexes.items()}
        if self._state:
            rows |= activity_keys(self.store.schema, columns)
        if self._finish is None:
            specs = tf.nest.map_structure(lambda x: tf.TensorSpec([None, *x.shape[1:]], x.dtype), (shares, rows))
            self._finish = tf.function(self._score, autograph=False).get_concrete_function(*specs)
        parts = [
            self._finish(shares, {name: tf.constant(values[at : at + ROWS_AT_ONCE]) for name, values in rows.items()})
            for at in range(0, len(time), ROWS_AT_ONCE)
        ]
        return [np.concatenate([part[name] for part in parts]) for name in OUTPUTS]

    def _shares(self, side: str, columns: dict[str, Column], count: int) -> tuple[Terms, np.ndarray]:
        """The side's terms for each distinct set of its values, and each row's place among those."""
        own = [(field, columns[field.name]) for field in self.store.schema.of_side(side)]
        encoded = {field.name: self.store.encode_values(field, column.values) for field, column in own}
        places = own[0][1].rows
        if places is None or any(column.rows is not places for _, column in own):
            encoded, places = {f.name: column.expand(encoded[f.name]) for f, column in own}, np.arange(count)
        return terms_in_chunks(self._side_terms[side], encoded), places

    def _score(self, shares: tuple[Terms, ...], rows: Features) -> Scores:
        terms = add_terms(
            {name: tf.gather_nd(term, rows[side][:, None]) for name, term in share.items()}
            for side, share in zip(self.method.sides, shares, strict=True)
        )
        return self.method.score_terms(terms, with_activity(self._state, rows))


def activity_keys(schema: Schema, columns: dict[str, Column]) -> dict[str, np.ndarray]:
    """The arrays of `activity_spec`."""

    def spread(column: Column, keys: np.ndarray) -> np.ndarray:
        return keys if column.rows is None else keys[column.rows]

    arrays = {name: columns[name].expand().to_numpy() for name in (TIME, RELEASED)}
    arrays |= {KEYS[side]: spread(columns[name], text_keys(columns[name].values)) for side, name in IDS.items()}
    if schema.active and schema.active.slots:
        fields = [(schema[name], columns[name]) for name in schema.active.topics]
        arrays[TOPICS] = np.hstack(
            [spread(column, field_keys(schema.active, field, column.values)) for field, column in fields]
        )
    return arrays
