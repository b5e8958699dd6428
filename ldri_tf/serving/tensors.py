"""A signature's inputs, and tables as values for them. Needs no TensorFlow."""

from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from ldri_tf.errors import InputError, quote
from ldri_tf.features.numeric import vector_matrix
from ldri_tf.features.schema import RECENT_ITEMS, RECENT_TIMES
from ldri_tf.io.stored import Arrays, one_array

DEFAULT, RANK, CANDIDATES = "serving_default", "rank", "item_ids"
RECOMMEND, KNOWN = "recommend", "known"
LENGTH = "top_k"
MAX_K, MAX_RECOMMENDED_USERS = 1_000, 100
_DTYPES = {"DT_STRING": "string", "DT_INT64": "int64", "DT_FLOAT": "float32", "DT_DOUBLE": "float64"}


class Spec(NamedTuple):
    dtype: str
    shape: tuple[int, ...] = (-1,)


def check_k(k: Any) -> int:
    if isinstance(k, bool) or not isinstance(k, int | np.integer) or not 1 <= k <= MAX_K:
        raise InputError(f"k is {quote(k)}. Give a whole number from 1 to {MAX_K:,}.")
    return int(k)


def specs_of(signature: dict[str, Any]) -> dict[str, Spec]:
    """The inputs of a SignatureDef in its JSON form."""
    return {
        name: Spec(_DTYPES[info["dtype"]], tuple(int(dim["size"]) for dim in info["tensor_shape"]["dim"]))
        for name, info in signature["inputs"].items()
    }


def to_arrays(rows: pa.Table, specs: dict[str, Spec]) -> Arrays:
    """Raw rows as inputs. A column that they lack is missing in every row."""
    arrays = {}
    for name, spec in specs.items():
        dtype = object if spec.dtype == "string" else spec.dtype
        if name not in rows.column_names:
            gap = {"string": "", "int64": 0}.get(spec.dtype, np.nan)
            arrays[name] = np.full((len(rows), *map(abs, spec.shape[1:])), gap, dtype)
        elif len(spec.shape) == 2:
            arrays[name] = vector_matrix(one_array(rows[name]), spec.shape[1], name)
        else:
            column = rows[name].cast(pa.string()) if spec.dtype == "string" else rows[name]
            with np.errstate(over="ignore"):
                arrays[name] = column.to_numpy().astype(dtype, copy=False)
    return arrays


def per_item_specs(specs: dict[str, Spec]) -> dict[str, Spec]:
    """The inputs of `rank` that have a value for each candidate, as each would be in a flat table."""
    own = (name for name in specs if name not in (CANDIDATES, RECENT_ITEMS, RECENT_TIMES))
    return {name: Spec(specs[name].dtype, specs[name].shape[1:]) for name in own if specs[name].shape[1:2] == (-1,)}


def with_candidates(rows: pa.Table, specs: dict[str, Spec], candidates: np.ndarray) -> Arrays:
    """Raw rows as requests for these ids [rows, N], which all get their row's per-item values."""
    per_item = per_item_specs(specs)
    request = to_arrays(rows, specs | per_item)
    repeated = {name: np.repeat(request[name][:, None], candidates.shape[1], axis=1) for name in per_item}
    return request | repeated | {CANDIDATES: candidates}
