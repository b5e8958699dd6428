"""The third pass: encode each part and write it as TFRecords."""

from collections.abc import Iterator
from typing import Any

import apache_beam as beam
import numpy as np
import pyarrow as pa

from ldri_tf.activity.keys import slot_columns
from ldri_tf.data.catalogue import Catalogue
from ldri_tf.data.interactions import table_row
from ldri_tf.data.splits import TRAINING
from ldri_tf.features import records
from ldri_tf.features.encoding import Encoded
from ldri_tf.features.schema import (
    DAY_NUMBER,
    HASH,
    INTERVAL,
    ITEM_KEY,
    LABEL,
    OFFSET,
    RELEASED,
    TIME,
    TOPICS,
    USER_KEY,
    WEIGHT,
)
from ldri_tf.io import stored
from ldri_tf.preprocess.job import Job, LogSummary, Part
from ldri_tf.preprocess.parts import PartReader
from ldri_tf.preprocess.threads import ThreadedDoFn

Shard = tuple[str, list[bytes], pa.Table | None]
"""Its name, its records and, if it is held out, its raw rows."""


class WriteRecords(beam.PTransform):
    """From `Part`s to the names of the shards written.

    Each part makes its own shards. `WriteToTFRecord` would order rows by how the runner happened to
    bundle them, and the same seed would then no longer give the same model.
    """

    def __init__(self, job: Job, summary: Any, fitted: Any) -> None:
        super().__init__()
        self.job = job
        self.side_inputs = beam.pvalue.AsSingleton(summary), beam.pvalue.AsSingleton(fitted)

    def expand(self, parts: Any) -> Any:
        return (
            parts
            | "SpreadParts" >> beam.Reshuffle()
            | "Encode" >> beam.ParDo(_WriteShards(self.job), *self.side_inputs)
        )


class _Encoder:
    def __init__(self, job: Job) -> None:
        self.store, self.reader = job.result.features, PartReader(job)
        self.tables = {side: stored.load(job.table_uri(side, "encoded")).combine_chunks() for side in job.tables}
        versioned = [side for side in job.tables if job.config.side(side).as_of]
        self.versions = {side: Catalogue(stored.load(job.table_uri(side))) for side in versioned}

    def held_out(self, rows: pa.Table) -> pa.Table:
        """Raw rows. They carry the values of a table with versions, because its catalogue has only the latest."""
        for side, catalogue in self.versions.items():
            for name in catalogue.names:
                if name != RELEASED:
                    rows = rows.append_column(name, catalogue.values(name, rows[table_row(side)]))
        return rows.drop_columns([HASH, USER_KEY, *map(table_row, self.tables)])

    def __call__(self, rows: pa.Table) -> Encoded:
        schema = self.store.schema
        columns = self.store.encode(rows, [field for field in schema.fields if not field.joined])
        for side, table in self.tables.items():
            if table.num_columns:
                joined = table.take(rows[table_row(side)])
                columns |= {name: stored.one_array(joined[name]) for name in joined.column_names}
        day = schema.intervals.day(rows[TIME].to_numpy())
        extras = {LABEL: rows[LABEL].to_numpy(), INTERVAL: rows[INTERVAL].to_numpy(), DAY_NUMBER: day}
        columns |= {name: pa.array(values.astype(np.int32)) for name, values in extras.items()}
        if schema.weights:
            columns[WEIGHT] = stored.one_array(rows[WEIGHT])
        if schema.clicks_only:
            columns[OFFSET] = stored.one_array(rows[OFFSET])
        if schema.active:
            columns |= {name: stored.one_array(rows[name]) for name in (USER_KEY, ITEM_KEY, TIME, RELEASED)}
            if schema.active.slots:
                topics = self.reader.topics(rows)[:, slot_columns(self.reader.job.activity, schema.active)]
                columns[TOPICS] = pa.FixedSizeListArray.from_arrays(topics.ravel(), topics.shape[1])
        return columns


class _WriteShards(ThreadedDoFn):
    encoder: _Encoder | None = None

    def compute(self, part: Part, summary: LogSummary) -> list[Shard]:
        self.encoder = self.encoder or self.shared.acquire(lambda: _Encoder(self.job))
        shards = []
        reader, group = self.encoder.reader, self.encoder.store.schema.group
        for split, rows in reader.splits(part, reader.cleaned(part, summary)[0], summary):
            if split in TRAINING:  # Logs come sorted by user or time; a record must be a mix.
                groups = np.random.default_rng(0).permutation(len(rows) // group)
                rows = rows.take((groups[:, None] * group + np.arange(group)).ravel())
            raw = None if split in TRAINING else self.encoder.held_out(rows)
            shards.append((f"{split}-{part.name}", list(records.examples(self.encoder(rows))), raw))
        return shards

    def emit(self, computed: list[Shard]) -> Iterator[str]:
        for shard, examples, raw in computed:
            records.write_records(self.job.result.records_uri(shard), examples)
            if raw is not None:
                stored.save(self.job.result.rows_uri(shard), raw)
            yield shard

    def finish_bundle(self) -> Iterator[Any]:
        yield from super().finish_bundle()
        self.encoder = None
