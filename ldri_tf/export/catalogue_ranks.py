"""Where a model puts held-out positives among all the items that were live, through the `rank` signature."""

import numpy as np
import pandas as pd
import pyarrow as pa

from ldri_tf.artifacts.run_folder import Prepared
from ldri_tf.config import Config
from ldri_tf.evaluation.positives import catalogue_ranks, describe_positives
from ldri_tf.export.live_items import live_catalogue
from ldri_tf.export.signatures import Signatures
from ldri_tf.features.encoding import FeatureStore
from ldri_tf.features.schema import INTERVAL, ITEM, LABEL, PROPENSITY, RELEASED, TIME, USER
from ldri_tf.io import stored
from ldri_tf.io.lookup import Lookup, hash_text
from ldri_tf.legacy_keras import tf
from ldri_tf.models.methods.base import Method
from ldri_tf.serving.tensors import CANDIDATES, RANK, to_arrays

_ITEMS_AT_ONCE = 20_000


def rank_positives(method: Method, store: FeatureStore, prepared: Prepared, split: str, config: Config) -> pd.DataFrame:
    """The positives of `evaluation.catalogue_users` users, each ranked at its own time and in its own context."""
    intervals, items = store.schema.intervals, live_catalogue(store, config, prepared.splits[split].last_time)
    shards = (stored.load(prepared.rows_uri(shard)) for shard in prepared.splits[split].shards)
    rows = pa.concat_tables(shard.filter(shard[LABEL]) for shard in shards)
    hashes, place = hash_text(rows[USER]), Lookup(items[ITEM]).find(rows[ITEM])
    chosen = np.isin(hashes, np.unique(hashes)[: config.evaluation.catalogue_users]) & (place >= 0)
    rows, place = rows.filter(chosen), place[chosen]
    signatures = Signatures(method, store, items, at_any_time=True)
    rank = tf.function(signatures.rank, autograph=False, reduce_retracing=True)
    requests = to_arrays(rows, {name: spec for name, spec in signatures.specs[RANK].items() if name != CANDIDATES})
    ids, released = items[ITEM].to_numpy(), intervals.age_axis(items[RELEASED].to_numpy())
    chunks = [tf.constant(ids[None, start : start + _ITEMS_AT_ONCE]) for start in range(0, len(ids), _ITEMS_AT_ONCE)]

    def score(row: int) -> np.ndarray:
        request = {name: tf.constant(values[row : row + 1]) for name, values in requests.items()}
        scores = np.concatenate([rank(request | {CANDIDATES: chunk})["score"][0] for chunk in chunks])
        later = released > intervals.age_axis(requests[TIME][row])
        later[place[row]] = False
        return np.where(later, np.nan, scores)

    ranks = catalogue_ranks(lambda some: np.stack([score(row) for row in some]), np.arange(len(rows)), place, len(ids))
    interval = rows[INTERVAL].to_numpy()
    columns = {
        "user": rows[USER],
        "item": rows[ITEM],
        "release_interval": pa.array(interval, mask=interval == intervals.count),
    }
    columns |= {"propensity": rows[PROPENSITY]} if PROPENSITY in rows.column_names else {}
    return describe_positives(pa.table(columns), np.arange(len(rows)), ranks)
