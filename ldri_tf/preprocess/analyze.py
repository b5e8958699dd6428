"""The second pass: tally the training rows, to which vocabularies, bins and P(A) are fitted."""

from collections.abc import Iterator
from typing import Any

import apache_beam as beam
import pyarrow as pa
import pyarrow.compute as pc

from ldri_tf.data.splits import NEW, RANDOM_EXPOSURE, SPLITS, TRAINING
from ldri_tf.features import vocabulary
from ldri_tf.features.schema import HASH, LABEL, TIME
from ldri_tf.io import stored
from ldri_tf.preprocess import statistics
from ldri_tf.preprocess.fit import fit_features
from ldri_tf.preprocess.job import Job, Part, Survey
from ldri_tf.preprocess.statistics import Tally
from ldri_tf.preprocess.threads import ThreadedDoFn


class Analyze(beam.PTransform):
    """From `Part`s to a stored `FeatureStore`. The one output element describes each split."""

    def __init__(self, job: Job, survey: Any) -> None:
        super().__init__()
        self.job, self.survey = job, beam.pvalue.AsSingleton(survey)

    def expand(self, parts: Any) -> Any:
        return (
            parts
            | "Tally" >> beam.ParDo(_Tally(self.job), self.survey)
            | "Merge" >> beam.CombinePerKey(_MergeTallies())
            | "Store" >> beam.Map(_store_tally, self.job)
            | "Collect" >> beam.combiners.ToDict()
            | "Fit" >> beam.Map(fit_features, self.job, self.survey)
        )


def split_rows(part: Part, job: Job, survey: Survey) -> Iterator[tuple[str, pa.Table]]:
    """A part's rows by split, for the splits that it has."""
    rows = stored.unstash(job.part_uri(part, "arrow"))
    time = rows[TIME].to_numpy()
    if part.log == RANDOM_EXPOSURE:
        masks = {RANDOM_EXPOSURE: survey.splitter.after_training(time)}
    else:
        assigned = survey.splitter.assign(time, rows[HASH].to_numpy())
        masks = {split: assigned == n for n, split in enumerate(SPLITS)}
        if job.result.learned_until is not None:
            masks[NEW] = masks["train"] & (time > job.result.learned_until)
            masks["train"] &= ~masks[NEW]
    return ((split, rows.filter(mask)) for split, mask in masks.items() if mask.any())


def _tally(part: Part, job: Job, survey: Survey) -> Iterator[tuple[str, Tally]]:
    for split, rows in split_rows(part, job, survey):
        time = rows[TIME].to_numpy()
        shard: dict[str, Any] = {"split": split, "shard": f"{split}-{part.name}"}
        shard |= {"rows": len(rows), "positives": pc.sum(rows[LABEL]).as_py(), "first": time.min(), "last": time.max()}
        yield statistics.SHARDS, Tally(pa.Table.from_pylist([shard]), _by_shard)
        yield from statistics.tally_latest(rows, job.fields)
        if split in TRAINING:
            yield from statistics.tally_training(rows, job.fields)


class _Tally(ThreadedDoFn):
    def compute(self, part: Part, survey: Survey) -> list[tuple[str, Tally]]:
        return list(_tally(part, self.job, survey))


def _by_shard(table: pa.Table) -> pa.Table:
    return table.sort_by("shard")


class _MergeTallies(beam.CombineFn):
    """Merges when the waiting rows outnumber the merged ones, so memory follows the result's size."""

    def create_accumulator(self) -> list[Tally]:
        return []

    def add_input(self, waiting: list[Tally], tally: Tally) -> list[Tally]:
        waiting.append(tally)
        crowded = len(waiting) > 256 or sum(len(t.table) for t in waiting) > 3 * len(waiting[0].table) + 2_000_000
        return self.compact(waiting) if crowded else waiting

    def merge_accumulators(self, accumulators: Any) -> list[Tally]:
        merged: list[Tally] = []
        for waiting in accumulators:
            for tally in waiting:
                merged = self.add_input(merged, tally)
        return merged

    def compact(self, waiting: list[Tally]) -> list[Tally]:
        return [statistics.merge(waiting)] if waiting else []

    def extract_output(self, waiting: list[Tally]) -> pa.Table:
        return statistics.merge(waiting).table


def _store_tally(tally: tuple[str, pa.Table], job: Job) -> tuple[str, str]:
    key, table = tally
    uri = (
        job.result.features.popularity_uri
        if key == statistics.POPULARITY
        else job.work_uri(f"{key.encode().hex()}.tally")
    )
    stored.save(uri, vocabulary.most_frequent_first(table) if key == statistics.POPULARITY else table)
    return key, uri
