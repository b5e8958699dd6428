"""TFRecord files of `tf.train.Example`s, written without TensorFlow.

One Example holds a block of rows. Each feature is one column: a single bytes value of little-endian
int32, int64 or float32. A multi-valued column NAME has its lists' lengths in "@lengths/NAME".
"""

import functools
import struct
from collections.abc import Iterable, Iterator
from typing import Any

import google_crc32c
import numpy as np
import pyarrow as pa
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

from ldri_tf.features.encoding import Encoded
from ldri_tf.io import files

ROWS_PER_RECORD = 512


def lengths_key(name: str) -> str:
    return f"@lengths/{name}"


def write_records(uri: str, records: Iterable[bytes]) -> None:
    with files.open_file(uri, "wb") as stream:
        for record in records:
            length = struct.pack("<Q", len(record))
            stream.write(b"".join([length, _checksum(length), record, _checksum(record)]))


def examples(columns: Encoded) -> Iterator[bytes]:
    """The columns' rows, in order, as serialised Examples."""
    rows = len(next(iter(columns.values())))
    cuts = np.append(np.arange(0, rows, ROWS_PER_RECORD), rows)
    flat = {}
    for name, column in columns.items():
        if pa.types.is_list(column.type):
            offsets = column.offsets.to_numpy()
            flat[lengths_key(name)] = np.diff(offsets), cuts
            flat[name] = column.values.to_numpy(), offsets[cuts]
        elif pa.types.is_fixed_size_list(column.type):
            flat[name] = column.flatten().to_numpy(), cuts * column.type.list_size
        else:
            flat[name] = column.to_numpy(), cuts
    for n in range(len(cuts) - 1):
        yield example({name: values[at[n] : at[n + 1]].tobytes() for name, (values, at) in flat.items()})


def example(features: dict[str, bytes]) -> bytes:
    message = _example_class()()
    for name, value in features.items():
        message.features.feature.add(key=name).value.bytes_list.value = value
    return message.SerializeToString()


def _checksum(data: bytes) -> bytes:
    crc = google_crc32c.value(data)
    return struct.pack("<I", (((crc >> 15) | (crc << 17)) + 0xA282EAD8) & 0xFFFFFFFF)


@functools.cache
def _example_class() -> Any:
    """The part of tf.train.Example's wire format that holds one bytes value for each feature."""
    kind = descriptor_pb2.FieldDescriptorProto
    layout: dict[str, list[tuple[str, Any]]] = {
        "BytesList": [("value", kind.TYPE_BYTES)],
        "Feature": [("bytes_list", "BytesList")],
        "Entry": [("key", kind.TYPE_STRING), ("value", "Feature")],
        "Features": [("feature", "Entry")],
        "Example": [("features", "Features")],
    }
    file = descriptor_pb2.FileDescriptorProto(name="example.proto")
    for name, fields in layout.items():
        message = file.message_type.add(name=name)
        for number, (field, type_) in enumerate(fields, 1):
            typed = {"type": kind.TYPE_MESSAGE, "type_name": f".{type_}"} if type_ in layout else {"type": type_}
            label = kind.LABEL_REPEATED if type_ == "Entry" else kind.LABEL_OPTIONAL
            message.field.add(name=field, number=number, label=label, **typed)
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("Example"))
