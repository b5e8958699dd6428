"""Open the config's tables, and run the pipeline over them. Beam is imported only to run it."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import pyarrow as pa

from ldri_tf import progress
from ldri_tf.artifacts.run_folder import Prepared
from ldri_tf.config import Config
from ldri_tf.config.reading import is_frame
from ldri_tf.data.catalogue import open_table
from ldri_tf.data.interactions import open_log
from ldri_tf.data.splits import RANDOM_EXPOSURE
from ldri_tf.errors import InputError
from ldri_tf.features.schema import ENTITIES, Field
from ldri_tf.io import files, stored
from ldri_tf.io.formats import Span
from ldri_tf.io.tables import Piece, Table
from ldri_tf.io.text_blocks import BLOCK_BYTES
from ldri_tf.preprocess.job import Job


class Inputs(NamedTuple):
    """The tables of a `Job`."""

    logs: dict[str, Table]
    tables: dict[str, Table]

    @property
    def every_table(self) -> list[Table]:
        return [*self.logs.values(), *self.tables.values()]

    def stamps(self) -> list[list[str]]:
        """Text that changes when any input does."""
        return [table.stamps() for table in self.every_table]


def open_inputs(config: Config) -> Inputs:
    """The config's tables, each with the columns of its first file checked."""
    logs = {"log": open_log(config)}
    if config.interactions.random_exposure:
        logs[RANDOM_EXPOSURE] = open_log(config, config.interactions.random_exposure)
    tables = {side: table for side in ENTITIES if (table := open_table(config, side))}
    inputs = Inputs(logs, tables)
    for table in inputs.every_table:
        table.open(table.sources[0])
    return inputs


def launch(config: Config, fields: list[Field], inputs: Inputs, result: Prepared, beam_flags: Sequence[str]) -> None:
    """Fill `result` and its folder."""
    from ldri_tf.preprocess.pipeline import run_pipeline

    job = Job(Config.model_validate(config.settings()), fields, result, inputs.logs, inputs.tables)
    spilled = _spill_frames(inputs.every_table, job)
    try:
        with _watching(job):
            run_pipeline(job, beam_flags)
    except InputError as error:
        message = str(error)
        for uri in spilled:
            message = message.replace(uri, "the DataFrame")
        raise InputError(message) from None


def _frame_cells(table: Table, frame: Any) -> pa.Table:
    blocks = [block.cells for block in table.read(Piece(table.open(frame), Span()))]
    if not blocks:
        raise InputError("A DataFrame in the config has no rows.")
    try:
        return pa.concat_tables(blocks, promote_options="permissive")
    except pa.ArrowException:  # A column of objects is numbers in one block and text in another.
        mixed = {f.name for block in blocks for f in block.schema if f.type != blocks[0].schema.field(f.name).type}
        schema = pa.schema([f.with_type(pa.string()) if f.name in mixed else f for f in blocks[0].schema])
        return pa.concat_tables(block.cast(schema) for block in blocks)


def _spill_frames(tables: list[Table], job: Job) -> list[str]:
    """Replace DataFrames by files, which workers can read. Returns those files."""
    spilled: list[str] = []
    for table in tables:
        for n, source in enumerate(table.sources):
            if is_frame(source):
                spilled.append(job.work_uri(f"DataFrame-{len(spilled)}.parquet"))
                stored.save(spilled[-1], _frame_cells(table, source))
                table.sources[n] = spilled[-1]
    return spilled


@contextmanager
def _watching(job: Job) -> Iterator[None]:
    """A progress bar for any runner, from the files that its workers have written."""
    sources = [source for log in job.logs.values() for source in log.sources]
    blocks = sum(map(files.size, sources)) // BLOCK_BYTES + 1
    finished = threading.Event()
    with progress.bar("prepare", 2 * blocks) as advance:

        def watch() -> None:
            shown = 0
            while progress.is_live() and not finished.wait(0.5):
                cleaned = sum(name.startswith("log-") for name in files.children(job.work_uri("")))
                written = len({name.partition("-")[2] for name in files.children(f"{job.result.folder}/records")})
                done = round(2 * blocks * (cleaned + written) / (2 * max(blocks, cleaned)))
                advance(done - shown)
                shown = done

        threading.Thread(target=watch, daemon=True).start()
        try:
            yield
        finally:
            finished.set()
