"""What `ldri serve` and the client do beyond the protocol: limits, swaps, retries and deadlines."""

import http.server
import json
import shutil
import socket
import threading
from pathlib import Path

import grpc
import pandas as pd
import pytest
import requests

import ldri_tf
from ldri_tf.artifacts.model_config import ModelConfig
from ldri_tf.errors import InputError, ServingError
from ldri_tf.serving import protos
from tests import support


@pytest.fixture
def served(quick_run, tmp_path, monkeypatch):
    monkeypatch.setattr("ldri_tf.serving.local.server._POLL_SECONDS", 3600)  # The tests refresh by themselves.
    shutil.copytree(support.exports(quick_run), tmp_path / "base")
    with ldri_tf.Server(str(tmp_path / "base"), 0, 0) as server:
        yield server


def test_oversized_and_deep_requests_are_refused(served):
    url = f"{served.rest_url}/v1/models/ldri:predict"
    assert served.rest_url.startswith("http://127.0.0.1:")
    assert requests.post(url, data=b" " * (17 << 20)).status_code == 413
    assert requests.post(url, data=iter([b" " * (1 << 20)] * 17)).status_code == 413
    assert "recursion" in requests.post(url, data=b"[" * 1_000_000).json()["error"]
    assert requests.post(url, data=b"\xff\xfe").status_code == 400
    body = json.loads(Path(served.repository.base, "1/assets.extra/example_request.json").read_text())
    body["instances"][0]["tags"] = "a," * 1001
    assert "over the limit of 1000 values" in requests.post(url, json=body).json()["error"]
    with ldri_tf.Client(served.grpc_url) as client:
        request = protos.predict_request("rank", {})
        for name, spec in client.metadata()["rank"].items():
            request.inputs[name].MergeFrom(
                type(request.inputs[name])(tensor_shape={"dim": [{"size": 10**9}] * len(spec.shape)})
            )
        with pytest.raises(grpc.RpcError, match="over the limit"):
            client._transport.prediction.Predict(request)
        assert len(client.rank("001", [f"s-{n}" for n in range(45_000)])) == 45_000


def test_a_broken_version_never_replaces_a_good_one_and_a_pin_is_honoured(served):
    base, client = Path(served.repository.base), ldri_tf.Client(served.rest_url)

    def states():
        served.repository.refresh()
        return {status["version"]: status["state"] for status in client.status()}

    shutil.copytree(base / "1", base / ".2")
    (base / ".2/assets.extra/tf_serving_warmup_requests").write_bytes(b"damaged" * 9)
    (base / ".2").rename(base / "2")
    assert states() == {"2": "END", "1": "AVAILABLE"}
    shutil.copytree(base / "1", base / ".3")
    (base / ".3").rename(base / "3")
    assert states() == {"3": "AVAILABLE"}
    policy = 'model_version_policy { specific { versions: 1 } } version_labels { key: "old" value: 1 }'
    (base / "models.config").write_text(f'model_config_list {{ config {{ name: "ldri" {policy} }} }}')
    assert states() == {"1": "AVAILABLE"}
    assert len(ldri_tf.Client(served.grpc_url, label="old").rank("001", ["s-001"])) == 1


def test_start_up_faults(served, quick_run, ldri):
    assert "Did you mean" in ldri("serve", quick_run.folder, status=2).err
    taken = served.grpc_url.rpartition(":")[2]
    assert (
        "Cannot listen"
        in ldri("serve", support.exports(quick_run), "--rest-port", 0, "--grpc-port", taken, status=2).err
    )


def test_the_client_names_wrong_input(served):
    client = ldri_tf.Client(served.rest_url)
    with pytest.raises(InputError, match="has no time zone"):
        client.rank("001", ["s-001"], "2024-04-05 12:00")
    with pytest.raises(InputError, match="no context 'page'"):
        client.rank("001", ["s-001"], page="app")
    with pytest.raises(InputError, match="has no column"):
        client.score(pd.DataFrame({"user_id": ["001"]}))
    local = ldri_tf.Client(served.rest_url, timezone="Europe/Berlin").rank("001", ["s-001"], "2024-04-05 00:30")
    pd.testing.assert_frame_equal(local, client.rank("001", ["s-001"], 1712269800))


@pytest.mark.parametrize(
    ("answers", "calls", "error"), [([503, 503, 200], 3, None), ([400], 1, "400"), ([503] * 9, 4, "503")]
)
def test_only_an_unavailable_server_is_asked_again(answers, calls, error):
    asked = []

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path)
            self.send_response(answers[len(asked) - 1])
            self.end_headers()
            self.wfile.write(b'{"model_version_status": []}')

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        client = ldri_tf.Client(f"http://127.0.0.1:{server.server_port}")
        if error:
            pytest.raises(ServingError, client.status).match(error)
        else:
            assert client.status() == []
        server.shutdown()
    assert len(asked) == calls


@pytest.mark.parametrize("scheme", ["http", "grpc"])
def test_a_silent_server_and_a_missing_one(scheme):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        address = f"{scheme}://127.0.0.1:{silent.getsockname()[1]}"
        pytest.raises(ServingError, ldri_tf.Client(address, timeout=0.2).status).match("before the deadline")
    pytest.raises(ServingError, ldri_tf.Client(address, timeout=2).status).match("Is the server running")


def write_config(base, latest, **labels):
    ModelConfig(str(base)).save(str(base), latest, labels)


def add_version(base, number, source=None):
    shutil.copytree(source or base / "1", base / ".new")
    (base / ".new").rename(base / str(number))


@pytest.mark.parametrize("port", ["rest_url", "grpc_url"])
def test_the_client_rides_out_a_label_whose_version_is_unloaded(served, port):
    base, client = Path(served.repository.base), ldri_tf.Client(getattr(served, port), label="stable")
    write_config(base, 1, stable=1)
    served.repository.refresh()
    add_version(base, 2)
    served.repository.refresh()
    assert requests.get(f"{served.rest_url}/v1/models/ldri/labels/stable/metadata").status_code == 404
    assert [status["version"] for status in client.status()] == ["2"]
    write_config(base, 1, stable=2)
    threading.Timer(1.2, served.repository.refresh).start()
    assert len(client.rank("001", ["s-001"])) == 1


def test_the_client_follows_a_version_with_other_inputs(served, news, tmp_path):
    client = ldri_tf.Client(served.grpc_url)
    client.rank("001", ["s-001"])
    support.train(news, tmp_path / "run", {"interactions.numeric": [], "training.epochs": 1}, "export")
    add_version(Path(served.repository.base), 2, tmp_path / "run/export/1")
    served.repository.refresh()
    assert len(client.rank("001", ["s-001"])) == 1


def test_a_config_that_tf_serving_would_not_follow_is_not_followed(served, ldri):
    base = Path(served.repository.base)
    write_config(base, 1, stable=1)
    add_version(base, 2)
    add_version(base, 3)
    served.repository.refresh()
    write_config(base, 2, stable=2)
    pytest.raises(InputError, served.repository.refresh).match("not loaded, so it is ignored")
    assert served.repository.state.labels == {"stable": 1}
    ModelConfig(str(base)).save("/somewhere/else", 1, {})
    assert "sends a server to /somewhere/else" in ldri("serve", base, status=2).err
