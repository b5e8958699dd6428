"""The `recommend` signature: the best live items that a user has not liked yet."""

import numpy as np
import pyarrow as pa

from ldri_tf.activity.timeline import Timeline
from ldri_tf.config import Config
from ldri_tf.export.activity import graph_keys
from ldri_tf.export.raw_inputs import require
from ldri_tf.export.shortlist import Shortlist, fit_retriever, shortlist_values
from ldri_tf.export.signatures import Inputs, Signatures
from ldri_tf.features.encoding import FeatureStore
from ldri_tf.features.schema import RECENT_ITEMS, TIME, USER
from ldri_tf.io import files, stored
from ldri_tf.legacy_keras import tf
from ldri_tf.serving.tensors import CANDIDATES, LENGTH, MAX_K, MAX_RECOMMENDED_USERS, RANK, Spec


class Recommend:
    """Adds its shortlist to the state of `signatures`.

    Args:
        items: Those of `signatures`.
        time: When trending is measured.
    """

    def __init__(self, signatures: Signatures, store: FeatureStore, items: pa.Table, config: Config, time: int) -> None:
        self.signatures, self.state, self.retriever = signatures, signatures.state, {}
        if files.is_file(store.retriever_uri):
            self.retriever = stored.load_arrays(store.retriever_uri)
        elif len(items) > config.export.max_scored and not files.is_file(store.live_ids_uri):
            self.retriever = fit_retriever(store, items, config.training.seed)
        rows, tally = np.arange(1, len(items) + 1), Timeline(store).load("items")
        values = shortlist_values(store, items, rows, tally, time, self.retriever)
        self.state.shortlist = Shortlist(values, self.retriever, config.export.max_scored)
        self.specs = {name: spec for name, spec in signatures.specs[RANK].items() if name != CANDIDATES}
        self.specs[LENGTH] = Spec("int64")

    def __call__(self, inputs: Inputs) -> Inputs:
        """One request at a time, as each has its own live items. Shorter lists are padded."""
        inputs = self.signatures.checked(inputs)
        count, k = tf.size(inputs[USER]), inputs[LENGTH]
        message = f"{LENGTH} must be from 1 to {MAX_K}, for 1 to {MAX_RECOMMENDED_USERS} users at a time."
        fits = tf.reduce_all((k >= 1) & (k <= MAX_K)) & (count >= 1) & (count <= MAX_RECOMMENDED_USERS)
        with tf.control_dependencies([require(fits, message)]):
            k = tf.cast(k, tf.int32)
        width = tf.reduce_max(k)

        def add(n: tf.Tensor, *lists: tf.Tensor) -> list[tf.Tensor]:
            found = self.best({name: values[n : n + 1] for name, values in inputs.items()}, k[n])
            padded = (tf.pad(part, [(0, 0), (0, width - tf.shape(part)[1])]) for part in found)
            return [n + 1, *(tf.concat(parts, axis=0) for parts in zip(lists, padded, strict=True))]

        empty = [0, tf.zeros([0, width], tf.int32), tf.zeros([0, width])]
        shapes = [tf.TensorShape(shape) for shape in ([], [None, None], [None, None])]
        _, rows, score = tf.while_loop(lambda n, *_: n < count, add, empty, shapes, parallel_iterations=1)
        return {CANDIDATES: tf.gather(self.state.ids, rows), "score": score}

    def best(self, inputs: Inputs, k: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """The catalogue's rows [R, up to k] and their scores, both 0 for none. The users share one time [1]."""
        activity, users = self.state.activity, graph_keys(inputs[USER])
        rows = self.state.shortlist(users[0], inputs[TIME][0])
        score = self.signatures.score_candidates(inputs, rows[None])["score"]
        is_liked = activity.state.has_liked(users, inputs[TIME] + 1, tf.gather(activity.keys, rows)[None])
        if RECENT_ITEMS in inputs:
            recent = self.signatures.item_rows(inputs[RECENT_ITEMS])
            is_liked |= tf.reduce_any(tf.equal(rows[None, None], recent[:, :, None]), axis=1)
        best, places = tf.math.top_k(tf.where(is_liked, -1.0, score), tf.minimum(k, tf.size(rows)))
        return tf.where(best < 0, 0, tf.gather(rows, places)), tf.maximum(best, 0)
