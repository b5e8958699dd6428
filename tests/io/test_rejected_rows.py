"""A log's lines are kept, rejected with a reason, or blank."""

import pandas as pd
import pytest

import ldri_tf
from tests.io.samples import config, items, log, write
from tests.support import prepare


def test_prepare_accounts_for_every_line(tmp_path):
    odd = ["", "u1,i1", "\\N,i1,2023-06-02,1", ",,,", "u1,i1,2099-01-01,1", "u1,i1,0001-01-01,1", "u1,i1,2023-06-02,?"]
    path = write(tmp_path / "log.csv", log().to_csv(index=False) + "\n".join(odd) + "\n")
    prepared = prepare(config(path), tmp_path / "run")
    assert prepared.counts == ldri_tf.check(config(path))["counts"]
    assert prepared.counts == {"read": 245, "kept": 240, "rejected": 5, "blank": 2}
    assert pd.read_csv(prepared.rejects_uri).set_index("row")["reason"].to_dict() == {
        243: "is not a whole row of 4 cells",
        244: "is not an id",
        246: "is far from the log's other days, 2023-06-01 to 2023-06-10",
        247: "is not a time",
        248: "is not 0 or 1",
    }
    assert prepared.splits["test"].rows == 48


@pytest.mark.parametrize("strays", [["2031-01-01", "2036-05-05", "2036-05-05"], ["2023-08-01"], ["2001-01-01"]])
def test_rows_from_wrong_clocks_do_not_move_the_split(strays):
    rows = pd.concat([log(), log().head(len(strays)).assign(time=pd.to_datetime(strays))])
    found = ldri_tf.check(config(rows))
    assert (found["counts"]["rejected"], found["splits"]) == (len(strays), {"train": 168, "validation": 24, "test": 48})
    keep = {"interactions.keep_stray_times": True, "split": {"random": [6, 2, 2]}}
    assert ldri_tf.check(config(rows), overrides=keep)["counts"]["kept"] == len(rows)


def test_a_placeholder_release_time_is_counted_as_none():
    table = items().astype(str)
    table.loc[:1, "released"] = ["0001-01-01T00:00:00Z", "1970-01-01 00:00:00"]
    found = ldri_tf.check(config(None, table) | {"timezone": "Europe/Berlin"})
    assert found["counts"]["no_release_time"] == found["intervals"]["unknown"] == 40
