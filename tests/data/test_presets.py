import functools
import hashlib
import http.server
import tarfile
import threading

import numpy as np
import pandas as pd
import pytest

import ldri_tf
from ldri_tf.config_file import load_config
from ldri_tf.datasets import kuairand
from ldri_tf.errors import InputError


@pytest.fixture(scope="module")
def simulated(tmp_path_factory):
    folder = tmp_path_factory.mktemp("simulated")
    ldri_tf.simulate(folder, rows=60_000, users=300, items=600)
    return folder


def test_the_simulator_plants_the_biases(simulated):
    items = pd.read_csv(simulated / "video_features_basic_sim.csv", parse_dates=["upload_dt"])
    logs = {}
    for name in ("standard", "random"):
        log = pd.read_csv(simulated / f"log_{name}_sim.csv").merge(items)
        age = (pd.to_datetime(log["date"].astype(str), format="%Y%m%d") - log["upload_dt"]).dt.days
        logs[name] = log.assign(age=age, decays=log["tag"].str.split(",").str[0].astype(int) % 2 == 0)
        assert age.min() == 0
        assert log["long_view"].mean() == pytest.approx(log["true_probability"].mean(), abs=0.015)
    assert logs["standard"]["age"].mean() < 0.6 * logs["random"]["age"].mean()

    def change(log, decays):
        rows = log[log["decays"] == decays]
        return rows.query("age > 14")["true_probability"].mean() - rows.query("age < 2")["true_probability"].mean()

    assert change(logs["random"], True) < -0.15
    assert abs(change(logs["random"], False)) < 0.05
    assert change(logs["standard"], False) > 0.1  # Old items go to their fans, so they look better than they are.


@pytest.fixture
def archive_server(simulated, tmp_path, monkeypatch):
    with tarfile.open(tmp_path / "KuaiRand-Pure.tar.gz", "w:gz", compresslevel=1) as tar:
        for path in simulated.glob("*.csv"):
            tar.add(path, f"KuaiRand-Pure/data/{path.name.replace('_sim', '_pure')}")
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        monkeypatch.setattr(kuairand, "BASE_URL", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("LDRI_CACHE", str(tmp_path / "cache"))
        yield hashlib.md5((tmp_path / "KuaiRand-Pure.tar.gz").read_bytes()).hexdigest()
        server.shutdown()


def test_a_preset_downloads_checks_and_prepares(archive_server, tmp_path, monkeypatch, ldri):
    with pytest.raises(InputError, match="published checksum"):
        load_config("kuairand-pure")
    with pytest.raises(InputError, match=r"could not be downloaded.*--data"):
        load_config("kuairand-1k")
    monkeypatch.setitem(kuairand.ARCHIVES, "kuairand-pure", ("KuaiRand-Pure", archive_server))
    splits = ldri("prepare", "kuairand-pure", "-o", tmp_path / "run", "--json").json["data"]["splits"]
    assert np.sum([splits[name]["rows"] for name in ("train", "validation", "test")]) == 60_000
    assert splits["random_exposure"]["first_time"] == splits["test"]["first_time"]
    monkeypatch.setattr(kuairand, "download", None)
    assert (
        "skipped"
        in ldri("prepare", "kuairand-pure", "-o", tmp_path / "run", "--data", tmp_path / "cache/KuaiRand-Pure").err
    )
