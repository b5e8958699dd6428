"""The SavedModel's two signatures. Both end in the method's own `score_terms`."""

import numpy as np
import pyarrow as pa

from ldri_tf.export.catalogues import Catalogue
from ldri_tf.export.kinds import Encoder, input_spec
from ldri_tf.export.raw_inputs import SecondsCheck, TensorOps, require, time_features
from ldri_tf.features.encoding import FeatureStore
from ldri_tf.features.schema import RELEASED, TIME, USER
from ldri_tf.io import stored
from ldri_tf.legacy_keras import tf
from ldri_tf.models.backbones.additive import add_terms
from ldri_tf.models.methods.base import Method, Scores
from ldri_tf.serving.tensors import CANDIDATES, DEFAULT, RANK, Spec

Inputs = dict[str, tf.Tensor]


class Signatures:
    """The functions to export, with `state`, which holds their variables and tables and no Keras object."""

    def __init__(self, method: Method, store: FeatureStore, items: pa.Table) -> None:
        self.method, self.schema = method, store.schema
        self.state = tf.Module()
        self.state.weights = list(method.variables)
        self.state.encoder = Encoder(store)
        self.state.users = Catalogue(method, store, "user", stored.load(store.catalogue_uri("user")))
        self.state.items = Catalogue(method, store, "item", items)
        released = stored.load(store.catalogue_uri("item"), [RELEASED])[RELEASED].to_numpy()
        logged = np.array([self.schema.first_time, self.schema.last_time])
        self._time_checks = {TIME: SecondsCheck(logged), RELEASED: SecondsCheck(np.append(released, logged))}
        text, seconds = Spec("string"), Spec("int64")
        context = {field.name: input_spec(field) for field in self.schema.of_side("context")}
        self.specs = {
            DEFAULT: {field.name: input_spec(field) for field in self.schema.fields}
            | {TIME: seconds, RELEASED: seconds},
            RANK: {USER: text, CANDIDATES: Spec("string", (-1, -1)), TIME: seconds} | context,
        }
        self.functions = {DEFAULT: self.serving_default, RANK: self.rank}

    def serving_default(self, inputs: Inputs) -> Scores:
        inputs = self._checked(inputs)
        features = {field.name: self.state.encoder(field, inputs[field.name]) for field in self.schema.fields}
        start = self.schema.intervals.release_position(inputs[RELEASED], TensorOps)
        return self.method.score(features | time_features(self.schema.intervals, inputs[TIME], start))

    def rank(self, inputs: Inputs) -> Scores:
        inputs, state = self._checked(inputs), self.state
        shares = [state.users.terms(tf.reshape(state.users.index.find(inputs[USER]), [-1, 1, 1]))]
        if context := self.schema.of_side("context"):
            features = {field.name: state.encoder(field, inputs[field.name]) for field in context}
            shares.append(
                {name: tf.expand_dims(t, 1) for name, t in self.method.side_terms(features, "context").items()}
            )
        shape = tf.shape(inputs[CANDIDATES])
        rows = state.items.index.find_many(tf.reshape(inputs[CANDIDATES], [-1]))
        places = tf.expand_dims(tf.reshape(rows, shape), 2)
        terms = state.items.terms(places)
        for name, term in add_terms(shares).items():
            wide = [shape[0], shape[1], *term.shape[2:]]
            terms[name] = terms[name] + term if name in terms else tf.broadcast_to(term, wide)
        flat = {name: tf.reshape(term, [-1, *term.shape[2:]]) for name, term in terms.items()}
        start = tf.gather_nd(state.items.starts, places)
        scores = self.method.score_terms(
            flat, time_features(self.schema.intervals, tf.expand_dims(inputs[TIME], 1), start)
        )
        return {name: tf.reshape(score, shape) for name, score in scores.items()}

    def _checked(self, inputs: Inputs) -> Inputs:
        """The inputs, behind checks of their times and lengths: TensorFlow would broadcast one of length 1."""
        lengths = tf.stack([tf.shape(x)[0] if x.shape.rank > 1 else tf.size(x) for x in inputs.values()])
        same = tf.equal(tf.reduce_min(lengths), tf.reduce_max(lengths))
        checks = [check(name, inputs[name]) for name, check in self._time_checks.items() if name in inputs]
        with tf.control_dependencies([require(same, "Every input must have the same number of rows."), *checks]):
            return dict(zip(inputs, tf.identity_n(list(inputs.values())), strict=True))
