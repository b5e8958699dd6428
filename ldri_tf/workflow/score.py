"""`ldri score`: tables of any size, scored into one file."""

import os
from collections.abc import Sequence

from ldri_tf import progress
from ldri_tf.artifacts.run_folder import RunFolder
from ldri_tf.artifacts.snapshot import Snapshot
from ldri_tf.config.reading import Reading
from ldri_tf.config_file import Overrides, apply_overrides, validate
from ldri_tf.errors import InputError
from ldri_tf.io import files
from ldri_tf.io.writing import check_output_name, write_table
from ldri_tf.scoring.tables import TableScorer


def score_files(
    folder: str, paths: Sequence[str], output: str, overrides: Overrides = (), beam_flags: Sequence[str] = ()
) -> int:
    """Returns the number of rows. `overrides` say how the files are read, and with flags it runs on Beam."""
    run, output = RunFolder(folder), files.absolute(output)
    scorer = TableScorer(Snapshot(run))
    check_output_name(output)
    reading = validate(Reading, apply_overrides(scorer.joiner.reading.model_dump(), overrides), "--set")
    table = scorer.joiner.open(list(paths), reading)
    if any(os.path.realpath(source.uri) == os.path.realpath(output) for source in table.sources):
        raise InputError(f"{output} is one of the inputs, and would be written over. Give -o another name.")
    if beam_flags:
        from ldri_tf.scoring.batch import score_with_beam

        return score_with_beam(run.root, scorer.trained.model, table, output, beam_flags)
    with progress.bar("score"):
        return write_table(output, scorer.scored_parts(table))
