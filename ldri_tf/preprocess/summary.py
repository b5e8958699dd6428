"""What the first pass found, merged over all parts into a record that does not grow with their number."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np

from ldri_tf.data import validation
from ldri_tf.data.rejects import Reject, day_range, first_rejects
from ldri_tf.data.splits import plan_split
from ldri_tf.features.intervals import HOUR
from ldri_tf.features.schema import IDS
from ldri_tf.io import files, stored
from ldri_tf.io.writing import escape_formulas, write_table
from ldri_tf.preprocess.job import Job, LogSummary

_EXAMPLES = 200


@dataclass
class PartSummary:
    counts: Counter[str] = field(default_factory=Counter)
    hours: Counter[int] = field(default_factory=Counter)
    """The rows of each hour since 1970, on local clocks."""
    rejects: list[Reject] = field(default_factory=list)
    """The first few."""
    unlisted_ids: dict[str, list[str]] = field(default_factory=dict)
    """By side, a few ids that its table lacks."""


def merge_summaries(parts: Iterable[dict[str, PartSummary]]) -> dict[str, PartSummary]:
    """One summary for each log, whatever the order of the parts."""
    totals: dict[str, PartSummary] = {}
    for log, summary in (pair for part in parts for pair in part.items()):
        total = totals.setdefault(log, PartSummary())
        total.counts.update(summary.counts)
        total.hours.update(summary.hours)
        total.rejects = sorted(total.rejects + summary.rejects)[:_EXAMPLES]
        for side, ids in summary.unlisted_ids.items():
            total.unlisted_ids[side] = sorted({*total.unlisted_ids.get(side, []), *ids})[:_EXAMPLES]
    return totals


def summarise_logs(summaries: dict[str, PartSummary], job: Job, table_counts: list[dict[str, int]]) -> LogSummary:
    """Check each log, find its days, and choose the split."""
    days = {}
    for name, log in job.logs.items():
        summary = summaries.get(name, PartSummary())
        validation.check_rejects(job.config, log.name, summary.counts, summary.rejects)
        for side, table in job.tables.items():
            ids = next(stored.batches(job.table_uri(side), [IDS[side]]))[IDS[side]][:6].to_pylist()
            validation.check_join(job.config, side, summary.counts, table.name, summary.unlisted_ids[side], ids)
        validation.check_release_times(job.config, summary.counts)
        days[name] = day_range(job.config, summary.hours)
    hours = np.array(list(summaries["log"].hours))
    splitter = plan_split(job.config.split, hours[days["log"].holds(hours * HOUR)], job.config.timezone)
    return LogSummary(splitter, days, sum(map(Counter, table_counts), summaries["log"].counts))


def write_rejects(job: Job, counts: Counter[str], strays: Counter[str]) -> Counter[str]:
    """Join the parts' rejected rows into one file. Returns the log's counts, with its strays among the rejected."""
    uris = [job.work_uri(name) for name in files.children(job.work_uri("")) if name.endswith(".rejects")]
    if strays:
        counts = counts + Counter(rejected=strays["kept"]) - strays
        example = next(uri for uri in uris if uri.endswith(".stray.rejects"))
        validation.check_rejects(job.config, job.logs["log"].name, counts, first_rejects(stored.load(example)))
    if uris:
        write_table(job.result.rejects_uri, (escape_formulas(stored.load(uri)) for uri in uris))
    return counts
