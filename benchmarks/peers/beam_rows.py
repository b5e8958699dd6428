"""The usual Beam pipeline, with one element and one Example for each row: `... FOLDER OUTPUT`."""

import csv
import json
import sys
import time
from collections.abc import Iterator
from datetime import date
from pathlib import Path
from typing import Any

import apache_beam as beam
import tensorflow as tf
from apache_beam.options.pipeline_options import PipelineOptions

from benchmarks.peers.frames import FIELDS, VALIDATION_FROM

Row = dict[str, str]


def parsed(pipeline: Any, path: Path) -> Any:
    with path.open() as file:
        header = next(csv.reader(file))
    lines = pipeline | path.name >> beam.io.ReadFromText(str(path), skip_header_lines=1)
    return lines | f"Parse {path.name}" >> beam.Map(
        lambda line: dict(zip(header, next(csv.reader([line])), strict=True))
    )


def tokens(row: Row) -> Iterator[tuple[str, str]]:
    if int(row["date"]) < VALIDATION_FROM:
        yield from ((field, row[field]) for field in FIELDS)


def example(row: Row, vocabulary: dict[tuple[str, str], int]) -> bytes:
    age = (date.fromisoformat(row["date"]) - date.fromisoformat(row["upload_dt"])).days
    values = {field: vocabulary.get((field, row[field]), 0) for field in FIELDS}
    values |= {"label": int(row["long_view"]), "interval": min(age, 29)}
    features = {name: tf.train.Feature(int64_list=tf.train.Int64List(value=[value])) for name, value in values.items()}
    return tf.train.Example(features=tf.train.Features(feature=features)).SerializeToString()


def main(folder: Path, output: str) -> None:
    started = time.perf_counter()
    with beam.Pipeline(options=PipelineOptions(["--runner", "FnApiRunner"])) as pipeline:
        tables = [
            beam.pvalue.AsSingleton(
                parsed(pipeline, folder / name)
                | f"Key {key}" >> beam.Map(lambda r, k: (r[k], r), key)
                | key >> beam.combiners.ToDict()
            )
            for name, key in [("user_features_sim.csv", "user_id"), ("video_features_basic_sim.csv", "video_id")]
        ]
        log = parsed(pipeline, folder / "log_standard_sim.csv")
        rows = log | "Join" >> beam.Map(lambda r, users, items: r | users[r["user_id"]] | items[r["video_id"]], *tables)
        counted = rows | beam.FlatMap(tokens) | beam.combiners.Count.PerElement() | beam.combiners.ToList()
        vocabulary = counted | "Number" >> beam.Map(lambda pairs: {token: n + 1 for n, (token, _) in enumerate(pairs)})
        _ = rows | beam.Map(example, beam.pvalue.AsSingleton(vocabulary)) | beam.io.WriteToTFRecord(output)
    print(json.dumps({"seconds": time.perf_counter() - started}))


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2])
