"""From cleaned clicks to labelled rows: each click, and then its candidates."""

from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa

from ldri_tf.data.catalogue import Catalogue
from ldri_tf.data.interactions import table_row
from ldri_tf.data.joining import Joiner
from ldri_tf.data.shapes.first_seen import with_intervals
from ldri_tf.data.shapes.live_items import HELD_OUT_GROUP, LiveItems, Sampler
from ldri_tf.features.activity import text_keys
from ldri_tf.features.intervals import Intervals
from ldri_tf.features.schema import HASH, INTERVAL, ITEM, ITEM_KEY, LABEL, OFFSET, RELEASED, REQUEST, TIME
from ldri_tf.io import stored
from ldri_tf.io.stored import one_array

CLICKS_AT_ONCE = 1 << 15


def first_rows(tables: Iterable[pa.Table]) -> pa.Table:
    """The first row with each `ITEM_KEY`, in order of key."""
    rows = pa.concat_tables(table.set_column(0, ITEM, table[ITEM].cast(pa.string())) for table in tables)
    return rows.take(np.unique(rows[ITEM_KEY].to_numpy(), return_index=True)[1]).combine_chunks()


class Candidates:
    """Adds candidates to clicks.

    Args:
        items: In order of `ITEM_KEY`, the columns in which a candidate differs from the click.
        catalogue: The item table, if there is one.
    """

    def __init__(self, items: pa.Table, live: LiveItems, intervals: Intervals, catalogue: Catalogue | None) -> None:
        self.items, self.intervals, self.catalogue = items, intervals, catalogue
        self._sampler, self._keys = Sampler(live), items[ITEM_KEY].to_numpy()

    def __call__(self, clicks: pa.Table, group: int, training: bool) -> pa.Table:
        item = np.searchsorted(self._keys, clicks[ITEM_KEY].to_numpy())
        draw = self._sampler.draw(item, clicks[TIME].to_numpy(), clicks[HASH].to_numpy(), group, training)
        columns = {name: one_array(clicks[name]).take(np.repeat(draw.clicks, group)) for name in clicks.column_names}
        drawn, positions = np.unique(draw.items.ravel(), return_inverse=True)
        items = self.items.take(drawn)
        columns |= {name: one_array(items[name]).take(positions) for name in items.column_names}
        columns[ITEM] = pa.DictionaryArray.from_arrays(positions.astype(np.int32), one_array(items[ITEM]))
        if self.catalogue is not None:
            columns[table_row("item")] = self.catalogue.find(columns[ITEM], columns[TIME].to_numpy())
        columns |= {LABEL: np.arange(draw.items.size) % group == 0, OFFSET: draw.offset.ravel()}
        return with_intervals(pa.table(columns), self.intervals)


def with_candidates(clicks: pa.Table, joiner: Joiner) -> Iterator[pa.Table]:
    """Joined clicks from outside a run's log, as held-out rows. Only their own clicks keep an item live."""
    config, schema = joiner.config, joiner.store.schema
    clicks = clicks.append_column(ITEM_KEY, [text_keys(clicks[ITEM])]).append_column(HASH, clicks[REQUEST])
    clicks = clicks.append_column(INTERVAL, clicks[TIME]).sort_by([(TIME, "ascending"), (HASH, "ascending")])
    columns = [*(field.name for field in schema.of_side("item")), RELEASED]
    known = stored.load(joiner.store.catalogue_uri("item"), columns)
    known = known.append_column(ITEM_KEY, [text_keys(known[ITEM])])
    items = first_rows([known, clicks.select(known.column_names).cast(known.schema)])
    numbers, time = np.searchsorted(items[ITEM_KEY].to_numpy(), clicks[ITEM_KEY].to_numpy()), clicks[TIME].to_numpy()
    live = LiveItems.create(items[RELEASED].to_numpy(), not config.items.first_seen, numbers, time, time > 0)
    candidates = Candidates(items, live, schema.intervals, None)
    for start in range(0, len(clicks), CLICKS_AT_ONCE):
        rows = candidates(clicks[start : start + CLICKS_AT_ONCE], HELD_OUT_GROUP, training=False)
        yield rows.set_column(rows.column_names.index(ITEM), ITEM, rows[ITEM].cast(pa.string()))
