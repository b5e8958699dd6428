"""The daily feed: subscribed channels' episodes, mixed with channels like them."""

import time as clock
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from ldri_tf.errors import InputError
from ldri_tf.intent.inputs import treated
from ldri_tf.io.frames import ROW, read_frame, refuse_row

_USERS_AT_ONCE = 2000
_POOL = 3
"""With a trained run, it chooses among this many times the places."""
_FOLLOWED, _TRENDING, _SIMILAR = "followed", "trending", "similar"
"""The `source` of an entry: a subscription, the chart or the retriever."""


def feed(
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
) -> pd.DataFrame:
    """Today's episodes, from subscribed channels and others like them. Each table is a path or a DataFrame.

    Args:
        users: `user`.
        subscriptions: `user` and `channel`: the channels that each user intends.
        episodes: `item`, `channel` and `released`.
        played: `user` and `item`, to leave out.
        size: The length of each feed.
        share: The fraction of the places for unsubscribed channels.
        run: A run folder, whose `score` orders the episodes. Without it the newest come first.
        time: The moment of the feed, now by default. Later episodes are left out.
        model: The `Retriever` model that finds the unsubscribed channels.
        assignment: `user` and `feed`, from `assign`. Control users get their subscriptions alone.
        baseline: Give everyone their subscriptions alone.
        seed: The same seed gives the same feeds.

    Returns:
        For each user, up to `size` rows of `user`, `position`, `item`, `channel` and `reason`.

    Example:
        >>> from ldri_tf import intent
        >>> follows = pd.DataFrame({"user": ["ann"], "channel": [3]})
        >>> intent.feed(follows, follows, "episodes.csv", baseline=True)[["item", "reason"]].values.tolist()
        [['3', 'from a channel that you follow']]
    """
    fitted = Feed(size, share, baseline, model, seed).fit(users, subscriptions, episodes, played, assignment, run, time)
    return pd.concat(fitted.parts(), ignore_index=True)


@dataclass
class Feed:
    """`feed` in two steps, so that its result can be written a few users at a time."""

    size: int
    share: float
    baseline: bool
    model: str
    seed: int

    def fit(
        self, users: Any, subscriptions: Any, episodes: Any, played: Any, assignment: Any, run: Any, time: Any
    ) -> Self:
        """Read the tables, and train the retriever of channels if anyone needs it."""
        from ldri_tf.scoring.model import Model

        self.ranker = Model(run) if run else None
        zone = self.ranker.config.timezone if self.ranker else "UTC"
        moment = pd.DataFrame({"time": [int(clock.time()) if time is None else time]})
        self.time = int(read_frame(moment, {"time": "time"}, timezone=zone)["time"][0])
        people = read_frame(users, {"user": "id"}).drop_duplicates("user")
        self.users, self.mixed = pd.Index(people["user"]), treated(people, "feed", assignment, self.baseline)
        self.episodes = _read_episodes(episodes, self.time, zone)
        self.channel_of, self.channels = pd.factorize(self.episodes["channel"])
        self.starts = np.searchsorted(self.channel_of, np.arange(len(self.channels) + 1))
        follows = read_frame(subscriptions, {"user": "id", "channel": "id"}).drop(columns=ROW).drop_duplicates()
        self.follows = self._pairs(follows, "channel", self.channels)
        plays = follows[:0].assign(item="") if played is None else read_frame(played, {"user": "id", "item": "id"})
        self.played = self._pairs(plays, "item", pd.Index(self.episodes["item"]))
        codes = self.channels.get_indexer(follows["channel"])
        followers, followed = follows["user"][codes >= 0], codes[codes >= 0]
        self.chart = np.argsort(-np.bincount(followed, minlength=len(self.channels)), kind="stable")
        self.retriever = None
        if self.share and self.mixed.any() and len(followed):
            from ldri_tf.training.retrieval import Retriever

            settings: dict[str, Any] = {"catalogue": range(len(self.channels)), "size": 32, "epochs": 20}
            self.retriever = Retriever(followers, followed, self.model, seed=self.seed, **settings).fit()
        return self

    def _pairs(self, rows: pd.DataFrame, column: str, known: pd.Index) -> pd.DataFrame:
        """Positions of users and of the column's values, in order of user."""
        pairs = pd.DataFrame({"user": self.users.get_indexer(rows["user"]), column: known.get_indexer(rows[column])})
        return pairs[(pairs >= 0).all(axis=1)].drop_duplicates().sort_values("user", ignore_index=True)

    def parts(self) -> Iterator[pd.DataFrame]:
        """The feeds of a few users at a time."""
        for start in range(0, max(len(self.users), 1), _USERS_AT_ONCE):
            users = np.arange(start, min(start + _USERS_AT_ONCE, len(self.users)))
            follows, played = (_of_users(pairs, start, start + _USERS_AT_ONCE) for pairs in (self.follows, self.played))
            pool = self.size * (_POOL if self.ranker else 1)
            subscribed = self._unplayed(follows, played, self.size).sort_values(
                "released", ascending=False, kind="stable"
            )
            new = self._unplayed(self._suggested(users[self.mixed[users] & (self.share > 0)], follows, pool), played, 1)
            entries = pd.concat(
                [subscribed.groupby("user").head(pool).assign(source=_FOLLOWED), new], ignore_index=True
            )
            yield self._describe(self._mix(self._by_score(entries)), follows)

    def _suggested(self, users: np.ndarray, follows: pd.DataFrame, count: int) -> pd.DataFrame:
        """Unsubscribed channels, best first. A user who follows none gets the chart's."""
        known = np.isin(users, follows["user"]) & (self.retriever is not None)
        top = self.chart[:count]
        trending = {"user": users[~known].repeat(len(top)), "channel": np.tile(top, (~known).sum())}
        rows = [pd.DataFrame(trending).assign(source=_TRENDING)]
        if self.retriever and known.any():
            best = self.retriever.recommend(self.users[users[known]], count)
            similar = {"user": self.users.get_indexer(best["user"]), "channel": best["item"]}
            rows.append(pd.DataFrame(similar).assign(source=_SIMILAR))
        return pd.concat(rows, ignore_index=True)

    def _unplayed(self, pairs: pd.DataFrame, played: pd.DataFrame, count: int) -> pd.DataFrame:
        """For each user and channel, the newest `count` episodes that the user has not played."""
        channel, channels, episodes = pairs["channel"].to_numpy(), len(self.channels), len(self.episodes)
        plays = (played["user"] * channels + self.channel_of[played["item"]]).value_counts()
        needed = count + plays.reindex(pairs["user"].to_numpy() * channels + channel, fill_value=0).to_numpy()
        lengths = np.minimum(np.diff(self.starts)[channel], needed)
        item = np.arange(lengths.sum()) + np.repeat(self.starts[channel] - np.cumsum(lengths) + lengths, lengths)
        rows = pairs.iloc[np.arange(len(pairs)).repeat(lengths)]
        rows = rows.assign(item=item, released=self.episodes["released"].to_numpy()[item])
        heard = (rows["user"] * episodes + rows["item"]).isin(played["user"] * episodes + played["item"])
        return rows[~heard].groupby(["user", "channel"]).head(count) if len(played) else rows

    def _by_score(self, entries: pd.DataFrame) -> pd.DataFrame:
        if self.ranker is None:
            return entries
        log = self.ranker.config.interactions
        request = {log.user: self.users[entries["user"]], log.item: self.episodes["item"].array[entries["item"]]}
        request |= dict.fromkeys(log.feature_columns, "") | {log.time: pd.Timestamp(self.time, unit="s", tz="UTC")}
        released = pd.to_datetime(entries["released"].to_numpy(), unit="s", utc=True)
        if column := self.ranker.config.items.released:
            request.setdefault(column, released)
        return entries.iloc[np.argsort(-self.ranker.score(pd.DataFrame(request))["score"].to_numpy(), kind="stable")]

    def _mix(self, entries: pd.DataFrame) -> pd.DataFrame:
        """Deal the two lists in proportion. When one runs out, the other takes its places."""
        new = entries["source"] != _FOLLOWED
        fraction = np.where(new, self.share, 1 - self.share).clip(1e-9)
        turn = (entries.groupby([entries["user"], new]).cumcount() + 1) / fraction
        dealt = entries.iloc[np.lexsort([new, turn, entries["user"]])]
        return dealt.groupby("user").head(self.size).reset_index(drop=True)

    def _describe(self, entries: pd.DataFrame, follows: pd.DataFrame) -> pd.DataFrame:
        reason = entries["source"].astype(object).replace(_FOLLOWED, "from a channel that you follow")
        similar = entries[entries["source"] == _SIMILAR]
        pairs = similar.reset_index().merge(follows, on="user", suffixes=("", "_followed"))
        if self.retriever and len(pairs):
            closeness = pd.Series(self.retriever.similarity(pairs["channel"], pairs["channel_followed"]))
            nearest = pairs.loc[closeness.groupby(pairs["index"]).idxmax()]
            reason[nearest["index"]] = ("because you follow " + self.channels[nearest["channel_followed"]]).to_numpy()
        columns = {"user": self.users[entries["user"]], "position": entries.groupby("user").cumcount() + 1}
        columns |= {"item": self.episodes["item"].array[entries["item"]], "channel": self.channels[entries["channel"]]}
        return pd.DataFrame(columns | {"reason": reason})


def _read_episodes(source: Any, time: int, timezone: str) -> pd.DataFrame:
    """Those released by `time`, by channel and then newest first."""
    rows = read_frame(source, {"item": "id", "channel": "id", "released": "time"}, timezone=timezone)
    refuse_row(rows, rows["released"] == 0, "item", "has no release time. Fill in `released`")
    rows = rows.drop_duplicates("item", keep="last").loc[lambda rows: rows["released"] <= time]
    if rows.empty:
        raise InputError(f"{rows.attrs['name']} has no episode that was released by the time of the feed.")
    return rows.sort_values(["channel", "released", "item"], ascending=[True, False, True], ignore_index=True)


def _of_users(pairs: pd.DataFrame, start: int, stop: int) -> pd.DataFrame:
    return pairs[slice(*pairs["user"].searchsorted([start, stop]))]
