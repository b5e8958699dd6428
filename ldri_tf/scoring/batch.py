"""Batch scoring on any Beam runner, through RunInference."""

import uuid
from collections.abc import Iterable, Sequence
from typing import Any

import apache_beam as beam
from apache_beam.ml.inference.base import ModelHandler, RunInference

from ldri_tf.artifacts.run_folder import RunFolder
from ldri_tf.artifacts.snapshot import Snapshot
from ldri_tf.errors import InputError
from ldri_tf.io import files, stored
from ldri_tf.io.tables import Block, Table
from ldri_tf.io.writing import write_table
from ldri_tf.preprocess.runners import running
from ldri_tf.scoring.tables import TableScorer, column_names, empty_result

_MODEL_NEEDS = ("tensorflow", "tf-keras", "tensorflow-recommenders")


class _Handler(ModelHandler):
    """An example is a named block of rows, so each batch is one example."""

    def __init__(self, folder: str, model: str, columns: list[str]) -> None:
        super().__init__()
        self.folder, self.model, self.columns = folder, model, columns

    def load_model(self) -> TableScorer:
        snapshot = Snapshot(RunFolder(self.folder))
        if snapshot.trained.model != self.model:
            raise InputError(f"{self.folder} was trained again while its model was scoring. Run the command again.")
        return TableScorer(snapshot)

    def run_inference(
        self, batch: Sequence[tuple[str, Block]], model: TableScorer, inference_args: Any = None
    ) -> Iterable[Any]:
        return [(name, model.with_scores(block, self.columns)) for name, block in batch]

    def batch_elements_kwargs(self) -> dict[str, int]:
        return {"min_batch_size": 1, "max_batch_size": 1}

    def get_num_bytes(self, batch: Sequence[tuple[str, Block]]) -> int:
        return sum(block.cells.nbytes for _, block in batch)


def score_with_beam(folder: str, model: str, table: Table, output: str, flags: Sequence[str]) -> int:
    """Workers write parts beside `output`, which are then joined in the input's order."""
    work, columns = f"{files.parent(output)}/.{files.name(output)}.{uuid.uuid4().hex[:8]}.parts", column_names(table)
    try:
        with running(flags, f"{work}/", [folder, *(source.uri for source in table.sources)], _MODEL_NEEDS) as pipeline:
            _ = (
                pipeline
                | "Files" >> beam.Create(range(len(table.sources)))
                | "CutFiles" >> beam.FlatMap(lambda n: [(n, piece) for piece in table.pieces(table.sources[n])])
                | "SpreadPieces" >> beam.Reshuffle()
                | "ReadBatches" >> beam.FlatMapTuple(lambda number, piece: table.named_blocks(number, piece))
                | "Score" >> RunInference(_Handler(folder, model, columns))
                | "WriteParts" >> beam.MapTuple(lambda name, part: stored.save(f"{work}/{name}.parquet", part))
            )
        parts = [name for name in files.children(work) if name.endswith(".parquet")]
        tables = (stored.load(f"{work}/{name}") for name in parts)
        return write_table(output, tables if parts else [empty_result(columns)])
    finally:
        files.remove(work)
