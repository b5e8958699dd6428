import json
import shutil

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from scipy import stats

import ldri_tf
from benchmarks import gate_power
from benchmarks.week import run_week
from ldri_tf.artifacts.run_folder import RunFolder
from ldri_tf.config.release import Gate
from ldri_tf.errors import Refused
from ldri_tf.release import evidence, gate
from ldri_tf.release.registry import Registry
from tests import support


@pytest.fixture
def run(quick_run, tmp_path):
    return shutil.copytree(quick_run.folder, tmp_path / "run")


def test_a_first_push_then_the_same_again(run, tmp_path, ldri):
    verdict = ldri("push", run, "--to", tmp_path / "base", "--json").json
    rules = ["against random", "against newest first", "against trending", "against most popular"]
    assert [check["name"] for check in verdict["checks"]] == ["loads", *rules, "rank knows the items", "calibration"]
    assert verdict["gauc"] == pytest.approx(ldri_tf.load(run).metrics["test"]["score"]["gauc"], abs=1e-4)
    assert "already version 1" in ldri("push", run, "--to", tmp_path / "base").out
    assert "stable, canary" in ldri("versions", tmp_path / "base").out
    page = (support.ROOT / "docs/daily.md").read_text()
    assert [key for key in [*verdict, *verdict["checks"][0]] if f"`{key}`" not in page] == []


def test_a_broken_export_is_refused(run, tmp_path, ldri):
    next((run / "export/1/variables").glob("*.data-*")).write_bytes(b"")
    assert "FAIL  loads" in ldri("push", run, "--to", tmp_path / "base", status=3).out
    assert json.loads((run / "verdict.json").read_text())["passed"] is False
    assert not (tmp_path / "base").exists()


def test_an_export_whose_rank_knows_one_item_is_refused(run, quick_config, tmp_path, ldri):
    shutil.copytree(run / "export", tmp_path / "base")
    pd.DataFrame({"story": ["s-001"]}).to_csv(tmp_path / "live.csv", index=False)
    flags = "--set", f"export.live_items={tmp_path}/live.csv", "--push", tmp_path / "base"
    printed = ldri("run", quick_config, "-o", run, *flags, status=3).out
    assert all(
        line in printed for line in ("pass  against live", "FAIL  rank against live", "FAIL  rank knows the items")
    )


def test_rows_that_a_model_has_seen_do_not_count(run, news, tmp_path):
    with pytest.raises(Refused, match=r"no labelled rows that neither model was trained on.*--rows"):
        ldri_tf.push(run, tmp_path / "base", rows=[news["interactions"]["path"][:2000]])


def unchanged(values, rows):
    return values


def scrambled(scores, rows):
    return np.random.default_rng(0).permutation(scores)


def stale(scores, rows):
    return np.where(np.arange(len(scores)) % 3 == 0, scores, scrambled(scores, rows))


@pytest.mark.parametrize(
    ("candidate", "live", "labels", "failing"),
    [
        (unchanged, unchanged, unchanged, []),
        (unchanged, stale, unchanged, []),
        (scrambled, unchanged, unchanged, ["against live", "rank against live"]),
        (lambda scores, rows: scores / 2, unchanged, unchanged, ["calibration"]),
        (
            lambda scores, rows: np.where(rows["Page Type"] == "app", 0.5 - scores / 9, scores),
            unchanged,
            unchanged,
            ["slice: Page Type = 'app'"],
        ),
        (lambda scores, rows: 1 - scores, unchanged, lambda label, rows: 1 - label, ["live model holds"]),
        (unchanged, unchanged, lambda label, rows: label * (np.arange(len(label)) % 4 == 0), ["label drift"]),
    ],
)
def test_the_gates_checks(quick_run, monkeypatch, candidate, live, labels, failing):
    rows = support.news(rows=20_000)["interactions"]["path"].loc[lambda log: log["seen"] > "2024-04-04 00:00+02:00"]
    rows = rows.assign(**{"Page Type": rows.groupby("reader")["Page Type"].transform("first")})
    scores, exports = quick_run.score(rows)["score"].to_numpy(), support.exports(quick_run)
    outputs = [dict.fromkeys(["score", "probability", "rank"], change(scores, rows)) for change in (candidate, live)]
    tables = [pa.table(output | {"known": np.ones(len(rows), bool)}) for output in outputs]
    monkeypatch.setattr(gate, "_score_in_subprocess", lambda *_: (tables, ""))
    given = [rows.assign(clicked=labels(rows["clicked"], rows))]
    verdict = gate.evaluate_candidate(RunFolder(quick_run.folder), f"{exports}/1", Registry(exports), Gate(), given)
    assert set(failing) <= {check["name"] for check in verdict["checks"] if not check["passed"]}
    assert verdict["passed"] == (not failing), verdict["checks"]
    assert verdict["rows"] == len(rows)


def test_the_interval_for_equal_weights_is_students():
    values = np.random.default_rng(0).normal(0.01, 0.2, 500)
    change, expected = evidence.user_mean(values, np.ones(500)), stats.ttest_1samp(values, 0).confidence_interval()
    assert (change["low"], change["high"]) == pytest.approx(tuple(expected), abs=2e-4)


def test_too_little_evidence_is_a_refusal_that_says_how_many_rows_would_do():
    check = evidence.shown_not_worse("a", {"mean": 0.0, "low": -0.06, "high": 0.06, "users": 40}, 0.005, 0.02, 500)
    assert not check["passed"]
    assert "About 8,000 rows would do" in check["detail"]  # 500 * (0.06 / (0.6 * 0.025)) ** 2


def test_a_loss_in_a_few_users_is_not_missed_for_lack_of_them():
    change = evidence.user_mean(np.zeros(30), np.ones(30))
    assert not evidence.shown_not_worse("a", change, 0.005, 0.02, 300)["passed"]


def test_a_worse_candidate_seldom_passes_and_an_equal_one_does(tmp_path):
    store, worse, equal = (
        gate_power.simulated_store(tmp_path),
        gate_power.noise_for(0.03, 8),
        gate_power.noise_for(0, 8),
    )
    assert max(gate_power.pass_rate(store, users, 8, worse, 60) for users in (25, 80, 400)) < 0.05
    assert gate_power.pass_rate(store, 1000, 8, equal, 30) >= 0.9


def test_a_week_of_daily_jobs_needs_nobody(tmp_path, monkeypatch):
    monkeypatch.setattr("ldri_tf.report.page.write_run_report", lambda *_: None)
    week = run_week(tmp_path, rows=70_000, overrides=["training.epochs=4", "activity.enabled=false"])
    days = pd.DataFrame(week["days"])
    assert days["status"].tolist() == [0, 0, 0, 2, 2, 3, 0]
    assert days["warm"].dropna().tolist() == [False, True, False, True, False]
    assert "calibration" in days["failed"][5]
    assert days[days["status"] == 0]["mean_over_truth"].between(0.88, 1.12).all()
    assert week["killed_push"] == {"status": 9, "versions": [1]}
    assert (week["failed_requests"], week["scores_from_no_released_model"]) == (0, 0)
    assert week["requests"] > 30
    assert week["rollback_is_exact"]
