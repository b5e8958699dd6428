"""One JSON object a line. Arrow parses a block whose values keep to one type; any other is read line by line."""

from collections.abc import Collection, Iterator
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json
import pydantic_core

from ldri_tf.errors import InputError
from ldri_tf.io import text_blocks
from ldri_tf.io.formats import Malformed, Rows, as_array, select
from ldri_tf.io.text_blocks import TextFile, joined

_SAMPLE_LINES = 500
_REMEDY = "Write one object a line (JSON Lines)"


class JsonLines(TextFile):
    """The columns are the keys of the first lines, until `add_keys` adds to them."""

    def __init__(self, uri: str, encoding: str | None, magic: bytes) -> None:
        super().__init__(uri, encoding, magic)
        self.columns, self.nested = [], []
        self.keys = [path for line in self._head() for path in _keys(_object(line.decode(errors="replace")))]
        if not self.keys:
            raise InputError(f"{uri}, row 1: not a JSON object. {_REMEDY}, not indented, and not in an array.")
        self.keys = list(dict.fromkeys(self.keys))
        self.add_keys(self.keys)

    def add_keys(self, paths: Collection[tuple[str, ...]]) -> None:
        self.columns = list(dict.fromkeys([*self.columns, *(path[0] for path in paths)]))
        self.nested = list(dict.fromkeys([*self.nested, *(".".join(path) for path in paths if path[1:])]))

    def every_key(self) -> Iterator[tuple[str, ...]]:
        """The path of each key of each line: writers leave out those whose value is null."""
        for _, records in self._split(text_blocks.BLOCK_BYTES // 16):
            for line in records.to_pylist():
                yield from _keys(_object(line.decode(self._encoding or "ascii", "replace")))

    def _parse(self, records: pa.Array, numbers: np.ndarray, columns: list[str]) -> Rows:
        paths = {name: [name] if name in self.columns else name.split(".") for name in columns}
        if len(records) > _SAMPLE_LINES and pc.all(pc.starts_with(records, "{")).as_py():
            sample = self._by_line(records[:: len(records) // _SAMPLE_LINES], numbers, paths).cells
            # Given the types, Arrow does not turn text into times, or a long integer into a float.
            types = {tuple(paths[field.name]): field.type for field in sample.schema}
            if not any("struct" in str(kind) for kind in types.values()):
                text = joined(records)
                with suppress(pa.ArrowException):
                    cells = pyarrow.json.read_json(
                        text,
                        pyarrow.json.ReadOptions(use_threads=False, block_size=text.size() + 1),
                        pyarrow.json.ParseOptions(pa.schema(_fields(types)), unexpected_field_behavior="ignore"),
                    )
                    if len(cells) == len(records):
                        return Rows(select(cells, columns), numbers)
        return self._by_line(records, numbers, paths)

    def _by_line(self, records: pa.Array, numbers: np.ndarray, paths: dict[str, list[str]]) -> Rows:
        objects, kept, malformed = [], [], []
        for number, line in zip(numbers.tolist(), records.to_pylist(), strict=False):
            if (parsed := _object(line)) is None:
                malformed.append(Malformed(number, line.decode().strip(), "is not a JSON object", _REMEDY))
                self._check_malformed(malformed)
            else:
                objects.append(parsed)
                kept.append(number)
        cells = {}
        for name, path in paths.items():
            values: list[Any] = objects
            for key in path:
                values = [value.get(key) if isinstance(value, dict) else None for value in values]
            cells[name] = as_array(values)
        return Rows(pa.table(cells), np.array(kept, int), malformed)


def _object(line: bytes | str) -> dict[str, Any] | None:
    try:
        value = pydantic_core.from_json(line)
    except ValueError:
        return None
    return value if isinstance(value, dict) else None


def _keys(value: dict[str, Any] | None, above: tuple[str, ...] = ()) -> Iterator[tuple[str, ...]]:
    for key, inner in (value or {}).items():
        yield (*above, key)
        if isinstance(inner, dict):
            yield from _keys(inner, (*above, key))


def _fields(types: dict[tuple[str, ...], pa.DataType]) -> Iterator[pa.Field]:
    """Arrow's fields for the values at these paths. One that the sample never fills is taken to be text."""
    for key in dict.fromkeys(path[0] for path in types):
        inner = {path[1:]: kind for path, kind in types.items() if path[0] == key}
        kind = inner[()] if () in inner else pa.struct(_fields(inner))
        yield pa.field(key, pa.string() if kind == pa.null() else kind)
