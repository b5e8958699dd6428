import json
import shutil
import subprocess
import sys
import time

import pandas as pd
import pytest

import ldri_tf
from tests.support import ROOT, heavy_libraries_after, python, raw_rows, through_session


@pytest.mark.parametrize("arguments", [["--help"], ["run", "--set", "modle=1"], ["check", "missing.yaml"]])
def test_help_and_a_config_error_load_no_heavy_library(arguments):
    assert heavy_libraries_after(*arguments) == set()


def test_the_audio_extra_is_named_when_it_is_missing():
    done = python(
        "-c", "import sys, ldri_tf.cli as c; sys.modules['soxr'] = None; c.main(['audio', 'train', 'x'])", check=False
    )
    assert done.returncode == 2
    assert 'pip install ".[audio]"' in done.stderr


def test_a_killed_run_leaves_the_earlier_model_and_a_rerun_finishes(news_config, news_run, tmp_path):
    run = shutil.copytree(news_run.folder, tmp_path / "run")
    command = [ROOT / "pipeline/run.py", news_config, "-o", run, "--set", "activity.enabled=false", "--json"]
    with subprocess.Popen([sys.executable, *command], stderr=subprocess.DEVNULL) as process:
        while process.poll() is None and not list(run.glob("model/resume-*")):
            time.sleep(0.02)
        process.kill()
    log = str(news_config.parent / "interactions.csv")
    pd.testing.assert_frame_equal(ldri_tf.load(run).score(log), news_run.score(log))
    done = python(*command)
    assert json.loads(done.stdout)["files"]["SavedModel"].endswith("export/2")
    assert {line.partition(":")[0] for line in done.stderr.splitlines()} == {"prepare", "train"}


def test_the_real_slice(real_data, tmp_path, ldri):
    from ldri_tf.serving.local.session import Servable

    config = real_data / "kuairand-pure/ldri.yaml"
    found = ldri("run", config, "-o", tmp_path, "--set", "training.epochs=2", "--json").json
    assert [split["rows"] for split in found["data"]["splits"].values()] == [135_128, 36_543, 56_658]
    assert found["test"]["score"]["gauc"] >= max(0.6, found["test"]["rules"]["most popular"]["gauc"] + 0.02)
    model = ldri_tf.load(tmp_path)
    rows = pd.read_csv(next(real_data.glob("kuairand-pure/log_standard*"))).query("date >= 20220505")
    assert abs(model.score(rows)["score"].to_numpy() - model.scored()["probability"]).max() < 1e-5
    rows = rows[::10].assign(date=20220509)
    exported = through_session(Servable(found["files"]["SavedModel"]), raw_rows(model, rows))["score"]
    assert abs(exported - model.score(rows)["score"].to_numpy()).max() < 1e-5
