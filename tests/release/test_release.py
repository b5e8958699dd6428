import json
import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest

import ldri_tf
from benchmarks.week import run_week
from ldri_tf.artifacts import model_config, versions
from ldri_tf.config.release import Gate
from ldri_tf.errors import InputError, Refused
from ldri_tf.io import files
from ldri_tf.release import gate, shelf
from ldri_tf.release.push import list_versions
from ldri_tf.release.shelf import Shelf
from tests import support


@pytest.fixture
def run(news_run, tmp_path):
    return shutil.copytree(news_run.run.root, tmp_path / "run")


def fake_export(folder, model):
    files.write_text(f"{folder}/saved_model.pb", model)
    files.write_json(f"{folder}/{versions.RECORD}", {"model": model, "fingerprint": model})
    return folder


@pytest.fixture(params=["", "memory://"])
def base(request, tmp_path):
    return f"{request.param}{tmp_path}/base"


def add(base, model, **note):
    return Shelf(base).add(fake_export(f"{base}-{model}", model), Shelf(base).withdrawn, **note)


def served(base):
    return model_config.parse(files.read_bytes(f"{base}/models.config"), versions.complete(base))


def test_labels_rollback_and_retention(base):
    for model in "abc":
        add(base, model)
    add(base, "d", canary=True)
    assert served(base) == ([2, 3, 4], {"stable": 3, "canary": 4})
    assert ldri_tf.rollback(base) == {"version": 5, "copy_of": 3, "withdrew": 4}
    assert ldri_tf.rollback(base)["copy_of"] == 2
    assert files.read_bytes(f"{base}/6/saved_model.pb") == b"b"
    assert [version["withdrawn"] for version in list_versions(base)] == [False, False, True, True, True, False]
    add(base, "e", canary=True)
    assert shelf.retire(base, keep=1) == [1, 2, 3, 4]
    assert served(base) == ([5, 6, 7], {"stable": 6, "canary": 7})
    ldri_tf.rollback(base)
    pytest.raises(InputError, ldri_tf.rollback, base).match("no earlier version")


def test_a_label_never_moves_in_a_way_that_tf_serving_would_refuse_for_good(base):
    """Under the old config the server must come to load the new labels' versions, and keep the old labels'."""
    add(base, "a")
    for change in [lambda: add(base, "b"), lambda: add(base, "c", canary=True), lambda: ldri_tf.rollback(base)]:
        old = files.read_bytes(f"{base}/models.config")
        change()
        loaded, labels = model_config.parse(old, versions.complete(base))
        assert {*labels.values(), *served(base)[1].values()} <= set(loaded)


def test_pushes_at_once_each_get_a_whole_version(base):
    with ThreadPoolExecutor(8) as pool:
        numbers = list(pool.map(lambda model: add(base, model), "abcdefgh"))
    assert sorted(numbers) == versions.complete(base) == list(range(1, 9))
    assert [files.read_bytes(f"{base}/{n}/saved_model.pb").decode() for n in numbers] == list("abcdefgh")
    assert served(base)[1] == {"stable": 8, "canary": 8}


def test_a_first_push_then_the_same_again(run, tmp_path, ldri):
    verdict = ldri("push", run, "--to", tmp_path / "base", "--json").json
    assert [check["name"] for check in verdict["checks"]] == [
        "loads",
        "against random",
        "against most popular",
        "against newest first",
    ]
    assert verdict["gauc"] == pytest.approx(ldri_tf.load(run).metrics["test"]["score"]["gauc"], abs=1e-4)
    assert "already version 1" in ldri("push", run, "--to", tmp_path / "base").out
    assert "stable, canary" in ldri("versions", tmp_path / "base").out


def test_a_broken_export_is_refused(run, tmp_path, ldri):
    next((run / "export/1/variables").glob("*.data-*")).write_bytes(b"")
    assert "FAIL  loads" in ldri("push", run, "--to", tmp_path / "base", status=3).out
    assert json.loads((run / "verdict.json").read_text())["passed"] is False
    assert not (tmp_path / "base").exists()


def test_rows_that_a_model_has_seen_do_not_count(run, news, tmp_path):
    with pytest.raises(Refused, match=r"no labelled rows that neither model was trained on.*--rows"):
        ldri_tf.push(run, tmp_path / "base", rows=[news["interactions"]["path"][:2000]])


@pytest.mark.parametrize(
    ("candidate", "labels", "failing"),
    [
        (lambda live, rows: live, lambda label: label, []),
        (lambda live, rows: -live, lambda label: label, ["against live"]),
        (
            lambda live, rows: np.where(rows["Page Type"] == "app", live.mean() - live / 9, live),
            lambda label: label,
            ["slice: Page Type = 'app'"],
        ),
        (lambda live, rows: -live, lambda label: 1 - label, ["live model holds"]),
        (lambda live, rows: live, lambda label: label * (np.arange(len(label)) % 4 == 0), ["label drift"]),
    ],
)
def test_the_gates_checks(news_run, monkeypatch, candidate, labels, failing):
    rows = support.news(rows=20_000)["interactions"]["path"].loc[lambda log: log["seen"] > "2024-04-04 00:00+02:00"]
    live, export = news_run.score(rows)["score"].to_numpy(), f"{news_run.run.exports}/1"
    monkeypatch.setattr(gate, "probe", lambda *_: ([candidate(live, rows), live], ""))
    given = [rows.assign(clicked=labels(rows["clicked"]))]
    verdict = gate.judge(news_run.run, export, shelf.Version(1, export), Gate(), given)
    failed = [check["name"] for check in verdict["checks"] if not check["passed"]]
    assert set(failing) <= set(failed)
    assert verdict["passed"] == (not failing)
    assert verdict["rows"] == len(rows)


def test_a_week_of_daily_jobs_under_load(tmp_path, monkeypatch):
    monkeypatch.setattr("ldri_tf.report.page._run_sections", lambda *_: [])
    week = run_week(tmp_path, rows=24_000)
    days = pd.DataFrame(week["days"])
    assert days["released"].tolist() == [True, True, True, False, True, True, True]
    assert days["killed_push_added"].sum() == 0
    assert (week["failed_requests"], week["scores_from_no_released_model"]) == (0, 0)
    assert week["requests"] > 100
    assert week["rollback_is_exact"]
