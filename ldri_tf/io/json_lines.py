"""One JSON object a line. DuckDB picks the wanted keys out of a block; one that it cannot read goes line by line."""

import functools
import itertools
from collections.abc import Collection, Iterator
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pydantic_core

from ldri_tf.errors import InputError
from ldri_tf.io.formats import Malformed, Rows, as_array, reporting_corruption
from ldri_tf.io.stored import one_array
from ldri_tf.io.text_blocks import TextFile

_MANY_LINES = 1_000
_DUCKDB_SETTINGS: dict[str, Any] = {"threads": 1, "enable_external_access": False}
_REMEDY = "Write one object a line (JSON Lines)"


class JsonLines(TextFile):
    """The columns are the keys of the first lines, until `add_keys` adds to them.

    Attributes:
        keeps_types: Whether numbers must stay numbers, as in rows that are written out again.
    """

    keeps_types = False

    def __init__(self, uri: str, encoding: str | None, magic: bytes) -> None:
        super().__init__(uri, encoding, magic)
        self.columns, self.nested = [], []
        self.keys = self._keys_in(self._head())
        if not self.keys:
            raise InputError(f"{uri}, row 1: not a JSON object. {_REMEDY}, not indented, and not in an array.")
        self.add_keys(self.keys)

    def add_keys(self, paths: Collection[tuple[str, ...]]) -> None:
        self.columns = list(dict.fromkeys([*self.columns, *(path[0] for path in paths)]))
        self.nested = list(dict.fromkeys([*self.nested, *(".".join(path) for path in paths if path[1:])]))

    def keys_by_step(self) -> Iterator[list[tuple[str, ...]]]:
        """The path of each key of each line: writers leave out those whose value is null."""
        with reporting_corruption(self.name):
            # A whole step without an object is left for `read` to refuse.
            yield from itertools.takewhile(bool, (self._keys_in(step.to_pylist()) for step in self._steps()))

    def _keys_in(self, lines: list[bytes]) -> list[tuple[str, ...]]:
        objects = (_object(line.decode(self._encoding or "utf-8", "replace")) for line in lines)
        return list(dict.fromkeys(path for value in objects for path in _keys(value)))

    def _parse(self, records: pa.Array, numbers: np.ndarray, columns: list[str]) -> Rows:
        paths = {name: [name] if name in self.columns else name.split(".") for name in columns}
        cells = None if self.keeps_types or len(records) < _MANY_LINES else _extract_text(records, paths)
        return self._by_line(records, numbers, paths) if cells is None else Rows(cells, numbers)

    def _by_line(self, records: pa.Array, numbers: np.ndarray, paths: dict[str, list[str]]) -> Rows:
        objects, kept, malformed = [], [], []
        for number, record in zip(map(int, numbers), records, strict=True):
            line = record.as_py()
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


@functools.cache
def _database() -> Any:
    """Opening one takes as long as parsing a block."""
    import duckdb

    return duckdb.connect(config=_DUCKDB_SETTINGS)


def _extract_text(records: pa.Array, paths: dict[str, list[str]]) -> pa.Table | None:
    """The values at the paths as text or lists of text; None for broken lines, or values of any other shape."""
    import duckdb

    if not pc.all(pc.starts_with(records, "{")).as_py():
        return None
    pointers = ["".join("/" + key.replace("~", "~0").replace("/", "~1") for key in path) for path in paths.values()]
    with _database().cursor() as connection, suppress(duckdb.Error):

        def query(expression: str, parameter: object) -> pa.Array:
            return one_array(pa.table(connection.sql(f"SELECT {expression} FROM lines", params=[parameter]))[0])

        connection.register("lines", pa.table({"line": records.view(pa.large_string())}))
        values, columns = query("json_extract_string(line, ?)", pointers).flatten(), {}
        for position, name in enumerate(paths):
            columns[name] = text = values.take(np.arange(position, len(values), len(paths)))
            if pc.any(pc.starts_with(text, '{"')).as_py():
                return None
            if pc.any(pc.starts_with(text, "[")).as_py():
                if pc.any(pc.starts_with(text, '[{"')).as_py():
                    return None
                is_array = query("json_type(line, ?) = 'ARRAY'", pointers[position])
                if is_array.true_count:
                    columns[name] = query("json_extract(line, ?)::VARCHAR[]", pointers[position])
        return pa.table(columns)
    return None
