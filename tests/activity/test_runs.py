"""Whole runs with activity: parity, leaks and stale state."""

import numpy as np
import pandas as pd
import pytest

import ldri_tf
from ldri_tf import report
from ldri_tf.models.selection import Sample, selection_bias
from tests import support


@pytest.fixture(scope="module")
def clicks():
    return support.clicks()


@pytest.fixture(scope="module")
def model(clicks, tmp_path_factory):
    return ldri_tf.run(clicks, tmp_path_factory.mktemp("clicks"))


def test_a_click_log_beats_the_simple_rules_and_says_what_its_scores_are(model):
    test = model.metrics["test"]
    assert test["measure"] == "mrr"
    assert test["against_best_rule"]["mrr"]["low"] > 0
    assert test["score"]["mrr"] > test["never_refreshed"]["mrr"] + 0.05
    assert "the scores are not probabilities" in report.verdict(model.metrics)
    curve = model.curves().query("feature == '(all)'")
    assert curve["score"].iloc[0] > curve["score"].iloc[-1]
    assert 1 < curve["half_life"].iloc[0] < 20


def test_served_scores_with_recent_items_are_those_of_a_log_that_had_them(clicks, model, tmp_path):
    log, items = clicks["interactions"]["path"], clicks["items"]["path"]
    end, stories = log["time"].max(), [*items["story"][-30:], "never seen"]
    rows = pd.DataFrame({"reader": "r7", "story": stories, "time": end + 300})
    with ldri_tf.Server(support.exports(model), 0, 0) as server:
        for address in server.rest_url, server.grpc_url:
            with ldri_tf.Client(address) as client:
                stored = client.rank("r7", stories, end + 300).sort_index()
                np.testing.assert_allclose(stored["score"], model.score(rows)["score"], atol=1e-5)
                assert stored["known"].tolist() == [True] * 30 + [False]
                own = log[log["reader"] == "r7"].tail(3)
                again = client.rank("r7", stories, end + 300, recent_items=own["story"], recent_times=own["time"])
                np.testing.assert_allclose(again.sort_index()["score"], stored["score"], atol=1e-6)

                first, second = (
                    client.rank("new", stories, end + 300, recent_items=seen) for seen in ([], stories[20:21])
                )
                same_desk = np.flatnonzero(items["desk"][-30:] == items["desk"].iloc[-10])
                gain = np.log(second["score"] / first["score"]).sort_index()
                assert gain[same_desk].median() > gain.drop(same_desk).median()
                with pytest.raises(ldri_tf.InputError, match="one for each"):
                    client.rank("new", stories, recent_items=stories[:2], recent_times=[end])


def test_state_that_nobody_refreshed_leaves_the_model_without_activity(clicks, model):
    end = clicks["interactions"]["path"]["time"].max()
    hot, cold = clicks["interactions"]["path"]["story"].iloc[-1], "never seen"
    described = {"reader": "r7", "story": [hot, hot], "time": [end + 30 * 86400, end + 60 * 86400]}
    assert model.score(pd.DataFrame(described))["score"].nunique() == 1
    soon = model.score(pd.DataFrame({"reader": "r7", "story": [hot, cold], "time": end + 60}))["score"]
    assert soon[0] > soon[1]


def test_a_click_log_is_gated_warm_started_and_compared(clicks, model, tmp_path, ldri):
    verdict = ldri_tf.push(model.folder, tmp_path / "base")
    checks = {check["name"]: check for check in verdict["checks"]}
    assert checks["against trending"]["gauc_change"]["metric"] == "mrr"
    assert verdict["gauc"] == pytest.approx(model.metrics["test"]["score"]["gauc"], abs=1e-4)

    log = clicks["interactions"]["path"]
    split = {"validation_days": 0, "test_days": 0}
    settings = {"interactions.path": log[:-240], "training.warm_start": model.folder, "split": split}
    warm = ldri_tf.run(clicks, tmp_path / "warm", overrides=settings | {"training.epochs": 1})
    assert support.trained(warm).ancestors
    later = ldri_tf.push(warm.folder, tmp_path / "base", rows=log[-240:], overrides={"gate.margin": 0.1})
    assert (later["version"], later["rows"]) == (2, pytest.approx(240 * 32, rel=0.1))

    table = ldri_tf.compare(clicks, tmp_path / "table", methods=[], backbones=["nfm"], seeds=1).set_index("ranker")
    assert table["mrr"]["nfm"] > table["mrr"]["trending"] > table["mrr"]["random"]


def test_coin_flips_give_chance_in_evaluation_and_in_the_gate(tmp_path):
    config = support.news(rows=30_000)
    log = config["interactions"]["path"]
    log["clicked"] = np.random.default_rng(1).integers(2, size=len(log))
    # A large step makes the model use whatever its features hold.
    settings = {"activity": {"refresh": "15m", "recent_items": "request"}}
    settings["training"] = {"learning_rate": 0.02, "epochs": 2}
    test = ldri_tf.run(config, tmp_path / "run", overrides=settings).metrics["test"]
    assert test["intervals"]["gauc"]["low"] < 0.5 < test["intervals"]["gauc"]["high"]
    with pytest.raises(ldri_tf.Refused, match="must clearly beat chance") as refusal:
        ldri_tf.push(tmp_path / "run", tmp_path / "base")
    assert refusal.value.verdict["gauc"] == pytest.approx(test["score"]["gauc"], abs=0.01)


@pytest.mark.parametrize(("selection", "expected"), [(0.8, 0.5), (0.0, 0.0)])
def test_the_rise_that_fans_give_to_steady_topics_is_found(selection, expected):
    """Topic 0 decays and topic 1 does not. The curves hold a rise of 0.5, which is real if no fans were chosen."""
    rng, basis = np.random.default_rng(0), np.array([[-0.5, 0, 0.5]])
    interval, topic = rng.integers(3, size=60_000), rng.integers(2, size=60_000)
    matching, knots = selection * basis[0, interval], np.where(topic, 0.5, -1.0)[:, None]
    label = rng.random(60_000) < 1 / (1 + np.exp(-matching - knots[:, 0] * basis[0, interval]))
    bias = selection_bias(Sample(interval, topic, label, np.ones(60_000), matching, knots), basis, np.full(3, 1 / 3))
    np.testing.assert_allclose(bias, expected * basis[0], atol=0.03)
