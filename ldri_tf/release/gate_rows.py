"""The labelled rows on which the gate compares two models, and their scores."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from ldri_tf.artifacts.run_folder import Prepared, RunFolder, Trained
from ldri_tf.artifacts.versions import ExportMetadata
from ldri_tf.config import Config
from ldri_tf.data.joining import Joiner, raw_table
from ldri_tf.data.labels import labels
from ldri_tf.features.schema import LABEL, TIME, USER
from ldri_tf.io import files, stored
from ldri_tf.io.lookup import hash_text
from ldri_tf.io.tables import Table

MAX_ROWS = 500_000


def unseen_rows(run: RunFolder, exports: Sequence[ExportMetadata], given: Sequence[Any]) -> pa.Table | None:
    """Raw rows that none of the models was trained or early-stopped on: the given ones, or the run's test rows.

    Past `MAX_ROWS`, whole users are sampled. The candidate is the first of `exports`.
    """
    trained = run.require(Trained)
    joiner = Joiner(Config.from_stored(trained.config), trained.features)
    proportions = exports[0].config["split"].get("random")
    # Test rows of a random split are chosen by their hash, so they are test rows in every run that splits alike.
    if proportions and not given:
        exports = [export for export in exports if export.config["split"].get("random") != proportions]
    seen = [export.data[split] for export in exports for split in ("train", "validation") if split in export.data]
    seen_until = max((split.last_time for split in seen), default=0)
    kept, limit = [], np.uint64(2**64 - 1)
    for part in _given_rows(joiner, given) if given else _test_rows(joiner, run, trained):
        kept.append(part.filter((part[TIME].to_numpy() > seen_until) & (hash_text(part[USER]) <= limit)))
        if sum(map(len, kept)) > MAX_ROWS:
            hashes = hash_text((rows := pa.concat_tables(kept))[USER])
            limit = np.partition(hashes, MAX_ROWS)[MAX_ROWS]
            kept = [rows.filter(hashes <= limit)]
    return pa.concat_tables(kept) if sum(map(len, kept)) else None


def _test_rows(joiner: Joiner, run: RunFolder, trained: Trained) -> Iterator[pa.Table]:
    prepared = run.find(Prepared)
    if prepared and "test" in prepared.splits and prepared.splits["test"] == trained.splits.get("test"):
        for shard in prepared.splits["test"].shards:
            rows = stored.load(prepared.rows_uri(shard))
            yield raw_table(joiner.complete({name: stored.plain(rows[name]) for name in rows.column_names}))


def _given_rows(joiner: Joiner, sources: Sequence[Any]) -> Iterator[pa.Table]:
    rule, table = joiner.config.interactions.label, joiner.open(list(sources))
    for block in Table(table.sources, table.reading, table.required + rule.columns, joiner.optional_columns).blocks():
        label, faults = labels(block, rule)
        block.refuse(*faults)
        yield raw_table(joiner.read(block)).append_column(LABEL, pa.array(label))


def score_in_subprocess(rows: pa.Table, exports: Sequence[str]) -> tuple[list[pa.Table], str]:
    """What `smoke_test` makes of the rows with each export up to the first that fails, and why that one did."""
    with tempfile.TemporaryDirectory(prefix="ldri-") as folder:
        stored.save(f"{folder}/rows.parquet", rows)
        command = [sys.executable, "-P", "-m", "ldri_tf.release.smoke_test", folder, *exports]
        # A training in the calling process holds nearly all of a GPU's memory.
        environment = os.environ | {"CUDA_VISIBLE_DEVICES": "-1"}
        done = subprocess.run(command, capture_output=True, text=True, errors="replace", env=environment)
        results = [f"{folder}/{n}.parquet" for n in range(len(exports))]
        scores = [stored.load(uri) for uri in results if files.is_file(uri)]
    last_line = done.stderr.strip().rpartition("\n")[2][:300]
    return scores, f"{last_line} (exit status {done.returncode})"
