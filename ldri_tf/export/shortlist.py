"""The items that `recommend` scores: all that are live or, of too many, the new, the trending and the retrieved."""

import numpy as np
import pandas as pd
import pyarrow as pa

from ldri_tf.activity.tallies import Entries, Tally
from ldri_tf.activity.timeline import Timeline
from ldri_tf.data.catalogue import is_listed
from ldri_tf.export.catalogues import growing
from ldri_tf.features.activity import text_keys
from ldri_tf.features.encoding import FeatureStore
from ldri_tf.features.schema import ITEM, RELEASED
from ldri_tf.io.stored import Arrays
from ldri_tf.legacy_keras import tf
from ldri_tf.models.tensor_ops import search_sorted

FROM_EACH = 2_000
"""How many candidates each of the three sources gives."""
_RETRIEVER_SIZE, _RETRIEVER_EPOCHS, _RETRIEVER_PAIRS = 32, 20, 1_000_000


def fit_retriever(store: FeatureStore, items: pa.Table, seed: int) -> Arrays:
    """BPR's vectors, from the latest positives on these items. The last of `queries` is for an unknown user."""
    from ldri_tf.training.retrieval import Retriever

    liked = Timeline(store).load("liked")
    entries, item = Entries.of(liked, "liked"), liked["liked/item"]
    is_live = np.isin(item, text_keys(items[ITEM]).astype(np.int32))
    kept = np.flatnonzero(is_live if is_live.any() else ~is_live)
    kept = np.sort(kept[np.argsort(entries.time[kept], kind="stable")[-_RETRIEVER_PAIRS:]])
    sizes = {"size": _RETRIEVER_SIZE, "epochs": _RETRIEVER_EPOCHS, "seed": seed}
    retriever = Retriever(entries.keys[entries.place[kept]], item[kept], "bpr", **sizes)
    queries = retriever.model.queries(tf.range(len(retriever.users))).numpy()
    return {
        "users": np.append(retriever.users, np.iinfo(np.int64).max),  # Sorted, as the entries are.
        "queries": np.vstack([queries, queries.mean(axis=0)]),
        "items": retriever.items.to_numpy(),
        "vectors": retriever.model.candidates().numpy(),
    }


def shortlist_values(
    store: FeatureStore, items: pa.Table, rows: np.ndarray, tally: Arrays, time: int, retriever: Arrays
) -> Arrays:
    """The variables of `Shortlist` that depend on the catalogue, by their names in the SavedModel.

    Args:
        rows: Each of the items' rows in the SavedModel's catalogue.
        tally: The timeline's `items` table, in which trending is measured at `time`.
    """
    spec, released = store.schema.activity, items[RELEASED].to_numpy()
    assert spec is not None
    listed = np.flatnonzero(is_listed(store, "item", items))
    order = listed[np.argsort(released[listed], kind="stable")]
    rows, keys = rows[order].astype(np.int32), text_keys(items[ITEM])[order]
    values = {"rows": rows, "released": released[order]}
    if retriever:
        sums = Tally(Entries.of(tally, "items"), tally["items/sums"]).at(
            keys, np.full(len(keys), time), spec.half_lives
        )
        rates = sums[:, 0] @ (1 / np.array(spec.half_lives))
        values["trending"] = np.argsort(-rates, kind="stable")[:FROM_EACH].astype(np.int32)
        places = pd.Series(np.arange(len(keys)), keys.astype(np.int32)).groupby(level=0).first()
        values["retrievable"] = places.reindex(retriever["items"], fill_value=np.iinfo(np.int32).max).to_numpy(np.int32)
    return {f"shortlist/{name}": array for name, array in values.items()}


class Shortlist(tf.Module):
    """`rows` are the live items' in order of release. `trending` and `retrievable` are places among those.

    Args:
        retriever: From `fit_retriever`. Without one, every live item is scored.
    """

    def __init__(self, values: Arrays, retriever: Arrays, max_scored: int) -> None:
        super().__init__()
        self.arrays = {name.removeprefix("shortlist/"): growing(array, name) for name, array in values.items()}
        self.retriever = {name: tf.Variable(array, trainable=False) for name, array in retriever.items()}
        self.max_scored = max_scored

    def __call__(self, user_key: tf.Tensor, time: tf.Tensor) -> tf.Tensor:
        """The catalogue's rows [N] to score for one user, none of them released after `time`."""
        rows, count = self.arrays["rows"].value(), search_sorted(self.arrays["released"], time, "right")
        if not self.retriever:
            return rows[:count]
        return tf.cond(
            count <= self.max_scored, lambda: rows[:count], lambda: tf.gather(rows, self._chosen(user_key, count))
        )

    def _chosen(self, user_key: tf.Tensor, count: tf.Tensor) -> tf.Tensor:
        users, retrievable = self.retriever["users"].value(), self.arrays["retrievable"].value()
        place = search_sorted(users, user_key)
        query = tf.gather(
            self.retriever["queries"], tf.where(tf.equal(tf.gather(users, place), user_key), place, users.shape[0] - 1)
        )
        affinity = tf.where(retrievable < count, tf.linalg.matvec(self.retriever["vectors"], query), -np.inf)
        best = tf.math.top_k(affinity, tf.minimum(FROM_EACH, tf.size(affinity)), sorted=False).indices
        newest = tf.range(tf.maximum(count - FROM_EACH, 0), count)
        places = tf.unique(tf.concat([newest, self.arrays["trending"], tf.gather(retrievable, best)], axis=0)).y
        return tf.boolean_mask(places, places < count)
