"""TF Serving's protocol, over real sockets.

These run against `ldri serve`. To run them against TF Serving too, serve any export as the model "ldri", and set
LDRI_TEST_SERVING to its "REST_URL,GRPC_HOST:PORT".
"""

import base64
import json
import os

import grpc
import numpy as np
import pytest
import requests

import ldri_tf
from ldri_tf.errors import ServingError
from ldri_tf.serving import protos
from ldri_tf.serving.tensors import specs_of
from tests import support


@pytest.fixture(scope="module", params=["ldri serve", "TF Serving"])
def server(request):
    if request.param == "ldri serve":
        with ldri_tf.Server(support.exports(request.getfixturevalue("news_run")), 0, 0) as ours:
            yield ours.rest_url, ours.grpc_url.removeprefix("grpc://")
    elif os.environ.get("LDRI_TEST_SERVING"):
        yield os.environ["LDRI_TEST_SERVING"].split(",")
    else:
        pytest.skip("set LDRI_TEST_SERVING to test a real TF Serving")


@pytest.fixture(scope="module")
def url(server):
    return f"{server[0]}/v1/models/ldri"


@pytest.fixture(scope="module")
def row(url):
    """One instance for whatever the model takes."""
    signature = requests.get(f"{url}/metadata").json()["metadata"]["signature_def"]["signature_def"]["serving_default"]
    values = {"string": "a", "int64": 1712000000}
    return {n: np.full(s.shape[1:], values.get(s.dtype, 1.5)).tolist() for n, s in specs_of(signature).items()}


def columns(row, count=1):
    return {name: [value] * count for name, value in row.items()}


def post(url, body):
    return requests.post(f"{url}:predict", data=json.dumps(body))


def test_both_forms_give_the_same_scores(url, row):
    by_row = post(url, {"instances": [row, row]}).json()
    by_column = post(url, {"inputs": columns(row, 2) | {"unknown": [1]}}).json()
    assert (list(by_row), list(by_column)) == (["predictions"], ["outputs"])
    assert by_row["predictions"][1] == pytest.approx({name: values[1] for name, values in by_column["outputs"].items()})
    encoded = row | {"user_id": {"b64": base64.b64encode(b"a").decode()}}
    assert post(url, {"instances": [encoded]}).json()["predictions"][0] == pytest.approx(by_row["predictions"][0])


def test_integers_and_nan_are_floats_and_columns_may_be_empty(url, row):
    floats = [name for name, value in row.items() if value == 1.5]
    for value in 2, float("nan"):
        assert 0 < post(url, {"instances": [row | dict.fromkeys(floats, value)]}).json()["predictions"][0]["score"] < 1
    assert post(url, {"inputs": columns(row, 0)}).status_code == 200


@pytest.mark.parametrize(
    "body",
    [
        lambda row: {},
        lambda row: [row],
        lambda row: {"instances": [row], "inputs": columns(row)},
        lambda row: {"instances": []},
        lambda row: {"instances": [row | {"unknown": 1}]},
        lambda row: {"instances": [{k: v for k, v in row.items() if k != "time"}]},
        lambda row: {"inputs": {k: [v] for k, v in row.items() if k != "time"}},
        lambda row: {"instances": [row | {"user_id": 7}]},
        lambda row: {"instances": [row | {"user_id": None}]},
        lambda row: {"instances": [row | {"time": 3.0}]},
        lambda row: {"instances": [row | {"time": True}]},
        lambda row: {"instances": [row | {"time": 2**70}]},
        lambda row: {"instances": [row], "signature_name": "unknown"},
        lambda row: {"inputs": columns(row, 2) | {"time": [1]}},
        lambda row: {"inputs": columns(row, 2) | {"time": [[1], [1, 2]]}},
    ],
)
def test_malformed_requests_get_400(url, row, body):
    reply = post(url, body(row))
    assert (reply.status_code, list(reply.json())) == (400, ["error"])


def test_paths_versions_and_status(url, row):
    (status,) = requests.get(url).json()["model_version_status"]
    assert status == {
        "version": status["version"],
        "state": "AVAILABLE",
        "status": {"error_code": "OK", "error_message": ""},
    }
    assert requests.get(f"{url}/metadata").json()["model_spec"]["version"] == status["version"]
    expected = {f"/versions/{status['version']}": 200, "/versions/987": 404, "x": 404, "/labels/none": 400, "/a/b": 400}
    assert {path: post(url + path, {"instances": [row]}).status_code for path in expected} == expected
    assert requests.get(f"{url}/versions/987").status_code == 404


def test_grpc(server, url, row):
    inputs = {
        name: np.array([v], object if v == "a" else np.int64 if type(v) is int else np.float32)
        for name, v in row.items()
    }
    stub = protos.PredictionStub(grpc.insecure_channel(server[1]))

    def code(call, request):
        with pytest.raises(grpc.RpcError) as raised:
            call(request)
        return raised.value.code().name

    request = protos.predict_request("", inputs)
    request.output_filter.append("score")
    reply = stub.Predict(request)
    assert list(reply.outputs) == ["score"]
    assert reply.outputs["score"].float_val[0] == pytest.approx(
        post(url, {"instances": [row]}).json()["predictions"][0]["score"], abs=1e-5
    )
    assert reply.model_spec.version.value >= 1
    request.output_filter.append("unknown")
    wrong = [
        {k: v for k, v in inputs.items() if k != "time"},
        inputs | {"extra": inputs["time"]},
        inputs | {"time": inputs["user_id"]},
    ]
    assert {code(stub.Predict, r) for r in [request, *(protos.predict_request("", w) for w in wrong)]} == {
        "INVALID_ARGUMENT"
    }
    assert code(stub.Predict, protos.predict_request("unknown", inputs)) == "FAILED_PRECONDITION"
    assert code(stub.Predict, protos.predict_request("", inputs, {"name": "other"})) == "NOT_FOUND"
    assert code(stub.GetModelMetadata, protos.MetadataRequest(model_spec={"name": "ldri"})) == "INVALID_ARGUMENT"


def test_the_client_sees_the_same_through_both_ports(server):
    with ldri_tf.Client(server[0]) as rest, ldri_tf.Client(f"grpc://{server[1]}") as other:
        assert rest.metadata() == other.metadata()
        assert rest.status() == other.status()
        assert rest.rank("a", []).empty
    for address in server[0], f"grpc://{server[1]}":
        with pytest.raises(ServingError, match=r"404|NOT_FOUND"):
            ldri_tf.Client(address, version=987).rank("a", ["b"])
