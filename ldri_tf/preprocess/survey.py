"""Between the passes: what needs the whole log in order of time. One worker holds some 60 bytes for each row."""

import numpy as np
import pyarrow as pa

from ldri_tf.activity.building import Events, build_timeline, time_order
from ldri_tf.activity.keys import choose_topics, context_keys, row_keys, slot_columns
from ldri_tf.activity.timeline import Timeline
from ldri_tf.data.shapes.clicks import first_rows
from ldri_tf.data.shapes.first_seen import FirstSeen
from ldri_tf.data.shapes.live_items import LiveItems
from ldri_tf.features.activity import text_keys
from ldri_tf.features.schema import HASH, ITEM, ITEM_KEY, LABEL, RELEASED, TIME, TOPICS, USER_KEY
from ldri_tf.io import stored
from ldri_tf.io.stored import Arrays
from ldri_tf.preprocess.job import Job, LogSummary, Part
from ldri_tf.preprocess.parts import PartReader
from ldri_tf.threads import in_threads

_SAMPLE_ROWS = 500_000
_CONTEXT, _IS_TRAINING = "@context", "@is_training"
_BY_TIME = [(TIME, "ascending"), (HASH, "ascending")]


def survey(parts: list[Part], job: Job, summary: LogSummary) -> LogSummary:
    """Store the first-seen times, the live items and the activity timeline. Returns `summary`, with `activity`."""
    reader, store, spec = PartReader(job), job.result.features, job.activity
    columns, clicked = _read(sorted(part for part in parts if part.log == "log"), reader, summary)
    stored.save_array(store.row_keys_uri, np.sort(row_keys(columns[HASH], columns[LABEL], columns[_CONTEXT])))
    if spec.main_topic is None:  # A warm start's spec comes with its topics.
        sampled = columns[_IS_TRAINING] & (columns[HASH] % (len(columns[HASH]) // _SAMPLE_ROWS + 1) == 0)
        spec = choose_topics(spec, columns[TOPICS][sampled])
        columns[TOPICS] = columns[TOPICS].take(slot_columns(job.activity, spec), 1)
    order = time_order(columns[TIME], columns.pop(HASH))
    for name in columns:
        columns[name] = columns[name].take(order, 0)
    del order
    item, time, is_training = columns[ITEM_KEY], columns[TIME], columns[_IS_TRAINING]

    first_seen = FirstSeen.fit(item, time, is_training, job.intervals.step) if job.config.items.first_seen else None
    if first_seen:
        columns[RELEASED] = first_seen.of(item)
        stored.save_arrays(store.first_seen_uri, first_seen._asdict())
    if clicked:
        items = _items(job, reader, pa.concat_tables(clicked))
        items = first_seen.fill(items) if first_seen else items
        announced = "item" in job.tables and not first_seen
        numbers = np.searchsorted(items[ITEM_KEY].to_numpy(), item)
        live = LiveItems.create(items[RELEASED].to_numpy(), announced, numbers, time, is_training)
        job.save_arrays("live", live._asdict())
        stored.save(job.table_uri("item", "live"), items)

    events = Events(*(columns[name] for name in (USER_KEY, ITEM_KEY, TIME, RELEASED, LABEL, TOPICS, _CONTEXT)))
    totals: Arrays = {}
    for table in build_timeline(events, spec, job.intervals, totals):
        Timeline(store).save(table)
        del table
    stored.save_arrays(store.totals_uri, totals)
    return summary._replace(activity=spec)


def _read(parts: list[Part], reader: PartReader, summary: LogSummary) -> tuple[Arrays, list[pa.Table]]:
    """The rows' columns and, for clicks alone, each part's items as they were at their first click."""
    job, config = reader.job, reader.job.config
    needs_negatives = job.activity.enabled or config.items.first_seen

    def read_part(part: Part) -> tuple[Arrays, pa.Table | None]:
        rows, _ = reader.cleaned(part, summary)
        label = rows[LABEL].to_numpy()
        chosen = slice(None) if needs_negatives or not label.any() else np.flatnonzero(label)
        some = {name: rows[name].to_numpy()[chosen] for name in (USER_KEY, ITEM_KEY, TIME, RELEASED, HASH)}
        context = context_keys(rows, job.fields if job.activity.enabled else [])
        some |= {LABEL: label[chosen], TOPICS: reader.topics(rows)[chosen], _CONTEXT: context[chosen]}
        some[_IS_TRAINING] = summary.splitter.assign(some[TIME], some[HASH]) == 0
        if not config.interactions.positives_only:
            return some, None
        return some, first_rows([rows.select([*reader.item_columns, TIME, HASH]).sort_by(_BY_TIME)])

    columns: Arrays = {}
    clicked, end = [], 0
    for some, items in in_threads(read_part, parts):
        start, end = end, end + len(some[TIME])
        for name, values in some.items():
            if name not in columns:  # Memory that is never written costs nothing.
                columns[name] = np.empty((summary.counts["kept"], *values.shape[1:]), values.dtype)
            columns[name][start:end] = values
        clicked += [] if items is None else [items]
    return {name: values[:end] for name, values in columns.items()}, clicked


def _items(job: Job, reader: PartReader, clicked: pa.Table) -> pa.Table:
    """Every item, as its table has it or else as it was at its first click."""
    tables = [clicked.sort_by(_BY_TIME).select(reader.item_columns)]
    if "item" in job.tables:
        listed = stored.load(job.table_uri("item"), [ITEM, RELEASED])
        tables.insert(0, listed.append_column(ITEM_KEY, pa.array(text_keys(listed[ITEM]))))
    return first_rows(tables)
