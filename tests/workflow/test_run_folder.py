"""Locks, fingerprints, warm starts after a refusal, and failing stores."""

import errno
import os
import shutil
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import fsspec
import pytest

import ldri_tf
from ldri_tf.artifacts import locks
from ldri_tf.artifacts.run_folder import Prepared, RunFolder, Trained
from ldri_tf.config_file import load_config
from ldri_tf.errors import InputError, StorageError
from ldri_tf.io import files
from ldri_tf.release import registry
from ldri_tf.release.registry import Registry, ReleaseInfo
from ldri_tf.workflow import fingerprints
from tests import support
from tests.support import prepare, python, train

LAYER = """{keras}

class Product(keras.layers.Layer):
    def call(self, embeddings):
        return {factor} * embeddings[:, 0, 0] * embeddings[:, 1, 0], embeddings[:, 0]
"""

UNTESTED = {"split": {"validation_days": 1, "test_days": 0}, "activity": {"enabled": False}}


@pytest.fixture
def run(quick_run, tmp_path):
    return shutil.copytree(quick_run.folder, tmp_path / "run")


@pytest.mark.parametrize("scheme", ["", "memory://"])
def test_a_second_command_waits_for_the_first(quick_config, tmp_path, scheme):
    folder = f"{scheme}{tmp_path}/run"
    second = threading.Thread(target=prepare, args=[quick_config, folder])
    with RunFolder(folder).writing(Prepared, "first") as first:
        files.write_text(f"{first.folder}/half.txt", "written")
        second.start()
        second.join(1.5)
        assert second.is_alive()
        assert files.is_file(f"{first.folder}/half.txt")
    second.join()
    assert RunFolder(folder).require(Prepared).splits["train"].rows > 1000


def test_a_lease_is_renewed_while_held_and_runs_out_after_a_kill(tmp_path, monkeypatch):
    monkeypatch.setattr(locks, "LEASE_SECONDS", 0.6)
    folder = f"memory://{tmp_path}"
    files.write_text(f"{folder}/{locks.NAME}-killed", str(time.time() + 0.2))
    with locks.locked(folder):
        time.sleep(0.8)
        assert locks._is_contested(folder, own="")
    assert files.children(folder) == []


def test_each_stage_runs_again_when_its_code_or_settings_change(quick_config, quick_run, monkeypatch):
    def stages(**overrides):
        config, trained = load_config(quick_config, overrides), support.trained(quick_run)
        prepared = fingerprints.of_prepare(config, [], None)
        return [prepared, fingerprints.of_train(config, prepared), fingerprints.of_evaluate(config, trained)]

    def changed(before, after):
        return [a != b for a, b in zip(before, after, strict=True)]

    catalogue = {"evaluation.catalogue_users": 5}
    assert changed(stages(**catalogue), stages(**catalogue, **{"export.max_age_days": 3})) == [False, False, True]
    before, read_bytes = stages(), Path.read_bytes
    for edited, expected in {"deepfm.py": [False, True, False], "times.py": [True, True, False]}.items():
        monkeypatch.setattr(Path, "read_bytes", lambda path, name=edited: read_bytes(path) + b"#" * (path.name == name))
        fingerprints._code.cache_clear()
        assert changed(before, stages()) == expected
    fingerprints._code.cache_clear()


def test_force_runs_a_stage_that_is_up_to_date(quick_config, run, ldri):
    assert "skipped" in ldri("prepare", quick_config, "-o", run).err
    assert "skipped" not in ldri("prepare", quick_config, "-o", run, "--force").err


def test_a_backbone_beside_the_config_is_found_and_its_source_counts(news, tmp_path):
    config, log = support.saved(news, tmp_path), news["interactions"]["path"][:50]
    settings, scores = {"model.backbone": "my_layers:Product", "training.epochs": 1}, []
    for factor in 1, 500:
        (tmp_path / "my_layers.py").write_text(
            LAYER.format(keras="from ldri_tf.legacy_keras import keras", factor=factor)
        )
        scores.append(train(config, tmp_path / "run", settings).score(log)["score"].tolist())
    assert scores[0] != scores[1]
    (tmp_path / "my_layers.py").write_text(LAYER.format(keras="import keras", factor=1))
    with pytest.raises(InputError, match=r"is a Keras 3 layer.*from ldri_tf\.legacy_keras import keras"):
        train(config, tmp_path / "run", settings)


def test_a_cold_prepare_does_not_give_a_warm_start_other_bins(quick_run, run):
    tomorrow = support.news(rows=9000) | UNTESTED
    tomorrow["interactions"]["path"]["position"] *= 2
    earlier = support.trained(quick_run)
    assert prepare(tomorrow, run).features.schema["position"].edges != earlier.features.schema["position"].edges
    warm = support.trained(train(tomorrow, run, {"training.warm_start": str(run), "training.epochs": 1}))
    assert warm.features.schema["position"].edges == earlier.features.schema["position"].edges
    assert warm.ancestors == [earlier.model]


@pytest.mark.parametrize("fate", ["released", "was withdrawn", "was refused"])
def test_only_a_model_in_good_standing_seeds_the_next(run, tmp_path, capsys, fate):
    base = str(tmp_path / "base")
    files.write_text(f"{base}/1/saved_model.pb", "an earlier model")
    registry.release(Registry(base), f"{run}/export/1", ReleaseInfo())
    verdict = {"passed": fate != "was refused", "candidate": f"{run}/export/1", "base": base}
    files.write_json(f"{run}/verdict.json", verdict)
    if fate == "was withdrawn":
        ldri_tf.rollback(base)
    tomorrow = support.news(rows=9000) | UNTESTED
    assert (prepare(tomorrow, run, {"training.warm_start": str(run)}).warm_start is None) == (fate != "released")
    assert (fate in capsys.readouterr().err) == (fate != "released")


def test_the_same_rows_in_newer_files_give_the_same_model_to_the_registry(news, quick_run, tmp_path):
    again = support.trained(train(support.saved(news, tmp_path), tmp_path / "run"))
    assert again.fingerprint != support.trained(quick_run).fingerprint
    assert again.model == support.trained(quick_run).model


@pytest.mark.parametrize("failing", ["info", "ls", "_open"])
def test_a_failing_store_is_never_read_as_an_empty_one(tmp_path, monkeypatch, failing):
    run, store = RunFolder(f"memory://{tmp_path}"), fsspec.get_filesystem_class("memory")
    with run.writing(Trained, "committed") as model:
        files.write_text(f"{model.folder}/weights", "kept")
    works = getattr(store, failing)

    def flaky(self, path, *arguments, **options):
        if path.endswith(("manifest.json", "/model")):
            raise ConnectionResetError("reset by peer")
        return works(self, path, *arguments, **options)

    with monkeypatch.context() as patch, pytest.raises(StorageError, match="reset by peer"):
        patch.setattr(store, failing, flaky)
        with run.writing(Trained, "next"):
            pass
    assert files.read_bytes(f"{run.require(Trained).folder}/weights") == b"kept"


@pytest.mark.parametrize(
    "error", [OSError("Forbidden: b/bucket/o"), RuntimeError("Anonymous caller has no access, 401")]
)
@pytest.mark.parametrize("failing", ["info", "_open"])
def test_a_refused_request_names_the_cause_and_the_remedy(quick_config, tmp_path, monkeypatch, ldri, error, failing):
    def refuse(*arguments, **options):
        raise error

    files.copy(str(quick_config.parent / "interactions.csv"), log := f"memory://{tmp_path}/log.csv")
    monkeypatch.setattr(fsspec.get_filesystem_class("memory"), failing, refuse)
    printed = ldri("check", quick_config, "--set", f"interactions.path={log}", status=1).err
    assert all(part in printed for part in (log, "was refused", "Sign in"))


def test_a_folders_placeholder_is_no_file(tmp_path, monkeypatch):
    store = fsspec.get_filesystem_class("memory")
    files.write_text(f"memory://{tmp_path}/logs/a.csv", "a")
    placeholder, find = {f"{tmp_path}/logs/": {"name": f"{tmp_path}/logs/", "size": 0, "type": "file"}}, store.find
    monkeypatch.setattr(store, "find", lambda *arguments, **options: placeholder | find(*arguments, **options))
    assert files.walk(f"memory://{tmp_path}/logs") == ["a.csv"]


@pytest.mark.parametrize("change", ["training.seed=1", "export.max_age_days=3"])
def test_a_full_disk_gives_one_message_and_harms_nothing(quick_config, run, change):
    code = "import resource, sys, ldri_tf.cli as c; resource.setrlimit(resource.RLIMIT_FSIZE, (40_000,) * 2); c.main()"
    before = RunFolder(run).require(Trained)
    done = python("-c", code, "run", quick_config, "-o", run, "--set", change, check=False)
    assert done.returncode == 1
    assert "Traceback" not in done.stderr
    assert f"{os.strerror(errno.EFBIG)}" in done.stderr.splitlines()[-1]
    assert RunFolder(run).require(Trained) == before
    assert set(os.listdir(run / "export")) - {".ldri-lock"} == {"1"}


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_launcher_cancels_its_remote_job(number):
    code = """
import signal, time, apache_beam as beam
from ldri_tf.preprocess.runners import running
signal.signal(signal.SIGINT, signal.default_int_handler)

class Job:
    state = "RUNNING"

    def wait_until_finish(self):
        print("waiting", flush=True)
        for _ in range(600):  # A signal that another thread takes does not end a sleep.
            time.sleep(0.1)

    def cancel(self):
        self.state = "CANCELLED"
        print("cancelled", flush=True)

beam.Pipeline.run = lambda pipeline: Job()
with running([], "unused", []):
    pass
"""
    with subprocess.Popen([sys.executable, "-c", code], stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as launcher:
        assert launcher.stdout.readline() == b"waiting\n"
        launcher.send_signal(number)
        assert launcher.stdout.read() == b"cancelled\n"
    assert launcher.returncode != 0
