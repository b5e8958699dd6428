"""The SavedModel's `serving_default` and `rank`. Both end in the method's own `score_terms`."""

from collections.abc import Callable

import numpy as np
import pyarrow as pa

from ldri_tf.activity.merging import latest
from ldri_tf.activity.timeline import Timeline
from ldri_tf.data.catalogue import blank_rows
from ldri_tf.export.activity import ServedActivity
from ldri_tf.export.catalogues import Catalogue, growing
from ldri_tf.export.kinds import Encoder, input_spec
from ldri_tf.export.raw_inputs import SecondsCheck, require, time_features
from ldri_tf.features.encoding import FeatureStore
from ldri_tf.features.schema import ACTIVITY, ITEM, LOGGED, RECENT_ITEMS, RECENT_TIMES, RELEASED, TIME, USER
from ldri_tf.io import stored
from ldri_tf.legacy_keras import tf
from ldri_tf.models.activity.state import History
from ldri_tf.models.backbones.additive import Terms, add_terms
from ldri_tf.models.methods.base import Method, Scores
from ldri_tf.models.tensor_ops import TensorOps
from ldri_tf.serving.tensors import CANDIDATES, DEFAULT, KNOWN, RANK, Spec

Inputs = dict[str, tf.Tensor]
Functions = dict[str, tuple[Callable[[Inputs], Inputs], dict[str, Spec]]]
"""By name, each with its inputs."""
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
        tables = {
            side: items if side == "item" else stored.load(store.catalogue_uri(side)) for side in self.schema.catalogued
        }
        self.state.catalogues = {side: Catalogue(method, store, side, table) for side, table in tables.items()}
        rows = pa.concat_tables([blank_rows(items.schema, pa.array([""])), items])
        self.state.ids = growing(rows[ITEM].to_numpy()) if self.schema.recommends else None
        self.state.starts = growing(self.schema.intervals.release_position(rows[RELEASED].to_numpy()))
        self.state.activity, activity = None, self.schema.active
        if self.schema.activity and (activity or self.schema.recommends):
            timeline = Timeline(store).tables()
            kept = timeline if at_any_time else map(latest, timeline)
            self.state.activity = ServedActivity(self.schema, self.schema.activity, kept, not at_any_time, rows)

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
        per_item = {CANDIDATES: text} | {field.name: input_spec(field) for field in self.schema.of_side("candidate")}
        self._fields = [field for field in self.schema.fields if not (field.is_id and self.schema.base_score)]
        self.specs = {
            DEFAULT: {field.name: input_spec(field) for field in self._fields} | {TIME: seconds, RELEASED: seconds},
            RANK: request | {name: Spec(spec.dtype, (-1, *spec.shape)) for name, spec in per_item.items()},
        }
        self.functions = {DEFAULT: self.serving_default, RANK: self.rank}

    def serving_default(self, inputs: Inputs) -> Scores:
        inputs, intervals = self.checked(inputs), self.schema.intervals
        features = {ITEM: tf.zeros_like(inputs[TIME], tf.int32)}  # Beside a base score, no id is sent.
        features |= {field.name: self.state.encoder(field, inputs[field.name]) for field in self._fields}
        features |= time_features(intervals, inputs[TIME], intervals.release_position(inputs[RELEASED], TensorOps))
        if self.schema.active:
            features[ACTIVITY] = self.state.activity.of_rows(inputs)
        return self.method.score(features)

    def rank(self, inputs: Inputs) -> Scores:
        inputs = self.checked(inputs)
        rows = self.item_rows(inputs[CANDIDATES])
        return self.score_candidates(inputs, rows, inputs[CANDIDATES]) | {KNOWN: rows > 0}

    def item_rows(self, ids: tf.Tensor) -> tf.Tensor:
        return tf.reshape(self.state.catalogues["item"].index.find_many(tf.reshape(ids, [-1])), tf.shape(ids))

    def score_candidates(self, inputs: Inputs, rows: tf.Tensor, ids: tf.Tensor | None = None) -> Scores:
        """The outputs [B, N] for these rows of the catalogue. Requests with one time may share their rows [1, N]."""
        state, places = self.state, tf.expand_dims(rows, 2)
        shape, shares = tf.stack([tf.size(inputs[USER]), tf.shape(rows)[1]]), []
        if users := state.catalogues.get("user"):
            shares.append(users.terms(tf.reshape(users.index.find(inputs[USER]), [-1, 1, 1])))
        shares += [self._sent_terms(inputs, side, shape) for side in LOGGED if self.schema.of_side(side)]
        terms = add_terms([*shares, state.catalogues["item"].terms(places)])
        flat = {name: _for_each_pair(term, shape) for name, term in terms.items()}
        starts = tf.broadcast_to(tf.gather_nd(state.starts, places), shape)
        row_features = time_features(self.schema.intervals, tf.expand_dims(inputs[TIME], 1), starts)
        if self.schema.active:
            items, recent = state.activity.describe(rows, ids), self._recent(inputs)
            row_features[ACTIVITY] = state.activity.of_candidates(inputs[USER], inputs[TIME], items, recent)
        return {name: tf.reshape(score, shape) for name, score in self.method.score_terms(flat, row_features).items()}

    def _sent_terms(self, inputs: Inputs, side: str, shape: tf.Tensor) -> Terms:
        """The share of the context, as [B, 1, ...], or of the per-item features, as [B, N, ...]."""
        features = {}
        for field in self.schema.of_side(side):
            values = inputs[field.name]
            if side == "candidate":
                fits = tf.equal(tf.shape(values)[1], shape[1])
                with tf.control_dependencies(
                    [require(fits, f"{field.name} must have a value for each of {CANDIDATES}.")]
                ):
                    values = tf.reshape(values, [-1, *values.shape[2:]])
            features[field.name] = self.state.encoder(field, values)
        width = shape[1] if side == "candidate" else 1
        terms = self.method.side_terms(features, side)
        return {name: tf.reshape(term, [shape[0], width, *term.shape[1:]]) for name, term in terms.items()}

    def _recent(self, inputs: Inputs) -> History | None:
        if RECENT_ITEMS not in inputs:
            return None
        ids, times = inputs[RECENT_ITEMS], inputs[RECENT_TIMES]
        fits = tf.equal(tf.shape(ids)[1], tf.shape(times)[1]) & (tf.shape(ids)[1] <= MAX_RECENT_ITEMS)
        message = f"{RECENT_ITEMS} and {RECENT_TIMES} must have one length, of at most {MAX_RECENT_ITEMS}."
        with tf.control_dependencies([require(fits, message)]):
            ids, times = tf.identity_n([ids, times])
        return self.state.activity.recent(inputs[USER], inputs[TIME], ids, self.item_rows(ids), times)

    def checked(self, inputs: Inputs) -> Inputs:
        """The inputs, behind checks of their times and lengths: TensorFlow would broadcast one of length 1."""
        lengths = tf.stack([tf.shape(x)[0] if x.shape.rank > 1 else tf.size(x) for x in inputs.values()])
        same = tf.equal(tf.reduce_min(lengths), tf.reduce_max(lengths))
        checks = [check(name, inputs[name]) for name, check in self._time_checks.items() if name in inputs]
        with tf.control_dependencies([require(same, "Every input must have the same number of rows."), *checks]):
            return dict(zip(inputs, tf.identity_n(list(inputs.values())), strict=True))


def _for_each_pair(term: tf.Tensor, shape: tf.Tensor) -> tf.Tensor:
    """[B or 1, N or 1, ...] as [B * N, ...]."""
    inner = term.shape[2:]
    return tf.reshape(tf.broadcast_to(term, tf.concat([shape, inner], 0) if inner else shape), [-1, *inner])
