"""Between the passes: what needs the whole log in order of time. One worker holds some 60 bytes for each row."""

import numpy as np
import pyarrow as pa

from ldri_tf.activity.keys import choose_topics, slot_columns
from ldri_tf.activity.timeline import Events, Timeline, build_timeline
from ldri_tf.data.shapes.clicks import first_rows
from ldri_tf.data.shapes.first_seen import FirstSeen
from ldri_tf.data.shapes.live_items import LiveItems
from ldri_tf.features.activity import text_keys
from ldri_tf.features.kinds import is_category
from ldri_tf.features.schema import HASH, ITEM, ITEM_KEY, LABEL, RELEASED, TIME, TOPICS, USER_KEY
from ldri_tf.io import stored
from ldri_tf.io.lookup import hash_text, mix
from ldri_tf.preprocess.job import Job, LogSummary, Part
from ldri_tf.preprocess.parts import PartReader

_SAMPLE_ROWS = 500_000
_CONTEXT = "@context"


def survey(parts: list[Part], job: Job, summary: LogSummary) -> LogSummary:
    """Store the first-seen times, the live items and the activity timeline. Returns `summary`, with `activity`."""
    reader, config = PartReader(job), job.config
    logged = sorted(part for part in parts if part.log == "log")
    names = [USER_KEY, ITEM_KEY, TIME, RELEASED, LABEL, HASH]
    columns: dict[str, list[np.ndarray]] = {name: [] for name in [*names, TOPICS, _CONTEXT]}
    clicked = []
    for part in logged:
        rows, _ = reader.cleaned(part, summary)
        for name in names:
            columns[name].append(rows[name].to_numpy().copy())
        columns[TOPICS].append(reader.topics(rows))
        columns[_CONTEXT].append(_context_keys(rows, job))
        if config.interactions.positives_only:
            rows = rows.select([*reader.item_columns, TIME, HASH])
            clicked.append(first_rows([rows.sort_by([(TIME, "ascending"), (HASH, "ascending")])]))

    hashes, time = (np.concatenate(columns.pop(name)) for name in (HASH, TIME))
    order = _time_order(time, hashes)
    time = time[order]
    is_training = summary.splitter.assign(time, hashes[order]) == 0
    user, item, released, label, topics, context = (np.concatenate(columns.pop(name))[order] for name in list(columns))
    del hashes, order

    first_seen = FirstSeen.fit(item, time, is_training, job.intervals.step) if config.items.first_seen else None
    if first_seen:
        released = first_seen.of(item)
        job.save_arrays("first-seen", first_seen._asdict())
    if clicked:
        items = _items(job, reader, pa.concat_tables(clicked))
        items = first_seen.fill(items) if first_seen else items
        announced = "item" in job.tables and not first_seen
        numbers = np.searchsorted(items[ITEM_KEY].to_numpy(), item)
        live = LiveItems.create(items[RELEASED].to_numpy(), announced, numbers, time, is_training)
        job.save_arrays("live", live._asdict())
        stored.save(job.table_uri("item", "live"), items)
    spec = job.activity
    if spec.main_topic is None:  # A warm start's spec comes with its topics.
        spec = choose_topics(spec, topics[is_training][:: len(time) // _SAMPLE_ROWS + 1])
        topics = topics[:, slot_columns(job.activity, spec)]
    timeline = Timeline(job.result.features.timeline_folder)
    for table in build_timeline(Events(user, item, time, released, label, topics, context), spec, job.intervals):
        timeline.save(table)
    return summary._replace(activity=spec)


def _context_keys(rows: pa.Table, job: Job) -> np.ndarray:
    keys = np.zeros(len(rows), np.uint64)
    for field in job.fields:
        if field.side == "context" and is_category(field):
            keys = mix(keys) ^ hash_text(rows[field.name])
    return keys.astype(np.int32)


def _time_order(time: np.ndarray, hashes: np.ndarray) -> np.ndarray:
    """Ties go by the rows' hashes, so that the order of the files makes no difference."""
    return np.argsort((time - time.min()) << 30 | (hashes >> 34).astype(np.int64))


def _items(job: Job, reader: PartReader, clicked: pa.Table) -> pa.Table:
    """Every item, as its table has it or else as it was at its first click."""
    tables = [clicked.sort_by([(TIME, "ascending"), (HASH, "ascending")]).select(reader.item_columns)]
    if "item" in job.tables:
        listed = stored.load(job.table_uri("item"), [ITEM, RELEASED])
        tables.insert(0, listed.append_column(ITEM_KEY, pa.array(text_keys(listed[ITEM]))))
    return first_rows(tables)
