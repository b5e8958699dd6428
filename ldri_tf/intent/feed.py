"""The daily feed: subscribed channels' episodes, mixed with channels like them."""

import time as clock
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from ldri_tf.errors import InputError
from ldri_tf.intent.inputs import treated
from ldri_tf.io.frames import ROW, read_frame, refuse_row

_USERS_AT_ONCE = 2000
_POOL = 3
"""With a trained run, it chooses among this many times the places."""


def feed(users: Any, subscriptions: Any, episodes: Any, **settings: Any) -> pd.DataFrame:
    """For each user, rows of `user`, `position`, `item`, `channel` and `reason`. `Feed` explains the settings."""
    return pd.concat(Feed(users, subscriptions, episodes, **settings).parts(), ignore_index=True)


class Feed:
    """
    Args:
        users: `user`.
        subscriptions: `user` and `channel`: the channels that each user intends.
        episodes: `item`, `channel` and `released`.
        played: `user` and `item`, to leave out.
        share: The part of the places for unsubscribed channels. The baseline and control users get none.
        run: A run folder, whose `score` orders the episodes. Without it the newest come first.
        time: The moment of the feed, now by default. Later episodes are left out.
        model: The recommender of channels.
    """

    def __init__(
        self,
        users: Any,
        subscriptions: Any,
        episodes: Any,
        *,
        played: Any = None,
        size: int = 20,
        share: float = 0.5,
        run: Any = None,
        time: Any = None,
        model: str = "bpr",
        assignment: Any = None,
        baseline: bool = False,
        seed: int = 0,
    ) -> None:
        from ldri_tf.scoring.model import Model

        self.size, self.share, self.ranker = size, share, Model(run) if run else None
        zone = self.ranker.config.timezone if self.ranker else "UTC"
        moment = pd.DataFrame({"time": [int(clock.time()) if time is None else time]})
        self.time = int(read_frame(moment, {"time": "time"}, timezone=zone)["time"][0])
        people = read_frame(users, {"user": "id"}).drop_duplicates("user")
        self.users, self.mixed = pd.Index(people["user"]), treated(people, "feed", assignment, baseline)
        rows = read_frame(episodes, {"item": "id", "channel": "id", "released": "time"}, timezone=zone)
        refuse_row(rows, rows["released"] == 0, "item", "has no release time. Fill in `released`")
        rows = rows.drop_duplicates("item", keep="last").loc[lambda rows: rows["released"] <= self.time]
        if rows.empty:
            raise InputError(f"{rows.attrs['name']} has no episode that was released by the time of the feed.")
        self.episodes = rows.sort_values(
            ["channel", "released", "item"], ascending=[True, False, True], ignore_index=True
        )
        self.channel_of, self.channels = pd.factorize(self.episodes["channel"])
        self.starts = np.searchsorted(self.channel_of, np.arange(len(self.channels) + 1))
        follows = read_frame(subscriptions, {"user": "id", "channel": "id"}).drop(columns=ROW).drop_duplicates()
        self.follows = self._pairs(follows, "channel", self.channels)
        plays = read_frame(played, {"user": "id", "item": "id"}) if played is not None else follows[:0].assign(item="")
        self.played = self._pairs(plays, "item", pd.Index(self.episodes["item"]))
        self.retriever = None
        coded = self.channels.get_indexer(follows["channel"])
        self.chart = np.argsort(-np.bincount(coded[coded >= 0], minlength=len(self.channels)), kind="stable")
        if share and self.mixed.any() and (coded >= 0).any():
            from ldri_tf.training.retrieval import Retriever

            pairs = follows["user"][coded >= 0], coded[coded >= 0]
            self.retriever = Retriever(
                *pairs, model, catalogue=range(len(self.channels)), size=32, epochs=20, seed=seed
            )

    def _pairs(self, rows: pd.DataFrame, column: str, known: pd.Index) -> pd.DataFrame:
        """Positions of users and of the column's values, in order of user."""
        pairs = pd.DataFrame({"user": self.users.get_indexer(rows["user"]), column: known.get_indexer(rows[column])})
        return pairs[(pairs >= 0).all(axis=1)].drop_duplicates().sort_values("user", ignore_index=True)

    def parts(self) -> Iterator[pd.DataFrame]:
        """The feeds of a few users at a time."""
        for start in range(0, max(len(self.users), 1), _USERS_AT_ONCE):
            users = np.arange(start, min(start + _USERS_AT_ONCE, len(self.users)))
            follows, played = (
                p[slice(*p["user"].searchsorted([start, start + _USERS_AT_ONCE]))] for p in (self.follows, self.played)
            )
            pool = self.size * (_POOL if self.ranker else 1)
            own = self._unplayed(follows, played, self.size).sort_values("released", ascending=False, kind="stable")
            new = self._unplayed(self._suggested(users[self.mixed[users] & (self.share > 0)], follows, pool), played, 1)
            entries = pd.concat([own.groupby("user").head(pool).assign(like=-2), new], ignore_index=True)
            yield self._describe(self._mix(self._by_score(entries)), follows)

    def _suggested(self, users: np.ndarray, follows: pd.DataFrame, count: int) -> pd.DataFrame:
        """Unsubscribed channels, best first. `like` is 0 for the recommender's, and -1 for the chart's."""
        known = np.isin(users, follows["user"]) & (self.retriever is not None)
        top = self.chart[:count]
        rows = [
            pd.DataFrame({"user": users[~known].repeat(len(top)), "channel": np.tile(top, (~known).sum()), "like": -1})
        ]
        if self.retriever and known.any():
            found = self.retriever.recommend(self.users[users[known]], count)
            rows.append(
                pd.DataFrame({"user": self.users.get_indexer(found["user"]), "channel": found["item"], "like": 0})
            )
        return pd.concat(rows, ignore_index=True)

    def _unplayed(self, pairs: pd.DataFrame, played: pd.DataFrame, count: int) -> pd.DataFrame:
        """For each user and channel, the newest `count` episodes that the user has not played."""
        keys = pairs["user"].to_numpy() * len(self.channels) + pairs["channel"].to_numpy()
        plays = pd.Series(
            played["user"].to_numpy() * len(self.channels) + self.channel_of[played["item"]]
        ).value_counts()
        channel = pairs["channel"].to_numpy()
        lengths = np.minimum(np.diff(self.starts)[channel], count + plays.reindex(keys, fill_value=0).to_numpy())
        item = np.arange(lengths.sum()) + np.repeat(self.starts[channel] - np.cumsum(lengths) + lengths, lengths)
        rows = pairs.iloc[np.arange(len(pairs)).repeat(lengths)].assign(
            item=item, released=self.episodes["released"].to_numpy()[item]
        )
        heard = (rows["user"] * len(self.episodes) + rows["item"]).isin(
            played["user"] * len(self.episodes) + played["item"]
        )
        return rows[~heard].groupby(["user", "channel"]).head(count) if len(played) else rows

    def _by_score(self, entries: pd.DataFrame) -> pd.DataFrame:
        if self.ranker is None:
            return entries
        log = self.ranker.config.interactions
        request = {log.user: self.users[entries["user"]], log.item: self.episodes["item"].array[entries["item"]]}
        request |= dict.fromkeys(log.feature_columns, "") | {log.time: pd.Timestamp(self.time, unit="s", tz="UTC")}
        request.setdefault(
            self.ranker.config.items.released, pd.to_datetime(entries["released"].to_numpy(), unit="s", utc=True)
        )
        return entries.iloc[np.argsort(-self.ranker.score(pd.DataFrame(request))["score"].to_numpy(), kind="stable")]

    def _mix(self, entries: pd.DataFrame) -> pd.DataFrame:
        """Deal the two lists in proportion. When one runs out, the other takes its places."""
        new = entries["like"] > -2
        turn = (entries.groupby([entries["user"], new]).cumcount() + 1) / np.where(
            new, self.share, 1 - self.share
        ).clip(1e-9)
        return (
            entries.iloc[np.lexsort([new, turn, entries["user"]])]
            .groupby("user")
            .head(self.size)
            .reset_index(drop=True)
        )

    def _describe(self, entries: pd.DataFrame, follows: pd.DataFrame) -> pd.DataFrame:
        reason = pd.Series(np.where(entries["like"] == -2, "from a channel that you follow", "trending"), dtype=object)
        pairs = entries[entries["like"] == 0].reset_index().merge(follows, on="user", suffixes=("", "_followed"))
        if self.retriever and len(pairs):
            closeness = pd.Series(self.retriever.similarity(pairs["channel"], pairs["channel_followed"]))
            nearest = pairs.loc[closeness.groupby(pairs["index"]).idxmax()]
            reason[nearest["index"]] = ("because you follow " + self.channels[nearest["channel_followed"]]).to_numpy()
        columns = {"user": self.users[entries["user"]], "position": entries.groupby("user").cumcount() + 1}
        columns |= {"item": self.episodes["item"].array[entries["item"]], "channel": self.channels[entries["channel"]]}
        return pd.DataFrame(columns | {"reason": reason})
