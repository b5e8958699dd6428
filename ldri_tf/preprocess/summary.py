"""What the first pass found, merged over all parts into a record that does not grow with their number."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field

from ldri_tf.data import validation
from ldri_tf.data.rejects import DayRange, Reject
from ldri_tf.data.splits import plan_split
from ldri_tf.features.schema import IDS
from ldri_tf.io import files, stored
from ldri_tf.io.writing import inert, write_table
from ldri_tf.preprocess.job import Job, LogSummary

_EXAMPLES = 200


@dataclass
class PartSummary:
    counts: Counter[str] = field(default_factory=Counter)
    days: Counter[int] = field(default_factory=Counter)
    """The rows of each day."""
    local_hours: set[int] = field(default_factory=set)
    rejects: list[Reject] = field(default_factory=list)
    """The first few."""
    unlisted_ids: dict[str, list[str]] = field(default_factory=dict)
    """By side, a few ids that its table lacks."""


def merge_summaries(summaries: Iterable[PartSummary]) -> PartSummary:
    """The same, whatever their order."""
    merged = PartSummary()
    for summary in summaries:
        merged.counts.update(summary.counts)
        merged.days.update(summary.days)
        merged.local_hours |= summary.local_hours
        merged.rejects = sorted(merged.rejects + summary.rejects)[:_EXAMPLES]
        for side, ids in summary.unlisted_ids.items():
            merged.unlisted_ids[side] = sorted({*merged.unlisted_ids.get(side, []), *ids})[:_EXAMPLES]
    return merged


def summarise_logs(
    summaries: dict[str, PartSummary], job: Job, days: dict[str, DayRange], table_counts: list[dict[str, int]]
) -> LogSummary:
    """Check each log, write its rejected rows, and choose the split."""
    for name, log in job.logs.items():
        summary = summaries.get(name, PartSummary())
        validation.check_rejects(job.config, log.name, summary.counts, summary.rejects)
        for side, table in job.tables.items():
            ids = next(stored.batches(job.table_uri(side), [IDS[side]]))[IDS[side]][:6].to_pylist()
            validation.check_join(job.config, side, summary.counts, table.name, summary.unlisted_ids[side], ids)
        validation.check_release_times(job.config, summary.counts)
    if rejects := [name for name in files.children(job.work_uri("")) if name.endswith(".rejects")]:
        write_table(job.result.rejects_uri, (inert(stored.load(job.work_uri(name))) for name in rejects))
    splitter = plan_split(job.config.split, summaries["log"].local_hours, job.config.timezone)
    return LogSummary(splitter, dict(days), sum(map(Counter, table_counts), summaries["log"].counts))
