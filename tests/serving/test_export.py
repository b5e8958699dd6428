"""One contract for every method and backbone: offline scores, both signatures and both ports agree."""

import json
import os
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import ldri_tf
from ldri_tf.artifacts import versions
from ldri_tf.export import catalogues
from ldri_tf.legacy_keras import saved_model_pb2
from ldri_tf.serving.local.session import Refusal, Servable
from ldri_tf.serving.tensors import DEFAULT, RANK, to_arrays
from tests import support
from tests.support import OUTPUTS, python, raw_rows, through_session, train

NOW = pd.Timestamp("2024-04-06 12:00", tz="UTC")
STORIES = ["s-001", "s-050", "s-119", "never seen", "", " s-002 "]


def requests(users=("003", "stranger", "")):
    rows = pd.DataFrame([(user, story) for user in users for story in STORIES], columns=["reader", "story"])
    return rows.assign(**{"seen": NOW, "Page Type": "app", "position": 2.0})


def rank_inputs(rows, servable):
    first = to_arrays(rows.take(np.arange(0, len(rows), len(STORIES))), servable.specs(DEFAULT))
    return {name: first.get(name, np.array([STORIES] * len(first["time"]), object)) for name in servable.specs(RANK)}


def assert_close(found, expected):
    for name in OUTPUTS:
        np.testing.assert_allclose(np.ravel(found[name]), expected[name], atol=1e-5, equal_nan=False, err_msg=name)


@pytest.mark.parametrize(
    ("method", "backbone", "cached", "activity"),
    [
        ("ldri-residual", "deepfm", False, True),
        ("ldri-residual", "afm", True, False),
        ("ldri", "nfm", True, True),
        ("plain", "dcn", True, False),
        ("age-as-feature", "dcn", True, True),
        ("tafr", "deepfm", True, False),
        ("dcr-moe", "afm", False, False),
        ("tccm", "deepfm", True, False),
    ],
)
def test_every_way_to_score_agrees(news, tmp_path, monkeypatch, method, backbone, cached, activity):
    monkeypatch.setattr("ldri_tf.report.page._run_sections", lambda *_: [])
    if not cached:
        monkeypatch.setattr(catalogues, "CACHED_BYTES", 0)
    settings = {"model.method": method, "model.backbone": backbone, "activity.enabled": activity}
    model = train(news, tmp_path, settings | {"training.epochs": 2}, "export")
    assert model.metrics["test"]["score"]["auc"] > 0.6
    test_rows = news["interactions"]["path"].tail(len(model.scored()))
    fitted = support.trained(model).probability
    np.testing.assert_allclose(model.score(test_rows)[fitted], model.scored()["probability"], atol=1e-5)

    published_later = {
        "story": "fresh",
        "Published At": NOW,
        "desk": "sport",
        "tags": " [a; new tag,, 7.0]",
        "words": 1e9,
    }
    later = requests(["003"])[:1].assign(**published_later, vector=[[1.0, 0, np.nan]])
    rows = pd.concat([requests(), later, test_rows[:200].assign(seen=NOW)])
    expected, raw = model.score(rows), raw_rows(model, rows)
    assert expected["release_interval"].iloc[[3, 18]].tolist() == [pd.NA, 0]
    with ldri_tf.Server(support.exports(model), 0, 0) as server:
        servable = server.repository.find("ldri")[1]
        assert_close(through_session(servable, raw), expected)
        assert_close(servable.predict(RANK, rank_inputs(raw[:18], servable)), expected[:18])
        for address in server.rest_url, server.grpc_url:
            with ldri_tf.Client(address, max_rows=100) as client:
                assert_close(client.score(raw.to_pandas()), expected)
                ranked = client.rank("003", STORIES, NOW, **{"Page Type": "app", "position": 2})
                assert_close(ranked.sort_index(), expected[:6])
                assert ranked["score"].is_monotonic_decreasing


@pytest.fixture(scope="module")
def export(news_run):
    return Path(support.exports(news_run)) / "1"


@pytest.fixture(scope="module")
def servable(export):
    return Servable(str(export))


def test_batched_requests_do_not_affect_each_other(news_run, servable):
    raw = raw_rows(news_run, requests())
    for signature, inputs in {
        DEFAULT: to_arrays(raw, servable.specs(DEFAULT)),
        RANK: rank_inputs(raw, servable),
    }.items():
        halves = [
            servable.predict(signature, {n: v[part] for n, v in inputs.items()}) for part in (slice(1), slice(1, None))
        ]
        together = servable.predict(signature, inputs)
        assert_close(together, {name: np.concatenate([half[name] for half in halves]).ravel() for name in OUTPUTS})
        assert servable.predict(signature, {n: v[:0] for n, v in inputs.items()})["score"].size == 0
        with pytest.raises(Refusal, match="same number of rows"):
            servable.predict(signature, inputs | {"time": inputs["time"][:1]})


def test_policy_2_ignores_the_present_age_and_unknown_rows_were_trained(news_run):
    now, later = (news_run.score(requests(["stranger"]).assign(seen=NOW - pd.Timedelta(days=days))) for days in (0, -9))
    np.testing.assert_allclose(now["score_iter"], later["score_iter"])
    assert not np.allclose(now["score"], later["score"])
    from ldri_tf.models.methods import create_method
    from ldri_tf.models.storage import load_method

    start, end = (
        create_method(support.trained(news_run).features.schema, news_run.config),
        load_method(support.trained(news_run)),
    )
    unknown = list(start.matching.embeddings.starts.values())
    moved = (end.matching.embeddings.table - start.matching.embeddings.table).numpy()[unknown]
    assert np.abs(moved).max(axis=1).min() > 1e-3


def test_it_works_elsewhere_without_this_package(news_run, export, servable, tmp_path):
    shutil.copytree(export, tmp_path / "moved")
    code = """
import json, sys
sys.modules["ldri_tf"] = sys.modules["tensorflow_recommenders"] = None
import tensorflow as tf
row = json.load(open("moved/assets.extra/example_request.json"))["instances"][0]
function = tf.saved_model.load("moved").signatures["serving_default"]
names = {"Page Type": "Page_Type", "class": "class_"}
inputs = {names.get(k, k): tf.constant([v], "int64" if type(v) is int else None) for k, v in row.items()}
print(float(function(**inputs)["score"][0]))
with tf.compat.v1.Session(graph=tf.Graph()) as session:
    signature = tf.compat.v1.saved_model.load(session, ["serve"], "moved").signature_def["serving_default"]
    print(session.run(signature.outputs["score"].name, {signature.inputs[k].name: [v] for k, v in row.items()})[0])
"""
    row = json.loads((export / "assets.extra/example_request.json").read_text())["instances"][0]
    expected = servable.predict(DEFAULT, {name: np.array([value]) for name, value in row.items()})["score"][0]
    printed = python("-c", code, cwd=tmp_path, env={"TF_USE_LEGACY_KERAS": "0"}).stdout.split()
    assert list(map(float, printed)) == pytest.approx([expected] * 2, abs=1e-5)


def test_a_compiled_training_exports_only_standard_ops(news, tmp_path, monkeypatch):
    monkeypatch.setattr("ldri_tf.training.descent._XLA_FROM_ROWS", 0)
    live = pd.DataFrame({"story": ["s-001", "s-050"]})
    model = train(news, tmp_path, {"training.epochs": 1, "export.live_items": live, "activity.enabled": True}, "export")
    graph = saved_model_pb2.SavedModel.FromString((tmp_path / "export/1/saved_model.pb").read_bytes()).meta_graphs[0]
    assert not any(
        "_XlaMustCompile" in f.attr and f.attr["_XlaMustCompile"].b for f in graph.graph_def.library.function
    )
    assert not [op.name for op in graph.meta_info_def.stripped_op_list.op if "Xla" in op.name or "PyFunc" in op.name]
    servable = Servable(str(tmp_path / "export/1"))
    assert len(servable.warm_ups) == 3
    known = servable.predict(RANK, rank_inputs(raw_rows(model, requests()), servable))["known"][0]
    assert known.tolist() == [True, True, False, False, False, False]
    metadata = versions.metadata(str(tmp_path / "export/1"))
    assert metadata.metrics["test"]["score"] == model.metrics["test"]["score"]
    assert (metadata.live_items, metadata.data["train"].rows) == (2, support.trained(model).splits["train"].rows)


def test_a_changed_export_is_a_new_version(news_config, news_run, tmp_path, ldri):
    shutil.copytree(news_run.folder, tmp_path / "run")
    assert ldri("run", news_config, "-o", tmp_path / "run").err.count("skipped") == 4
    ldri("export", news_config, "-o", tmp_path / "run", "--set", "export.max_age_days=3")
    assert sorted(os.listdir(tmp_path / "run/export")) == [".ldri-lock", "1", "2"]
    assert 15 < versions.metadata(str(tmp_path / "run/export/2")).live_items < 45


def test_score_keeps_every_row_and_column_in_order(news_run, tmp_path, ldri):
    rows = (
        support.news(seed=1)["interactions"]["path"][:300].assign(score="mine", note='a "b",\nc').astype({"seen": str})
    )
    rows.loc[[3, 4], ["seen", "reader"]] = ""
    rows[:100].to_csv(tmp_path / "in-1.csv", index=False)
    rows[100:].iloc[:, ::-1].to_csv(tmp_path / "in-2.csv", index=False, sep=";")
    ldri("score", news_run.folder, tmp_path / "in-*.csv", "-o", tmp_path / "out.csv")
    found = pd.read_csv(tmp_path / "out.csv", dtype=str, keep_default_na=False)
    assert found.iloc[:, :8].values.tolist() == rows.astype(str).values.tolist()
    assert list(found)[6:] == ["input_score", "note", *OUTPUTS, "release_interval"]
    assert_close(found[OUTPUTS].astype(float), news_run.score(rows))
    ldri("score", news_run.folder, tmp_path / "in-*.csv", "-o", tmp_path / "beam.csv", "--runner", "DirectRunner")
    assert (tmp_path / "beam.csv").read_bytes() == (tmp_path / "out.csv").read_bytes()


def test_score_on_empty_and_faulty_input(news_run, tmp_path, ldri):
    assert list(news_run.score(requests()[:0]))[-5:] == [*OUTPUTS, "release_interval"]
    requests()[:0].to_csv(tmp_path / "in.csv", index=False)
    assert (
        ldri("score", news_run.folder, tmp_path / "in.csv", "-o", tmp_path / "out.parquet", "--json").json["rows"] == 0
    )
    requests().assign(seen="soon").to_csv(tmp_path / "in.csv", index=False)
    assert (
        "row 2, column 'seen'"
        in ldri("score", news_run.folder, tmp_path / "in.csv", "-o", tmp_path / "x.csv", status=2).err
    )
    assert sorted(os.listdir(tmp_path)) == ["in.csv", "out.parquet"]
