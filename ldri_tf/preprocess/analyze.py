"""The second pass: statistics of the training rows, to which vocabularies, bins and P(A) are fitted."""

import uuid
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import apache_beam as beam
import pyarrow as pa
import pyarrow.compute as pc
from apache_beam.transforms.window import GlobalWindows

from ldri_tf.data.rejects import FILE, ROW
from ldri_tf.data.splits import NEW, RANDOM_EXPOSURE, SPLITS, TRAINING
from ldri_tf.features.schema import HASH, LABEL, TIME
from ldri_tf.io import stored
from ldri_tf.preprocess import statistics
from ldri_tf.preprocess.fit import fit_features
from ldri_tf.preprocess.job import Job, LogSummary, Part
from ldri_tf.preprocess.statistics import MergeableStats, RunningMerge
from ldri_tf.preprocess.threads import ThreadedDoFn

_MERGERS = 32
"""The workers that share the first merge of one statistic."""


class _StatsFile(NamedTuple):
    """Stored `MergeableStats`. They grow with a vocabulary, and a Beam element may not pass 2 GB."""

    uri: str
    reduce: Callable[[pa.Table], pa.Table]


class Analyze(beam.PTransform):
    """From `Part`s to a stored `FeatureStore`. The one output element is its folder."""

    def __init__(self, job: Job, summary: Any) -> None:
        super().__init__()
        self.job, self.summary = job, beam.pvalue.AsSingleton(summary)

    def expand(self, parts: Any) -> Any:
        job = self.job
        return (
            parts
            | "SpreadParts" >> beam.Reshuffle()
            | "Count" >> beam.ParDo(_Count(job), self.summary)
            | "Scatter" >> beam.MapTuple(lambda key, file: ((key, zlib.crc32(file.uri.encode()) % _MERGERS), file))
            | "GroupSome" >> beam.GroupByKey()
            | "MergeSome" >> beam.MapTuple(lambda key, group: (key[0], _merge(group, job)))
            | "GroupAll" >> beam.GroupByKey()
            | "MergeAll" >> beam.MapTuple(lambda key, group: (key, _merge(group, job).uri))
            | "Collect" >> beam.combiners.ToDict()
            | "Fit" >> beam.Map(fit_features, job, self.summary)
        )


def split_rows(part: Part, job: Job, summary: LogSummary) -> Iterator[tuple[str, pa.Table]]:
    """A part's rows by split, for the splits that it has."""
    rows = stored.read_ipc(job.part_uri(part, "arrow")).drop_columns([FILE, ROW])
    if not (in_range := summary.days[part.log].holds(rows[TIME].to_numpy())).all():
        rows = rows.filter(in_range)
    time = rows[TIME].to_numpy()
    if part.log == RANDOM_EXPOSURE:
        masks = {RANDOM_EXPOSURE: summary.splitter.after_training(time)}
    else:
        assigned = summary.splitter.assign(time, rows[HASH].to_numpy())
        masks = {split: assigned == n for n, split in enumerate(SPLITS)}
        if job.result.learned_until is not None:
            masks[NEW] = masks["train"] & (time > job.result.learned_until)
            masks["train"] &= ~masks[NEW]
    return ((split, rows.filter(mask)) for split, mask in masks.items() if mask.any())


def _statistics(part: Part, job: Job, summary: LogSummary) -> Iterator[tuple[str, MergeableStats]]:
    for split, rows in split_rows(part, job, summary):
        time = rows[TIME].to_numpy()
        shard: dict[str, Any] = {"split": split, "shard": f"{split}-{part.name}"}
        shard |= {"rows": len(rows), "positives": pc.sum(rows[LABEL]).as_py(), "first": time.min(), "last": time.max()}
        yield statistics.SHARDS, MergeableStats(pa.Table.from_pylist([shard]), _by_shard)
        yield from statistics.latest_values(rows, job.fields)
        if split in TRAINING:
            yield from statistics.training_stats(rows, job.fields)


def _by_shard(table: pa.Table) -> pa.Table:
    return table.sort_by("shard")


class _Count(ThreadedDoFn):
    """Gives one file for each statistic of a whole bundle."""

    def start_bundle(self) -> None:
        super().start_bundle()
        self._merges: dict[str, RunningMerge] = defaultdict(RunningMerge)

    def compute(self, part: Part, summary: LogSummary) -> list[tuple[str, MergeableStats]]:
        return list(_statistics(part, self.job, summary))

    def emit(self, computed: list[tuple[str, MergeableStats]]) -> Iterable[Any]:
        for key, stats in computed:
            self._merges[key].add(stats)
        return ()

    def finish_bundle(self) -> Iterator[Any]:
        yield from super().finish_bundle()
        while self._merges:
            key, merge = self._merges.popitem()
            yield GlobalWindows.windowed_value((key, _store(merge, self.job)))


def _store(merge: RunningMerge, job: Job) -> _StatsFile:
    """Under a new name, so that a step that a runner repeats overwrites nothing."""
    table, reduce = merge.result()
    uri = job.work_uri(f"{uuid.uuid4().hex}.stats")
    stored.write_ipc(uri, table)
    return _StatsFile(uri, reduce)


def _merge(group: Iterable[_StatsFile], job: Job) -> _StatsFile:
    first, *others = group
    if not others:
        return first
    merge = RunningMerge()
    for uri, reduce in first, *others:
        merge.add(MergeableStats(stored.read_ipc(uri), reduce))
    return _store(merge, job)
