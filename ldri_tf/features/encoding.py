"""From raw values to what a model reads, by the stored schema and vocabularies."""

import functools
from collections.abc import Iterable

import numpy as np
import pyarrow as pa

from ldri_tf.features.schema import Field, Schema
from ldri_tf.features.vocabulary import bin_codes, spellings, vector_matrix
from ldri_tf.io import files, stored
from ldri_tf.io.lookup import Lookup
from ldri_tf.io.tokens import split_values

Encoded = dict[str, pa.Array]
"""By field name: int32 codes, lists of them, or fixed-size lists of float32."""


class FeatureStore:
    """A folder with the schema, the vocabularies and the user and item catalogues."""

    def __init__(self, folder: str) -> None:
        self.folder = folder
        self._lookups: dict[str, tuple[Lookup, np.ndarray]] = {}

    @functools.cached_property
    def schema(self) -> Schema:
        return Schema.model_validate(files.read_json(f"{self.folder}/schema.json"))

    def save(self, schema: Schema, vocabularies: dict[str, pa.Table]) -> None:
        self.schema = schema
        files.write_json(f"{self.folder}/schema.json", schema.model_dump())
        for name, vocabulary in vocabularies.items():
            stored.save(self._vocabulary_uri(name), vocabulary)

    def copy_to(self, folder: str, catalogues: bool = True) -> None:
        for path in files.walk(self.folder):
            if catalogues or path.startswith(("schema", "vocabulary")):
                files.copy(f"{self.folder}/{path}", f"{folder}/{path}")

    def catalogue_uri(self, side: str) -> str:
        return f"{self.folder}/{side}s.parquet"

    @property
    def popularity_uri(self) -> str:
        """Each item id (`token`) with its number of positive training rows (`count`)."""
        return f"{self.folder}/popularity.parquet"

    def _vocabulary_uri(self, name: str) -> str:
        position = [field.name for field in self.schema.fields].index(name)
        return f"{self.folder}/vocabulary-{position:02}.parquet"

    def tokens(self, field: Field) -> pa.Array:
        """The tokens of codes 1, 2, ..."""
        return stored.whole(stored.load(self._vocabulary_uri(field.name), ["token"])["token"])[1:]

    def counts(self, field: Field) -> np.ndarray:
        """The training rows that hold each code, from 0."""
        if field.kind == "numeric":
            return np.array(field.shares) * self.schema.train_rows
        return stored.load(self._vocabulary_uri(field.name), ["count"])["count"].to_numpy()

    def encode(self, rows: pa.Table, fields: Iterable[Field]) -> Encoded:
        return {field.name: self.encode_values(field, stored.whole(rows[field.name])) for field in fields}

    def encode_once(self, rows: pa.Table, fields: Iterable[Field]) -> Encoded:
        """`encode` for a whole table, holding one vocabulary at a time."""
        return {field.name: FeatureStore(self.folder).encode(rows, [field])[field.name] for field in fields}

    def encode_values(self, field: Field, values: pa.Array) -> pa.Array:
        if field.kind == "numeric":
            return pa.array(bin_codes(field, values.to_numpy(zero_copy_only=False)))
        if field.kind == "vectors":
            return pa.FixedSizeListArray.from_arrays(vector_matrix(field, values, field.size).ravel(), field.size)
        if field.kind == "categorical":
            return pa.array(self.codes(field, values))
        lists = split_values(values, field.separators, field.array_literals)
        return pa.ListArray.from_arrays(lists.offsets, self.codes(field, lists.values))

    def codes(self, field: Field, tokens: pa.Array) -> np.ndarray:
        """Each token's code, and 0 if it is out of the vocabulary."""
        if field.name not in self._lookups:
            keys, codes = spellings(field, self.tokens(field))
            self._lookups[field.name] = Lookup(keys), np.append(np.int32(0), codes)
        lookup, codes = self._lookups[field.name]
        return codes[lookup.find(tokens) + 1]


def to_batch(encoded: Encoded) -> dict[str, np.ndarray]:
    """Arrays for a model. Lists of codes are padded with -1."""
    batch = {}
    for name, values in encoded.items():
        if pa.types.is_fixed_size_list(values.type):
            batch[name] = values.flatten().to_numpy().reshape(len(values), values.type.list_size)
        elif pa.types.is_list(values.type):
            lengths = np.diff(values.offsets.to_numpy())
            batch[name] = np.full((len(values), lengths.max(initial=1)), -1, np.int32)
            batch[name][np.arange(batch[name].shape[1]) < lengths[:, None]] = values.flatten().to_numpy()
        else:
            batch[name] = values.to_numpy()
    return batch
