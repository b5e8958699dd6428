import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ldri_tf.io import lookup
from ldri_tf.io.lookup import Lookup, hash_text

TEXTS = st.lists(st.text("ab\0é", max_size=20))


@given(TEXTS, TEXTS)
def test_lookup_agrees_with_a_dict(keys, others):
    places = {key: n for n, key in enumerate(dict.fromkeys(keys))}
    values = pa.array(["cut off", *others, *keys], pa.string())[1:]
    table = Lookup(pa.array(list(places), pa.string()))
    for form in values, values.dictionary_encode(), pa.chunked_array([values[:1], values[1:]]):
        assert table.find(form).tolist() == [places.get(value, -1) for value in others + keys]


@given(TEXTS)
def test_a_hash_depends_on_its_own_text_alone(texts):
    hashes = hash_text(pa.array(texts, pa.string())).tolist()
    assert hashes == [hash_text(pa.array([text]))[0] for text in texts]
    assert len(set(hashes)) == len(set(texts))


def test_hashes_of_similar_ids_are_uniform():
    hashes = hash_text(pa.array([f"a long shared prefix {n}" for n in range(64_000)]))
    for bits in hashes % 64, hashes >> 58:
        np.testing.assert_allclose(np.bincount(bits.astype(int)), 1000, rtol=0.15)


def test_equal_hashes_never_give_a_wrong_position(monkeypatch):
    def weak(values, seed):
        return np.array([len(text) * bool(seed) for text in values.to_pylist()], np.uint64)

    monkeypatch.setattr(lookup, "hash_text", weak)
    assert Lookup(pa.array(["a", "bb"])).find(pa.array(["bb", "c", "a"])).tolist() == [1, -1, 0]
    with pytest.raises(ValueError, match="distinct"):
        Lookup(pa.array(["a", "a"]))
