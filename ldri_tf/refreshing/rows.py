"""The log's rows that a training did not have: each once, however often and however late its file arrives."""

import time
from collections import Counter
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ldri_tf.activity.keys import context_keys, row_keys
from ldri_tf.config import Config
from ldri_tf.data import validation
from ldri_tf.data.interactions import Cleaner, open_log
from ldri_tf.data.rejects import REJECTS, count_hours, day_range, first_rejects
from ldri_tf.data.splits import SplitFiles
from ldri_tf.features.encoding import FeatureStore
from ldri_tf.features.intervals import DAY, HOUR
from ldri_tf.features.kinds import kind_of
from ldri_tf.features.schema import ENTITIES, HASH, LABEL, RELEASED, TIME
from ldri_tf.io import files, stored
from ldri_tf.io.bookmarks import Bookmark, Unread
from ldri_tf.threads import in_threads

CONTEXT, _KEY = "@context", "@row_key"
_UNFINISHED = "@unfinished"
"""For a row from a line without a line end: its file."""
_FEW_REJECTS = 5
"""Fewer stop no refresh, though they may be most of a minute's rows."""


class NewRows(NamedTuple):
    rows: pa.Table
    """All since the training, with the columns that the log itself gives."""
    rejects: pa.Table
    bookmarks: dict[str, Bookmark]


class RowReader:
    """Reads on from bookmarks.

    Args:
        trained: The features of the export that the training wrote.
        logged: The first and last times, and the number, of the rows that it had.
    """

    def __init__(self, cleaner: Cleaner, trained: FeatureStore, logged: SplitFiles) -> None:
        self.cleaner, self.logged = cleaner, logged
        self.is_active, self.fields = bool(trained.schema.active), trained.schema.fields
        has_keys = files.is_file(trained.row_keys_uri)  # An export that counts nothing has none.
        self.known = stored.map_array(trained.row_keys_uri) if has_keys else np.zeros(1, np.uint64)
        kept = {field.name: kind_of(field).raw_type for field in cleaner.fields if field.side in ENTITIES}
        kept |= {} if "item" in cleaner.catalogues else {RELEASED: pa.int64()}
        self.schema = pa.schema(
            kept
            | {TIME: pa.int64(), LABEL: pa.bool_(), HASH: pa.uint64()}
            | {CONTEXT: pa.int32(), _KEY: pa.uint64(), _UNFINISHED: pa.string()}
        )

    def __call__(self, earlier: pa.Table | None, bookmarks: dict[str, Bookmark]) -> NewRows:
        config, earlier = self.cleaner.config, earlier or self.schema.empty_table()
        log, parts, rejects, now = open_log(config), [], [REJECTS.empty_table()], {}
        counts = Counter[str]()
        for source in log.sources:
            if (bookmark := bookmarks.get(source.uri)) and bookmark.stamp == source.stamp:
                now[source.uri] = bookmark
                continue
            unread = Unread(log, source, bookmark)
            now |= {source.uri: unread.bookmark} if source.uri else {}
            if unread.continues:  # Its unfinished line is read again.
                earlier = earlier.filter(pc.not_equal(earlier[_UNFINISHED], source.uri))
            for cleaned in in_threads(self.cleaner, ([block] for block in unread.blocks())):
                parts.append(self._new(cleaned.rows, ""))
                rejects.append(cleaned.rejects)
                counts += cleaned.counts
            parts += [self._new(self.cleaner([block]).rows, source.uri) for block in unread.last_line()]
        if counts["rejected"] >= _FEW_REJECTS:
            validation.check_rejects(config, log.name, counts, first_rejects(pa.concat_tables(rejects)))
        rows = pa.concat_tables([earlier, *parts]).sort_by(_UNFINISHED)
        return NewRows(
            rows.take(np.unique(rows[_KEY].to_numpy(), return_index=True)[1]), pa.concat_tables(rejects), now
        )

    def _new(self, rows: pa.Table, unfinished: str) -> pa.Table:
        label, time = rows[LABEL].to_numpy(), rows[TIME].to_numpy()
        context = context_keys(rows, self.fields if self.is_active else [])
        keys = row_keys(rows[HASH].to_numpy(), label, context)
        is_new = self.known[np.searchsorted(self.known, keys).clip(max=len(self.known) - 1)] != keys
        if not self.is_active:  # Its training kept only the positives' keys.
            is_new &= label | (time > self.logged.last_time)
        added = {CONTEXT: context, _KEY: keys, _UNFINISHED: pa.repeat(unfinished, len(rows))}
        columns = [added[name] if name in added else rows[name] for name in self.schema.names]
        return pa.table(columns, self.schema.names).filter(is_new).cast(self.schema)


def without_strays(rows: pa.Table, config: Config, logged: SplitFiles) -> pa.Table:
    """A row from a wrong clock would make all the others look old. One from the future waits for its time."""
    seconds, days = rows[TIME].to_numpy(), range(logged.first_time // DAY, logged.last_time // DAY + 1)
    usual = Counter({day * DAY // HOUR: logged.rows // len(days) + 1 for day in days})
    is_kept = day_range(config, usual + count_hours(seconds)).holds(seconds)
    if logged.last_time < (soon := time.time() + HOUR):
        is_kept &= seconds < soon
    return rows.filter(is_kept)
