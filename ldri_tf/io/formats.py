"""What the reader of each form of table gives, and what they share. `tables` is their public face."""

import json
import lzma
import re
import uuid
import zipfile
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple, Protocol

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from ldri_tf.errors import InputError, quote

BLOCK_ROWS = 1 << 18


class Span(NamedTuple):
    """A stretch of a file that can be read alone: bytes of text, or row groups. No length means all."""

    start: int = 0
    length: int | None = None
    first_row: int = 1


class Malformed(NamedTuple):
    """A line that is neither a row nor blank."""

    row: int
    text: str
    problem: str
    remedy: str


class Rows(NamedTuple):
    """Cells as the file has them, each row's number in it, and the lines that were not rows."""

    cells: pa.Table
    numbers: np.ndarray
    malformed: Sequence[Malformed] = ()
    blank: int = 0


class Format(Protocol):
    """An opened source.

    Attributes:
        nested: The dotted names of the fields inside its columns.
        partitions: Those of its columns that the names of its folders give, with their values.
    """

    name: str
    columns: list[str]
    nested: Sequence[str] = ()
    partitions: Mapping[str, str] = {}
    delimiter: str = ""

    def spans(self) -> list[Span]:
        return [Span()]

    def read(self, span: Span, columns: list[str], small: bool) -> Iterator[Rows]:
        """Rows of the given columns and nested fields; in `small` blocks for a caller that may stop early."""


def plain_name(column: str) -> str:
    """A column name without what people vary: case, spaces and punctuation."""
    return re.sub(r"[\W_]+", "", column).casefold()


@contextmanager
def reporting_corruption(uri: str) -> Iterator[None]:
    try:
        yield
    except UnicodeError as error:
        raise InputError(f"{uri} is not in the encoding it was read in ({error}). Set `encoding`.") from None
    except (PermissionError, FileNotFoundError) as error:
        raise InputError(f"{uri} cannot be opened: {error.strerror or error}.") from None
    except (OSError, EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile, pa.ArrowInvalid) as error:
        raise InputError(f"{uri} is truncated or corrupt: {quote(error, 200)}. Export it again.") from None


def unique_names(names: Iterable[str]) -> Iterator[str]:
    """Names made unique by trailing spaces, which column matching ignores: asking for one is ambiguous."""
    seen = Counter[str]()
    for name in names:
        yield name.ljust(len(name) + seen[name])
        seen[name] += 1


def nested_names(fields: Iterable[pa.Field], prefix: str = "") -> Iterator[str]:
    for field in fields:
        if pa.types.is_struct(field.type):
            yield from (f"{prefix}{field.name}.{inner.name}" for inner in field.type)
            yield from nested_names(field.type, f"{prefix}{field.name}.")


def select(table: pa.Table, names: list[str]) -> pa.Table:
    """Columns, and nested fields by their dotted names."""
    columns = {}
    for name in names:
        root, *path = name.split(".")
        columns[name] = table[name] if name in table.column_names else pc.struct_field(table[root], path)
    return pa.table(columns)


def is_list(kind: pa.DataType) -> bool:
    return pa.types.is_list(kind) or pa.types.is_large_list(kind) or pa.types.is_fixed_size_list(kind)


def as_array(values: Any) -> pa.Array:
    """Python's or pandas's values as one Arrow type; as text where they have several, or one that Arrow lacks."""
    try:
        array = pa.array(values, from_pandas=True)
        if "extension<pandas." not in str(array.type):  # Intervals and periods.
            return array
    except (pa.ArrowException, OverflowError, TypeError):
        pass
    return pa.array([None if pd.isna(value) is True else _object_text(value) for value in values], pa.string())


def _object_text(value: Any) -> str:
    value = value.tolist() if isinstance(value, np.ndarray) else value
    return json.dumps(value, ensure_ascii=False, default=str) if isinstance(value, list | dict) else str(value)


def as_text(values: pa.Array) -> pa.Array:
    """Typed values as a text file would have them, with "" for a gap. A list becomes a list of text."""
    kind = values.type
    if isinstance(kind, pa.BaseExtensionType):
        return as_text(values.storage)
    if is_list(kind):
        offsets = np.append(0, np.cumsum(pc.list_value_length(values).fill_null(0)))
        return pa.ListArray.from_arrays(offsets, as_text(values.flatten()))
    if pa.types.is_floating(kind):  # Whole ones in full, where Arrow would write 1e+10.
        numbers = values.cast(pa.float64()).to_numpy(zero_copy_only=False)
        whole = (np.abs(numbers) < 2**53) & (numbers == np.round(numbers))
        digits = pa.array(np.where(whole, numbers, 0).astype(np.int64)).cast(pa.string())
        return pc.if_else(np.isnan(numbers), "", pc.if_else(whole, digits, values.cast(pa.string())))
    if pa.types.is_decimal(kind):
        values = pc.replace_substring_regex(values.cast(pa.string()), r"^0E.*", "0")
    elif "binary" in str(kind) and not pa.types.is_nested(kind):
        distinct, write = pc.dictionary_encode(values), _uuid_text if kind == pa.binary(16) else _bytes_text
        values = pa.array(map(write, distinct.dictionary.to_pylist()), pa.string()).take(distinct.indices)
    return values.cast(pa.string()).fill_null("")


def _uuid_text(value: bytes) -> str:
    return str(uuid.UUID(bytes=value))


def _bytes_text(value: bytes) -> str:
    """Text that was stored as bytes is itself. Other bytes are a UUID, or are written in hexadecimal."""
    text = value.decode(errors="surrogateescape")
    if re.search("[\0-\b\x0e-\x1f\udc80-\udcff]", text):
        return _uuid_text(value) if len(value) == 16 else value.hex()
    return text
