"""One raw value gives one score through a file, a DataFrame, the client and both ports, or is refused."""

import base64
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pytest
import requests
from hypothesis import example, given, settings
from hypothesis import strategies as st

import ldri_tf
from ldri_tf.config.data import Vocabulary
from ldri_tf.errors import ServingError
from ldri_tf.export.kinds import Encoder
from ldri_tf.features import vocabulary
from ldri_tf.features.encoding import FeatureStore
from ldri_tf.features.kinds import kind_of
from ldri_tf.features.schema import Field
from ldri_tf.io.tokens import canonical, join_values, split_values
from ldri_tf.legacy_keras import tf
from tests import support
from tests.support import python

NOW = 1712448000
PIECES = [
    *"ab ,;|\t\n\v[]{}()'\"\\-",
    "7",
    ".0",
    "ö",
    "\u00a0",
    "True",
    "true",
    "NULL",
    "None",
    "\\N",
    "np.int64(",
    '","',
]
awkward = st.lists(st.sampled_from(PIECES), max_size=9).map("".join)
arrays = st.tuples(st.sampled_from(["[]", "{}", "()", "  "]), awkward).map(lambda pair: pair[1].join(pair[0]))


@pytest.mark.parametrize(
    ("cell", "tokens"),
    [
        ("{rock,pop}", ["rock", "pop"]),
        ('{"hip hop",NULL,pop}', ["hip hop", "pop"]),
        ("['a' 'b c']", ["a", "b c"]),
        ("[ 1  22\n  3]", ["1", "22", "3"]),
        ('["a", null, "b"]', ["a", "b"]),
        ("('a', 'b')", ["a", "b"]),
        ("[np.int64(1), np.float64(2.0), None]", ["1", "2"]),
        ("(live)", ["(live)"]),
        ("{}", []),
        ("\\N", []),
    ],
)
@pytest.mark.parametrize("separators", [",;|", "|"])
def test_arrays_as_tools_print_them(cell, tokens, separators):
    assert split_values(pa.array([cell]), separators).to_pylist() == [tokens]


@given(st.lists(st.lists(st.sampled_from(["a", "b c", "d,e", "7", None]), max_size=4) | st.none(), min_size=1))
def test_a_list_reads_the_same_however_it_was_joined(lists):
    expected = [[value for value in values or [] if value] for values in lists]
    for separator in ",", "|":
        joined = join_values(pa.array(lists, pa.list_(pa.string())), separator)
        assert split_values(joined, "|").to_pylist() == split_values(joined, "|", False).to_pylist() == expected


@settings(max_examples=150)
@given(st.lists(awkward | arrays, min_size=1, max_size=12), st.sampled_from([",;|", " ", "|", "\\"]), st.booleans())
@example(["True", "true", "TRUE", "\\N", ""], " ", True)
def test_arrow_and_the_graph_give_the_same_codes(cells, separators, array_literals):
    text = pc.ascii_trim_whitespace(pa.array(cells))
    for kind, values in {"categorical": canonical(text), "multi_valued": text}.items():
        field = Field(
            name="f", column="f", side="item", kind=kind, separators=separators, array_literals=array_literals
        )
        tokens = kind_of(field).fit(field, values, vocabulary.total_by(values), Vocabulary(min_count=1)).vocabulary
        store = FeatureStore("memory://raw-values")
        store.save(support.schema_of([field]), {"f": tokens})
        offline = store.encode_values(field, values)
        served = Encoder(store)(field, tf.constant(cells))
        assert (served.to_list() if kind == "multi_valued" else served.numpy().tolist()) == offline.to_pylist()
        assert 0 not in (offline.flatten() if kind == "multi_valued" else offline).to_pylist()


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    """Its tags are split by spaces, and a context feature was written True and False."""
    folder, config = tmp_path_factory.mktemp("raw"), support.news()
    log, items = config["interactions"]["path"], config["items"]["path"]
    log["member"] = (log["clicked"] == 1) ^ (log.index % 5 == 0)
    items["tags"] = items["tags"].str.replace(",", " ")
    config["interactions"] |= {"categorical": ["member"], "numeric": []}
    config["items"] |= {"separators": " ", "vectors": []}
    return ldri_tf.run(support.saved(config, folder), folder / "run", overrides={"training.epochs": 1})


@pytest.fixture(scope="module")
def server(model):
    with ldri_tf.Server(support.exports(model), 0, 0) as server:
        yield server


@pytest.fixture(params=["rest_url", "grpc_url"])
def client(request, server):
    with ldri_tf.Client(getattr(server, request.param), timezone="Europe/Berlin") as client:
        yield client


def offline(model, **changes):
    row = {"reader": "003", "story": "s-001", "seen": NOW, "member": "True"} | changes
    return pytest.approx(model.score(pd.DataFrame([row]))["score"].item(), abs=1e-5)


def post(server, **changes):
    row = json.loads(Path(server.repository.base, "1/assets.extra/example_request.json").read_text())["instances"][0]
    return requests.post(f"{server.rest_url}/v1/models/ldri:predict", json={"instances": [row | changes]})


def test_booleans(model, client):
    path = Path(model.folder).parent / "interactions.csv"
    np.testing.assert_allclose(
        model.score(pd.read_csv(path, dtype={"reader": str}))["score"], model.score(path)["score"]
    )
    for value in True, np.True_, "True", "true", " TRUE":
        assert client.rank("003", ["s-001"], NOW, member=value)["score"].item() == offline(model, member=value)
        assert client.rank("003", ["s-001"], NOW, member=value)["score"].item() == offline(model)
    assert client.rank("003", ["s-001"], NOW, member=False)["score"].item() != offline(model)


def test_bytes(model, server, client):
    for ids in [b"s-001"], np.array([b"s-001", b"s-002"]), ["s-001", b"s-002"], tf.constant(["s-001"]).numpy():
        assert client.rank(b"003", ids, NOW, member=b"True")["score"][0] == offline(model)
    assert client.rank("003", [b"\xff"], NOW, member=True)["score"].item() == offline(model, story=b"\xff")
    assert post(server, item_id={"b64": base64.b64encode(b"\xff").decode()}).status_code == 400


def test_lists_under_any_separator(model, client):
    rows = pd.DataFrame({"user_id": "003", "item_id": "new", "time": NOW, "released": NOW, "member": "True"}, [0])
    rows = rows.assign(**{"class": support.news()["users"]["path"]["class"][3], "desk": "sport", "words": 500})
    expected = offline(model, story="new", desk="sport", words=500, tags="a größe", **{"Published At": NOW})
    for tags in "a größe", ["a", None, "größe"], np.array(["a", "größe"]), "{a,größe}":
        assert client.score(rows.assign(tags=[tags]))["score"].item() == expected
    assert client.score(rows.assign(tags="b"))["score"].item() != expected


@pytest.mark.parametrize("time", [NOW * 1000, NOW * 10**9, 20240407, 2024040718, 20240407180000])
def test_times_in_other_units(model, server, client, time):
    assert client.rank("003", ["s-001"], time, member=True)["score"].item() == offline(model, seen=time)
    for name in "time", "released":
        reply = post(server, **{name: time})
        assert (reply.status_code, f"{name} is out of range. Send Unix seconds" in reply.text) == (400, True)


def test_an_old_release_is_a_time_and_a_year_is_not(server, client):
    assert [post(server, released=time).status_code for time in (0, -631152000, 20217600, 1995)] == [200, 200, 200, 400]
    pytest.raises(ServingError, client.rank, "003", ["s-001"], 19815).match("Send Unix seconds")


def test_memory_follows_the_size_of_a_request(model):
    code = """
import json, re, sys, numpy as np
from ldri_tf.serving.local.session import Servable
peak = lambda: int(re.search(r"VmHWM:\\s+(\\d+)", open("/proc/self/status").read())[1]) >> 10
servable = Servable(sys.argv[1])
row = json.load(open(sys.argv[1] + "/assets.extra/example_request.json"))["instances"][0]
inputs = {name: np.array([value] * 20_000, object if type(value) is str else None) for name, value in row.items()}
inputs["tags"][0], before = "a " * 1000, peak()
servable.predict("", inputs)
print(peak() - before)
"""
    assert int(python("-c", code, f"{support.exports(model)}/1").stdout) < 200
