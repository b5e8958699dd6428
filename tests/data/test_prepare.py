import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from ldri_tf.errors import InputError
from ldri_tf.features.schema import INTERVAL, LABEL
from ldri_tf.io import stored, text_blocks
from ldri_tf.training.inputs import open_records
from tests import support
from tests.support import contents, held_out_rows, prepare, saved

DATES = {"validation_from": "2024-04-02", "test_from": "2024-04-04"}


def records_of(prepared, split):
    with open_records(prepared) as records:
        batch = next(iter(records.in_order(split)))
    return {name: (x.to_tensor(-1) if hasattr(x, "to_tensor") else x).numpy() for name, x in batch.items()}


def test_records_hold_what_pandas_works_out(news, tmp_path):
    prepared = prepare(news | {"split": DATES}, tmp_path)
    rows = news["interactions"]["path"].merge(news["items"]["path"], how="left")
    day = rows["seen"].dt.tz_localize(None).dt.normalize()
    rows["age"] = (day - rows["Published At"].dt.normalize()).dt.days.clip(0, 11)
    train, test = rows[day < "2024-04-02"], rows[day >= "2024-04-04"]
    store, found = prepared.features, records_of(prepared, "test")
    assert store.schema.interval_rows == np.bincount(train["age"], minlength=12).tolist()
    assert found[INTERVAL].tolist() == test["age"].tolist()
    assert found[LABEL].tolist() == test["clicked"].tolist()
    frequent = train["story"].value_counts().loc[lambda counts: counts >= 2].index
    stories = np.array(["?", *store.tokens(store.schema["item_id"]).to_pylist()])
    assert stories[found["item_id"]].tolist() == test["story"].where(test["story"].isin(frequent), "?").tolist()
    tags = np.array(["?", *store.tokens(store.schema["tags"]).to_pylist()])
    assert [",".join(tags[codes[codes >= 0]]) for codes in found["tags"]] == test["tags"].tolist()
    np.testing.assert_array_equal(found["words"] == 0, test["words"].isna())
    np.testing.assert_allclose(found["vector"], np.stack(test["vector"].tolist()))


def test_held_out_rows_change_no_vocabulary_bin_or_prior(tmp_path):
    news = support.news()
    first = contents(prepare(news | {"split": DATES}, tmp_path / "a"))
    log = news["interactions"]["path"]
    late = log["seen"] >= "2024-04-02 00:00+02:00"
    log.loc[late, ["Page Type", "position", "story"]] = ["new", 1000, "s-001"]
    second = contents(prepare(news | {"split": DATES}, tmp_path / "b"))
    of_the_whole_log = "features/timeline", "features/row-keys", "features/totals"  # Activity, and a refresh's start.
    fitted = [name for name in first if name.startswith(("features/", "records/train"))]
    fitted = [name for name in fitted if not name.startswith(of_the_whole_log)]
    assert len(fitted) > 8
    assert all(first[name] == second[name] for name in fitted)


def test_every_row_is_kept_or_rejected_and_each_rule_is_counted(news, tmp_path):
    log, items = news["interactions"]["path"].astype({"seen": str, "clicked": str}), news["items"]["path"]
    log.loc[0, "seen"], log.loc[1, "clicked"], log.loc[2, "reader"] = "=soon()", "", ""
    log.loc[3, "reader"], log.loc[4, "story"], log.loc[5, "position"] = "stranger", "lost", np.nan
    log.loc[6, "story"] = items.loc[items["Published At"].idxmax(), "story"]
    news["interactions"]["path"] = pd.concat([log, log[10:12]])
    news["items"]["path"] = pd.concat([items[:1], items])
    prepared = prepare(saved(news, tmp_path), tmp_path / "run")
    assert prepared.counts == {
        "read": len(log) + 2,
        "kept": len(log) - 1,
        "rejected": 3,
        "repeated": 2,
        "repeated_item_ids": 1,
        "user_not_in_table": 1,
        "item_not_in_table": 1,
        "no_release_time": 1,
        "before_release": 1,
    }
    assert sum(split.rows for split in prepared.splits.values()) == len(log) - 1
    rejects = pd.read_csv(prepared.rejects_uri)
    assert rejects[["row", "column"]].values.tolist() == [[2, "seen"], [3, "clicked"], [4, "reader"]]
    assert rejects["value"][0] == "'=soon()"
    assert stored.load(prepared.features.catalogue_uri("item"))["item_id"].to_pylist() == [*items["story"]]


def test_odd_categories_survive_the_vocabulary(news, tmp_path):
    news["items"]["path"]["desk"] = np.resize(["", "NA", "two\nlines", "null"], 120)
    store = prepare(saved(news, tmp_path), tmp_path / "run").features
    assert set(store.tokens(store.schema["desk"]).to_pylist()) == {"", "NA", "two\nlines", "null"}


def test_vocabularies_have_a_minimum_count_and_a_cap(news, tmp_path):
    store = prepare(news, tmp_path, {"vocabulary.min_count": 40, "vocabulary.max_size": 3}).features
    counts = store.counts(store.schema["item_id"])
    assert len(counts) == 4
    assert counts[1:].min() >= 40
    assert counts.sum() == store.schema.train_rows


def test_a_random_split_keeps_repeats_together(news, tmp_path):
    log = news["interactions"]["path"]
    news["interactions"]["path"] = pd.concat([log, log])
    prepared = prepare(news | {"split": {"random": [6, 1, 3]}}, tmp_path)
    assert (held_out_rows(prepared, "test").groupby(["user_id", "item_id", "time"], observed=True).size() == 2).all()
    assert prepared.splits["test"].rows / len(log) / 2 == pytest.approx(0.3, abs=0.03)


@pytest.mark.parametrize(
    ("rule", "expected"),
    [
        ({"any_of": ["clicked", "shared"]}, "clicked == 1 or shared"),
        ({"column": "seconds", "at_least": 40}, "seconds >= 40"),
        ({"column": "seconds", "per": "length", "at_least": 0.8}, "seconds / length >= 0.8"),
    ],
)
def test_label_rules(news, tmp_path, rule, expected):
    log = news["interactions"]["path"]
    log["shared"], log["seconds"], log["length"] = log.index % 3 == 0, log.index % 50, 40 + log.index % 7
    prepared = prepare(news, tmp_path, {"interactions.label": rule})
    assert sum(split.positives for split in prepared.splits.values()) == len(log.query(expected))


def test_a_flat_log_gives_the_records_of_three_tables(news, tmp_path):
    joined = records_of(prepare(news, tmp_path / "tables"), "test")
    for side in ("items", "users"):
        news["interactions"]["path"] = news["interactions"]["path"].merge(news[side].pop("path"), how="left")
    np.testing.assert_equal(records_of(prepare(news, tmp_path / "flat"), "test"), joined)


def test_small_files_are_bundled_and_keep_their_own_row_numbers(news, tmp_path):
    log = news["interactions"]["path"].astype({"clicked": str})
    log.loc[1003, "clicked"] = "perhaps"
    whole = prepare(news, tmp_path / "whole", {"interactions.path": log})
    for n, part in log.groupby(log.index // 100):
        part.to_csv(tmp_path / f"log-{n:02}.csv", index=False)
    bundled = prepare(news, tmp_path / "bundled", {"interactions.path": str(tmp_path / "log-*.csv")})
    assert bundled.counts == whole.counts
    np.testing.assert_equal(records_of(bundled, "train"), records_of(whole, "train"))
    assert pd.read_csv(bundled.rejects_uri)[["file", "row"]].values.tolist() == [[str(tmp_path / "log-10.csv"), 5]]


def test_a_rerun_is_skipped_and_a_changed_one_leaves_no_stale_shard(news, tmp_path, monkeypatch):
    config = saved(news, tmp_path)
    monkeypatch.setattr(text_blocks, "BLOCK_BYTES", 30_000)
    many = prepare(config, tmp_path / "run")
    assert prepare(config, tmp_path / "run").subfolder == many.subfolder
    monkeypatch.undo()
    few = prepare(config, tmp_path / "run", {"vocabulary.min_count": 1})
    assert len(many.splits["train"].shards) > len(few.splits["train"].shards) == 1
    assert len(list(tmp_path.rglob("*.tfrecord"))) == 3


def change_log(**columns):
    return lambda config: config["interactions"].update(path=config["interactions"]["path"].assign(**columns))


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda c: c["interactions"].update(path="nowhere.csv"), "No file matches .*nowhere.csv"),
        (lambda c: c["items"].update(categorical=["deks"]), "items.csv has no column 'deks'. Did you mean 'desk'"),
        (lambda c: c.update(modle={}), "unknown key 'modle'. Did you mean 'model'"),
        (change_log(clicked=lambda log: log["position"]), r"row \d+, column 'clicked'.*not 0 or 1.*at_least"),
        (change_log(clicked=1), "Every row of the train split has label 1"),
        (change_log(seen="soon"), "rows were rejected.*row 2, column 'seen'"),
        (change_log(story=lambda log: "x" + log["story"]), "Only 0% of the log's rows.*'xs-.*'s-000'"),
        (lambda c: c.update(split={"validation_from": "2030-01-01"}), "validation split is empty.*2024-03-24"),
        (lambda c: c["interactions"].update(numeric=["clicked"]), "makes the label, so it cannot be a feature"),
    ],
)
def test_wrong_input_exits_2_with_one_message_and_writes_nothing(news, tmp_path, ldri, damage, message):
    damage(news)
    outcome = ldri("run", saved(news, tmp_path), "-o", tmp_path / "run", status=2)
    assert len(outcome.err.splitlines()) == 1
    assert re.search(message, outcome.err)
    assert not (tmp_path / "run").exists()


def test_files_that_no_run_wrote_are_left_alone(news, tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    prepare(news, tmp_path)
    (tmp_path / "prepared" / "more.txt").write_text("mine")
    prepare(news, tmp_path, {"vocabulary.min_count": 1})
    assert [path.read_text() for path in tmp_path.rglob("*.txt")] == ["mine", "mine"]
    (tmp_path / "project" / "model").mkdir(parents=True)
    with pytest.raises(InputError, match="already has a model that no run made"):
        prepare(news, tmp_path / "project")


def test_a_full_disk_leaves_the_earlier_result(news_config, tmp_path, ldri, monkeypatch):
    earlier = prepare(news_config, tmp_path)
    before = contents(earlier)

    def full(*_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr("ldri_tf.features.records.write_records", full)
    outcome = ldri("prepare", news_config, "-o", tmp_path, "--set", "vocabulary.min_count=1", status=1)
    assert "Free some disk space" in outcome.err
    assert contents(earlier) == before
    assert sorted(path.name for path in Path(earlier.folder).parent.iterdir()) == [earlier.subfolder, "manifest.json"]
