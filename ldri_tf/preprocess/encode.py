"""The third pass: encode each part and write it as TFRecords."""

from collections.abc import Iterator
from typing import Any

import apache_beam as beam
import numpy as np
import pyarrow as pa
from apache_beam.utils.shared import Shared

from ldri_tf.data import records, stored
from ldri_tf.data.encoding import Encoded
from ldri_tf.data.interactions import table_row
from ldri_tf.data.schema import DAY_NUMBER, HASH, INTERVAL, LABEL, TIME
from ldri_tf.preprocess.analyze import split_rows
from ldri_tf.preprocess.job import Job, Part, Survey


class WriteRecords(beam.PTransform):
    """From `Part`s to the names of the shards written.

    Each part makes its own shards. `WriteToTFRecord` would order rows by how the runner happened to
    bundle them, and the same seed would then no longer give the same model.
    """

    def __init__(self, job: Job, survey: Any, fitted: Any) -> None:
        super().__init__()
        self.job = job
        self.side_inputs = beam.pvalue.AsSingleton(survey), beam.pvalue.AsSingleton(fitted)

    def expand(self, parts: Any) -> Any:
        return parts | "Encode" >> beam.ParDo(_WriteShards(self.job), *self.side_inputs)


class _Encoder:
    def __init__(self, job: Job) -> None:
        self.store = job.result.features
        self.tables = {
            side: stored.load(job.work_uri(f"{side}s-encoded.parquet")).combine_chunks() for side in job.tables
        }

    def __call__(self, rows: pa.Table) -> Encoded:
        schema = self.store.schema
        columns = self.store.encode(rows, [field for field in schema.fields if not field.joined])
        for side, table in self.tables.items():
            if table.num_columns:
                joined = table.take(rows[table_row(side)].to_numpy() % len(table))
                columns |= {name: stored.whole(joined[name]) for name in joined.column_names}
        day = schema.intervals.day(rows[TIME].to_numpy())
        extras = {LABEL: rows[LABEL].to_numpy(), INTERVAL: rows[INTERVAL].to_numpy(), DAY_NUMBER: day}
        return columns | {name: pa.array(values.astype(np.int32)) for name, values in extras.items()}


class _WriteShards(beam.DoFn):
    def __init__(self, job: Job) -> None:
        self.job, self.shared = job, Shared()
        self.encoder: _Encoder | None = None

    def process(self, part: Part, survey: Survey, schema_is_stored: Any) -> Iterator[str]:
        self.encoder = self.encoder or self.shared.acquire(lambda: _Encoder(self.job))
        for split, rows in split_rows(part, self.job, survey):
            shard = f"{split}-{part.name}"
            if split == "train":  # Logs come sorted by user or time; a record must be a mix.
                rows = rows.take(np.random.default_rng(0).permutation(len(rows)))
            else:
                internal = [HASH, *map(table_row, self.job.tables)]
                stored.save(self.job.result.rows_uri(shard), rows.drop_columns(internal))
            records.write_records(self.job.result.records_uri(shard), records.examples(self.encoder(rows)))
            yield shard

    def finish_bundle(self) -> None:
        self.encoder = None
