"""From raw values to what a model reads, by the stored schema and vocabularies."""

import functools
from collections.abc import Iterable

import numpy as np
import pyarrow as pa

from ldri_tf.features.kinds import kind_of
from ldri_tf.features.schema import Field, Schema
from ldri_tf.features.vocabulary import spellings
from ldri_tf.io import files, stored
from ldri_tf.io.lookup import Lookup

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

    def copy_to(self, folder: str, *beginnings: str) -> None:
        """All its files or, with `beginnings`, the schema, the vocabularies and those whose names begin so."""
        for path in files.walk(self.folder):
            if not beginnings or path.startswith(("schema", "vocabulary", *beginnings)):
                files.link(f"{self.folder}/{path}", f"{folder}/{path}")

    def catalogue_uri(self, side: str) -> str:
        return f"{self.folder}/{side}s.parquet"

    def unlisted_uri(self, side: str) -> str:
        """The ids of a catalogue that its table lacks, if there are any."""
        return f"{self.folder}/{side}s-unlisted.parquet"

    @property
    def live_ids_uri(self) -> str:
        """In an export: the items of the catalogue that it holds."""
        return f"{self.folder}/live-items.parquet"

    @property
    def retriever_uri(self) -> str:
        """In an export with too many items to score them all."""
        return f"{self.folder}/retriever.npz"

    @property
    def row_keys_uri(self) -> str:
        """The sorted keys of the log's rows, by which a refresh knows a repeated one."""
        return f"{self.folder}/row-keys.npy"

    @property
    def totals_uri(self) -> str:
        """The log's rows and positives by age and by context."""
        return f"{self.folder}/totals.npz"

    @property
    def first_seen_uri(self) -> str:
        return f"{self.folder}/first-seen.npz"

    @property
    def popularity_uri(self) -> str:
        """Each item id (`token`) with its number of positive training rows (`count`)."""
        return f"{self.folder}/popularity.parquet"

    def _vocabulary_uri(self, name: str) -> str:
        position = [field.name for field in self.schema.fields].index(name)
        return f"{self.folder}/vocabulary-{position:02}.parquet"

    def tokens(self, field: Field) -> pa.Array:
        """The tokens of codes 1, 2, ..."""
        return stored.one_array(stored.load(self._vocabulary_uri(field.name), ["token"])["token"])[1:]

    def counts(self, field: Field) -> np.ndarray:
        """The training rows that hold each code, from 0."""
        if not kind_of(field).has_vocabulary:
            return np.array(field.shares) * self.schema.train_rows
        return stored.load(self._vocabulary_uri(field.name), ["count"])["count"].to_numpy()

    def encode(self, rows: pa.Table, fields: Iterable[Field]) -> Encoded:
        return {field.name: self.encode_values(field, stored.one_array(rows[field.name])) for field in fields}

    def encode_once(self, rows: pa.Table, fields: Iterable[Field]) -> Encoded:
        """`encode` for a whole table, holding one vocabulary at a time."""
        return {field.name: FeatureStore(self.folder).encode(rows, [field])[field.name] for field in fields}

    def encode_values(self, field: Field, values: pa.Array) -> pa.Array:
        return kind_of(field).encode(field, values, functools.partial(self.codes, field))

    def codes(self, field: Field, tokens: pa.Array) -> np.ndarray:
        """Each token's code, and 0 if it is out of the vocabulary."""
        if field.name not in self._lookups:
            keys, codes = spellings(field, self.tokens(field))
            self._lookups[field.name] = Lookup(keys), np.append(np.int32(0), codes)
        lookup, codes = self._lookups[field.name]
        return codes[lookup.find(tokens) + 1]
