import itertools

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import pytrec_eval
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import log_loss, ndcg_score, roc_auc_score

import ldri_tf
from ldri_tf.evaluation import chunks
from ldri_tf.evaluation.bootstrap import paired_difference
from ldri_tf.evaluation.metrics import average, per_request


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    label = rng.random(3000) < 0.25
    score = (0.2 * label + 0.8 * rng.random(3000)).astype(np.float32)
    return pd.DataFrame(
        {"user": rng.zipf(1.3, 3000) % 300, "item": range(3000), "label": label.astype(int), "score": score}
    )


def of(frame, ks=(5,)):
    return average(per_request(pa.Table.from_pandas(frame), "score", ks))


def test_top_k_against_trec_eval(table):
    liked = table[table.groupby("user")["label"].transform("any")].astype({"user": str, "item": str})
    qrels, run = (
        {u: dict(zip(r["item"], r[c].tolist(), strict=True)) for u, r in liked.groupby("user")}
        for c in ("label", "score")
    )
    names = {"recall@5": "recall_5", "map@5": "map_cut_5", "ndcg@5": "ndcg_cut_5", "hr@5": "success_5"}
    theirs = pd.DataFrame(pytrec_eval.RelevanceEvaluator(qrels, set(names.values())).evaluate(run)).mean(axis=1)
    found = ldri_tf.metrics(table, k=[5])["aoa"]
    assert {name: found[name] for name in names} == pytest.approx({name: theirs[trec] for name, trec in names.items()})


def test_auc_gauc_and_log_loss_against_scikit_learn(table):
    tied = table.assign(score=table["score"].round(1).astype(float).clip(0.01, 0.99))
    found = ldri_tf.metrics(tied)
    assert found["pooled"] == pytest.approx(
        {"auc": roc_auc_score(tied["label"], tied["score"]), "log_loss": log_loss(tied["label"], tied["score"])}
    )
    both = [rows for _, rows in tied.groupby("user") if rows["label"].nunique() == 2]
    aucs = [roc_auc_score(rows["label"], rows["score"]) for rows in both]
    assert found["aoa"]["gauc"] == pytest.approx(np.average(aucs, weights=list(map(len, both))))
    assert of(pd.concat(both))["ndcg@5"] == pytest.approx(
        np.mean([ndcg_score([r["label"]], [r["score"]], k=5) for r in both])
    )


@given(
    st.lists(st.tuples(st.booleans(), st.integers(-1, 1)), min_size=1, max_size=5).filter(
        lambda rows: any(r[0] for r in rows)
    )
)
def test_a_tie_is_the_mean_over_its_orders(rows):
    label, score = np.array(rows).T
    orders = np.array(list(itertools.permutations(range(len(rows)))))
    untied = {"user": np.arange(len(orders)).repeat(len(rows)), "label": np.tile(label, len(orders))}
    expected = of(pd.DataFrame(untied | {"score": (score + orders / 10).ravel()}), [2])
    assert of(pd.DataFrame({"user": 0, "label": label, "score": score.astype(np.float32)}), [2]) == pytest.approx(
        expected
    )


def test_scores_too_close_for_float32_are_not_tied():
    rows = pd.DataFrame({"user": [0] * 5 + [1] * 2, "label": [0, 1, 0, 0, 0, 1, 0]})
    rows["score"] = [1 + 1e-12, 1 + 2e-12, 1 + 3e-12, 1 + 2e-12, -1e300, 1e300, 1e301]
    assert per_request(pa.Table.from_pandas(rows), "score", [])["gauc"].tolist() == [2.5 / 4, 0]


def test_ids_are_the_same_as_numbers_and_as_text(table):
    texts = table.astype({"user": str, "item": str})
    assert ldri_tf.metrics(table, train=texts[:2000])["snips"] == ldri_tf.metrics(texts, train=table[:2000])["snips"]
    assert ldri_tf.metrics(texts.assign(user=["7", "007"] * 1500))["counts"]["users"] == 2


def test_a_constant_scorer_gets_the_random_value():
    found = of(pd.DataFrame({"user": 0, "label": [1] + [0] * 9, "score": 0.3}))
    assert (found["gauc"], found["recall@5"], found["hr@5"]) == pytest.approx((0.5, 0.5, 0.5))


def test_row_order_and_chunking_change_nothing(table, monkeypatch):
    expected = ldri_tf.metrics(table)
    monkeypatch.setattr(chunks, "CHUNK_ROWS", 400)
    found = ldri_tf.metrics(table.sample(frac=1, random_state=1))
    for part in ("aoa", "snips", "pooled", "counts"):
        assert found[part] == pytest.approx(expected[part])
    assert found["intervals"]["snips"]["auc"] == pytest.approx(expected["intervals"]["snips"]["auc"])


def test_repeats_short_lists_and_users_without_a_positive():
    rows = pd.DataFrame(
        {"user": list("aaabb"), "item": list("xxyxy"), "label": [1, 1, 0, 0, 0], "score": [3, 3, 1, 2, 1]}
    )
    found = ldri_tf.metrics(rows, k=[5])
    assert [found["aoa"][name] for name in ("recall@5", "map@5", "ndcg@5", "hr@5", "gauc")] == pytest.approx([1] * 5)
    assert (found["counts"]["users_without_positive"], found["counts"]["users_with_fewer_than_5_rows"]) == (1, 2)
    assert of(rows[1:3])["paper_ndcg@5"] == 0.5


def test_paired_intervals_cover_and_a_null_is_rarely_rejected():
    rng, found = np.random.default_rng(0), []
    for _ in range(150):
        first, second = (pd.DataFrame({"hr": rng.random(200)}) for _ in range(2))
        found.append(paired_difference(first, second, "hr"))
    assert 0.9 < np.mean([change["low"] < 0 < change["high"] for change in found]) < 0.99
    assert 0.01 < np.mean([change["p"] < 0.05 for change in found]) < 0.1


def gauc_by_scikit_learn(rows, keys):
    lists = [own for _, own in rows.groupby(keys) if own["label"].nunique() == 2]
    return np.average([roc_auc_score(own["label"], own["score"]) for own in lists], weights=list(map(len, lists)))


def test_a_runs_slices_against_pandas_and_scikit_learn(news_run):
    rows, found = news_run.scored(), news_run.metrics["test"]
    cold = [own for _, own in rows[rows["cold"]].groupby("request") if own["label"].any()]
    ndcgs = [ndcg_score([own["label"]], [own["score"]], k=10) if len(own) > 1 else 1 for own in cold]
    assert found["slices"]["cold"]["score"]["cold"]["ndcg@10"] == pytest.approx(np.mean(ndcgs))
    day_old = rows[rows["release_interval"] == 1]
    assert found["slices"]["interval"]["score"]["1"]["gauc"] == pytest.approx(gauc_by_scikit_learn(day_old, "request"))
    assert found["score"]["gauc_within_context"] == pytest.approx(gauc_by_scikit_learn(rows, ["request", "context"]))
    scores = rows.groupby("request")["score"]
    top = rows["release_interval"][
        scores.rank(ascending=False, method="first") <= np.ceil(scores.transform("size") / 5)
    ]
    np.testing.assert_allclose(
        found["slices"]["top_k_ages"]["score"], np.bincount(top, minlength=12) / len(top), atol=0.005
    )
