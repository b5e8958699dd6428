"""The labelled rows on which the gate compares two models."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from ldri_tf.artifacts.run_folder import Prepared, RunFolder, Trained
from ldri_tf.artifacts.versions import ExportMetadata
from ldri_tf.config import Config
from ldri_tf.data.interactions import weights
from ldri_tf.data.joining import Joiner, raw_table
from ldri_tf.data.labels import labels
from ldri_tf.data.requests import request_keys
from ldri_tf.data.shapes.clicks import with_candidates
from ldri_tf.features.schema import LABEL, REQUEST, TIME, USER, WEIGHT
from ldri_tf.io import cells, stored
from ldri_tf.io.lookup import hash_text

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
            rows = raw_table(joiner.complete({name: stored.decoded(rows[name]) for name in rows.column_names}))
            yield rows if REQUEST in rows.column_names else _with_requests(joiner, rows, None)


def _given_rows(joiner: Joiner, sources: Sequence[Any]) -> Iterator[pa.Table]:
    log, table = joiner.config.interactions, joiner.open(list(sources))
    table.required += [*log.label_columns, *filter(None, [log.request])]
    table.optional = [*joiner.optional_columns, *filter(None, [log.weight])]
    parts = []
    for block in table.blocks():
        label, faults = labels(block, log)
        block.refuse(*faults)
        rows = raw_table(joiner.read(block)).append_column(LABEL, pa.array(label))
        if log.weight:
            weight, fault = weights(block, log.weight)
            block.refuse(fault)
            rows = rows.append_column(WEIGHT, [weight])
        parts.append(_with_requests(joiner, rows, cells.ids(block, log.request) if log.request else None))
        if not log.positives_only:
            yield parts.pop()
    if parts:
        yield from with_candidates(pa.concat_tables(parts), joiner)


def _with_requests(joiner: Joiner, rows: pa.Table, named: pa.Array | None) -> pa.Table:
    keys = request_keys(rows, joiner.config.interactions, joiner.store.schema.intervals, named)
    return rows.append_column(REQUEST, [keys])
