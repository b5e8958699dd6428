"""Open the config's tables, and run the pipeline over them. Beam is imported only to run it."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from ldri_tf import progress
from ldri_tf.artifacts.run_folder import Bookmarks, Prepared
from ldri_tf.config import Config
from ldri_tf.data.entity_tables import open_table
from ldri_tf.data.interactions import open_log
from ldri_tf.data.splits import RANDOM_EXPOSURE
from ldri_tf.errors import InputError
from ldri_tf.features.activity import ActivitySpec
from ldri_tf.features.schema import ENTITIES, Field
from ldri_tf.io import files, stored
from ldri_tf.io.bookmarks import bookmark_at_end
from ldri_tf.io.sources import Source
from ldri_tf.io.tables import Table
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

    def bookmarks(self) -> Bookmarks:
        log = self.logs["log"]
        return Bookmarks(
            log={source.uri: bookmark_at_end(log, source) for source in log.sources if source.uri},
            tables={side: table.stamps() for side, table in self.tables.items()},
        )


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


def launch(
    config: Config,
    fields: list[Field],
    activity: ActivitySpec,
    inputs: Inputs,
    result: Prepared,
    beam_flags: Sequence[str],
) -> None:
    """Fill `result` and its folder."""
    from ldri_tf.preprocess.pipeline import run_pipeline

    job = Job(Config.model_validate(config.settings()), fields, activity, result, inputs.logs, inputs.tables)
    result.bookmarks = inputs.bookmarks()
    _spill_to_files(inputs.every_table, job)
    with _watching(job):
        run_pipeline(job, beam_flags)


def _spill_to_files(tables: list[Table], job: Job) -> None:
    """Replace the sources that are in memory by files, which workers can read. Messages keep their names."""
    for table_number, table in enumerate(tables):
        for number, source in enumerate(table.sources):
            if not source.uri:
                if not (blocks := [block.cells for block in table.blocks(sources=[source])]):
                    raise InputError("A DataFrame in the config has no rows, or is a stream that was already read.")
                uri = job.work_uri(f"DataFrame-{table_number}-{number}.parquet")
                stored.save_parts(uri, blocks)
                table.sources[number] = Source(source.name, uri, files.size(uri))


@contextmanager
def _watching(job: Job) -> Iterator[None]:
    """A progress bar for any runner, from the files that its workers have written."""
    sources = [source for log in job.logs.values() for source in log.sources]
    blocks = sum(source.size for source in sources) // BLOCK_BYTES + 1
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
