"""The `prepare` stage: check the inputs, and run the pipeline unless its result is current."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import pyarrow as pa

from ldri_tf import progress
from ldri_tf.config import Config, is_frame
from ldri_tf.data import files, stored
from ldri_tf.data.catalogue import open_table
from ldri_tf.data.earlier_run import earlier_run, inherit_fields
from ldri_tf.data.formats import Span
from ldri_tf.data.interactions import open_log
from ldri_tf.data.run_folder import Prepared, RunFolder, fingerprint
from ldri_tf.data.schema import ENTITIES, declare_fields
from ldri_tf.data.splits import RANDOM_EXPOSURE
from ldri_tf.data.tables import Piece, Table
from ldri_tf.data.text_blocks import BLOCK_BYTES
from ldri_tf.errors import InputError
from ldri_tf.preprocess.job import Job

_SECTIONS = ("interactions", "items", "users", "split", "timezone", "interval", "vocabulary")


def prepare(config: Config, run: RunFolder, beam_flags: Sequence[str] = ()) -> Prepared:
    fields = declare_fields(config)
    if earlier := earlier_run(config, run):
        fields = inherit_fields(fields, earlier)
    logs = {"log": open_log(config)}
    if config.interactions.random_exposure:
        logs[RANDOM_EXPOSURE] = open_log(config, config.interactions.random_exposure)
    tables = {side: table for side in ENTITIES if (table := open_table(config, side))}
    inputs = [*logs.values(), *tables.values()]
    for table in inputs:
        table.open(table.sources[0])
    stamps = [table.stamps() for table in inputs]
    # A run's own model is left out, or each training would put its own data out of date.
    start = earlier.fingerprint if earlier and earlier.root != run.root else None
    wanted = fingerprint(config.settings(*_SECTIONS), stamps, start)
    if beam_flags:
        from ldri_tf.preprocess.runners import parse_flags

        parse_flags(beam_flags)
    if current := run.find(Prepared, wanted):
        progress.say("prepare: up to date, skipped")
        return current

    from ldri_tf.preprocess.pipeline import run_pipeline

    with run.writing(Prepared, wanted) as result:
        result.learned_until = earlier.splits["train"].last_time if earlier else None
        job = Job(Config.model_validate(config.settings()), fields, result, logs, tables)
        spilled = _spill_frames(inputs, job)
        try:
            with _watching(job):
                run_pipeline(job, beam_flags)
        except InputError as error:
            message = str(error)
            for uri in spilled:
                message = message.replace(uri, "the DataFrame")
            raise InputError(message) from None
    sizes = ", ".join(f"{split.rows:,} {name}" for name, split in result.splits.items())
    progress.say(f"prepare: {result.counts['read']:,} rows read; {sizes}")
    return result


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
