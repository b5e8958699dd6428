"""Batch scoring on any Beam runner, through RunInference."""

import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import apache_beam as beam
import pyarrow as pa
from apache_beam.ml.inference.base import ModelHandler, RunInference

from ldri_tf.artifacts.run_folder import RunFolder
from ldri_tf.artifacts.snapshot import Snapshot
from ldri_tf.errors import InputError
from ldri_tf.io import files, stored
from ldri_tf.io.tables import Block, Table
from ldri_tf.preprocess.runners import running
from ldri_tf.scoring.tables import TableScorer

_MODEL_NEEDS = ("tensorflow", "tf-keras", "tensorflow-recommenders")
Task = Callable[[TableScorer, Block], pa.Table]


class _Handler(ModelHandler):
    """An example is a named block of rows, so each batch is one example."""

    def __init__(self, folder: str, model: str, task: Task) -> None:
        super().__init__()
        self.folder, self.model, self.task = folder, model, task

    def load_model(self) -> TableScorer:
        snapshot = Snapshot(RunFolder(self.folder))
        if snapshot.trained.model != self.model:
            raise InputError(f"{self.folder} was trained again while its model was scoring. Run the command again.")
        return TableScorer(snapshot)

    def run_inference(
        self, batch: Sequence[tuple[str, Block]], model: TableScorer, inference_args: Any = None
    ) -> Iterable[Any]:
        return [(name, self.task(model, block)) for name, block in batch]

    def batch_elements_kwargs(self) -> dict[str, int]:
        return {"min_batch_size": 1, "max_batch_size": 1}

    def get_num_bytes(self, batch: Sequence[tuple[str, Block]]) -> int:
        return sum(block.cells.nbytes for _, block in batch)


@contextmanager
def work_folder(output: str) -> Iterator[str]:
    """Beside the output, where workers can write."""
    work = f"{files.parent(output)}/.{files.name(output)}.{uuid.uuid4().hex[:8]}.parts"
    try:
        yield work
    finally:
        files.remove(work)


def map_on_beam(
    folder: str, model: str, task: Task, table: Table, work: str, flags: Sequence[str]
) -> Iterator[pa.Table]:
    """The task's result for each block of the table, in order."""
    with running(flags, f"{work}/", [folder, *(source.uri for source in table.sources)], _MODEL_NEEDS) as pipeline:
        _ = (
            pipeline
            | "Files" >> beam.Create(range(len(table.sources)))
            | "CutFiles" >> beam.FlatMap(lambda n: [(n, piece) for piece in table.pieces(table.sources[n])])
            | "SpreadPieces" >> beam.Reshuffle()
            | "ReadBatches" >> beam.FlatMapTuple(lambda number, piece: table.named_blocks(number, piece))
            | "Score" >> RunInference(_Handler(folder, model, task))
            | "WriteParts" >> beam.MapTuple(lambda name, part: stored.save(f"{work}/{name}.parquet", part))
        )
    return (stored.load(f"{work}/{name}") for name in files.children(work) if name.endswith(".parquet"))
