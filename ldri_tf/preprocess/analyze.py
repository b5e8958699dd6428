"""The second pass: fit the vocabularies, bins and P(A) to training rows alone."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import apache_beam as beam
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from ldri_tf.data import cells, files, soundness, stored, tallies, vocabulary
from ldri_tf.data.catalogue import blank_rows, with_blank_row
from ldri_tf.data.encoding import FeatureStore
from ldri_tf.data.interactions import table_row
from ldri_tf.data.intervals import Intervals
from ldri_tf.data.lookup import Lookup
from ldri_tf.data.run_folder import SplitFiles
from ldri_tf.data.schema import ENTITIES, HASH, IDS, INTERVAL, LABEL, TIME, Field, Schema
from ldri_tf.data.splits import NEW, RANDOM_EXPOSURE, SPLITS, TRAINING
from ldri_tf.data.tallies import Tally
from ldri_tf.preprocess.job import Job, Part, Survey
from ldri_tf.preprocess.threads import THREADS, ThreadedDoFn

_SHARDS = "@shards"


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
            | "Fit" >> beam.Map(_fit, self.job, self.survey)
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
        shard = {
            "split": split,
            "shard": f"{split}-{part.name}",
            "rows": len(rows),
            "first": time.min(),
            "last": time.max(),
        }
        yield _SHARDS, Tally(pa.Table.from_pylist([shard | {"positives": pc.sum(rows[LABEL]).as_py()}]), _by_shard)
        yield from tallies.tally_latest(rows, job.fields)
        if split in TRAINING:
            yield from tallies.tally_training(rows, job.fields)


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
        return [tallies.merge(waiting)] if waiting else []

    def extract_output(self, waiting: list[Tally]) -> pa.Table:
        return tallies.merge(waiting).table


def _store_tally(tally: tuple[str, pa.Table], job: Job) -> tuple[str, str]:
    key, table = tally
    uri = (
        job.result.features.popularity_uri if key == tallies.POPULARITY else job.work_uri(f"{key.encode().hex()}.tally")
    )
    stored.save(uri, vocabulary.most_frequent_first(table) if key == tallies.POPULARITY else table)
    return key, uri


def _fit(uris: dict[str, str], job: Job, survey: Survey) -> dict[str, SplitFiles]:
    splits = _describe_splits(stored.load(uris[_SHARDS]), job, survey)
    train = splits["train"]
    with ThreadPoolExecutor(THREADS) as pool:
        fitted = list(pool.map(lambda field: _fit_field(field, uris, job), job.fields))
    intervals = Intervals.create(job.config.interval, job.config.timezone)
    seen = stored.load(uris[INTERVAL])
    interval_rows = np.bincount(seen["token"].to_numpy(), seen["count"].to_numpy(), intervals.count + 1)[:-1]
    soundness.check_training_intervals(job.config, interval_rows)
    schema = Schema(
        fields=[field for field, _ in fitted],
        intervals=intervals,
        interval_rows=interval_rows.astype(int).tolist(),
        train_rows=train.rows,
        train_positives=train.positives,
        first_time=train.first_time,
        last_time=train.last_time,
    )
    store = job.result.features
    store.save(schema, {field.name: tokens for field, tokens in fitted if tokens is not None})
    for side in ENTITIES:
        if side in job.tables:
            _store_catalogue(side, store, job, lacks_ids=survey.counts[f"{side}_not_in_table"] > 0)
        else:
            latest = stored.load(uris[tallies.latest_key(side)])
            stored.save(store.catalogue_uri(side), latest.drop_columns([TIME, HASH]).sort_by(IDS[side]))
    return splits


def _store_catalogue(side: str, store: FeatureStore, job: Job, lacks_ids: bool) -> None:
    """Store a table twice: encoded, for the third pass, and as it is, for scoring."""
    id_field, *joined = store.schema.of_side(side)
    with ThreadPoolExecutor(THREADS) as pool:
        encoded = pool.map(lambda field: FeatureStore(store.folder).encode_values(field, _column(field, job)), joined)
        stored.save(job.table_uri(side, "encoded"), pa.table(list(encoded), [field.name for field in joined]))
    if lacks_ids:  # The model knows some of them, so `rank` must too.
        catalogue, known = stored.load(job.table_uri(side)), store.tokens(id_field)
        lost = known.filter(Lookup(catalogue[id_field.name]).find(known) < 0)
        stored.save(store.catalogue_uri(side), pa.concat_tables([catalogue, blank_rows(catalogue.schema, lost)]))
    else:
        files.copy(job.table_uri(side), store.catalogue_uri(side))


def _column(field: Field, job: Job) -> pa.Array:
    """A joined field's value in each row of its table, and last a missing one."""
    return stored.whole(with_blank_row(stored.load(job.table_uri(field.side), [field.name]))[field.name])


def _describe_splits(shards: pa.Table, job: Job, survey: Survey) -> dict[str, SplitFiles]:
    frame = shards.to_pandas()
    frame = pd.concat([frame, frame[frame["split"] == NEW].assign(split="train")])
    splits = dict.fromkeys(SPLITS, SplitFiles())
    for split, own in frame.groupby("split"):
        splits[split] = SplitFiles(
            rows=own["rows"].sum(),
            positives=own["positives"].sum(),
            first_time=own["first"].min(),
            last_time=own["last"].max(),
            shards=sorted(own["shard"]),
        )
    logged = frame[frame["split"] != RANDOM_EXPOSURE]
    soundness.check_splits(job.config, survey.splitter, splits, logged["first"].min(), logged["last"].max())
    return {name: split for name, split in splits.items() if split.rows}


def _fit_field(field: Field, uris: dict[str, str], job: Job) -> tuple[Field, pa.Table | None]:
    """The field with its learned settings, and its vocabulary if it has one."""
    column = _column(field, job) if field.joined else None

    def values(tallied: pa.ChunkedArray) -> pa.Array:
        return stored.whole(tallied) if column is None else column.take(tallied.to_numpy() % len(column))

    settings = job.config.vocabulary
    sample = (
        None
        if field.kind == "categorical"
        else values(stored.load(uris[tallies.sample_key(field)]).sort_by(HASH)["value"])
    )
    if field.kind == "vectors":
        return field if field.size else vocabulary.fit_vector(field, sample), None
    if field.kind == "numeric":
        numbers = np.asarray(sample)
        # A warm start's fields come with their bins and scales.
        field = field if field.size else vocabulary.fit_bins(field, numbers, settings.numeric_bins)
        shares = np.bincount(vocabulary.bin_codes(field, numbers), minlength=field.size) / len(numbers)
        return field.model_copy(update={"shares": shares.tolist()}), None
    totals = stored.load(uris[table_row(field.side) if field.joined else field.name])
    counted = vocabulary.count_tokens(field, values(totals["token"]), totals["count"].to_numpy())
    tokens = vocabulary.fit_vocabulary(counted, settings)
    update = {"size": len(tokens)}
    if field.kind == "multi_valued":
        lengths = pc.list_value_length(cells.split_values(sample, field.separators)).to_numpy()
        update["usual_length"] = max(1, int(np.quantile(lengths, 0.99, method="higher")))
    return field.model_copy(update=update), tokens
