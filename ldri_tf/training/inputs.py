"""Batches from the prepared TFRecords."""

import functools
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from ldri_tf.artifacts.run_folder import Prepared
from ldri_tf.data.splits import NEW
from ldri_tf.errors import InputError
from ldri_tf.features.kinds import Form, form_of
from ldri_tf.features.records import ROWS_PER_RECORD, lengths_key
from ldri_tf.features.schema import Schema
from ldri_tf.io import files
from ldri_tf.legacy_keras import no_autograph, prefetched, tf
from ldri_tf.models.activity.rows import activity_of_rows, load_state
from ldri_tf.models.activity.state import NEVER
from ldri_tf.models.batches import Features, activity_spec, batch_spec, padded
from ldri_tf.training.staleness import look_up_for_training

Batch = dict[str, tf.Tensor]
_ROWS_PER_CALL = 1 << 15
_SHUFFLED_RECORDS = 1024
_OPEN_SHARDS, _SHARDS_EACH = 64, 4
_SAMPLE_ROWS = 500_000


class Stacked(NamedTuple):
    """Several batches along a first axis, with what the activity state held for their requests."""

    batches: Batch
    activity: Batch


class Share(NamedTuple):
    """One machine's part of an epoch."""

    machine: int
    machines: int
    batches: int


class Records:
    """The splits of a prepared folder as datasets. Memory does not grow with their rows."""

    def __init__(self, prepared: Prepared, local_folder: str) -> None:
        self.schema: Schema = prepared.features.schema
        self.state = load_state(prepared.features)
        self._uri = lambda shard: f"{local_folder}/{files.name(prepared.records_uri(shard))}"
        self.paths = {
            name: list(map(self._uri, split.shards)) for name, split in (prepared.splits | {NEW: prepared.new}).items()
        }
        self._ordered: dict[tuple[str, ...], tf.data.Dataset] = {}
        self._traced_activity: dict[int, Callable[[Features, int], Batch]] = {}
        self._traced_parse = tf.function(self._parse, autograph=False)
        self._traced_stack = tf.function(self._stack, autograph=False)
        # Vectors make rows wide, and buffers are then kept to about the same number of bytes.
        self._thinning = 1 + sum(field.size for field in self.schema.fields if form_of(field) is Form.FLOATS) // 64

    def in_order(self, split: str, shard: str | None = None) -> tf.data.Dataset:
        """A split's rows as they were written, or those of one of its shards."""
        paths = tuple([self._uri(shard)] if shard else self.paths[split])
        if paths not in self._ordered:
            records = tf.data.TFRecordDataset(list(paths)).batch(max(1, 16 // self._thinning))
            batches = records.map(no_autograph(lambda batch: self._traced_parse(batch, False)))
            self._ordered[paths] = prefetched(batches)
        return self._ordered[paths]

    def activity(self, rows: Features, group: int, last_refresh: int = NEVER) -> Batch:
        """The batch's entry of activity features, if any. Each `group` of rows has one user and time."""
        if not self.state:
            return {}
        specs = activity_spec(self.schema)
        if group not in self._traced_activity:
            self._traced_activity[group] = tf.function(
                functools.partial(activity_of_rows, self.state, group),
                input_signature=[specs, tf.TensorSpec([], tf.int64)],
                autograph=False,
            )
        return self._traced_activity[group]({name: rows[name] for name in specs}, last_refresh)

    def sample_with_activity(self) -> Iterator[Features]:
        """Batches from all over the training rows, with at most about `_SAMPLE_ROWS` between them."""
        for rows in self.in_order("train").shard(self.schema.train_rows // _SAMPLE_ROWS + 1, 0):
            yield {**rows, **self.activity(rows, self.schema.group)}

    def steps_per_call(self, batch_size: int, replicas: int = 1) -> int:
        """In batches, for each replica alike."""
        return replicas * max(1, min(64, _ROWS_PER_CALL // self._thinning // batch_size))

    def for_training(
        self, split: str, batch_size: int, seed: int, replicas: int = 1, share: Share | None = None, epochs: int = 1
    ) -> tf.data.Dataset:
        """Shuffled epochs, as (batches stacked to [steps_per_call, batch_size, ...], how many to use).

        Every element has the same shape, so XLA compiles once. An epoch's last batch is filled with
        repeats of the rows before it. Each epoch's seed is one more than the last one's.
        """
        steps = self.steps_per_call(batch_size, replicas)

        def epoch(seed: tf.Tensor, records: tf.data.Dataset) -> tf.data.Dataset:
            blocks = records.batch(-(-steps * batch_size // ROWS_PER_RECORD))
            rows = blocks.map(no_autograph(lambda block: self._traced_parse(block, True)))
            if share:  # Every machine must take as many steps.
                rows = rows.repeat().rebatch(batch_size).take(share.batches)
            return rows.rebatch(steps * batch_size).enumerate(seed * (1 << 14))

        # `shuffle` takes no tensor as its seed, so that part of each epoch is made here.
        seeds, buffer = range(seed, seed + epochs), max(8, _SHUFFLED_RECORDS // self._thinning)
        shuffled = [_records(self.paths[split], seed, share).shuffle(buffer, seed) for seed in seeds]
        calls = tf.data.Dataset.from_tensor_slices(shuffled).enumerate(seed).flat_map(no_autograph(epoch))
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

    def _stack(self, number: tf.Tensor, rows: Batch, steps: int, batch_size: int) -> tuple[Stacked, tf.Tensor]:
        """The rows, permuted by `number`, as `steps` batches; and how many of those hold new rows."""
        count, group = tf.shape(next(iter(rows.values())))[0], self.schema.group
        keys = tf.random.stateless_uniform([count // group], tf.stack([number, number]))
        groups = tf.gather(tf.argsort(keys), tf.range(steps * batch_size // group) % (count // group))
        order = tf.reshape(groups[:, None] * group + tf.range(group), [steps, batch_size])
        batches = {name: tf.gather(column, order) for name, column in rows.items()}
        found = look_up_for_training(self.state, batches, group, number) if self.state else {}
        found = {name: tf.reshape(x, [steps, batch_size // group, *x.shape[1:]]) for name, x in found.items()}
        return Stacked(batches, found), -(-count // batch_size)


def _records(paths: list[str], seed: int, share: Share | None) -> tf.data.Dataset:
    """Shards are dealt out anew for each epoch. With too few to deal evenly, their records are."""
    shards = tf.data.Dataset.from_tensor_slices(paths).shuffle(len(paths), seed)
    if share and len(paths) >= _SHARDS_EACH * share.machines:
        shards, share = shards.shard(share.machines, share.machine), None
    records = shards.interleave(no_autograph(lambda path: tf.data.TFRecordDataset(path)), _OPEN_SHARDS)
    return records.shard(share.machines, share.machine) if share else records


@contextmanager
def open_records(prepared: Prepared) -> Iterator[Records]:
    """The records, copied to this machine first if they are elsewhere: every epoch reads them."""
    folder = f"{prepared.folder}/records"
    with files.local_copy(folder) as local:
        try:
            yield Records(prepared, local)
        except (tf.errors.DataLossError, tf.errors.NotFoundError):
            raise InputError(f"A file in {folder} is missing or corrupt. Delete prepared/ and run again.") from None
