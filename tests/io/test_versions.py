"""User and item tables with several rows for an id."""

import numpy as np
import pandas as pd
import pytest

import ldri_tf
from ldri_tf.config_file import load_config
from ldri_tf.data.check import read_sample
from ldri_tf.data.joining import Joiner, raw_table
from ldri_tf.errors import InputError
from ldri_tf.export.live_items import live_catalogue
from tests.io.samples import FIRST_DAY, config, items, log
from tests.support import held_out_rows, prepare


def snapshots(days=range(10)):
    """Each day's copy of the item table, latest first, with that day's number as its `rank`."""
    return pd.concat(items().assign(day=FIRST_DAY + pd.Timedelta(days=n), rank=n) for n in reversed(days))


def test_rows_that_differ_for_one_id_stop_the_run():
    with pytest.raises(InputError, match=r"row 1 and .*row 13 are both for the item 'i0'.*'rank'.*`items.as_of`"):
        ldri_tf.check(config(None, snapshots(), numeric=["rank"]))
    clashing = pd.concat([snapshots(), snapshots([3]).assign(rank=99)])
    with pytest.raises(InputError, match="also have the same 'day'"):
        ldri_tf.check(config(None, clashing, numeric=["rank"], as_of="day"))


def test_rows_that_differ_only_in_unused_columns_are_one():
    assert ldri_tf.check(config(None, snapshots()))["counts"]["repeated_item_ids"] == 9 * 12


def test_a_row_joins_the_version_that_held_at_its_time():
    users = pd.DataFrame({"user": log()["user"].unique(), "since": "1970-01-01", "plan": "free"})
    users.loc[len(users)] = "u0", "2023-06-05 06:00", "paid"
    settings = config(None, snapshots([2, 3, 7]), numeric=["rank"], as_of="day")
    sample = read_sample(load_config(settings | {"users": {"path": users, "as_of": "since", "categorical": ["plan"]}}))
    np.testing.assert_equal(sample.rows["rank"].to_pylist(), np.repeat([np.nan] * 2 + [2] + [3] * 4 + [7] * 3, 24))
    assert sample.counts["before_first_item_version"] == 48
    assert sample.counts["no_release_time"] == 0
    paid = log().eval("user == 'u0' and time >= '2023-06-05 06:00'")
    assert sample.rows["plan"].to_pylist() == np.where(paid, "paid", "free").tolist()


def test_snapshots_of_a_click_rate_say_nothing_of_coin_flips():
    rng = np.random.default_rng(0)
    rows = pd.concat([log()] * 16, ignore_index=True)
    rows = rows.assign(item=rng.integers(800, size=len(rows)), click=rng.integers(2, size=len(rows)))
    table = pd.concat(
        pd.DataFrame({"item": range(800), "released": "2023-05-01", "day": day}).assign(
            ctr=rows[rows["time"] < day].groupby("item")["click"].mean()
        )
        for day in pd.date_range(FIRST_DAY, periods=11)
    )
    assert ldri_tf.check(config(rows, table.tail(800), numeric=["ctr"]))["auc_alone"]["ctr"] > 0.7
    honest = ldri_tf.check(config(rows, table, numeric=["ctr"], as_of="day"))
    assert honest["auc_alone"]["ctr"] == pytest.approx(0.5, abs=0.04)


def test_training_and_scoring_go_by_time_and_serving_has_the_latest(tmp_path):
    table = snapshots(range(12)).assign(rank=lambda rows: "r" + rows["rank"].astype(str))
    settings = load_config(config(None, table, categorical=["rank"], as_of="day"))
    prepared = prepare(settings, tmp_path)
    store = prepared.features
    assert sorted(store.tokens(store.schema["rank"]).to_pylist()) == [f"r{day}" for day in range(7)]
    joiner = Joiner(settings, store)
    (block,) = joiner.open([log()]).blocks()
    assert raw_table(joiner.read(block))["rank"].to_pylist() == [f"r{row // 24}" for row in range(240)]
    assert len(held_out_rows(prepared, "test")) == 48
    assert live_catalogue(store, settings, store.schema.last_time)["rank"].to_pylist() == ["r11"] * 12


def test_every_version_needs_its_start():
    table = snapshots().astype({"day": str}).reset_index(drop=True)
    table.loc[4, "day"] = ""
    with pytest.raises(InputError, match=r"row 5, column 'day'.*not the start of a version"):
        ldri_tf.check(config(None, table, as_of="day"))
