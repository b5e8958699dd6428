import numpy as np
import pandas as pd
import pytest
import yaml

import ldri_tf
from ldri_tf.config_file import load_config
from tests.support import prepare, saved


def test_init_drafts_a_config_that_runs(news_config, tmp_path, ldri):
    ldri("init", *news_config.parent.glob("*.csv"), "-o", tmp_path / "draft.yaml")
    config = load_config(tmp_path / "draft.yaml")
    log, items = config.interactions, config.items
    assert (log.user, log.item, log.time, log.label.column) == ("reader", "story", "seen", "clicked")
    assert (items.released, items.categorical, items.numeric) == ("Published At", ["desk"], ["words"])
    assert (items.multi_valued, items.vectors, config.users.categorical) == (["tags"], ["vector"], ["class"])
    assert log.feature_columns == []  # They may be known only after the click, so they are left commented out.
    assert prepare(config, tmp_path / "run").counts["kept"] > 5000
    assert "exists" in ldri("init", news_config.parent / "items.csv", "-o", tmp_path / "draft.yaml", status=2).err


def test_init_finds_item_columns_in_a_flat_log_of_daily_files(news, tmp_path, ldri, monkeypatch):
    flat = news["interactions"]["path"].merge(news["items"]["path"].drop(columns="vector")).assign(**{"a: #b": 1})
    flat["view_count"] = flat.groupby("story")["clicked"].transform("sum")
    for n, part in enumerate(np.array_split(flat.index, 3)):
        flat.loc[part].to_csv(tmp_path / f"day-2024-0{n}.csv", index=False)
    monkeypatch.chdir(tmp_path)
    draft = yaml.safe_load(ldri("init", "day-*.csv").out)
    assert draft["interactions"]["path"] == "day-*.csv"
    assert draft["items"] == {
        "released": "Published At",
        "categorical": ["desk"],
        "numeric": ["words"],
        "multi_valued": ["tags"],
    }


def test_init_tells_ids_from_categories_and_hours_from_days(news, tmp_path, ldri):
    log, items = news["interactions"]["path"].rename(columns={"reader": "anon_id"}), news["items"]["path"]
    log["device"] = np.where(log.index % 2, "web", "phone")
    published = log["story"].map(items.set_index("story")["Published At"])
    items.to_csv(tmp_path / "items.csv", index=False)
    for unit, hours in {"hour": 5, "day": 50}.items():
        log.assign(seen=published + pd.Timedelta(hours=hours)).to_csv(tmp_path / "log.csv", index=False)
        draft = yaml.safe_load(ldri("init", *tmp_path.glob("*.csv")).out)
        assert (draft["interactions"]["user"], draft["interval"]["unit"]) == ("anon_id", unit)
    wrong = {"interactions.path": log, "interactions.user": "device", "users": {}}
    assert "'device' has only 2 values" in ldri_tf.check(news, overrides=wrong)["warnings"][0]


def test_init_on_kuairand(real_data, ldri):
    folder = real_data / "kuairand-pure"
    draft = yaml.safe_load(ldri("init", *folder.glob("*_pure.csv")).out)
    assert [draft["interactions"][key] for key in ("user", "item", "time", "label")] == [
        "user_id",
        "video_id",
        "date",
        "long_view",
    ]
    assert (draft["items"]["released"], draft["items"]["multi_valued"]) == ("upload_dt", ["tag"])
    assert "author_id" in draft["items"]["categorical"]


def test_check_agrees_with_prepare(news_config, news_run, ldri):
    found, data = ldri("check", news_config, "--json").json, news_run.metrics["data"]
    assert found["splits"] == {name: split["rows"] for name, split in data["splits"].items()}
    assert found["rows"]["estimated"] == sum(found["intervals"].values()) == data["counts"]["read"]
    assert found["label_rate"] == pytest.approx(pd.read_csv(news_config.parent / "interactions.csv")["clicked"].mean())
    assert found["joined"] == {"user": 1, "item": 1}
    assert found["unknown_ids"]["item"] > found["unknown_ids"]["user"] == 0
    assert "No problems found" in ldri("check", news_config).out


def test_check_warns_of_a_leak_and_of_one_interval(news):
    log = news["interactions"]["path"]
    log["dwell"] = log["clicked"] * 30 + log.index % 20
    warnings = ldri_tf.check(news, overrides={"interactions.numeric": ["dwell"], "interval": {"edges": [300]}})[
        "warnings"
    ]
    assert len(warnings) == 2
    assert "'dwell' alone predicts the label" in warnings[0]
    assert "100% of the rows are in one release interval" in warnings[1]


def test_check_shows_drift_from_a_run(news, news_run, tmp_path, ldri):
    news["interactions"]["path"]["Page Type"] = "brand new"
    drift = ldri("check", saved(news, tmp_path), "--against", news_run.folder, "--json").json["drift"]
    assert drift["distance"]["Page Type"] == 1
    assert drift["distance"]["position"] < 0.06
    assert drift["unknown_ids"]["item"]["now"] > 0.3 > drift["unknown_ids"]["item"]["training"]
    assert 3 < drift["model_age_days"] < 5
