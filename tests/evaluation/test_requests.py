"""Metrics within requests, the exposure-weighted GAUC, the simple rules and the verdict."""

import copy

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import pytrec_eval
from sklearn.metrics import roc_auc_score

import ldri_tf
from ldri_tf.evaluation.curves import half_life
from ldri_tf.evaluation.metrics import average, per_request
from ldri_tf.report import verdict
from tests import support


@pytest.fixture
def rows():
    rng = np.random.default_rng(0)
    columns = {"user": rng.integers(20, size=900), "request": rng.integers(6, size=900), "item": np.arange(900)}
    return pd.DataFrame(columns | {"label": rng.random(900) < 0.3, "score": rng.random(900).astype(np.float32)})


def test_metrics_by_request_equal_pytrec_evals(rows):
    requests = {
        str(key): group.astype({"item": str}).set_index("item") for key, group in rows.groupby(["user", "request"])
    }
    truth = {key: group["label"].astype(int).to_dict() for key, group in requests.items() if group["label"].any()}
    names = {"mrr": "recip_rank", "ndcg@3": "ndcg_cut_3", "recall@3": "recall_3", "map@3": "map_cut_3"}
    evaluator = pytrec_eval.RelevanceEvaluator(truth, {"recip_rank", "ndcg_cut.3", "recall.3", "map_cut.3"})
    theirs = pd.DataFrame(evaluator.evaluate({key: requests[key]["score"].to_dict() for key in truth})).mean(axis=1)
    ours = ldri_tf.metrics(rows, request="request", k=3)["aoa"]
    assert {name: ours[name] for name in names} == pytest.approx({name: theirs[key] for name, key in names.items()})


def test_mrr_is_the_mean_over_the_orders_of_a_tie():
    tied = pd.DataFrame({"user": 1, "item": range(4), "label": [0, 1, 1, 0], "score": [9, 1, 1, 1]})
    assert ldri_tf.metrics(tied)["aoa"]["mrr"] == pytest.approx(2 / 3 / 2 + 1 / 3 / 3)


def test_weighted_gauc_equals_scikit_learns_weighted_auc(rows):
    rows = rows.assign(weight=np.random.default_rng(1).lognormal(size=900), score=rows["score"].round(1))
    aucs, pairs = [], []
    for _, group in rows.groupby(["user", "request"]):
        if group["label"].nunique() == 2:
            aucs.append(roc_auc_score(group["label"], group["score"], sample_weight=group["weight"]))
            pairs.append(group.groupby("label")["weight"].sum().prod() / len(group))
    found = average(per_request(pa.Table.from_pandas(rows), "score", []))["weighted_gauc"]
    assert found == pytest.approx(np.average(aucs, weights=pairs))


def test_position_does_not_flatter_the_ranking(news, tmp_path):
    log = news["interactions"]["path"]
    log["clicked"] = (log["position"] <= 3) ^ (np.random.default_rng(0).random(len(log)) < 0.05)
    test = support.train(news, tmp_path, last="evaluate").metrics["test"]["score"]
    assert test["auc"] > 0.9
    assert test["gauc"] == pytest.approx(0.5, abs=0.06)


def test_a_request_is_a_users_day_and_the_rules_know_only_earlier_days(news, news_run):
    log, rows = news["interactions"]["path"], news_run.scored()
    rows["day"] = pd.to_datetime(rows["time"], unit="s", utc=True).dt.tz_convert("Europe/Berlin").dt.floor("D")
    assert rows.groupby(["user", "day"])["request"].nunique().max() == 1
    assert rows["request"].nunique() == len(rows[["user", "day"]].drop_duplicates())
    for _, row in rows[::40].iterrows():
        earlier = log[(log["story"] == row["item"]) & (log["seen"] < row["day"])]
        assert row["most popular"] == pytest.approx(earlier["clicked"].sum(), abs=1e-3)


@pytest.mark.parametrize(
    ("change", "new_share", "words"),
    [
        ((0.03, 0.02, 0.04), 0.6, "improves the ranking"),
        ((0.03, 0.02, 0.04), 0.4, "by favouring older items, which shows no gain"),
        ((0.002, 0.001, 0.003), 0.6, "no clear difference"),
        ((0.03, -0.01, 0.07), 0.6, "no clear difference"),
        ((-0.03, -0.04, -0.02), 0.6, "makes the ranking worse"),
    ],
)
def test_the_verdict_claims_only_a_clear_gain_that_fans_cannot_explain(news_run, change, new_share, words):
    metrics = copy.deepcopy(news_run.metrics) | {"curves_rise": new_share < 0.5}
    metrics["test"]["adjustment"]["weighted_gauc"] = dict(zip(["mean", "low", "high"], change, strict=True))
    metrics["test"]["new_items"] |= {"score": new_share, "matching": 0.5}
    assert words in verdict(metrics)
    assert ("may be its fans" in verdict(metrics)) == (new_share < 0.5)


def test_a_half_life_counts_from_the_release():
    ages = np.array([0, 1, 2, 4, 8])
    assert half_life(ages, 0.5 ** (ages / 3)) == pytest.approx(3)
    assert np.isnan(half_life(ages, np.array([0.4, 0.5, 0.4, 0.3, 0.26])))
