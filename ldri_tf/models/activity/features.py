"""From the state to each candidate's activity features. Nothing here is learned.

In a log of impressions no feature says how old the item is, nor how often it was shown: its quality is what was
observed against what was expected at those ages. The ageing curve then keeps the whole effect of age.
"""

import functools
import itertools
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from ldri_tf.features.activity import LIKED, SHOWN, ActivitySpec
from ldri_tf.legacy_keras import tf
from ldri_tf.models.activity.state import ActivityState, Found, History, slots_of
from ldri_tf.models.tensor_ops import search_sorted

_FEW = 0.05
"""Added to a faded count before its logarithm."""
_PRIOR_POSITIVES = (2.0, 15.0)


class Layout(NamedTuple):
    """The parts of a row of features, or their widths."""

    known: Any
    age: Any
    numbers: Any
    topic: Any
    history: Any


def activity_features(state: ActivityState, found: Found) -> tf.Tensor:
    """[R * N, features]."""
    parts = [part for group in feature_groups(state, found) for part in group]
    return tf.reshape(side_by_side(parts, _pair_shape(found)), [-1, sum(part.shape[2] for part in parts)])


def features_by_part(state: ActivityState, found: Found) -> Layout:
    """The same, where a part that many candidates share is not repeated for each. `numbers` is [R, N, width]."""
    known, age, numbers, topic, history = feature_groups(state, found)
    joined = side_by_side(numbers, _pair_shape(found))
    return Layout(known[0], age[0] if age else tf.zeros([1, 1, 0]), joined, topic[0], history[0])


def side_by_side(parts: list[tf.Tensor], shape: tf.Tensor) -> tf.Tensor:
    """Parts that broadcast to this shape, joined along one more axis."""
    joined = tf.concat([tf.broadcast_to(part, tf.concat([shape, part.shape[-1:]], 0)) for part in parts], axis=-1)
    return tf.ensure_shape(joined, [*[None] * shape.shape[0], sum(part.shape[-1] for part in parts)])


def _pair_shape(found: Found) -> tf.Tensor:
    return tf.stack([tf.size(found["user"]), tf.shape(found["item"])[1]])


def feature_groups(state: ActivityState, found: Found) -> list[list[tf.Tensor]]:
    """The parts of `Layout`, each as tensors [R, N or 1, width]."""
    spec, liked = state.spec, state.liked(found)
    view = _View(spec, found)
    numbers = [*view.followed(liked), *view.likeness(liked)]
    if spec.clicks_only:
        numbers += view.momentum()
        histories = [view.topic_counts(liked, view.recency(liked)[:, :, 1:3])]
    else:
        shown = state.history("shown", found, SHOWN)
        surprise = tf.gather(state.arrays["shown/surprise"], state.history_rows("shown", found, SHOWN))
        weights = view.exposure_weights(shown, surprise)
        numbers += [*view.quality(), *view.exposure(shown, weights)]
        usual = tf.reduce_sum(weights[:, :, 2:], 1, keepdims=True) / (
            tf.reduce_sum(weights[:, :, :1], 1, keepdims=True) + 10
        )
        histories = [view.topic_counts(shown, weights - [0, 0, 1] * usual * weights[:, :, :1])]
    return [[view.known()], list(view.age()) if spec.clicks_only else [], numbers, [view.topic()], histories]


class _View:
    """Features of one `Found`."""

    def __init__(self, spec: ActivitySpec, found: Found) -> None:
        self.spec, self.found = spec, found
        self.time, self.as_of = found["time"][:, None], found["as_of"][:, None]

    def known(self) -> tf.Tensor:
        """0 without state. Counts of clicks that are older than any in training say nothing either."""
        usable = tf.not_equal(self.as_of, 0)
        if self.spec.clicks_only:
            usable &= self.time - self.as_of <= self.spec.longest_delay
        return _floats(usable)[:, :, None]

    def age(self) -> Iterator[tf.Tensor]:
        released = self.found["released"]
        dated = _floats(tf.not_equal(released, 0))
        yield tf.stack([dated, *(dated * self._log_time(t - released) for t in (self.time, self.as_of))], axis=2)

    def momentum(self) -> Iterator[tf.Tensor]:
        """The faded clicks of the item, of its topics and of the whole site."""
        found, last_click = self.found, self.found["items/time"]
        yield _log_count(found["total"][:, None, 0])
        yield self._log_time(self.time - self.as_of)[:, :, None]
        yield _log_count(self._faded("items")[:, :, 0])
        clicked = _floats(tf.not_equal(last_click, 0))
        yield tf.stack([clicked, clicked * self._log_time(self.time - last_click)], axis=2)
        for number in range(len(self.spec.topics)):
            yield _log_count(tf.reduce_max(self._faded(f"topic-{number}")[:, :, :, 0], axis=2))

    def quality(self) -> Iterator[tf.Tensor]:
        """The logarithm of observed over expected positives, shrunk to 0 weakly and strongly."""
        topics = (tf.reduce_sum(self._faded(f"topic-{n}"), axis=2) for n in range(len(self.spec.topics)))
        for sums in self._faded("items"), *topics:
            for prior in _PRIOR_POSITIVES:
                yield tf.math.log((sums[:, :, 0] + prior) / (sums[:, :, 1] + prior))

    def followed(self, liked: History) -> Iterator[tf.Tensor]:
        """Co-visitation: how often the candidate was liked after each of the user's latest items."""
        sums = self._faded("pairs")[:, :, :, 0]
        sums *= _floats(liked.present[:, None, : sums.shape[2], None])
        every, pairs = (_flat(part) for part in (sums[:, :1], sums[:, 1:]))
        yield tf.sqrt(pairs / (every + 1))
        if self.spec.clicks_only:
            yield from map(_log_count, (pairs, every))

    def recency(self, liked: History) -> tf.Tensor:
        """[R, H, 5]: ways to weigh a history: the last, the last few, all, the last hour or day, and the last 24."""
        back, waited = np.arange(LIKED, dtype=np.float32), _floats(tf.maximum(self.time - liked.time, 0))
        by_place = np.stack([back == 0, 0.7**back, np.ones(LIKED)], axis=1).astype(np.float32)
        by_time = tf.exp(-waited[:, :, None] / [self.spec.unit, 24 * self.spec.unit])
        return tf.concat([by_place + 0 * waited[:, :, None], by_time], axis=2) * _floats(liked.present)[:, :, None]

    def likeness(self, liked: History) -> Iterator[tf.Tensor]:
        """How much of the user's positives is this item, or has each of its topics."""
        weights = self.recency(liked)
        yield tf.math.log1p(tf.reduce_sum(weights[:, :, 2:], axis=1))[:, None]
        has_history = _floats(liked.present[:, :1])
        yield (has_history * self._log_time(self.time - liked.time[:, :1]))[:, :, None]
        matches = [_matches(*keys) for keys in self._compared(liked)]
        for match in matches:
            yield tf.math.log1p(_weighted(match, weights))
        if self.spec.clicks_only:
            yield from self._timing(liked, weights, matches[0])

    def _timing(self, liked: History, weights: tf.Tensor, same_item: tf.Tensor) -> Iterator[tf.Tensor]:
        """The ages that the user clicks at, how near those releases were to this one, and the last visit to it."""
        dated = weights[:, :, :3] * _floats(liked.age >= 0)[:, :, None]
        usual_age = _weighted(self._log_time(liked.age)[:, None], dated) / (tf.reduce_sum(dated, 1)[:, None] + 1e-3)
        yield usual_age
        waited = _floats(self.time - liked.time)
        later = (waited + liked.age)[:, None] - _floats(self.time - self.found["released"])[:, :, None]
        yield (tf.sign(later[:, :, :1]) * self._log_time(tf.abs(later[:, :, :1]))) * dated[:, :1, :1]
        yield tf.math.log1p(_weighted(1 / (1 + tf.abs(later) / self.spec.unit), dated))
        yield tf.reduce_max(same_item * (1 / (1 + self._log_time(waited)))[:, None], axis=2, keepdims=True)
        # Others may have clicked the item since the user's own last visit.
        since = _floats(self.found["items/time"] - self.time)[:, :, None]
        visited = tf.reduce_max(same_item, axis=2, keepdims=True)
        own_last = tf.reduce_max(same_item * _floats(since + waited[:, None] <= 0), axis=2, keepdims=True)
        yield visited - own_last

    def exposure_weights(self, shown: History, surprise: tf.Tensor) -> tf.Tensor:
        """[R, H, 3]: ways to weigh what the user was shown: all alike, by its age, and by how it was received."""
        oldness = 1 - tf.exp(-tf.maximum(shown.age, 0) / (8 * self.spec.unit))
        return tf.stack([_floats(shown.present), oldness, surprise], axis=2)

    def exposure(self, shown: History, weights: tf.Tensor) -> Iterator[tf.Tensor]:
        """What the logging policy knows of the user: more of a topic than others were shown, above all when old."""
        totals = tf.reduce_sum(weights, axis=1)[:, None]
        yield tf.concat([tf.math.log1p(totals[:, :, :2]), totals[:, :, 2:] / (totals[:, :, :1] + 10)], axis=2)
        same_item, *same_topics = (_matched_weights(*keys, weights) for keys in self._compared(shown))
        yield tf.concat([tf.math.log1p(same_item[:, :, :1]), tf.tanh(same_item[:, :, 2:])], axis=2)
        for number, sums in enumerate(same_topics):
            expected = tf.reduce_sum(self.found[f"topic-{number}"][:, :, :, 1, -1], axis=2, keepdims=True)
            usual_share = expected / (self.found["total"][:, None, 1, -1:] + 1)
            yield tf.math.log((sums[:, :, :2] + 1) / (usual_share * totals[:, :, :2] + 1))
            yield sums[:, :, 2:] / (sums[:, :, :1] + 5)

    def topic(self) -> tf.Tensor:
        """Which of the common values of the main topic the candidate has."""
        if not self.spec.common_topics:
            return tf.zeros([1, 1, 0])
        keys = slots_of(self.spec, str(self.spec.main_topic), self.found["topics"])
        return tf.reduce_max(_floats(tf.equal(keys[..., None], self.spec.common_topics)), axis=2)

    def topic_counts(self, history: History, weights: tf.Tensor) -> tf.Tensor:
        """For each way to weigh the history, its share in each of those values."""
        if not self.spec.common_topics:
            return tf.zeros([1, 1, 0])
        keys = tf.unstack(slots_of(self.spec, str(self.spec.main_topic), history.topics), axis=2)
        common = np.array(self.spec.common_topics, np.int32)[:, None]
        has = _floats(_any(tf.equal(key[:, None], common) for key in keys))
        shares = _weighted(has, weights) / (tf.reduce_sum(tf.abs(weights), axis=1)[:, None] + 3)
        return tf.reshape(tf.transpose(shares, [0, 2, 1]), [-1, 1, len(common) * weights.shape[2]])

    def _compared(self, history: History) -> Iterator[tuple[tf.Tensor, tf.Tensor]]:
        """The candidates' keys [R, N, slots] and the history's [R, H, slots]: of the item, then of each topic field."""
        yield tf.cast(self.found["item"], tf.int32)[:, :, None], history.item[:, :, None]
        for field in self.spec.topics:
            yield slots_of(self.spec, field, self.found["topics"]), slots_of(self.spec, field, history.topics)

    def _faded(self, table: str) -> tf.Tensor:
        """A table's sums, faded to the time of the last row that the counts know."""
        time = self.found[f"{table}/time"]
        waited = _floats(tf.reshape(self.as_of, [-1, *[1] * (len(time.shape) - 1)]) - time)
        rates = np.float32(-np.log(2) / np.array(self.spec.half_lives_of(table)))
        return self.found[table] * tf.exp(tf.clip_by_value(waited[..., None, None] * rates, -30, 0))

    def _log_time(self, seconds: tf.Tensor) -> tf.Tensor:
        return tf.math.log1p(tf.maximum(_floats(seconds), 0) * (60 / self.spec.unit))


def _floats(values: tf.Tensor) -> tf.Tensor:
    return tf.cast(values, tf.float32)


def _log_count(count: tf.Tensor) -> tf.Tensor:
    return tf.math.log(count + _FEW)


def _flat(values: tf.Tensor) -> tf.Tensor:
    """[R, N, a, b] as [R, N, a * b]."""
    return tf.concat(tf.unstack(values, axis=2), axis=2)


def _matches(ours: tf.Tensor, theirs: tf.Tensor) -> tf.Tensor:
    """[R, N, H]: where a candidate shares a key with a row of the history."""
    ours = tf.where(tf.equal(ours, 0), 1, ours)  # Two missing values are no match.
    pairs = itertools.product(tf.unstack(ours[:, :, None], axis=3), tf.unstack(theirs[:, None], axis=3))
    return _floats(_any(tf.equal(key, other) for key, other in pairs))


def _matched_weights(ours: tf.Tensor, theirs: tf.Tensor, weights: tf.Tensor) -> tf.Tensor:
    """[R, N, K]: the weights of the rows that match each candidate.

    Of a request's many candidates, those that have the same keys in common with the history are worked out once.
    """
    if ours.shape[1] is not None:
        return _weighted(_matches(ours, theirs), weights)
    known = tf.math.top_k(tf.reshape(theirs, [-1]), tf.size(theirs)).values[::-1]
    ours = tf.where(search_sorted(known, ours) < search_sorted(known, ours, "right"), ours, 0)
    factors = tf.random.stateless_uniform([tf.shape(ours)[0], 1, ours.shape[2]], [0, 0], None, None, tf.int64)
    distinct, kind = tf.unique(tf.reduce_sum(tf.cast(ours, tf.int64) * factors, axis=[0, 2]))
    first = tf.math.unsorted_segment_min(tf.range(tf.size(kind)), kind, tf.size(distinct))
    return tf.gather(_weighted(_matches(tf.gather(ours, first, axis=1), theirs), weights), kind, axis=1)


def _any(masks: Iterator[tf.Tensor]) -> tf.Tensor:
    return functools.reduce(tf.logical_or, masks)


def _weighted(matches: tf.Tensor, weights: tf.Tensor) -> tf.Tensor:
    """[R, N, H] and [R, H, K] to [R, N, K]."""
    return matches @ weights
