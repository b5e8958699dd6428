"""Which items of the catalogue an export holds, and which of those it may recommend."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ldri_tf.config import Config
from ldri_tf.data.catalogue import is_listed, open_live_items
from ldri_tf.errors import InputError
from ldri_tf.features.encoding import FeatureStore
from ldri_tf.features.intervals import DAY
from ldri_tf.features.schema import ITEM, RELEASED, USER
from ldri_tf.io import cells, stored


def live_catalogue(store: FeatureStore, config: Config, last_time: int) -> pa.Table:
    """The items that `export.live_items` and `export.max_age_days` leave."""
    items, settings = stored.load(store.catalogue_uri("item")), config.export
    if settings.live_items:
        listed = []
        for block in open_live_items(config).blocks():
            block.refuse_malformed()
            listed.append(cells.ids(block, config.id_column("item")))
        items = items.filter(pc.is_in(items[ITEM], pa.chunked_array(listed, pa.string())))
    if settings.max_age_days:
        released = items[RELEASED].to_numpy()
        items = items.filter((released == 0) | (released >= last_time - settings.max_age_days * DAY))
    if not len(items):
        raise InputError("`export.live_items` and `export.max_age_days` leave no item of the catalogue. Check them.")
    return items


def exported_catalogue(store: FeatureStore, side: str) -> pa.Table:
    """From an export's features: the users or items that it holds."""
    rows = stored.load(store.catalogue_uri(side))
    return rows if side == "user" else rows.filter(pc.is_in(rows[ITEM], stored.load(store.live_ids_uri)[ITEM]))


def save_live_ids(store: FeatureStore, items: pa.Table) -> dict[str, int]:
    """Returns how many users and live items their tables list."""
    stored.save(store.live_ids_uri, items.select([ITEM]))
    tables = {"item": items}
    if "user" in store.schema.catalogued:
        tables["user"] = stored.load(store.catalogue_uri("user"), [USER])
    return {side: int(np.sum(is_listed(store, side, table))) for side, table in tables.items()}
