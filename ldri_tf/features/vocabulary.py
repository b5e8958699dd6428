"""Vocabularies, numeric bins and vector scales, fitted to training rows."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ldri_tf.config.data import Vocabulary
from ldri_tf.errors import InputError, quote
from ldri_tf.features.schema import Field
from ldri_tf.io.lookup import hash_text
from ldri_tf.io.stored import whole
from ldri_tf.io.tokens import SYNONYMS, split_values


def total_by(values: pa.Array | pa.ChunkedArray, weights: np.ndarray | None = None) -> pa.Table:
    """Each distinct value as `token`, with its total weight as `count`."""
    distinct = pc.dictionary_encode(whole(values))
    counts = np.bincount(distinct.indices.to_numpy(), weights, len(distinct.dictionary)).astype(np.int64)
    return pa.table({"token": distinct.dictionary, "count": counts}).filter(counts > 0)


def count_tokens(field: Field, values: pa.Array | pa.ChunkedArray, weights: np.ndarray | None = None) -> pa.Table:
    """How many rows hold each of a field's tokens."""
    counted = total_by(values, weights)
    if field.kind != "categorical":
        lists = split_values(whole(counted["token"]), field.separators, field.array_literals)
        counted = total_by(lists.flatten(), counted["count"].to_numpy()[pc.list_parent_indices(lists).to_numpy()])
    return counted if field.is_id else _merge_synonyms(counted)


def _merge_synonyms(counted: pa.Table) -> pa.Table:
    usual = {spelling: spellings[0] for spellings in SYNONYMS for spelling in spellings[1:]}
    place = pc.index_in(counted["token"], pa.array(list(usual)))
    if place.null_count == len(place):
        return counted
    return total_by(
        pc.coalesce(pa.array(list(usual.values())).take(place), counted["token"]), counted["count"].to_numpy()
    )


def spellings(field: Field, tokens: pa.Array) -> tuple[pa.Array, np.ndarray]:
    """Every text that has a code, and those codes: the tokens from 1, and then their synonyms."""
    codes = np.arange(1, len(tokens) + 1, dtype=np.int32)
    synonyms: dict[str, int] = {}
    for group in () if field.is_id else SYNONYMS:
        places = pc.index_in(tokens, pa.array(group)).is_valid().to_numpy(zero_copy_only=False)
        known = dict(zip(tokens.filter(places).to_pylist(), codes[places], strict=True))
        synonyms |= {spelling: min(known.values()) for spelling in group if known and spelling not in known}
    if not synonyms:
        return tokens, codes
    return pa.concat_arrays([tokens, pa.array(list(synonyms), tokens.type)]), np.append(codes, list(synonyms.values()))


def most_frequent_first(counted: pa.Table) -> pa.Table:
    """Ties are in the order of their hashes, which is as repeatable as the alphabet and several times as quick."""
    order = np.argsort(hash_text(counted["token"]))
    return counted.take(order[np.argsort(-counted["count"].to_numpy()[order], kind="stable")])


def fit_vocabulary(counted: pa.Table, settings: Vocabulary) -> pa.Table:
    """The tokens worth a row of their own, most frequent first, after a first row for all the others."""
    frequent = counted.filter(pc.field("count") >= settings.min_count)
    kept = most_frequent_first(frequent).slice(0, settings.max_size)
    others = counted["count"].to_numpy().sum() - kept["count"].to_numpy().sum()
    return pa.concat_tables([pa.table({"token": [None], "count": [others]}, schema=kept.schema), kept])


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


def vector_matrix(field: Field, values: pa.Array, size: int) -> np.ndarray:
    """Lists as a [rows, size] matrix, with NaN for gaps."""
    sizes = pc.list_value_length(values).fill_null(0).to_numpy()
    if (wrong := sizes[(sizes > 0) & (sizes != size)]).size:
        raise InputError(
            f"Column {quote(field.column)} has vectors of {wrong[0]} and of {size} numbers. Give them all one size."
        )
    matrix = np.full((len(values), size), np.nan, np.float32)
    matrix[sizes > 0] = values.flatten().to_numpy(zero_copy_only=False).reshape(-1, size)
    return matrix


def fit_vector(field: Field, sample: pa.Array) -> Field:
    """The mean, and the one scale that gives centred vectors a length of about 1."""
    size = pc.max(pc.list_value_length(sample)).as_py()
    if not size:
        raise InputError(f"Column {quote(field.column)} has no vector in any training row. Fill it, or remove it.")
    matrix = np.ma.masked_invalid(vector_matrix(field, sample, size).astype(np.float64))
    scale = float(np.sqrt(matrix.var(axis=0).filled(0).sum())) or 1.0
    return field.model_copy(update={"size": size, "mean": matrix.mean(axis=0).filled(0).tolist(), "scale": scale})
