"""What can be shown about remote runners without a cloud."""

import json
import sys
import zipfile
from unittest import mock

import fsspec
import numpy as np
import pytest

import ldri_tf
from ldri_tf.errors import InputError
from ldri_tf.io import files
from ldri_tf.preprocess import runners
from ldri_tf.preprocess.worker_package import build_worker_wheel
from tests import support
from tests.support import contents, prepare, saved

DATAFLOW = ["--runner", "DataflowRunner", "--project", "some-project", "--region", "europe-west1"]


@pytest.fixture
def daily_files(tmp_path):
    news = support.news()
    log = news["interactions"]["path"]
    for day, rows in log.groupby(log["seen"].dt.date):
        rows.to_csv(tmp_path / f"log-{day}.csv.gz", index=False)
    news["interactions"]["path"] = "log-*.csv.gz"
    return saved(news, tmp_path)


def test_several_worker_processes_write_the_same_records(daily_files, tmp_path):
    flags = ["--direct_num_workers", "2", "--direct_running_mode", "multi_processing"]
    assert contents(prepare(daily_files, tmp_path / "two", flags=flags)) == contents(
        prepare(daily_files, tmp_path / "one")
    )


def test_portable_workers_need_only_the_built_package(daily_files, tmp_path):
    from apache_beam.runners.portability.local_job_service import LocalJobServicer

    zipfile.ZipFile(build_worker_wheel(str(tmp_path))).extractall(tmp_path / "site")
    (tmp_path / "worker.py").write_text(
        f"""import runpy, sys
sys.modules["tensorflow"] = sys.modules["tf_keras"] = None
sys.path.insert(0, {str(tmp_path / "site")!r})
import ldri_tf
open({str(tmp_path / "imported")!r}, "w").write(ldri_tf.__file__)
runpy.run_module("apache_beam.runners.worker.sdk_worker_main", run_name="__main__")
"""
    )
    service = LocalJobServicer(str(tmp_path / "staging"))
    port = service.start_grpc_server(0)
    try:
        flags = ["--runner", "PortableRunner", "--job_endpoint", f"localhost:{port}", "--sdk_location", "container"]
        flags += ["--environment_type", "beam:env:harness_subprocess_python:v1"]
        remote = prepare(
            daily_files,
            tmp_path / "portable",
            flags=[*flags, "--environment_config", f"{sys.executable} {tmp_path}/worker.py"],
        )
    finally:
        service.stop()
    assert (tmp_path / "imported").read_text().startswith(str(tmp_path / "site"))
    assert contents(remote) == contents(prepare(daily_files, tmp_path / "local"))


def copy_inputs(config, folder):
    for path in config.parent.glob("*.*"):
        files.copy(str(path), f"{folder}/{path.name}")
    return f"{folder}/ldri.yaml"


def test_a_whole_run_on_another_scheme(quick_config, quick_run):
    model = ldri_tf.run(copy_inputs(quick_config, "memory://bucket/in"), "memory://bucket/run")
    assert files.is_file("memory://bucket/run/export/1/saved_model.pb")
    np.testing.assert_array_equal(model.scored()["score"], quick_run.scored()["score"])


def test_the_dataflow_request_ships_the_package_and_is_small(daily_files, monkeypatch):
    pytest.importorskip("google.cloud.storage", reason="needs the gcp extra")
    from apache_beam.internal.gcp import auth
    from apache_beam.runners.dataflow.internal import apiclient

    class Bucket(fsspec.get_filesystem_class("memory")):
        @classmethod
        def _strip_protocol(cls, path):
            return super()._strip_protocol(path.replace("gs://", "memory://"))

    class Submitted(Exception):
        pass

    system, staged = files.system, {}
    monkeypatch.setattr(files, "system", lambda uri: Bucket() if uri.startswith("gs://") else system(uri))
    monkeypatch.setattr(auth, "get_service_credentials", lambda *_: None)
    monkeypatch.setattr("apache_beam.io.gcp.gcsio.GcsIO", mock.MagicMock())
    monkeypatch.setattr("apache_beam.io.gcp.gcsio.create_storage_client", mock.MagicMock())
    client = apiclient.DataflowApplicationClient
    monkeypatch.setattr(
        client, "stage_file", lambda _, path, name, stream, *a, **k: staged.update({name: stream.read()})
    )
    monkeypatch.setattr(client, "submit_job_description", mock.Mock(side_effect=Submitted))
    with pytest.raises(Submitted):
        prepare(copy_inputs(daily_files, "gs://bucket/in"), "gs://bucket/out", flags=[*DATAFLOW, "--no_auth"])
    request = client.submit_job_description.call_args.args[0].json()
    assert len(request) + len(staged["pipeline.pb"]) < 1 << 20
    assert "gs://bucket/out/" in json.dumps(json.loads(request)["environment"])
    assert f"ldri_tf-{ldri_tf.__version__}-py3-none-any.whl" in staged


def test_dataflow_says_what_it_needs(quick_config, tmp_path, monkeypatch):
    monkeypatch.setattr(runners, "_installed", lambda _: True)
    with pytest.raises(InputError, match="workers cannot reach"):
        prepare(quick_config, tmp_path, flags=DATAFLOW)
    monkeypatch.setattr(runners, "_installed", lambda _: False)
    with pytest.raises(InputError, match=r"pip install .*\[gcp\]"):
        prepare(quick_config, tmp_path, flags=DATAFLOW)


def test_a_misspelt_flag_is_refused(quick_config, tmp_path):
    with pytest.raises(InputError, match="Did you mean '--runner'"):
        prepare(quick_config, tmp_path, flags=["--runer", "DataflowRunner"])
