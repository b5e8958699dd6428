"""`recommend` against scoring every item and sorting."""

import numpy as np
import pandas as pd
import pytest

import ldri_tf
from ldri_tf.export import shortlist
from ldri_tf.legacy_keras import tf
from tests import support

MIDDLE, END = (support.START + pd.Timedelta(days=days) for days in (6.5, 13.1))


def sorted_by_hand(model, user, time, k, context=None):
    config = support.news()
    log, items = config["interactions"]["path"], config["items"]["path"]
    liked = log[(log["reader"] == user) & (log["clicked"] == 1) & (log["seen"] <= time)]["story"]
    live = items[(items["Published At"].dt.tz_localize("Europe/Berlin") <= time) & ~items["story"].isin(liked)]
    rows = live[["story"]].assign(reader=user, seen=time, **{"Page Type": context, "position": None})
    return model.score(rows).sort_values("score", ascending=False)[:k]


@pytest.mark.parametrize("time", [MIDDLE, END])
def test_offline_lists_are_the_sorted_scores_of_live_items_not_yet_liked(news_run, time):
    lists = news_run.recommend(["003", "041", "nobody"], 200, time, **{"Page Type": "app"})
    assert list(lists) == ["reader", "story", "rank", "score"]
    for user, found in lists.groupby("reader"):
        expected = sorted_by_hand(news_run, user, time, 200, "app")
        assert list(found["story"]) == list(expected["story"])
        assert list(found["rank"]) == list(range(1, len(expected) + 1))
        np.testing.assert_allclose(found["score"], expected["score"], atol=1e-5)
    assert news_run.recommend("003", time="2020-01-01").empty


def test_served_lists_are_the_offline_ones(news_run):
    expected = sorted_by_hand(news_run, "003", END, 7)
    with ldri_tf.Server(support.exports(news_run), 0, 0) as server:
        for address in server.rest_url, server.grpc_url:
            with ldri_tf.Client(address) as client:
                assert sorted(client.metadata()) == ["rank", "recommend", "serving_default"]
                found = client.recommend("003", 7, END)
                assert list(found["item_id"]) == list(expected["story"])
                np.testing.assert_allclose(found["score"], expected["score"], atol=1e-5)
                assert len(client.recommend("nobody", 1000, END)) == 120
                assert client.recommend("003", time="2020-01-01T00:00Z").empty
                with pytest.raises(ldri_tf.InputError, match="from 1 to 1,000"):
                    client.recommend("003", 0)


def test_the_command_gives_one_result_with_and_without_beam(news_run, tmp_path, ldri):
    line = "recommend", news_run.folder, "--k", 3, "--time", int(END.timestamp()), "-o"
    assert ldri(*line, tmp_path / "all.csv", "--json").json["rows"] == 80 * 3
    ldri(*line, tmp_path / "beam.csv", "--runner", "DirectRunner")
    assert (tmp_path / "beam.csv").read_text() == (tmp_path / "all.csv").read_text()
    (tmp_path / "users.csv").write_text("reader,Page Type\n003,app\n")
    ldri(*line, tmp_path / "one.csv", "--users", tmp_path / "users.csv")
    assert list(pd.read_csv(tmp_path / "one.csv")["story"]) == list(
        sorted_by_hand(news_run, "003", END, 3, "app")["story"]
    )
    assert "is not" in ldri("recommend", news_run.folder, "--time", "soon", "-o", tmp_path / "x.csv", status=2).err


def test_a_large_catalogue_is_cut_to_the_new_the_trending_and_the_retrieved(monkeypatch):
    monkeypatch.setattr(shortlist, "FROM_EACH", 2)
    values = {"rows": np.arange(10, 20), "released": np.arange(10), "trending": [1, 9], "retrievable": [3, 4, 8, 5]}
    values = {name: np.array(array, np.int64 if name == "released" else np.int32) for name, array in values.items()}
    vectors = np.float32([[1, 0], [2, 0], [9, 9], [0, 3]])
    retriever = {"users": np.array([7, 2**62]), "queries": np.float32([[1, 0], [0.1, 1]]), "vectors": vectors}
    chosen = shortlist.Shortlist(values, retriever, max_scored=5)

    def rows(user, time):
        return sorted(chosen(tf.constant(user, tf.int64), tf.constant(time, tf.int64)).numpy())

    assert rows(7, 4) == [10, 11, 12, 13, 14]
    assert rows(7, 7) == [11, 13, 14, 16, 17]
    assert rows(8, 7) == [11, 14, 15, 16, 17]
