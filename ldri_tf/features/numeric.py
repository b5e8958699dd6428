"""Numeric bins and vector scales, fitted to training rows."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ldri_tf.errors import InputError, quote
from ldri_tf.features.schema import Field


def fit_bins(field: Field, sample: np.ndarray, bins: int) -> Field:
    """Quantile edges. A value is in the bin after the last edge that it reaches."""
    values = np.sort(sample[np.isfinite(sample)])
    if not values.size:
        return field.model_copy(update={"size": 2})
    distinct = np.unique(values)
    quantiles = distinct if len(distinct) <= bins else values[np.arange(1, bins) * len(values) // bins]
    # The value after a heavy one starts a bin too, or a column that is mostly 0 would have no edge.
    heavy = quantiles[1:][quantiles[1:] == quantiles[:-1]]
    after = distinct[np.searchsorted(distinct, heavy, side="right").clip(max=len(distinct) - 1)]
    edges = np.setdiff1d(np.union1d(quantiles, after), distinct[:1])
    with np.errstate(over="ignore"):
        narrow = np.append(distinct[0], edges).astype(np.float32)
    fits = np.isfinite(narrow).all() and (np.diff(narrow) > 0).all()
    update = {"edges": (narrow[1:] if fits else edges).tolist(), "dtype": "float32" if fits else "float64"}
    return field.model_copy(update=update | {"size": len(edges) + 2})


def bin_codes(field: Field, values: np.ndarray) -> np.ndarray:
    with np.errstate(over="ignore"):
        codes = np.searchsorted(np.array(field.edges, field.dtype), values.astype(field.dtype), side="right") + 1
    return np.where(np.isnan(values), 0, codes).astype(np.int32)


def vector_matrix(values: pa.Array, size: int, column: str) -> np.ndarray:
    """Lists as a [rows, size] matrix, with NaN for gaps."""
    sizes = pc.list_value_length(values).fill_null(0).to_numpy()
    if (wrong := sizes[(sizes > 0) & (sizes != size)]).size:
        raise InputError(
            f"Column {quote(column)} has vectors of {wrong[0]} and of {size} numbers. Give them all one size."
        )
    matrix = np.full((len(values), size), np.nan, np.float32)
    matrix[sizes > 0] = values.flatten().to_numpy(zero_copy_only=False).reshape(-1, size)
    return matrix


def fit_vector(field: Field, sample: pa.Array) -> Field:
    """The mean, and the one scale that gives centred vectors a length of about 1."""
    size = pc.max(pc.list_value_length(sample)).as_py()
    if not size:
        raise InputError(f"Column {quote(field.column)} has no vector in any training row. Fill it, or remove it.")
    matrix = np.ma.masked_invalid(vector_matrix(sample, size, field.column).astype(np.float64))
    scale = float(np.sqrt(matrix.var(axis=0).filled(0).sum())) or 1.0
    return field.model_copy(update={"size": size, "mean": matrix.mean(axis=0).filled(0).tolist(), "scale": scale})
