"""Find strings in a fixed set, and hash them."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from ldri_tf.data.stored import whole


class Lookup:
    """Positions of distinct keys. Arrow's `index_in` would rebuild its hash table for every block."""

    def __init__(self, keys: pa.Array | pa.ChunkedArray) -> None:
        self._index = _as_index(keys)

    def __len__(self) -> int:
        return len(self._index)

    def find(self, values: pa.Array | pa.ChunkedArray) -> np.ndarray:
        """Each value's position, or -1."""
        distinct = pc.dictionary_encode(whole(values))
        return self._index.get_indexer(_as_index(distinct.dictionary)).astype(np.int32)[distinct.indices.to_numpy()]


def _as_index(text: pa.Array | pa.ChunkedArray) -> pd.Index:
    return pd.Index(text.to_numpy(zero_copy_only=False), dtype=object, copy=False)


def hash_text(values: pa.Array | pa.ChunkedArray) -> np.ndarray:
    """A 64-bit hash that is the same in every process."""
    if pa.types.is_integer(values.type):
        return pd.util.hash_array(whole(values).to_numpy())
    distinct = pc.dictionary_encode(whole(values))
    hashes = pd.util.hash_array(distinct.dictionary.to_numpy(zero_copy_only=False), categorize=False)
    return hashes[distinct.indices.to_numpy()]
