"""The second pass: statistics of the training rows, to which vocabularies, bins and P(A) are fitted."""

import uuid
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import apache_beam as beam
import pyarrow as pa
import pyarrow.compute as pc
from apache_beam.transforms.window import GlobalWindows

from ldri_tf.data.rejects import reject_strays
from ldri_tf.data.splits import TRAINING
from ldri_tf.features.schema import LABEL, TIME
from ldri_tf.io import stored
from ldri_tf.preprocess import statistics
from ldri_tf.preprocess.fit import fit_features
from ldri_tf.preprocess.job import Job, LogSummary, Part
from ldri_tf.preprocess.parts import PartReader
from ldri_tf.preprocess.statistics import MergeableStats, RunningMerge
from ldri_tf.preprocess.threads import ThreadedDoFn

_MERGERS = 32
"""The workers that share the first merge of one statistic."""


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
            | "Group" >> beam.GroupByKey()
            | "Merge" >> beam.MapTuple(lambda key, group: (key[0], statistics.merge_files(group, job.work_uri(""))))
            | "Collect" >> beam.combiners.ToList()
            | "Fit" >> beam.Map(fit_features, job, self.summary)
        )


def _statistics(part: Part, splits: Iterable[tuple[str, pa.Table]], job: Job) -> Iterator[tuple[str, MergeableStats]]:
    for split, rows in splits:
        time = rows[TIME].to_numpy()
        shard: dict[str, Any] = {"split": split, "shard": f"{split}-{part.name}"}
        shard |= {"rows": len(rows), "positives": pc.sum(rows[LABEL]).as_py(), "first": time.min(), "last": time.max()}
        yield statistics.SHARDS, MergeableStats(pa.Table.from_pylist([shard]), _by_shard)
        yield from statistics.latest_values(rows, job.fields)
        if split in TRAINING:
            yield from statistics.training_stats(rows, job.fields)


def _by_shard(table: pa.Table) -> pa.Table:
    return table.sort_by("shard")


class _Counted(NamedTuple):
    part: Part
    statistics: list[tuple[str, MergeableStats]]
    rejects: pa.Table | None


class _Count(ThreadedDoFn):
    """Gives one file for each statistic of a whole bundle, and rejects the strays."""

    def start_bundle(self) -> None:
        super().start_bundle()
        self._reader: PartReader | None = None
        self._merges: dict[str, RunningMerge] = defaultdict(RunningMerge)

    def compute(self, part: Part, summary: LogSummary) -> _Counted:
        self._reader = reader = self._reader or self.shared.acquire(lambda: PartReader(self.job))
        rows, strays = reader.cleaned(part, summary)
        stats = list(_statistics(part, reader.splits(part, rows, summary), self.job))
        if not len(strays):
            return _Counted(part, stats, None)
        if part.log == "log":
            counts = self.job.create_cleaner().count(strays)
            stats.append((statistics.STRAYS, statistics.named_counts(counts)))
        return _Counted(part, stats, reject_strays(self.job.config, strays, summary.days[part.log]))

    def emit(self, computed: _Counted) -> Iterable[Any]:
        for key, stats in computed.statistics:
            self._merges[key].add(stats)
        if computed.rejects is not None:
            stored.save(self.job.part_uri(computed.part, "stray.rejects"), computed.rejects)
        return ()

    def finish_bundle(self) -> Iterator[Any]:
        yield from super().finish_bundle()
        self._reader = None
        merger = uuid.uuid4().int % _MERGERS
        while self._merges:
            key, merge = self._merges.popitem()
            yield GlobalWindows.windowed_value(((key, merger), statistics.store(merge.result(), self.job.work_uri(""))))
