"""The first pass: read, join and label the log, and choose the split."""

from collections.abc import Iterator
from typing import Any

import apache_beam as beam
import numpy as np

from ldri_tf.activity.keys import topic_keys
from ldri_tf.data.entity_tables import read_catalogue
from ldri_tf.data.interactions import Cleaned, Cleaner
from ldri_tf.data.rejects import count_hours, first_rejects
from ldri_tf.data.shapes.clicks import CLICKS_AT_ONCE
from ldri_tf.features.schema import TIME
from ldri_tf.io import stored
from ldri_tf.io.sources import Source
from ldri_tf.io.tables import Block, Piece
from ldri_tf.io.text_blocks import BLOCK_BYTES, TextFile
from ldri_tf.preprocess.job import Job, Part
from ldri_tf.preprocess.summary import PartSummary, merge_summaries, summarise_logs
from ldri_tf.preprocess.threads import ThreadedDoFn

Pieces = list[tuple[int, Piece]]
"""Each with its file's number."""
Batch = dict[str, Block] | tuple[int, Piece]
"""Named blocks, or a piece that is one block of text, which is left for the cleaning threads to parse."""
_LEAST_ROWS = 1 << 15


class CleanLogs(beam.PTransform):
    """From nothing to the cleaned `Part`s and their `LogSummary`."""

    def __init__(self, job: Job) -> None:
        super().__init__()
        self.job = job

    def expand(self, root: Any) -> tuple[Any, Any]:
        job = self.job
        tables = (
            root
            | "Sides" >> beam.Create(list(job.tables), reshuffle=False)
            | "ReadTables" >> beam.Map(_store_table, job)
        )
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
        summary = (
            cleaned
            | "Summaries" >> beam.Values()
            | "MergeSummaries" >> beam.CombineGlobally(merge_summaries)
            | "Summarise" >> beam.Map(summarise_logs, job, beam.pvalue.AsList(tables))
        )
        return cleaned | "Parts" >> beam.Keys(), summary


def _store_table(side: str, job: Job) -> dict[str, int]:
    rows, counts = read_catalogue(job.tables[side], job.config, side, job.fields)
    stored.save(job.table_uri(side), rows)
    if side == "item" and job.activity.slots:  # The last row is for ids that the table lacks.
        job.save_arrays("topics", {"topics": np.pad(topic_keys(job.activity, job.fields, rows), [(0, 1), (0, 0)])})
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
    return [(name, pieces)] if len(numbers) > 1 and pieces else [(name, [piece]) for piece in pieces]


def _read_pieces(element: tuple[str, Pieces], job: Job) -> Iterator[tuple[str, Batch]]:
    log, pieces = element
    (number, piece), *others = pieces
    if not others and isinstance(piece.file, TextFile) and piece.span.length is not None:
        yield log, (number, piece)
        return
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

    def compute(self, element: tuple[str, Batch], tables_are_stored: Any) -> tuple[Part, PartSummary, Cleaned]:
        log, batch = element
        blocks = batch if isinstance(batch, dict) else dict(self.job.logs[log].named_blocks(*batch))
        self.cleaner = cleaner = self.cleaner or self.shared.acquire(self.job.create_cleaner)
        cleaned = cleaner(list(blocks.values()))
        summary = PartSummary(
            counts=cleaned.counts,
            hours=count_hours(cleaner.intervals.local(cleaned.rows[TIME].to_numpy())),
            rejects=first_rejects(cleaned.rejects),
            unlisted_ids={side: cleaner.unlisted_ids(cleaned.rows, side) for side in self.job.tables},
        )
        return Part(log, min(blocks)), summary, cleaned

    def emit(self, computed: tuple[Part, PartSummary, Cleaned]) -> Iterator[tuple[Part, dict[str, PartSummary]]]:
        part, summary, cleaned = computed
        if summary.rejects:
            stored.save(self.job.part_uri(part, "rejects"), cleaned.rejects)
        for counter, count in summary.counts.items():
            beam.metrics.Metrics.counter("ldri", counter).inc(count)
        step = CLICKS_AT_ONCE if self.job.config.interactions.positives_only else max(len(cleaned.rows), 1)
        for start in range(0, max(len(cleaned.rows), 1), step):
            piece = part._replace(name=f"{part.name}-{start // step:03}")
            stored.write_ipc(self.job.part_uri(piece, "arrow"), cleaned.rows[start : start + step])
            yield piece, {} if start else {part.log: summary}

    def finish_bundle(self) -> Iterator[Any]:
        yield from super().finish_bundle()
        self.cleaner = None
