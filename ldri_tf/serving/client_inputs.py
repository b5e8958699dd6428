"""A caller's values as a signature's inputs, read by the same code as a file's cells."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from ldri_tf.config.reading import Reading
from ldri_tf.errors import InputError, quote
from ldri_tf.features.schema import IDS, ITEM, RECENT_ITEMS, RECENT_TIMES, TIME
from ldri_tf.io import cells
from ldri_tf.io.tables import Block, Table, is_list
from ldri_tf.io.times import times
from ldri_tf.serving.tensors import Arrays, Spec, to_arrays

_PLAIN_SECONDS = range(100_000_000, 1_990_000_000)
"""Outside this range, a number may be milliseconds, or a date such as 20240402."""


def frame_to_arrays(rows: pd.DataFrame, specs: dict[str, Spec], timezone: str | None) -> Arrays:
    """A time without a zone is in `timezone`, and is refused without one."""
    blocks = Table([rows], Reading(), list(specs)).blocks()
    parts = [pa.table({name: _read(block, name, spec, timezone) for name, spec in specs.items()}) for block in blocks]
    return to_arrays(pa.concat_tables(parts), specs) if parts else {}


def row_to_arrays(row: Mapping[str, Any], specs: dict[str, Spec], timezone: str | None) -> Arrays:
    """One row, in which an input that is left out is missing."""
    if all(_is_plain(value, specs[name]) for name, value in row.items()):
        return to_arrays(pa.table({name: [value] for name, value in row.items()}), specs)
    return frame_to_arrays(pd.DataFrame([dict.fromkeys(specs) | dict(row)]), specs, timezone)


def _is_plain(value: Any, spec: Spec) -> bool:
    """Whether the server takes the value as it is. A small number is sent too: some logs count from their start."""
    if spec.dtype == "int64":
        return type(value) is int and (value in _PLAIN_SECONDS or 0 <= value < 19_000_000)
    return spec.dtype == "string" and type(value) is str


def id_array(ids: list[Any]) -> np.ndarray:
    if set(map(type, ids)) <= {str, int, np.str_, np.int64, np.int32}:
        return np.array(list(map(str, ids)), object)
    return frame_to_arrays(pd.DataFrame({ITEM: ids}), {ITEM: Spec("string")}, None)[ITEM]


def per_item_arrays(given: Mapping[str, Any], specs: dict[str, Spec], count: int) -> Arrays:
    """The inputs with a value for each of `count` candidates."""
    arrays = {}
    for name, spec in specs.items():
        values = given.get(name, [None] * count)
        if not pd.api.types.is_list_like(values) or len(values) != count:
            raise InputError(f"{quote(name)} differs between candidates. Give a sequence of {count}, one for each.")
        if spec.dtype != "string" and (numbers := _as_numbers(values, spec)) is not None:
            arrays[name] = numbers
        else:
            arrays |= frame_to_arrays(pd.DataFrame({name: list(values)}), {name: spec}, None)
    return arrays


def _as_numbers(values: Any, spec: Spec) -> np.ndarray | None:
    """Numbers that need no reading."""
    with suppress(ValueError):
        if (array := np.asarray(values)).dtype.kind in "fiu" and array.shape[1:] == spec.shape[1:]:
            return array.astype(spec.dtype)
    return None


def recent_arrays(items: list[Any], times: list[Any], timezone: str | None) -> Arrays:
    """One request's recent items. An empty id stands first, because JSON cannot give an empty list a type."""
    if times and len(times) != len(items):
        raise InputError(f"There are {len(items)} recent items and {len(times)} times. Give one for each, or none.")
    seconds = times or [0] * len(items)
    if not all(_is_plain(time, Spec("int64")) for time in seconds):
        seconds = frame_to_arrays(pd.DataFrame({TIME: times}), {TIME: Spec("int64")}, timezone)[TIME].tolist()
    return {RECENT_ITEMS: np.append("", id_array(items))[None], RECENT_TIMES: np.array([[0, *seconds]], np.int64)}


def _read(block: Block, name: str, spec: Spec, timezone: str | None) -> Any:
    if name in IDS.values():
        return cells.ids(block, name)
    if spec.dtype == "string":
        return cells.delimited(block, name, ",") if is_list(block.column(name).type) else block.text(name)
    if len(spec.shape) == 2:
        return cells.vectors(block, name)
    values, fault = times(block, name, timezone or "UTC") if spec.dtype == "int64" else cells.numbers(block, name)
    block.refuse(fault)
    if spec.dtype == "int64" and timezone is None:
        depends_on_zone = values != times(block, name, "Etc/GMT-1")[0]
        remedy = "Pass the model's `timezone` to Client"
        block.refuse(fault._replace(rows=depends_on_zone, problem="has no time zone", remedy=remedy))
    return values
