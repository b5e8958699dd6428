"""Hash strings, and find them in a fixed set, without making a Python object of any."""

import itertools

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from ldri_tf.io.stored import one_array

_WORD = 8
_LOW_BYTES = np.array([(1 << 8 * count) - 1 for count in range(_WORD + 1)], np.uint64)


class Lookup:
    """Positions of distinct keys. Arrow's `index_in` would rebuild its hash table for every block."""

    def __init__(self, keys: pa.Array | pa.ChunkedArray) -> None:
        self._keys = one_array(keys)
        for seed in itertools.count():  # Until no two keys share a hash.
            self._seed, self._index = seed, pd.Index(hash_text(self._keys, seed), copy=False)
            if self._index.is_unique:
                break
            if pc.count_distinct(self._keys).as_py() < len(self._keys):
                raise ValueError("A Lookup's keys must be distinct.")

    def __len__(self) -> int:
        return len(self._keys)

    def find(self, values: pa.Array | pa.ChunkedArray) -> np.ndarray:
        """Each value's position, or -1."""
        values = one_array(values)
        if pa.types.is_dictionary(values.type):
            return self.find(values.dictionary)[values.indices.to_numpy()]
        positions = self._index.get_indexer(hash_text(values, self._seed)).astype(np.int32)
        same = pc.equal(self._keys.take(pa.array(positions, mask=positions < 0)), values)
        return np.where(same.fill_null(False).to_numpy(zero_copy_only=False), positions, -1)


def hash_text(values: pa.Array | pa.ChunkedArray, seed: int = 0) -> np.ndarray:
    """A 64-bit hash that is the same in every process: each string is mixed in, eight bytes at a time."""
    values = one_array(values)
    if pa.types.is_integer(values.type):
        return mix(values.to_numpy())
    if pa.types.is_dictionary(values.type):
        return hash_text(values.dictionary, seed)[values.indices.to_numpy()]
    values = values.cast(pa.large_binary())
    _, offsets, data = values.buffers()
    ends = np.frombuffer(offsets, np.int64)[values.offset :][: len(values) + 1]
    text = np.append(np.frombuffer(data, np.uint8)[ends[0] : ends[-1]], np.zeros(_WORD, np.uint8))
    word_at: np.ndarray = np.ndarray(len(text) - _WORD + 1, "<u8", text, strides=[1])
    starts, lengths = ends[:-1] - ends[0], np.diff(ends)
    hashes = mix(lengths + (seed << 32))
    rows, left = np.arange(len(values)), lengths
    while len(rows):
        hashes[rows] = mix(hashes[rows] ^ (word_at[starts] & _LOW_BYTES[np.minimum(left, _WORD)]))
        longer = np.flatnonzero(left > _WORD)
        rows, starts, left = rows[longer], starts[longer] + _WORD, left[longer] - _WORD
    return hashes


def mix(numbers: np.ndarray) -> np.ndarray:
    """Integers with their bits shuffled, one to one."""
    return pd.util.hash_array(numbers, categorize=False)
