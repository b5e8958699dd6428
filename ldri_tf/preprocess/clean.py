"""The first pass: read, join and label the log, and choose the split."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import apache_beam as beam
import numpy as np
import pandas as pd

from ldri_tf.data.catalogue import AS_OF, Catalogue
from ldri_tf.data.entity_tables import read_catalogue
from ldri_tf.data.interactions import Cleaned, Cleaner
from ldri_tf.data.rejects import DayRange, count_days, day_range, first_rejects, reject_strays
from ldri_tf.features.intervals import DAY, HOUR
from ldri_tf.features.schema import IDS, RELEASED, TIME
from ldri_tf.io import stored
from ldri_tf.io.sources import Source
from ldri_tf.io.tables import Block, Piece
from ldri_tf.io.text_blocks import BLOCK_BYTES
from ldri_tf.preprocess.job import Job, Part
from ldri_tf.preprocess.summary import PartSummary, merge_summaries, summarise_logs
from ldri_tf.preprocess.threads import ThreadedDoFn

Pieces = list[tuple[int, Piece]]
"""Each with its file's number."""
_LEAST_ROWS = 1 << 15


class CleanLogs(beam.PTransform):
    """From nothing to the cleaned `Part`s and their `LogSummary`."""

    def __init__(self, job: Job) -> None:
        super().__init__()
        self.job = job

    def expand(self, root: Any) -> tuple[Any, Any]:
        job = self.job
        tables = root | "Sides" >> beam.Create(list(job.tables)) | "ReadTables" >> beam.Map(_store_table, job)
        sources = [(name, numbers) for name, log in job.logs.items() for numbers in _bundles(log.sources)]
        cleaned = (
            root
            | "Files" >> beam.Create(sources, reshuffle=False)
            | "SpreadFiles" >> beam.Reshuffle()
            | "CutFiles" >> beam.FlatMap(_cut_files, job)
            | "SpreadPieces" >> beam.Reshuffle()
            | "ReadBatches" >> beam.FlatMap(_read_pieces, job)
            | "CleanBatches" >> beam.ParDo(_CleanBatch(job), beam.pvalue.AsList(tables))
        )
        days = (
            cleaned
            | "KeyDays" >> beam.MapTuple(lambda part, summary: (part.log, PartSummary(days=summary.days)))
            | "CountDays" >> beam.CombinePerKey(merge_summaries)
            | "FindDays" >> beam.MapTuple(lambda log, summary: (log, day_range(job.config, summary.days)))
        )
        summary = (
            cleaned
            | "RejectStrays" >> beam.ParDo(_RejectStrays(job), beam.pvalue.AsDict(days))
            | "MergeSummaries" >> beam.CombinePerKey(merge_summaries)
            | "Collect" >> beam.combiners.ToDict()
            | "Summarise" >> beam.Map(summarise_logs, job, beam.pvalue.AsDict(days), beam.pvalue.AsList(tables))
        )
        return cleaned | "Parts" >> beam.Keys(), summary


def _store_table(side: str, job: Job) -> dict[str, int]:
    rows, counts = read_catalogue(job.tables[side], job.config, side, job.fields)
    stored.save(job.table_uri(side), rows)
    return counts


def _bundles(sources: list[Source]) -> list[list[int]]:
    """The files' numbers, with neighbours together while they are small: every part has a fixed cost."""
    bundles: list[list[int]] = []
    room = 0
    for number, source in enumerate(sources):
        if source.size >= room:
            bundles.append([])
            room = BLOCK_BYTES
        bundles[-1].append(number)
        room -= source.size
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


def _create_cleaner(job: Job) -> Cleaner:
    catalogues = {}
    for side in job.tables:
        columns = [IDS[side], RELEASED] if side == "item" else [IDS[side]]
        if job.config.side(side).as_of:
            columns.append(AS_OF)
        catalogues[side] = Catalogue(stored.load(job.table_uri(side), columns))
    return Cleaner(job.config, job.fields, catalogues)


class _CleanBatch(ThreadedDoFn):
    cleaner: Cleaner | None = None

    def compute(
        self, element: tuple[str, dict[str, Block]], tables_are_stored: Any
    ) -> tuple[Part, PartSummary, Cleaned]:
        log, blocks = element
        self.cleaner = cleaner = self.cleaner or self.shared.acquire(lambda: _create_cleaner(self.job))
        cleaned = cleaner(list(blocks.values()))
        time = cleaned.rows[TIME].to_numpy()
        summary = PartSummary(
            counts=cleaned.counts,
            days=count_days(time),
            local_hours=_local_hours(cleaner, time),
            rejects=first_rejects(cleaned.rejects),
            unlisted_ids={side: cleaner.unlisted_ids(cleaned.rows, side) for side in self.job.tables},
        )
        return Part(log, min(blocks)), summary, cleaned

    def emit(self, computed: tuple[Part, PartSummary, Cleaned]) -> Iterator[tuple[Part, PartSummary]]:
        part, summary, cleaned = computed
        stored.write_ipc(self.job.part_uri(part, "arrow"), cleaned.rows)
        if summary.rejects:
            stored.save(self.job.part_uri(part, "rejects"), cleaned.rejects)
        for counter, count in summary.counts.items():
            beam.metrics.Metrics.counter("ldri", counter).inc(count)
        yield part, summary

    def finish_bundle(self) -> Iterator[Any]:
        yield from super().finish_bundle()
        self.cleaner = None


class _RejectStrays(beam.DoFn):
    """Counts a part's rows outside the log's days as rejected. Only a part that has some is read again."""

    def __init__(self, job: Job) -> None:
        self.job = job
        self.cleaner: Cleaner | None = None

    def process(
        self, element: tuple[Part, PartSummary], days: dict[str, DayRange]
    ) -> Iterator[tuple[str, PartSummary]]:
        part, summary = element
        if not days[part.log].holds(np.array(list(summary.days)) * DAY).all():
            self.cleaner = self.cleaner or _create_cleaner(self.job)
            rows = stored.read_ipc(self.job.part_uri(part, "arrow"))
            in_range = days[part.log].holds(rows[TIME].to_numpy())
            strays = rows.filter(~in_range)
            rejects = reject_strays(self.job.config, strays, days[part.log])
            stored.save(self.job.part_uri(part, "stray.rejects"), rejects)
            summary = replace(
                summary,
                counts=summary.counts + Counter(rejected=len(strays)) - self.cleaner.count(strays),
                local_hours=_local_hours(self.cleaner, rows[TIME].to_numpy()[in_range]),
                rejects=summary.rejects + first_rejects(rejects),
            )
        yield part.log, summary

    def finish_bundle(self) -> None:
        self.cleaner = None


def _local_hours(cleaner: Cleaner, time: np.ndarray) -> set[int]:
    return set(pd.unique(cleaner.intervals.local(time) // HOUR).tolist())
