"""A loaded `Model` in a long-lived process, and what `ldri score` does with the user's own columns."""

import json
import os
import pickle
import shutil

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import ldri_tf
from ldri_tf.errors import InputError
from tests.support import python, train


@pytest.fixture
def log(news):
    return news["interactions"]["path"][:40].astype({"seen": str})


def test_it_outlives_its_folders_model_and_pickles(quick_config, quick_run, log, tmp_path):
    run = shutil.copytree(quick_run.folder, tmp_path / "run")
    model = ldri_tf.load(run)
    train(quick_config, run, {"training.seed": 1, "training.epochs": 1})
    pd.testing.assert_frame_equal(model.score(log), quick_run.score(log))
    pytest.raises(InputError, getattr, model, "metrics").match("load again")
    pickled = pickle.dumps(model)
    del model
    shutil.rmtree(run)
    pd.testing.assert_frame_equal(pickle.loads(pickled).score(log), quick_run.score(log))


def test_a_forked_child_scores_or_says_why_not_and_nothing_is_left_behind(quick_run, log, tmp_path):
    code = """
import multiprocessing, sys, ldri_tf
model = ldri_tf.load(sys.argv[1])

def work():
    try:
        print(len(model.score("log.csv")))
    except ldri_tf.LdriError as error:
        print("spawn" in str(error))

for _ in range(2):
    child = multiprocessing.get_context("fork").Process(target=work)
    child.start()
    child.join(60)
    child.kill()
    model.score("log.csv")
"""
    log.to_csv(tmp_path / "log.csv", index=False)
    (tmp_path / "temp").mkdir()
    options = {"cwd": tmp_path, "env": {"TMPDIR": str(tmp_path / "temp")}}
    assert python("-c", code, quick_run.folder, **options).stdout.split() == ["40", "True"]
    python("-m", "ldri_tf", "score", quick_run.folder, "log.csv", "-o", "out.csv", **options)
    assert [name for name in os.listdir(tmp_path / "temp") if name.startswith("ldri")] == []


def test_scoring_a_scored_file_again_keeps_every_column(quick_run, log, tmp_path, ldri):
    log.assign(score="mine").to_csv(tmp_path / "0.csv", index=False)
    for n in range(2):
        ldri("score", quick_run.folder, tmp_path / f"{n}.csv", "-o", tmp_path / f"{n + 1}.csv")
    frames = pd.read_csv(tmp_path / "2.csv"), quick_run.score(quick_run.score(log.assign(score="mine")))
    for frame in frames:
        assert frame.shape[1] == log.shape[1] + 11
        assert frame.columns.is_unique
        assert set(frame["input_score"]) == {"mine"}
        assert frame["input_input_score"].tolist() == pytest.approx(frame["score"].tolist())


def test_the_input_is_never_written_over(quick_run, log, tmp_path, ldri):
    log.to_csv(tmp_path / "in.csv", index=False)
    (tmp_path / "link.csv").symlink_to(tmp_path / "in.csv")
    assert (
        "is one of the inputs"
        in ldri("score", quick_run.folder, tmp_path / "link.csv", "-o", tmp_path / "in.csv", status=2).err
    )


@pytest.mark.parametrize("suffix", ["csv", "jsonl", "parquet"])
def test_nested_columns_survive(quick_run, log, tmp_path, ldri, suffix):
    nested = {"device": {"os": "ios", "ids": [1, 2]}, "names": ["Lee, A", None], "blocks": [[1], [2, 3]]}
    table = pa.Table.from_pylist([row | nested for row in log.to_dict("records")])
    pq.write_table(table, tmp_path / "in.parquet")
    ldri("score", quick_run.folder, tmp_path / "in.parquet", "-o", out := tmp_path / f"out.{suffix}")
    if suffix == "csv":
        row = {name: json.loads(cell) for name, cell in pd.read_csv(out)[list(nested)].iloc[0].items()}
    else:
        row = pq.read_table(out).to_pylist()[0] if suffix == "parquet" else json.loads(out.read_text().splitlines()[0])
    assert {name: row[name] for name in nested} == nested


def test_a_json_key_that_first_appears_late_survives(quick_run, log, tmp_path, ldri):
    rows = log.to_dict("records") * 300
    rows[-1] = rows[-1] | {"late": "here"}
    (tmp_path / "in.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    ldri("score", quick_run.folder, tmp_path / "in.jsonl", "-o", tmp_path / "out.parquet")
    assert pq.read_table(tmp_path / "out.parquet")["late"].drop_null().to_pylist() == ["here"]
