"""Logs of clicks alone, of events and of lists, and items without a release time."""

import numpy as np
import pandas as pd
import pytest
import yaml

import ldri_tf
from ldri_tf.data.shapes.live_items import LiveItems, Sampler
from ldri_tf.io import stored
from ldri_tf.io.lookup import mix
from tests import support
from tests.support import held_out_rows, prepare

DAY = 86400


def draw(released, item, time, training, asked):
    live = LiveItems.create(released, True, item, time, time < 20 * DAY)
    return live, Sampler(live).draw(
        item[asked], time[asked], mix(np.arange(len(time)))[asked], 16 if training else 32, training
    )


def random_clicks(seed, rows=3000):
    rng = np.random.default_rng(seed)
    released = np.random.default_rng(0).integers(1, 40 * DAY, 200)
    item = rng.integers(200, size=rows)
    time = released[item] + rng.exponential(DAY, rows).astype(int)
    order = np.argsort(time)
    return released, item[order], time[order]


@pytest.mark.parametrize("training", [False, True])
def test_candidates_were_live_and_depend_on_no_later_row(training):
    released, item, time = random_clicks(0)
    early = time < 25 * DAY
    live, drawn = draw(released, item, time, training, early)
    assert len(drawn.clicks) > 0.9 * early.sum()
    for click, candidates in zip(drawn.clicks[::20], drawn.items[::20], strict=True):
        now = time[click]
        lately = item[(time < now) & (time >= now - live.window)]
        assert (released[candidates] <= now).all()
        assert (np.isin(candidates, lately) | (released[candidates] > now - live.window)).all()
        assert training or item[click] not in candidates[1:]

    _, other_item, other_time = random_clicks(1)
    late = other_time >= 25 * DAY
    item, time = np.append(item[early], other_item[late]), np.append(time[early], other_time[late])
    later_released = np.append(released, np.full(50, 26 * DAY))
    for ours, theirs in zip(drawn, draw(later_released, item, time, training, time < 25 * DAY)[1], strict=True):
        np.testing.assert_array_equal(ours, theirs)


def test_offsets_undo_the_preference_for_popular_candidates():
    item = np.random.default_rng(0).choice(10, 5000, p=[0.55] + [0.05] * 9)
    _, drawn = draw(np.ones(10, np.int64), item, np.arange(10, 5010), True, slice(None))
    others, weights = drawn.items[:, 1:].ravel(), np.exp(drawn.offset[:, 1:].ravel())
    assert np.bincount(others)[0] > 4 * np.bincount(others)[1]
    np.testing.assert_allclose(np.bincount(others, weights) / len(others), 0.1, atol=0.01)


def test_the_order_of_a_click_logs_rows_changes_no_candidate(tmp_path):
    config = support.clicks(3000)
    shuffled = {"interactions.path": config["interactions"]["path"].sample(frac=1, random_state=0)}
    first, second = (
        held_out_rows(prepare(config, tmp_path / name, overrides), "test").astype({"item_id": str})
        for name, overrides in {"a": {}, "b": shuffled}.items()
    )
    assert (first["released"] <= first["time"]).all()
    assert first.groupby("@request")["item_id"].agg(tuple).equals(second.groupby("@request")["item_id"].agg(tuple))


def test_a_flat_click_log_without_release_times_runs(tmp_path):
    config = support.clicks(3000)
    log = config["interactions"]["path"].merge(config["items"]["path"])
    config |= {"items": {"first_seen": True, "categorical": ["desk"]}, "training": {"epochs": 1}}
    model = ldri_tf.run(config, tmp_path, overrides={"interactions.path": log})
    rows = model.scored()
    assert (rows["item"].map(log.groupby("story")["time"].min()) < rows["time"]).all()
    assert model.metrics["data"]["counts"]["not_live"] >= log["story"].nunique()
    assert ldri_tf.check(config, overrides={"interactions.path": log})["intervals"]["0"] > 0


def test_first_seen_is_the_first_row_and_unknown_for_items_from_the_logs_start(news, tmp_path):
    del news["items"]["released"]
    prepared = prepare(news, tmp_path, {"items.first_seen": True})
    released = stored.load(prepared.features.catalogue_uri("item")).to_pandas().set_index("item_id")["released"]
    first = news["interactions"]["path"].groupby("story")["seen"].min().map(pd.Timestamp.timestamp)
    late = first > first.min() + 3 * DAY
    assert (released[first.index[late]] == first[late]).all()
    assert (released[first.index[first < first.min() + DAY]] == 0).all()
    rows = held_out_rows(prepared, "test")
    assert (rows["released"] == rows["item_id"].astype(str).map(released)).all()


def test_one_of_gives_the_records_of_a_0_1_column(news, tmp_path):
    expected = support.contents(prepare(news, tmp_path / "flags"))
    log = news["interactions"]["path"]
    log["event"] = np.where(log["clicked"], np.where(log.index % 2, "Click", "buy"), "impression")
    rule = {"interactions.label": {"column": "event", "one_of": ["click", "buy"]}}
    found = support.contents(prepare(news, tmp_path / "events", rule))
    assert all(found[name] == expected[name] for name in expected if name.startswith("records"))


def as_lists(news):
    log = news["interactions"]["path"]
    log = log.assign(seen=log["seen"].dt.floor("D")).drop_duplicates(["reader", "seen", "story"])
    lists = log.groupby(["reader", "seen"])
    shown, clicked = lists["story"].agg(list), lists.apply(lambda rows: list(rows["story"][rows["clicked"] == 1]))
    return log, pd.DataFrame({"shown": shown, "clicked_ids": clicked}).reset_index()


@pytest.mark.parametrize("form", ["lists.parquet", "lists.tsv"])
def test_lists_of_items_are_drafted_and_read_as_their_rows(news, tmp_path, ldri, form):
    log, lists = as_lists(news)
    if form.endswith("tsv"):
        lists.assign(**{name: lists[name].str.join(" ") for name in ("shown", "clicked_ids")}).to_csv(
            tmp_path / form, sep="\t", index=False
        )
    else:
        lists.to_parquet(tmp_path / form)
    news["items"]["path"][["story", "Published At"]].to_csv(tmp_path / "items.csv", index=False)
    ldri("init", tmp_path / form, tmp_path / "items.csv", "-o", tmp_path / "ldri.yaml")
    drafted = yaml.safe_load((tmp_path / "ldri.yaml").read_text())["interactions"]
    assert (drafted["item"], drafted["label"]) == ("shown", {"listed_in": "clicked_ids"})
    report = ldri_tf.check(tmp_path / "ldri.yaml")
    assert (report["counts"]["kept"], report["label_rate"]) == (len(log), pytest.approx(log["clicked"].mean()))


def test_a_log_of_lists_is_ranked_scored_and_gated_by_list(news, tmp_path):
    log, lists = as_lists(news)
    news["interactions"] = {"path": lists, "user": "reader", "item": "shown", "time": "seen"}
    model = ldri_tf.run(
        news, tmp_path / "run", overrides={"interactions.label.listed_in": "clicked_ids", "items.id": "story"}
    )
    later = lists[lists["seen"].map(pd.Timestamp.timestamp) >= model.scored()["time"].min()]
    assert model.metrics["test"]["counts"]["requests"] == len(later)
    assert sorted(model.score(lists)["shown"]) == sorted(log["story"])
    lenient = {"gate.margin": 0.2, "gate.max_miscalibration": 2}
    verdict = ldri_tf.push(model.folder, tmp_path / "base", rows=later, overrides=lenient)
    assert verdict["gauc"] == pytest.approx(model.metrics["test"]["score"]["gauc"], abs=1e-3)


@pytest.mark.parametrize(
    ("events", "expected"),
    [
        (["impression", "click"], {"label": {"column": "event", "one_of": ["click"]}}),
        (["answer", "comment"], {"positives_only": True}),
        ([3, 250], {"label": "FILL_IN"}),
    ],
)
def test_init_recognises_events_clicks_and_missing_release_times(tmp_path, ldri, events, expected):
    log = support.clicks(900)["interactions"]["path"]
    log.assign(event=np.resize(events, len(log))).to_csv(tmp_path / "log.csv", index=False)
    drafted = yaml.safe_load(ldri("init", tmp_path / "log.csv").out)
    assert expected.items() <= drafted["interactions"].items()
    assert drafted["items"] == {"first_seen": True}


def test_a_log_of_clicks_under_a_label_names_the_remedy(news, tmp_path):
    news["interactions"]["path"]["clicked"] = 1
    with pytest.raises(ldri_tf.InputError, match="positives_only: true"):
        prepare(news, tmp_path)


def test_a_large_click_log_trains_on_fewer_candidates_and_is_tested_on_as_many(tmp_path, monkeypatch):
    monkeypatch.setattr("ldri_tf.data.shapes.live_items._MANY_CLICKS", 3000)
    settings = {"activity.enabled": False, "training.epochs": 1}
    metrics = support.train(support.clicks(3600), tmp_path, settings, "evaluate").metrics
    rows_per_click = {name: split["rows"] / split["positives"] for name, split in metrics["data"]["splits"].items()}
    assert rows_per_click == {"train": 4, "validation": 32, "test": 32}
    assert metrics["test"]["score"]["mrr"] > 2 * np.mean(1 / np.arange(1, 33))  # Twice that of a random order.


def test_early_stopping_reads_blocks_from_all_over_many_validation_rows(tmp_path, monkeypatch):
    monkeypatch.setattr("ldri_tf.training.fitting._MOST_VALIDATION_ROWS", 30_000)
    settings = {"activity.enabled": False, "training.epochs": 1}
    model = support.train(support.clicks(), tmp_path, settings, "evaluate")
    rows = model.scored("validation")
    assert 30_000 < len(rows) <= 60_000
    every_other_block = rows[np.arange(len(rows)) // 8192 % 2 == 0]
    expected = ldri_tf.metrics(every_other_block, request="request")["aoa"]["mrr"]
    assert model.metrics["training"]["history"][0]["validation_mrr"] == pytest.approx(expected, abs=1e-6)
