"""The user and item catalogues as they are now."""

import numpy as np
import pyarrow as pa

from ldri_tf.config import Config
from ldri_tf.data.catalogue import catalogue_files, keep_last, save_catalogue
from ldri_tf.data.entity_tables import open_table, read_catalogue
from ldri_tf.data.shapes.first_seen import FirstSeen
from ldri_tf.features.activity import text_keys
from ldri_tf.features.encoding import FeatureStore
from ldri_tf.features.schema import HASH, IDS, ITEM, TIME
from ldri_tf.io import files, stored


def read_tables(
    config: Config, store: FeatureStore, previous: FeatureStore, stamps: dict[str, list[str]]
) -> dict[str, list[str]]:
    """Store the catalogue of each side that has a table. One whose `stamps` still hold is not read. Returns the new."""
    found = {}
    for side in store.schema.catalogued:
        if table := open_table(config, side):
            found[side] = table.stamps()
            if found[side] != stamps.get(side):
                save_catalogue(store, side, read_catalogue(table, config, side, store.schema.fields).rows)
                continue
            for uri in filter(files.is_file, catalogue_files(previous, side)):
                files.link(uri, f"{store.folder}/{files.name(uri)}")
    return found


def describe_from_log(store: FeatureStore, trained: FeatureStore, side: str, rows: pa.Table, since: int) -> None:
    """For a side without a table: each id as its latest row has it. A row from before `since` replaces nothing."""
    known = stored.load(trained.catalogue_uri(side))
    rows = rows.sort_by([(TIME, "ascending"), (HASH, "ascending")])
    described, is_late = rows.select(known.column_names).cast(known.schema), rows[TIME].to_numpy() < since
    every = pa.concat_tables([described.filter(is_late), known, described.filter(~is_late)])
    stored.save(store.catalogue_uri(side), keep_last(every, IDS[side]).sort_by(IDS[side]))


def first_seen_now(trained: FeatureStore, rows: pa.Table) -> FirstSeen:
    """The training's first-seen times, and those of the items that only these rows have."""
    known = FirstSeen(**stored.load_arrays(trained.first_seen_uri))
    order = np.argsort(rows[TIME].to_numpy())
    keys = np.append(known.keys, text_keys(rows[ITEM])[order])
    keys, first = np.unique(keys, return_index=True)
    return FirstSeen(keys, np.append(known.released, rows[TIME].to_numpy()[order])[first])
