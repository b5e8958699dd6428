"""The study's outcomes for each user, from a log of events."""

from typing import Any

import pandas as pd

from ldri_tf.errors import InputError
from ldri_tf.intent.inputs import read_channels, read_users, topic_key
from ldri_tf.io.frames import read_frame, refuse_row

EVENTS = ("onboard", "subscribe", "unsubscribe", "listen", "rate")


def study_outcomes(events: Any, users: Any, channels: Any, everyone: pd.Index) -> pd.DataFrame:
    """A total is 0 for a user without such events. A share and a rating are then NaN, and the user is left out.

    Args:
        events: `user`, `event`, `channel`, `time` and `value`. `onboard` is a subscription made at onboarding.
            The value of `listen` is its duration, and that of `rate` the satisfaction.
    """
    log = read_frame(events, {"user": "id", "event": "text", "channel": "text", "time": "time", "value": "number"})
    if log.empty:
        raise InputError(f"{log.attrs['name']} has a header but no events. Export it again.")
    log["event"] = log["event"].str.lower()
    refuse_row(log, ~log["event"].isin(EVENTS), "event", f"is not an event. Use {', '.join(EVENTS)}")
    refuse_row(log, log["event"].isin(["listen", "rate"]) & log["value"].isna(), "event", "needs a `value`. Fill it in")
    incomplete = (log["event"] != "rate") & ((log["time"] == 0) | (log["channel"] == ""))
    refuse_row(log, incomplete, "event", "needs a `channel` and a `time`")
    log = log.sort_values("time", kind="stable")
    log["related"] = _related(log, read_users(users), read_channels(channels))
    changes = log[log["event"].isin(EVENTS[:3])].assign(subscribed=lambda rows: rows["event"] != "unsubscribe")
    states = changes[["time", "user", "channel", "subscribed"]]
    listens = pd.merge_asof(log[log["event"] == "listen"], states, on="time", by=["user", "channel"])
    first = changes[changes["subscribed"]].drop_duplicates(["user", "channel"]).assign(value=1.0)

    def total(rows: pd.DataFrame) -> pd.Series:
        return rows.groupby("user")["value"].sum().reindex(everyone, fill_value=0)

    onboarding, later = (first[first["event"] == event] for event in ("onboard", "subscribe"))
    parts = {
        "related onboarding subscriptions": (onboarding, onboarding["related"]),
        "related later subscriptions": (later, later["related"]),
        "related listening": (listens, listens["related"]),
        "exploration": (listens, listens["subscribed"].ne(True)),
    }
    outcomes: dict[str, pd.Series] = {}
    for name, (rows, counted) in parts.items():
        outcomes |= {name: total(rows[counted]), f"{name}, share": total(rows[counted]) / total(rows)}
    ratings = log[log["event"] == "rate"].groupby("user")["value"].mean().reindex(everyone)
    outcomes |= {"satisfaction": ratings, "all subscriptions": total(first), "all listening": total(listens)}
    return pd.DataFrame(outcomes)


def _related(log: pd.DataFrame, users: pd.DataFrame, channels: pd.DataFrame) -> list[bool]:
    """Whether each event's channel has a topic that its user intends."""
    intended, covered = (
        {key: {topic_key(topic) for topic in topics} for key, topics in zip(table[name], table["topics"], strict=True)}
        for table, name in ((users, "user"), (channels, "channel"))
    )
    none: set[str] = set()
    pairs = zip(log["user"].tolist(), log["channel"].tolist(), strict=True)
    return [not intended.get(user, none).isdisjoint(covered.get(channel, none)) for user, channel in pairs]
