"""Batches from the prepared TFRecords."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from ldri_tf.artifacts.run_folder import Prepared
from ldri_tf.data.splits import NEW
from ldri_tf.errors import InputError
from ldri_tf.features.kinds import Form, form_of
from ldri_tf.features.records import ROWS_PER_RECORD, lengths_key
from ldri_tf.features.schema import Schema
from ldri_tf.io import files
from ldri_tf.legacy_keras import no_autograph, prefetched, tf
from ldri_tf.models.batches import batch_spec, padded

Batch = dict[str, tf.Tensor]
_ROWS_PER_CALL = 1 << 15
_SHUFFLED_RECORDS = 1024
_OPEN_SHARDS = 64


class Records:
    """The splits of a prepared folder as datasets. Memory does not grow with their rows."""

    def __init__(self, prepared: Prepared, local_folder: str) -> None:
        self.schema: Schema = prepared.features.schema
        self.paths = {
            name: [f"{local_folder}/{files.name(prepared.records_uri(shard))}" for shard in split.shards]
            for name, split in (prepared.splits | {NEW: prepared.new}).items()
        }
        self._ordered: dict[str, tf.data.Dataset] = {}
        self._traced_parse = tf.function(self._parse, autograph=False)
        self._traced_stack = tf.function(_stack, autograph=False)
        # Vectors make rows wide, and buffers are then kept to about the same number of bytes.
        self._thinning = 1 + sum(field.size for field in self.schema.fields if form_of(field) is Form.FLOATS) // 64

    def in_order(self, split: str) -> tf.data.Dataset:
        """A split's rows as they were written."""
        if split not in self._ordered:
            records = tf.data.TFRecordDataset(self.paths[split]).batch(max(1, 16 // self._thinning))
            batches = records.map(no_autograph(lambda batch: self._traced_parse(batch, False)))
            self._ordered[split] = prefetched(batches)
        return self._ordered[split]

    def steps_per_call(self, batch_size: int) -> int:
        return max(1, min(64, _ROWS_PER_CALL // self._thinning // batch_size))

    def for_training(self, split: str, batch_size: int, seed: int) -> tf.data.Dataset:
        """One shuffled epoch, as (batches stacked to [steps_per_call, batch_size, ...], how many to use).

        Every element has the same shape, so XLA compiles once. The epoch's last batch is filled with
        repeats of the rows before it.
        """
        paths, steps = self.paths[split], self.steps_per_call(batch_size)
        calls = (
            tf.data.Dataset.from_tensor_slices(paths)
            .shuffle(len(paths), seed)
            .interleave(no_autograph(lambda path: tf.data.TFRecordDataset(path)), _OPEN_SHARDS)
            .shuffle(max(8, _SHUFFLED_RECORDS // self._thinning), seed)
            .batch(-(-steps * batch_size // ROWS_PER_RECORD))
            .map(no_autograph(lambda records: self._traced_parse(records, True)))
            .rebatch(steps * batch_size)
            .enumerate(seed << 14)
        )
        return prefetched(calls.map(no_autograph(lambda n, some: self._traced_stack(n, some, steps, batch_size))))

    def _parse(self, records: tf.Tensor, fixed_width: bool) -> Batch:
        specs = batch_spec(self.schema)
        lists = {field.name: field for field in self.schema.fields if form_of(field) is Form.CODES}
        names: Sequence[str] = [*specs, *map(lengths_key, lists)]
        parsed = tf.io.parse_example(records, {name: tf.io.FixedLenFeature([], tf.string) for name in names})

        def column(name: str, dtype: tf.DType = tf.int32) -> tf.Tensor:
            return tf.io.decode_raw(tf.strings.reduce_join(parsed[name]), dtype)

        batch = {}
        for name, spec in specs.items():
            values = column(name, spec.dtype)
            if name in lists:
                lengths = tf.cast(column(lengths_key(name)), tf.int64)
                ragged = tf.RaggedTensor.from_row_lengths(values, lengths, validate=False)
                batch[name] = padded(ragged, lists[name]) if fixed_width else ragged
            else:
                batch[name] = tf.reshape(values, [-1, *spec.shape[1:]])
        return batch


def _stack(number: tf.Tensor, rows: Batch, steps: int, batch_size: int) -> tuple[Batch, tf.Tensor]:
    """The rows, permuted by `number`, as `steps` batches; and how many of those hold new rows."""
    count = tf.shape(next(iter(rows.values())))[0]
    keys = tf.random.stateless_uniform([count], tf.stack([number, number]))
    order = tf.gather(tf.argsort(keys), tf.reshape(tf.range(steps * batch_size) % count, [steps, batch_size]))
    return {name: tf.gather(column, order) for name, column in rows.items()}, -(-count // batch_size)


@contextmanager
def open_records(prepared: Prepared) -> Iterator[Records]:
    """The records, copied to this machine first if they are elsewhere: every epoch reads them."""
    folder = f"{prepared.folder}/records"
    with files.local_copy(folder) as local:
        try:
            yield Records(prepared, local)
        except (tf.errors.DataLossError, tf.errors.NotFoundError):
            raise InputError(f"A file in {folder} is missing or corrupt. Delete prepared/ and run again.") from None
