"""`ldri score` and `ldri recommend`: results of any size, in one file."""

import functools
import itertools
import os
from collections.abc import Sequence

from ldri_tf import progress
from ldri_tf.artifacts.run_folder import RunFolder
from ldri_tf.artifacts.snapshot import Snapshot
from ldri_tf.config.reading import Reading
from ldri_tf.config_file import Overrides, apply_overrides, validate
from ldri_tf.errors import InputError
from ldri_tf.io import files, stored
from ldri_tf.io.tables import Table
from ldri_tf.io.writing import check_output_name, write_table
from ldri_tf.scoring.recommendations import Recommending, small_blocks, users_table
from ldri_tf.scoring.tables import TableScorer, column_names, empty_result


def score_files(
    folder: str, paths: Sequence[str], output: str, overrides: Overrides = (), beam_flags: Sequence[str] = ()
) -> int:
    """Returns the number of rows. `overrides` say how the files are read, and with flags it runs on Beam."""
    run, output = RunFolder(folder), files.absolute(output)
    scorer = TableScorer(Snapshot(run))
    check_output_name(output)
    reading = validate(Reading, apply_overrides(scorer.joiner.reading.model_dump(), overrides), "--set")
    table = scorer.joiner.open(list(paths), reading)
    _refuse_overwriting(table, output)
    if beam_flags:
        from ldri_tf.scoring.batch import map_on_beam, work_folder

        columns = column_names(table)
        with work_folder(output) as work:
            task = functools.partial(TableScorer.with_scores, columns=columns)
            parts = map_on_beam(run.root, scorer.trained.model, task, table, work, beam_flags)
            return write_table(output, itertools.chain([next(parts, None) or empty_result(columns)], parts))
    with progress.bar("score"):
        return write_table(output, scorer.scored_parts(table))


def recommend_to_file(
    folder: str, output: str, k: int, time: str | None, users: Sequence[str], beam_flags: Sequence[str] = ()
) -> int:
    """Returns the number of rows. Without files of `users` it is for all, and with flags it runs on Beam."""
    run, output = RunFolder(folder), files.absolute(output)
    scorer = TableScorer(Snapshot(run))
    check_output_name(output)
    task, table = Recommending(scorer, k, time), users_table(scorer, list(users))
    _refuse_overwriting(table, output)
    blocks = small_blocks(table, k)
    if beam_flags:
        from ldri_tf.scoring.batch import map_on_beam, work_folder

        with work_folder(output) as work:
            for number, block in enumerate(blocks):  # A file for each, as one user is much work.
                stored.save(f"{work}/users/{number}.parquet", block.cells)
            cut = files.exists(f"{work}/users") and users_table(scorer, [f"{work}/users"])
            parts = map_on_beam(run.root, scorer.trained.model, task, cut, work, beam_flags) if cut else []
            return write_table(output, itertools.chain([task.empty], parts))
    with progress.bar("recommend"):
        return write_table(output, itertools.chain([task.empty], (task(scorer, block) for block in blocks)))


def _refuse_overwriting(table: Table, output: str) -> None:
    if any(os.path.realpath(source.uri) == os.path.realpath(output) for source in table.sources):
        raise InputError(f"{output} is one of the inputs, and would be written over. Give -o another name.")
