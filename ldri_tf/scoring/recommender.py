"""Each user's best live items at one moment, by the functions of the `recommend` signature."""

import numpy as np
import pyarrow as pa

from ldri_tf.artifacts.run_folder import Trained
from ldri_tf.config import Config
from ldri_tf.export.live_items import exported_catalogue, live_catalogue
from ldri_tf.export.recommend import Recommend
from ldri_tf.export.signatures import Signatures
from ldri_tf.features.schema import ITEM, TIME, USER
from ldri_tf.io import files
from ldri_tf.legacy_keras import tf
from ldri_tf.models.storage import load_method
from ldri_tf.serving.tensors import to_arrays
from ldri_tf.threads import in_threads

_PAIRS_AT_ONCE = 1 << 14


class Recommender:
    """With the catalogue of the run's latest export, and activity as of `time`."""

    def __init__(self, trained: Trained, config: Config, time: int) -> None:
        store, self._time = trained.features, time
        is_exported = files.is_file(store.live_ids_uri)
        items = exported_catalogue(store, "item") if is_exported else live_catalogue(store, config, time)
        signatures = Signatures(load_method(trained), store, items, at_any_time=True)
        recommend = Recommend(signatures, store, items, config, time)
        names = [USER, *(field.name for field in store.schema.of_side("context"))]
        self.ids, self.specs = items[ITEM], {name: recommend.specs[name] for name in names}
        self._depends_on_time = bool(recommend.retriever or (config.export.max_age_days and not is_exported))
        # Users can share a batch only if they share their candidates.
        self.step = 1 if recommend.retriever else max(1, _PAIRS_AT_ONCE // len(items))
        specs = {name: tf.TensorSpec([None, *spec.shape[1:]], spec.dtype) for name, spec in self.specs.items()}
        inputs = specs | {TIME: tf.TensorSpec([1], tf.int64)}, tf.TensorSpec([], tf.int32)
        self._best = tf.function(recommend.best, autograph=False).get_concrete_function(*inputs)

    def holds_at(self, time: int) -> bool:
        return time == self._time or not self._depends_on_time

    def __call__(self, users: pa.Table, k: int, time: int) -> pa.Table:
        """The columns `USER`, `ITEM`, rank and score, for rows of user ids and any context."""
        inputs, moment = to_arrays(users, self.specs), tf.constant([time], tf.int64)

        def best(start: int) -> tuple[np.ndarray, ...]:
            some = {name: tf.constant(values[start : start + self.step]) for name, values in inputs.items()}
            rows, score = (found.numpy() for found in self._best(some | {TIME: moment}, tf.constant(k)))
            user, place = np.nonzero(rows)
            return start + user, rows[user, place] - 1, place.astype(np.int32) + 1, score[user, place]

        parts = in_threads(best, range(0, len(users), self.step))
        user, item, rank, score = map(np.concatenate, zip(*parts, strict=True))
        return pa.table({USER: users[USER].take(user), ITEM: self.ids.take(item), "rank": rank, "score": score})
