"""The channels to offer a new user."""

import functools
from collections import defaultdict
from collections.abc import Iterator
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd

from ldri_tf import progress
from ldri_tf.errors import InputError, examples, suggest
from ldri_tf.intent.inputs import read_channels, read_users, topic_key, treated


def onboard(
    users: Any, channels: Any, *, size: int = 10, assignment: Any = None, baseline: bool = False
) -> pd.DataFrame:
    """Channels for new users, from the topics that they intend.

    The list takes the user's topics in turn, each time with its most popular unused channel, and fills up from the
    trending chart. Each table is a path or a DataFrame.

    Args:
        users: `user` and `topics`.
        channels: `channel`, `topics` and `popularity`.
        size: The length of each list.
        assignment: `user` and `onboarding`, from `assign`. Control users get the chart alone.
        baseline: Give everyone the chart alone.

    Returns:
        For each user, `size` rows of `user`, `position`, `channel` and `reason`.

    Example:
        >>> from ldri_tf import intent
        >>> newcomer = pd.DataFrame({"user": ["ann"], "topics": ["arts"]})
        >>> intent.onboard(newcomer, "channels.csv", size=2)["channel"].tolist()
        ['28', '26']
    """
    people, chart = read_users(users), read_channels(channels)
    places: dict[str, list[int]] = defaultdict(list)
    for place, topics in enumerate(chart["topics"]):
        for topic in topics:
            places[topic_key(topic)].append(place)
    _report_unknown({topic for topics in people["topics"] for topic in topics}, set(places))

    @functools.lru_cache(1 << 14)
    def entries(topics: tuple[str, ...]) -> list[tuple[int, str]]:
        return list(islice(_in_turn({topic: places.get(topic_key(topic), []) for topic in topics}, len(chart)), size))

    informed = treated(people, "onboarding", assignment, baseline)
    intended = [tuple(topics) if use else () for topics, use in zip(people["topics"], informed, strict=True)]
    lists, length = [entry for topics in intended for entry in entries(topics)], min(size, len(chart))
    rows = {"user": people["user"].repeat(length).array, "position": np.tile(np.arange(1, length + 1), len(people))}
    offered = chart["channel"].array.take([place for place, _ in lists])
    return pd.DataFrame(rows | {"channel": offered, "reason": [reason for _, reason in lists]})


def _in_turn(places: dict[str, list[int]], channels: int) -> Iterator[tuple[int, str]]:
    used: set[int] = set()
    by_topic = {f"popular in {topic}, a topic that you chose": iter(ranked) for topic, ranked in places.items()}
    for queues in by_topic, {"trending": iter(range(channels))}:
        while queues:
            for reason, queue in list(queues.items()):
                if (place := next((place for place in queue if place not in used), None)) is None:
                    del queues[reason]
                else:
                    used.add(place)
                    yield place, reason


def _report_unknown(intended: set[str], known: set[str]) -> None:
    unknown = sorted(topic for topic in intended if topic_key(topic) not in known)
    if unknown and len(unknown) == len(intended) > 1:
        raise InputError(f"No channel has any of the topics {examples(unknown)}. They have {examples(sorted(known))}.")
    if unknown:
        progress.say(f"intent: skipped topics that no channel has: {examples(unknown)}.{suggest(unknown[0], known)}")
