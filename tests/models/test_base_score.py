"""Curves on top of another ranker, per-item features and weights."""

import shutil

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy.special import expit, logit

import ldri_tf
from ldri_tf import report
from ldri_tf.legacy_keras import tf
from ldri_tf.models import offset_curves
from tests import support

END = support.START + pd.Timedelta(days=13)


def with_ranker(config, knows_age=False):
    """`support.news`, with the true probability, or that of a new story, as `their score`."""
    log, items, users = (config[name]["path"] for name in ("interactions", "items", "users"))
    rows = log.merge(items, on="story", how="left").merge(users, on="reader", how="left")
    hours = (rows["seen"] - rows["Published At"].dt.tz_localize("Europe/Berlin")).dt.total_seconds() / 3600
    ageing = (rows["desk"] == "politics") * hours / 25
    log["their score"] = expit(rows["vector"].str[0] + 1.5 * (rows["class"] == rows["desk"]) - 0.3 - knows_age * ageing)
    return config | {"model": {"base_score": "their score"}}


@pytest.fixture(scope="module")
def on_base(tmp_path_factory):
    config = with_ranker(support.news(30_000))
    return config, ldri_tf.run(config, tmp_path_factory.mktemp("base"))


def test_the_curves_find_what_the_ranker_lacks_and_the_verdict_says_so(on_base):
    _, model = on_base
    table = model.curve_table().set_index(["feature", "value", "age_from"])["offset"].sort_index()
    falls = {desk: (table["desk", desk] + table["(all)", "(all)"]).diff(3)[4] for desk in ("politics", "sport")}
    assert falls == pytest.approx({"politics": -3 * 24 / 25, "sport": 0}, abs=0.4)
    assert "better than your ranker alone" in report.verdict(model.metrics)
    assert "better than your ranker with one age curve" in report.verdict(model.metrics)


def test_a_ranker_that_knows_age_is_told_so(tmp_path):
    model = support.train(with_ranker(support.news(30_000), knows_age=True), tmp_path, last="evaluate")
    assert "Your ranker already handles age" in report.verdict(model.metrics)
    assert model.curve_table().groupby(["feature", "value"])["offset"].std().max() < 0.1


def test_the_table_the_files_and_both_ports_give_one_score(on_base, tmp_path):
    config, model = on_base
    items = config["items"]["path"][:40]
    rows = items.assign(reader="003", seen=END, **{"their score": np.linspace(0, 1, 40)})
    scored, table = model.score(rows), model.curve_table().fillna({"age_to": 10**6})

    def by_hand(row):
        held = table[(table["age_from"] <= row["release_interval"]) & (row["release_interval"] < table["age_to"])]
        values = [("(all)", "(all)"), ("desk", row["desk"]), *(("tags", tag) for tag in row["tags"].split(","))]
        bounds = held["value"].str.extract(r"\[(.*), (.*)\)").astype(float)
        is_own = pd.MultiIndex.from_frame(held[["feature", "value"]]).isin(values)
        held = held[is_own | ((bounds[0] <= row["words"]) & (row["words"] < bounds[1]))]
        return expit(held["slope"].sum() * logit(np.clip(row["their score"], 1e-6, 1 - 1e-6)) + held["offset"].sum())

    np.testing.assert_allclose(scored["score"], scored.apply(by_hand, axis=1), atol=1e-5)
    with ldri_tf.Server(support.exports(model), 0, 0) as server:
        for address in server.rest_url, server.grpc_url:
            with ldri_tf.Client(address, timezone="Europe/Berlin") as client:
                ranked = client.rank("003", items["story"], END, **{"their score": rows["their score"]})
                np.testing.assert_allclose(ranked.sort_index()["score"], scored["score"], atol=1e-5)
                described = rows[["desk", "tags", "words", "their score"]].assign(
                    time=END, released=items["Published At"]
                )
                np.testing.assert_allclose(client.score(described)["score"], scored["score"], atol=1e-5)
                for given in {}, {"their score": [0.5, 1.5]}:
                    with pytest.raises(ldri_tf.ServingError, match="their score must be a probability from 0 to 1"):
                        client.rank("003", ["s-001", "s-002"], END, **given)
    with pytest.raises(ldri_tf.InputError, match="needs a base score"):
        model.recommend()


def test_it_is_gated_and_refreshed(on_base, tmp_path):
    config, model = on_base
    run = shutil.copytree(model.folder, tmp_path / "run")
    assert ldri_tf.push(run, tmp_path / "base")["passed"]
    tables = {f"{name}.path": config[name]["path"] for name in ("interactions", "items", "users")}
    tables["items.path"] = pd.concat([tables["items.path"], tables["items.path"][:1].assign(story="new")])
    assert ldri_tf.refresh(run, tmp_path / "base", overrides=tables)["items"] == 121


@pytest.mark.parametrize(("value", "problem"), [(1.2, "is outside 0 to 1"), (None, "is not a base score")])
def test_a_bad_base_score_is_named(on_base, value, problem):
    config, model = on_base
    log = config["interactions"]["path"].assign(**{"their score": value})
    for call in lambda: model.score(log), lambda: ldri_tf.check(config, overrides={"interactions.path": log}):
        with pytest.raises(ldri_tf.InputError, match=f"row 1, column 'their score': .* {problem}"):
            call()


def test_with_many_rows_the_fit_is_a_weighted_logistic_regression():
    rng, count = np.random.default_rng(0), 100_000
    base, interval, weight = rng.normal(size=count), rng.integers(3, size=count), rng.uniform(0.5, 1.5, count)
    label = rng.random(count) < expit(0.7 * base + np.array([1, 0, -2])[interval])
    basis = offset_curves.curve_basis([1, 1, 1], np.full(3, 1 / 3))
    curves = offset_curves.fit_curves(offset_curves.Rows(base, interval, label, weight), [], basis)
    design = np.column_stack([base, np.eye(3)[interval]])
    expected = sm.GLM(label, design, sm.families.Binomial(), var_weights=weight).fit().params
    np.testing.assert_allclose([curves.slope, *(curves.common @ basis)[:3]], expected, atol=2e-3)


def test_per_item_features_weights_summaries_and_the_callback(tmp_path):
    config, rng, epochs = support.news(40_000), np.random.default_rng(0), []
    log = config["interactions"]["path"]
    log["badge"] = rng.choice(["gold", "none"], len(log))
    log["clicked"] *= rng.random(len(log)) < np.where(log["badge"] == "gold", 0.6, 0.2)
    log["match"] = rng.normal(size=(len(log), 2)).astype(np.float32).tolist()
    sampled = log[(log["clicked"] == 1) | (rng.random(len(log)) < 0.1)].assign(w=lambda rows: 10 - 9 * rows["clicked"])
    config["interactions"] |= {"path": sampled, "weight": "w", "categorical": ["Page Type", "badge"]}
    config["interactions"] |= {"vectors": ["match"], "per_item": ["badge", "position", "match"]}
    model = ldri_tf.run(config, tmp_path / "run", overrides={"training.epochs": 6}, on_epoch=epochs.append)

    assert model.score(log)["score"].mean() == pytest.approx(log["clicked"].mean(), rel=0.08)
    held = model.scored("validation")
    losses = -np.log(np.where(held["label"], held["probability"], 1 - held["probability"]))
    assert min(epoch["validation_log_loss"] for epoch in epochs) < 0.5 < losses.mean()
    assert model.metrics["validation"]["matching"]["log_loss"] < 0.5
    assert epochs == model.metrics["training"]["history"]
    (events,) = (tmp_path / "run").rglob("events.out.tfevents*")
    values = [value for event in tf.compat.v1.train.summary_iterator(str(events)) for value in event.summary.value]
    written = [tf.make_ndarray(value.tensor) for value in values if value.tag == "loss"]
    np.testing.assert_allclose(written, [epoch["loss"] for epoch in epochs], rtol=1e-6)

    rows = log[:20].assign(reader="003", story="s-001", seen=END + pd.Timedelta(days=1), **{"Page Type": "app"})
    scored = model.score(rows)
    assert scored.groupby("badge")["score"].mean().diff()["none"] < -0.01
    sent = {name: rows[name] for name in ("badge", "position", "match", "Page Type")} | {"Page Type": "app"}
    assert ldri_tf.push(model.folder, tmp_path / "base", overrides={"gate.margin": 1})["passed"]
    with ldri_tf.Server(tmp_path / "base", 0, 0) as server:
        for address in server.rest_url, server.grpc_url:
            with ldri_tf.Client(address) as client:
                ranked = client.rank("003", rows["story"], rows["seen"][0], **sent)
                np.testing.assert_allclose(ranked.sort_index()["score"], scored["score"], atol=1e-5)
                with pytest.raises(ldri_tf.InputError, match="a sequence of 2"):
                    client.rank("003", ["a", "b"], badge="gold")


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"interactions.per_item": ["rank"]}, "list it under its kind"),
        ({"interactions.weight": "position"}, "gives the label away"),
        ({"model": {"base_score": "position", "backbone": "nfm"}}, "`backbone` has no effect"),
        ({"model.base_score": "clicked"}, "names the label"),
    ],
)
def test_settings_that_cannot_work_are_refused(news, overrides, message):
    with pytest.raises(ldri_tf.InputError, match=message):
        ldri_tf.check(news, overrides=overrides)
