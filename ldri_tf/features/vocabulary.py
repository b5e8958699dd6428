"""Vocabularies, fitted to training rows."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ldri_tf.config.data import Vocabulary
from ldri_tf.features.schema import Field
from ldri_tf.io.lookup import hash_text
from ldri_tf.io.stored import one_array
from ldri_tf.io.tokens import SYNONYMS


def total_by(values: pa.Array | pa.ChunkedArray, weights: np.ndarray | None = None) -> pa.Table:
    """Each distinct value as `token`, with its total weight as `count`."""
    distinct = pc.dictionary_encode(one_array(values))
    counts = np.bincount(distinct.indices.to_numpy(), weights, len(distinct.dictionary)).astype(np.int64)
    return pa.table({"token": distinct.dictionary, "count": counts}).filter(counts > 0)


def merge_synonyms(counted: pa.Table) -> pa.Table:
    """Counts with one spelling for each of `SYNONYMS`."""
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
