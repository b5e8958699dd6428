import numpy as np
import pandas as pd
import pytest

from ldri_tf import intent
from ldri_tf.errors import InputError

CHANNELS = pd.DataFrame(
    {"channel": list("abcde"), "topics": ["news", "news,arts", "Arts", "sport", "news"], "popularity": [9, 8, 3, 10, 1]}
)


def by_user(rows, column):
    return rows.groupby("user", sort=False)[column].agg(list).to_dict()


def test_onboarding_takes_topics_in_turn_and_fills_from_the_chart(capsys):
    users = pd.DataFrame({"user": ["x", "none", "odd"], "topics": ["arts,news", "", "artz"]})
    found = intent.onboard(users, CHANNELS, size=5)
    assert by_user(found, "channel") == {"x": list("baced"), "none": list("dabce"), "odd": list("dabce")}
    assert by_user(found, "reason")["x"][::4] == ["popular in arts, a topic that you chose", "trending"]
    assert "'artz'. Did you mean 'arts'" in capsys.readouterr().err
    arms = pd.DataFrame({"user": users["user"], "onboarding": [0, 1, 1]})
    assert by_user(intent.onboard(users, CHANNELS, size=2, assignment=arms), "channel")["x"] == list("da")
    pytest.raises(InputError, intent.onboard, users, CHANNELS, assignment=arms[1:]).match("'x' has no arm")
    pytest.raises(InputError, intent.onboard, users.assign(topics="1,2"), CHANNELS).match("No channel has any")


@pytest.fixture(scope="module")
def podcasts():
    """Users follow channels of their own group, the channel's number modulo 3."""
    rng = np.random.default_rng(0)
    user = np.arange(150).repeat(5)
    follows = pd.DataFrame({"user": user, "channel": rng.integers(12, size=len(user)) * 3 + user % 3})
    episodes = pd.DataFrame(
        [(f"{c}-{day}", c, f"2024-01-{day:02}") for c in range(36) for day in (1, 2, 3, 30)],
        columns=["item", "channel", "released"],
    )
    return {"users": pd.DataFrame({"user": [*range(150), "new"]}), "subscriptions": follows, "episodes": episodes}


def test_the_subscription_feed_is_unplayed_episodes_newest_first(podcasts):
    one = podcasts | {"subscriptions": pd.DataFrame({"user": [0, 0], "channel": [4, 7]})}
    found = intent.feed(
        **one, played=pd.DataFrame({"user": [0], "item": ["4-3"]}), size=4, time="2024-01-10", baseline=True
    )
    assert by_user(found, "item") == {"0": ["7-3", "4-2", "7-2", "4-1"]}


def test_the_mixed_feed_adds_similar_channels_and_says_why(podcasts, tmp_path, ldri):
    for name, frame in podcasts.items():
        frame.to_csv(tmp_path / f"{name}.csv", index=False)
    files = [part for name in podcasts for part in (f"--{name}", tmp_path / f"{name}.csv")]
    ldri("intent", "feed", *files, "--size", 6, "--time", "2024-01-10", "-o", tmp_path / "feed.csv")
    found = pd.read_csv(tmp_path / "feed.csv", dtype={"user": str})
    assert by_user(found, "reason")["new"] == ["trending"] * 6
    known = found[found["user"] != "new"].astype({"user": int})
    follows = set(map(tuple, podcasts["subscriptions"].to_numpy()))
    new = known[known["position"] % 2 == 0]
    assert [pair in follows for pair in zip(known["user"], known["channel"], strict=True)] == [True, False] * 450
    assert (new["channel"] % 3 == new["user"] % 3).mean() > 0.9
    assert (
        set(zip(new["user"], new["reason"].str.removeprefix("because you follow ").astype(int), strict=True)) <= follows
    )


def test_a_trained_run_orders_the_episodes(news, news_run):
    episodes = news["items"]["path"].set_axis(["item", "released", "channel", *"abc"], axis=1)
    follows = pd.DataFrame({"user": ["003"], "channel": ["sport"]})
    found = intent.feed(follows, follows, episodes, run=news_run.folder, time="2024-04-05", size=5, baseline=True)
    rows = pd.DataFrame(
        {"reader": "003", "story": found["item"], "seen": "2024-04-05", "Page Type": "", "position": np.nan}
    )
    assert len(found) == 5
    assert news_run.score(rows)["score"].is_monotonic_decreasing
