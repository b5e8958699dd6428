"""The next export, as a function of the one that the training wrote and of all that has come since.

So a chain of refreshes gives what one would. The previous refresh only saves reading its rows again.
"""

from datetime import UTC, datetime
from typing import NamedTuple

import pyarrow as pa

from ldri_tf.activity.building import Events, build_timeline, time_order
from ldri_tf.activity.keys import topic_keys
from ldri_tf.activity.merging import latest, merged
from ldri_tf.activity.tallies import table_name
from ldri_tf.activity.timeline import Timeline
from ldri_tf.artifacts import versions
from ldri_tf.artifacts.run_folder import Bookmarks
from ldri_tf.artifacts.versions import ExportMetadata
from ldri_tf.config import Config
from ldri_tf.data.catalogue import Catalogue, catalogue_files, stored_catalogue
from ldri_tf.data.interactions import Cleaner
from ldri_tf.data.shapes.first_seen import FirstSeen
from ldri_tf.export.live_items import exported_catalogue, live_catalogue, save_live_ids
from ldri_tf.features.activity import text_keys
from ldri_tf.features.encoding import FeatureStore
from ldri_tf.features.schema import ENTITIES, HASH, ITEM, LABEL, RELEASED, TIME, USER
from ldri_tf.io import files, stored
from ldri_tf.refreshing import tables
from ldri_tf.refreshing.rows import CONTEXT, RowReader, without_strays

_NEW_ROWS = f"{versions.EXTRA}/new-rows.parquet"


class Written(NamedTuple):
    is_changed: bool
    """If not, the folder is not an export."""
    rows: int
    """Since the previous refresh."""
    rejects: pa.Table


def write_refresh(folder: str, original: str, previous: str, config: Config, metadata: ExportMetadata) -> Written:
    """Fill a folder with a refresh of the export in `original`.

    Args:
        previous: Its latest refresh, or itself.
    """
    store, trained, before = (versions.features(export) for export in (folder, original, previous))
    trained.copy_to(store.folder, "retriever")
    bookmarks = Bookmarks.model_validate(files.read_json(f"{previous}/{versions.BOOKMARKS}"))
    stamps = tables.read_tables(config, store, before, bookmarks.tables)
    catalogues = {side: stored_catalogue(config, store, side) for side in stamps}
    earlier = stored.load(f"{previous}/{_NEW_ROWS}") if previous != original else None
    reader = RowReader(Cleaner(config, store.schema.fields, catalogues), trained, metadata.logged)
    new = reader(earlier, bookmarks.log)

    rows = without_strays(new.rows, config, metadata.logged)
    last_time = int(rows[TIME].to_numpy().max(initial=metadata.logged.last_time))
    for side in set(store.schema.catalogued) - set(catalogues):
        tables.describe_from_log(store, trained, side, rows, metadata.logged.last_time)
    first_seen = tables.first_seen_now(trained, rows) if config.items.first_seen else None
    if first_seen:
        first_seen.fill_catalogue(store)
    items = live_catalogue(store, config, last_time)
    update = {"listed": save_live_ids(store, items), "live_items": len(items), "new_rows": len(rows)}
    added = len(rows) - (versions.metadata(previous) or metadata).new_rows
    if not added and new.rows.equals(earlier or new.rows[:0]) and _same_catalogues(store, before):
        return Written(False, 0, new.rejects)

    _edit(folder, original, items, _events(rows, store, catalogues.get("item"), first_seen), last_time)
    stored.save(f"{folder}/{_NEW_ROWS}", new.rows)
    files.write_json(f"{folder}/{versions.BOOKMARKS}", Bookmarks(log=new.bookmarks, tables=stamps).model_dump())
    for path in {versions.GRAPH, versions.WARM_UP, versions.CURVES, *versions.EXAMPLES.values()} & {
        *files.walk(original)
    }:
        files.link(f"{original}/{path}", f"{folder}/{path}")
    refreshed = datetime.now(UTC).isoformat(timespec="microseconds")
    metadata.model_copy(update=update | {"refreshed": refreshed}).save(folder)
    return Written(True, added, new.rejects)


def _same_catalogues(store: FeatureStore, other: FeatureStore) -> bool:
    def contents(of: FeatureStore) -> list[bytes]:
        uris = [of.live_ids_uri, *(uri for side in ENTITIES for uri in catalogue_files(of, side))]
        return [files.read_bytes(uri) for uri in uris if files.is_file(uri)]

    return contents(store) == contents(other)


def _events(rows: pa.Table, store: FeatureStore, items: Catalogue | None, first_seen: FirstSeen | None) -> Events:
    """Rows are joined only now, so an item that reaches its table after its first rows is known in all of them."""
    schema, spec = store.schema, store.schema.activity
    assert spec is not None
    rows = rows if spec.enabled else rows.filter(rows[LABEL])
    rows = rows.take(time_order(rows[TIME].to_numpy(), rows[HASH].to_numpy())) if len(rows) else rows
    time, item = rows[TIME].to_numpy(), text_keys(rows[ITEM])
    if items is not None:
        positions = items.find(rows[ITEM], time)
        for name in [RELEASED, *spec.topics]:
            rows = rows.append_column(name, items.values(name, positions))
    released = first_seen.of(item) if first_seen else rows[RELEASED].to_numpy()
    label, context = rows[LABEL].to_numpy(), rows[CONTEXT].to_numpy()
    return Events(text_keys(rows[USER]), item, time, released, label, topic_keys(spec, schema.fields, rows), context)


def _edit(folder: str, original: str, items: pa.Table, events: Events, last_time: int) -> None:
    """Write the variables."""
    from ldri_tf.export.shortlist import shortlist_values
    from ldri_tf.refreshing.editing import Editor

    store, trained, editor = versions.features(folder), versions.features(original), Editor(original)
    spec, intervals = store.schema.activity, store.schema.intervals
    assert spec is not None
    if "user" in store.schema.catalogued:
        editor.set_catalogue("user", exported_catalogue(trained, "user"), exported_catalogue(store, "user"))
    item_rows = editor.set_catalogue("item", exported_catalogue(trained, "item"), items)

    if len(events.time) and files.is_file(trained.totals_uri):
        totals = stored.load_arrays(trained.totals_uri)
        for added in build_timeline(events, spec, intervals, totals, editor.activity("liked")):
            Timeline(store).save_added(added)
            editor.set_activity(latest(merged(editor.activity(table_name(added)), added, spec)))
    if store.schema.recommends:
        retriever = stored.load_arrays(store.retriever_uri, ["items"]) if files.is_file(store.retriever_uri) else {}
        editor.assign(shortlist_values(store, items, item_rows, editor.activity("items"), last_time + 1, retriever))
    editor.save(folder)
