"""The SavedModel's two signatures. Both end in the method's own `score_terms`."""

import numpy as np
import pyarrow as pa

from ldri_tf.activity.merging import latest
from ldri_tf.activity.timeline import Timeline
from ldri_tf.data.catalogue import blank_rows
from ldri_tf.export.activity import ServedActivity
from ldri_tf.export.catalogues import Catalogue
from ldri_tf.export.kinds import Encoder, input_spec
from ldri_tf.export.raw_inputs import SecondsCheck, require, time_features
from ldri_tf.features.encoding import FeatureStore
from ldri_tf.features.schema import ACTIVITY, RECENT_ITEMS, RECENT_TIMES, RELEASED, TIME, USER
from ldri_tf.io import stored
from ldri_tf.legacy_keras import tf
from ldri_tf.models.activity.state import History
from ldri_tf.models.backbones.additive import add_terms
from ldri_tf.models.methods.base import Method, Scores
from ldri_tf.models.tensor_ops import TensorOps
from ldri_tf.serving.tensors import CANDIDATES, DEFAULT, KNOWN, RANK, Spec

Inputs = dict[str, tf.Tensor]
MAX_RECENT_ITEMS = 1_000


class Signatures:
    """The functions to export, with `state`, which holds their variables and tables and no Keras object.

    Args:
        at_any_time: Whether activity is as of each request's time, in place of the log's end.
    """

    def __init__(self, method: Method, store: FeatureStore, items: pa.Table, at_any_time: bool = False) -> None:
        self.method, self.schema = method, store.schema
        self.state = tf.Module()
        self.state.weights = list(method.variables)
        self.state.encoder = Encoder(store)
        self.state.users = Catalogue(method, store, "user", stored.load(store.catalogue_uri("user")))
        self.state.items = Catalogue(method, store, "item", items)
        self.state.activity, activity = None, self.schema.active
        if activity:
            tables = Timeline(store).tables()
            rows = pa.concat_tables([blank_rows(items.schema, pa.array([""])), items])
            kept = tables if at_any_time else map(latest, tables)
            self.state.activity = ServedActivity(self.schema, activity, kept, not at_any_time, rows)

        released = stored.load(store.catalogue_uri("item"), [RELEASED])[RELEASED].to_numpy()
        logged = np.array([self.schema.first_time, self.schema.last_time])
        self._time_checks = dict.fromkeys([TIME, RECENT_TIMES], SecondsCheck(logged))
        self._time_checks[RELEASED] = SecondsCheck(np.append(released, logged))
        text, seconds = Spec("string"), Spec("int64")
        request = {USER: text, TIME: seconds} | {
            field.name: input_spec(field) for field in self.schema.of_side("context")
        }
        if activity and activity.recent:
            request |= {RECENT_ITEMS: Spec("string", (-1, -1)), RECENT_TIMES: Spec("int64", (-1, -1))}
        self.specs = {
            DEFAULT: {field.name: input_spec(field) for field in self.schema.fields}
            | {TIME: seconds, RELEASED: seconds},
            RANK: request | {CANDIDATES: Spec("string", (-1, -1))},
        }
        self.functions = {DEFAULT: self.serving_default, RANK: self.rank}

    def serving_default(self, inputs: Inputs) -> Scores:
        inputs, intervals = self._checked(inputs), self.schema.intervals
        features = {field.name: self.state.encoder(field, inputs[field.name]) for field in self.schema.fields}
        features |= time_features(intervals, inputs[TIME], intervals.release_position(inputs[RELEASED], TensorOps))
        if self.state.activity:
            features[ACTIVITY] = self.state.activity.of_rows(inputs)
        return self.method.score(features)

    def rank(self, inputs: Inputs) -> Scores:
        inputs = self._checked(inputs)
        rows = self._item_rows(inputs[CANDIDATES])
        return self._score_candidates(inputs, inputs[CANDIDATES], rows) | {KNOWN: rows > 0}

    def _item_rows(self, ids: tf.Tensor) -> tf.Tensor:
        return tf.reshape(self.state.items.index.find_many(tf.reshape(ids, [-1])), tf.shape(ids))

    def _score_candidates(self, inputs: Inputs, ids: tf.Tensor, rows: tf.Tensor) -> Scores:
        """The outputs [B, N] for the ids at these rows of the catalogue."""
        state, shape, places = self.state, tf.shape(rows), tf.expand_dims(rows, 2)
        shares = [state.users.terms(tf.reshape(state.users.index.find(inputs[USER]), [-1, 1, 1]))]
        if context := self.schema.of_side("context"):
            features = {field.name: state.encoder(field, inputs[field.name]) for field in context}
            shares.append(
                {name: tf.expand_dims(t, 1) for name, t in self.method.side_terms(features, "context").items()}
            )
        of_items, flat = state.items.terms(places), {}
        for name, term in add_terms([*shares, of_items]).items():
            term = term if name in of_items else tf.broadcast_to(term, [shape[0], shape[1], *term.shape[2:]])
            flat[name] = tf.reshape(term, [-1, *term.shape[2:]])

        starts = tf.gather_nd(state.items.starts, places)
        row_features = time_features(self.schema.intervals, tf.expand_dims(inputs[TIME], 1), starts)
        if state.activity:
            items, recent = state.activity.describe(ids, rows), self._recent(inputs)
            row_features[ACTIVITY] = state.activity.of_candidates(inputs[USER], inputs[TIME], items, recent)
        return {name: tf.reshape(score, shape) for name, score in self.method.score_terms(flat, row_features).items()}

    def _recent(self, inputs: Inputs) -> History | None:
        if RECENT_ITEMS not in inputs:
            return None
        ids, times = inputs[RECENT_ITEMS], inputs[RECENT_TIMES]
        fits = tf.equal(tf.shape(ids)[1], tf.shape(times)[1]) & (tf.shape(ids)[1] <= MAX_RECENT_ITEMS)
        message = f"{RECENT_ITEMS} and {RECENT_TIMES} must have one length, of at most {MAX_RECENT_ITEMS}."
        with tf.control_dependencies([require(fits, message)]):
            ids, times = tf.identity_n([ids, times])
        return self.state.activity.recent(inputs[USER], inputs[TIME], ids, self._item_rows(ids), times)

    def _checked(self, inputs: Inputs) -> Inputs:
        """The inputs, behind checks of their times and lengths: TensorFlow would broadcast one of length 1."""
        lengths = tf.stack([tf.shape(x)[0] if x.shape.rank > 1 else tf.size(x) for x in inputs.values()])
        same = tf.equal(tf.reduce_min(lengths), tf.reduce_max(lengths))
        checks = [check(name, inputs[name]) for name, check in self._time_checks.items() if name in inputs]
        with tf.control_dependencies([require(same, "Every input must have the same number of rows."), *checks]):
            return dict(zip(inputs, tf.identity_n(list(inputs.values())), strict=True))
