"""The first pass: read, join and label the log, and choose the split."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

import apache_beam as beam
import numpy as np

from ldri_tf.data import validation
from ldri_tf.data.catalogue import read_catalogue
from ldri_tf.data.interactions import Cleaned, Cleaner, table_row
from ldri_tf.data.splits import plan_split
from ldri_tf.features.intervals import HOUR
from ldri_tf.features.schema import IDS, RELEASED, TIME
from ldri_tf.io import files, stored
from ldri_tf.io.tables import Block, Piece
from ldri_tf.io.text_blocks import BLOCK_BYTES
from ldri_tf.io.writing import inert, write_table
from ldri_tf.preprocess.job import Job, Part, Survey
from ldri_tf.preprocess.threads import ThreadedDoFn

Pieces = list[tuple[int, Piece]]
"""Each with its file's number."""
_LEAST_ROWS = 1 << 15


class CleanLogs(beam.PTransform):
    """From nothing to the cleaned `Part`s and their `Survey`."""

    def __init__(self, job: Job) -> None:
        super().__init__()
        self.job = job

    def expand(self, root: Any) -> tuple[Any, Any]:
        job = self.job
        tables = root | "Sides" >> beam.Create(list(job.tables)) | "ReadTables" >> beam.Map(_store_table, job)
        sources = [(name, numbers) for name, log in job.logs.items() for numbers in _bundles(log.sources)]
        parts = (
            root
            | "Files" >> beam.Create(sources, reshuffle=False)
            | "SpreadFiles" >> beam.Reshuffle()
            | "CutFiles" >> beam.FlatMap(_cut_files, job)
            | "SpreadPieces" >> beam.Reshuffle()
            | "ReadBatches" >> beam.FlatMap(_read_pieces, job)
            | "CleanBatches" >> beam.ParDo(_CleanBatch(job), beam.pvalue.AsList(tables))
        )
        survey = parts | "Collect" >> beam.combiners.ToList() | beam.Map(_survey, job, beam.pvalue.AsList(tables))
        return parts, survey


def _store_table(side: str, job: Job) -> dict[str, int]:
    catalogue, counts = read_catalogue(job.tables[side], job.config, side, job.fields)
    stored.save(job.table_uri(side), catalogue)
    return counts


def _bundles(sources: list[str]) -> list[list[int]]:
    """The files' numbers, with neighbours together while they are small: every part has a fixed cost."""
    bundles: list[list[int]] = []
    room = 0
    for number, size in enumerate(map(files.size, sources)):
        if size >= room:
            bundles.append([])
            room = BLOCK_BYTES
        bundles[-1].append(number)
        room -= size
    return bundles


def _cut_files(bundle: tuple[str, list[int]], job: Job) -> list[tuple[str, Pieces]]:
    """A large file's pieces go to several workers, and a bundle of small files to one."""
    name, numbers = bundle
    log = job.logs[name]
    pieces = [(number, piece) for number in numbers for piece in log.pieces(log.sources[number])]
    return [(name, pieces)] if len(numbers) > 1 else [(name, [piece]) for piece in pieces]


def _read_pieces(element: tuple[str, Pieces], job: Job) -> Iterator[tuple[str, dict[str, Block]]]:
    log, pieces = element
    batch: dict[str, Block] = {}
    rows = 0
    for number, piece in pieces:
        for name, block in job.logs[log].named_blocks(number, piece):
            batch[name], rows = block, rows + len(block) + len(block.malformed)
            if rows >= _LEAST_ROWS:
                yield log, batch
                batch, rows = {}, 0
    if batch:
        yield log, batch


class _CleanBatch(ThreadedDoFn):
    cleaner: Cleaner | None = None

    def _create_cleaner(self) -> Cleaner:
        job = self.job
        columns = {side: [IDS[side]] + [RELEASED] * (side == "item") for side in job.tables}
        tables = {side: stored.load(job.table_uri(side), columns[side]) for side in job.tables}
        return Cleaner(job.config, job.fields, tables)

    def compute(self, element: tuple[str, dict[str, Block]], tables_are_stored: Any) -> tuple[Part, Cleaned]:
        log, blocks = element
        self.cleaner = self.cleaner or self.shared.acquire(self._create_cleaner)
        cleaned = self.cleaner(list(blocks.values()))
        rows = cleaned.rows
        hours = np.unique(self.cleaner.intervals.local(rows[TIME].to_numpy()) // HOUR).tolist()
        lost = {
            side: rows[IDS[side]].take(np.flatnonzero(rows[table_row(side)].to_numpy() < 0)[:50]).to_pylist()
            for side in self.job.tables
        }
        return Part(log, min(blocks), cleaned.counts, hours, cleaned.rejects[:20].to_pylist(), lost), cleaned

    def emit(self, computed: tuple[Part, Cleaned]) -> Iterator[Part]:
        part, cleaned = computed
        stored.stash(self.job.part_uri(part, "arrow"), cleaned.rows)
        if part.rejects:
            stored.save(self.job.part_uri(part, "rejects"), cleaned.rejects)
        for counter, count in part.counts.items():
            beam.metrics.Metrics.counter("ldri", counter).inc(count)
        yield part

    def finish_bundle(self) -> Iterator[Any]:
        yield from super().finish_bundle()
        self.cleaner = None


def _survey(parts: list[Part], job: Job, table_counts: list[dict[str, int]]) -> Survey:
    parts = sorted(parts, key=lambda part: (part.log, part.name))
    totals = {}
    for name, log in job.logs.items():
        own = [part for part in parts if part.log == name]
        totals[name] = counts = sum((part.counts for part in own), Counter[str]())
        validation.check_rejects(job.config, log.name, counts, [row for part in own for row in part.rejects])
        for side, table in job.tables.items():
            if lost := list(dict.fromkeys(id_ for part in own for id_ in part.lost_ids[side])):
                ids = next(stored.batches(job.table_uri(side), [IDS[side]]))[IDS[side]][:6].to_pylist()
                validation.check_join(job.config, side, counts, table.name, lost, ids)
        validation.check_release_times(job.config, counts)
    if rejects := [job.part_uri(part, "rejects") for part in parts if part.rejects]:
        write_table(job.result.rejects_uri, (inert(stored.load(uri)) for uri in rejects))
    hours = {hour for part in parts if part.log == "log" for hour in part.local_hours}
    return Survey(
        plan_split(job.config.split, hours, job.config.timezone), sum(map(Counter, table_counts), totals["log"])
    )
