"""`ldri init` drafts what the files tell, and FILL_IN for the rest."""

import numpy as np
import pandas as pd
import pytest
import yaml

import ldri_tf
from ldri_tf.data.draft import draft_config
from tests.io.samples import config, items, log, write


@pytest.fixture
def draft(tmp_path):
    def drafted(log_table, item_table=None):
        if isinstance(log_table, pd.DataFrame):
            log_table = write(tmp_path / "log.csv", log_table.to_csv(index=False))
        table = write(tmp_path / "items.csv", (items() if item_table is None else item_table).to_csv(index=False))
        return yaml.safe_load(draft_config([str(log_table), str(table)], str(tmp_path)))

    return drafted


def test_a_first_row_is_not_taken_for_a_header(draft, tmp_path):
    found = draft(write(tmp_path / "log.csv", log().to_csv(index=False, header=False)))["interactions"]
    assert found["columns"] == ["column_1", "column_2", "column_3", "column_4"]
    assert [found[key] for key in ("user", "item", "time", "label")] == ["FILL_IN", "column_2", "column_3", "FILL_IN"]


def test_a_label_of_t_and_f(draft):
    assert draft(log().replace({"click": {0: "f", 1: "t"}}))["interactions"]["label"] == "click"


@pytest.mark.parametrize(
    ("change", "key"),
    [
        (lambda rows: rows.rename(columns={"click": "is_subscriber"}), "label"),
        (lambda rows: rows.rename(columns={"click": "is_playlist"}), "label"),
        (lambda rows: rows.rename(columns={"click": "disliked"}), "label"),
        (lambda rows: rows.rename(columns={"user": "user_agent"}), "user"),
        (lambda rows: rows.rename(columns={"time": "start_time"}).eval("end_time = start_time"), "time"),
        (lambda rows: rows.assign(time=rows["time"].dt.strftime("%d/%m/%Y")), "time_format"),
    ],
)
def test_what_the_log_does_not_tell_is_left_to_fill_in(draft, change, key):
    assert draft(change(log()))["interactions"][key] == "FILL_IN"


def test_the_time_of_an_update_is_no_release_time(draft):
    assert draft(log(), items().rename(columns={"released": "updated_at"}))["items"]["released"] == "FILL_IN"


def test_json_parts_with_nested_and_omitted_keys_are_one_table(draft, tmp_path):
    rows = log().astype({"time": str}).assign(params=[[{"key": "a"}]] * 240)
    write(tmp_path / "log/a.json", rows[:120].to_json(orient="records", lines=True))
    write(tmp_path / "log/b.json", rows[120:].assign(campaign="x").to_json(orient="records", lines=True))
    assert draft(tmp_path / "log")["interactions"] == config("log")["interactions"]


def test_snapshots_get_as_of(draft):
    table = pd.concat(items().assign(snapshot_date=f"2023-06-0{n}", tags=f"{{a,b{n}}}") for n in (1, 2, 3))
    found = draft(log(), table)["items"]
    assert (found["released"], found["as_of"], found["multi_valued"]) == ("released", "snapshot_date", ["tags"])


@pytest.mark.parametrize(("usual_hours", "unit"), [(0.7, "hour"), (6, "hour"), (200, "day"), (150_000, "week")])
def test_the_edges_spread_the_rows_from_news_to_old_films(draft, usual_hours, unit):
    rows = log().assign(item=[f"i{n}" for n in range(240)])
    rows["time"] += pd.to_timedelta(rows.index, "s")
    ages = pd.to_timedelta(np.random.default_rng(0).exponential(usual_hours * 3600, 240).astype(int), "s")
    table = pd.DataFrame({"item": rows["item"], "released": rows["time"] - ages})
    interval = draft(rows, table)["interval"]
    counts = list(ldri_tf.check(config(rows, table) | {"interval": interval})["intervals"].values())
    assert interval["unit"] == unit
    assert max(counts) < 240 * (0.8 if usual_hours < 1 else 0.3)
    assert np.count_nonzero(counts) >= 4
