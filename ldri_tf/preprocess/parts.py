"""The stored parts as the later passes see them: by split, with release times, candidates and topics."""

import functools
from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from ldri_tf.activity.keys import topic_keys
from ldri_tf.data.interactions import table_row
from ldri_tf.data.rejects import FILE, ROW
from ldri_tf.data.shapes.clicks import Candidates
from ldri_tf.data.shapes.first_seen import FirstSeen, with_intervals
from ldri_tf.data.shapes.live_items import HELD_OUT_GROUP, LiveItems, training_group
from ldri_tf.data.splits import NEW, RANDOM_EXPOSURE, SPLITS, TRAINING
from ldri_tf.features.schema import HASH, ITEM_KEY, RELEASED, TIME
from ldri_tf.io import stored
from ldri_tf.preprocess.job import Job, LogSummary, Part


class PartReader:
    def __init__(self, job: Job) -> None:
        self.job = job
        in_log = [field.name for field in job.fields if field.side == "item" and not field.joined]
        self.item_columns = [*in_log, RELEASED, ITEM_KEY]

    def cleaned(self, part: Part, summary: LogSummary) -> tuple[pa.Table, pa.Table]:
        """A part's rows within its log's days, and the strays."""
        rows = stored.read_ipc(self.job.part_uri(part, "arrow"))
        in_range = summary.days[part.log].holds(rows[TIME].to_numpy())
        kept = rows.drop_columns([FILE, ROW])
        return (kept, rows[:0]) if in_range.all() else (kept.filter(in_range), rows.filter(~in_range))

    def splits(self, part: Part, rows: pa.Table, summary: LogSummary) -> Iterator[tuple[str, pa.Table]]:
        """The cleaned rows by split, for the splits that they have."""
        job, time = self.job, rows[TIME].to_numpy()
        if part.log == RANDOM_EXPOSURE:
            masks = {RANDOM_EXPOSURE: summary.splitter.after_training(time)}
        else:
            assigned = summary.splitter.assign(time, rows[HASH].to_numpy())
            masks = {split: assigned == n for n, split in enumerate(SPLITS)}
            if job.result.learned_until is not None:
                masks[NEW] = masks["train"] & (time > job.result.learned_until)
                masks["train"] &= ~masks[NEW]
        if self.first_seen:
            rows = with_intervals(self.first_seen.fill(rows), job.intervals)
        for split, mask in masks.items():
            chosen = rows.filter(mask)
            if job.config.interactions.positives_only and len(chosen):
                group = training_group(summary.counts["kept"]) if split in TRAINING else HELD_OUT_GROUP
                chosen = self._candidates(chosen, group, split in TRAINING)
            if len(chosen):
                yield split, chosen

    def topics(self, rows: pa.Table) -> np.ndarray:
        """[rows, slots]."""
        if "item" in self.job.tables and self.job.activity.slots:
            return self._table_topics.take(rows[table_row("item")].to_numpy(), 0)
        return topic_keys(self.job.activity, self.job.fields, rows)

    @functools.cached_property
    def first_seen(self) -> FirstSeen | None:
        uri = self.job.result.features.first_seen_uri
        return FirstSeen(**stored.load_arrays(uri)) if self.job.config.items.first_seen else None

    @functools.cached_property
    def _candidates(self) -> Candidates:
        job = self.job
        items, live = stored.load(job.table_uri("item", "live")), LiveItems(**job.load_arrays("live"))
        return Candidates(items, live, job.intervals, job.catalogue("item") if "item" in job.tables else None)

    @functools.cached_property
    def _table_topics(self) -> np.ndarray:
        return self.job.load_arrays("topics")["topics"]
