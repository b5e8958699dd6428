"""The first pass: read, join and label the log, and choose the split."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

import apache_beam as beam
import numpy as np
import pyarrow as pa
from apache_beam.utils.shared import Shared

from ldri_tf.data import soundness, stored
from ldri_tf.data.catalogue import read_catalogue
from ldri_tf.data.interactions import Cleaner, table_row
from ldri_tf.data.intervals import HOUR
from ldri_tf.data.schema import IDS, RELEASED, TIME
from ldri_tf.data.splits import plan_split
from ldri_tf.data.tables import Block, Piece
from ldri_tf.data.writing import inert, write_table
from ldri_tf.preprocess.job import Job, Part, Survey


class CleanLogs(beam.PTransform):
    """From nothing to the cleaned `Part`s and their `Survey`."""

    def __init__(self, job: Job) -> None:
        super().__init__()
        self.job = job

    def expand(self, root: Any) -> tuple[Any, Any]:
        job = self.job
        tables = root | "Sides" >> beam.Create(list(job.tables)) | "ReadTables" >> beam.Map(_store_table, job)
        sources = [(name, n) for name, log in job.logs.items() for n in range(len(log.sources))]
        parts = (
            root
            | "Files" >> beam.Create(sources, reshuffle=False)
            | "SpreadFiles" >> beam.Reshuffle()
            | "CutFiles" >> beam.FlatMap(_cut_file, job)
            | "SpreadPieces" >> beam.Reshuffle()
            | "ReadBatches" >> beam.FlatMap(_read_piece, job)
            | "CleanBatches" >> beam.ParDo(_CleanBatch(job), beam.pvalue.AsList(tables))
        )
        survey = parts | "Collect" >> beam.combiners.ToList() | beam.Map(_survey, job, beam.pvalue.AsList(tables))
        return parts, survey


def _store_table(side: str, job: Job) -> dict[str, int]:
    catalogue, counts = read_catalogue(job.tables[side], job.config, side, job.fields)
    stored.save(job.work_uri(f"{side}s.parquet"), catalogue)
    return counts


def _cut_file(file: tuple[str, int], job: Job) -> Iterator[tuple[str, int, Piece]]:
    log, number = file
    for piece in job.logs[log].pieces(job.logs[log].sources[number]):
        yield log, number, piece


def _read_piece(element: tuple[str, int, Piece], job: Job) -> Iterator[tuple[str, str, Block]]:
    log, number, piece = element
    return ((log, name, block) for name, block in job.logs[log].named_blocks(number, piece))


class _CleanBatch(beam.DoFn):
    def __init__(self, job: Job) -> None:
        self.job, self.shared = job, Shared()
        self.cleaner: Cleaner | None = None

    def _create_cleaner(self) -> Cleaner:
        job = self.job
        columns = {side: [IDS[side]] + [RELEASED] * (side == "item") for side in job.tables}
        tables = {side: stored.load(job.work_uri(f"{side}s.parquet"), columns[side]) for side in job.tables}
        return Cleaner(job.config, job.fields, tables)

    def process(self, element: tuple[str, str, Block], tables_are_stored: Any) -> Iterator[Part]:
        log, name, block = element
        self.cleaner = self.cleaner or self.shared.acquire(self._create_cleaner)
        cleaned = self.cleaner(block)
        rows = cleaned.rows
        stored.stash(self.job.work_uri(f"{log}-{name}.arrow"), rows)
        if len(cleaned.rejects):
            stored.save(self.job.work_uri(f"{log}-{name}.rejects"), cleaned.rejects)
        for counter, count in cleaned.counts.items():
            beam.metrics.Metrics.counter("ldri", counter).inc(count)
        hours = np.unique(self.cleaner.intervals.local(rows[TIME].to_numpy()) // HOUR).tolist()
        lost = {
            side: rows[IDS[side]].take(np.flatnonzero(rows[table_row(side)].to_numpy() < 0)[:50]).to_pylist()
            for side in self.job.tables
        }
        yield Part(log, name, cleaned.counts, hours, cleaned.rejects[:20].to_pylist(), lost)

    def finish_bundle(self) -> None:
        self.cleaner = None


def _survey(parts: list[Part], job: Job, table_counts: list[dict[str, int]]) -> Survey:
    parts = sorted(parts, key=lambda part: (part.log, part.name))
    totals = {}
    for name, log in job.logs.items():
        own = [part for part in parts if part.log == name]
        totals[name] = counts = sum((part.counts for part in own), Counter[str]())
        soundness.check_rejects(job.config, log.name, counts, [row for part in own for row in part.rejects])
        for side, table in job.tables.items():
            if lost := list(dict.fromkeys(id_ for part in own for id_ in part.lost_ids[side])):
                ids = next(stored.batches(job.work_uri(f"{side}s.parquet"), [IDS[side]]))[IDS[side]][:6].to_pylist()
                soundness.check_join(job.config, side, counts, table.name, lost, ids)
        soundness.check_release_times(job.config, counts)
    if rejects := [job.work_uri(f"{part.log}-{part.name}.rejects") for part in parts if part.rejects]:
        write_table(job.result.rejects_uri, (inert(stored.load(uri)) for uri in rejects))
    hours = {hour for part in parts if part.log == "log" for hour in part.local_hours}
    return Survey(
        plan_split(job.config.split, hours, job.config.timezone), sum(map(Counter, table_counts), totals["log"])
    )


def load_part(part: Part, job: Job) -> pa.Table:
    return stored.unstash(job.work_uri(f"{part.log}-{part.name}.arrow"))
