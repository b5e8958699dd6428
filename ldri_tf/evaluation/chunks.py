"""A scored table of any size, as chunks that each hold whole users."""

import itertools
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ldri_tf.io.lookup import hash_text
from ldri_tf.io.stored import one_array

CHUNK_ROWS = 2_000_000
_BUCKETS = 128


def user_chunks(batches: Iterable[pa.Table]) -> Iterator[pa.Table]:
    """Regroup batches by their `user` column. Past `CHUNK_ROWS` rows they pass through temporary files."""
    batches, held = iter(batches), []
    for batch in batches:
        held.append(batch)
        if sum(map(len, held)) > CHUNK_ROWS:
            yield from _through_files(itertools.chain(_drain(held), batches), batch.schema)
            return
    if sum(map(len, held)):
        yield pa.concat_tables(held)


def _drain(held: list[pa.Table]) -> Iterator[pa.Table]:
    while held:
        yield held.pop(0)


def _through_files(batches: Iterable[pa.Table], schema: pa.Schema) -> Iterator[pa.Table]:
    with tempfile.TemporaryDirectory(prefix="ldri-") as folder:
        with ExitStack() as stack:
            sinks = [stack.enter_context(pa.OSFile(f"{folder}/{n}", "wb")) for n in range(_BUCKETS)]
            writers = [stack.enter_context(pa.ipc.new_stream(sink, schema)) for sink in sinks]
            for batch in batches:
                bucket = (hash_text(batch["user"]) % _BUCKETS).astype(np.uint8)
                ordered = batch.take(np.argsort(bucket, kind="stable"))
                edges = np.append(0, np.cumsum(np.bincount(bucket, minlength=_BUCKETS)))
                for writer, (start, end) in zip(writers, itertools.pairwise(edges), strict=True):
                    writer.write_table(ordered[start:end])
        held: list[pa.Table] = []
        for n in range(_BUCKETS):
            with pa.OSFile(f"{folder}/{n}") as source:
                held.append(pa.ipc.open_stream(source).read_all())
            if sum(map(len, held)) >= (CHUNK_ROWS / 2 if n < _BUCKETS - 1 else 1):
                yield pa.concat_tables(_drain(held))


def group_codes(table: pa.Table, keys: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
    """Each row's group, numbered from 0, and one row of each group."""
    codes = pc.dictionary_encode(one_array(table[keys[0]])).indices.to_numpy()
    for key in keys[1:]:
        other = pc.dictionary_encode(one_array(table[key])).indices.to_numpy()
        codes = pc.dictionary_encode(pa.array(codes.astype(np.int64) << 32 | other)).indices.to_numpy()
    member = np.zeros(codes.max(initial=-1) + 1, np.int64)
    member[codes] = np.arange(len(codes))
    return codes, member
