"""A simulated platform whose true like probabilities are known."""

from typing import Annotated, Literal

import numpy as np
from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt
from scipy.special import expit

from ldri_tf.config.base import Section

MAX_AGE = 40
"""Items are shown until they are this many days old."""
_TASTES = 4
_CANDIDATE_USERS, _GRADES = 8, 9


class Scenario(Section):
    rows: PositiveInt = 300_000
    """Rows in the standard log."""
    users: PositiveInt = 2_000
    items: PositiveInt = 4_000
    days: Annotated[int, Field(ge=1, le=3650)] = 28
    topics: Annotated[int, Field(ge=2, le=1000)] = 12
    """Even topics decay and odd ones do not."""
    random_rows: PositiveInt | None = None
    """Rows in the random-exposure log: by default a fifth of `rows`, and at most a million."""
    decay: Literal["exponential", "linear", "cliff", "hump", "none"] = "exponential"
    additive: bool = True
    """Whether decay shifts the logit. If not, it scales the probability."""
    exposure_half_life: PositiveFloat = 4.0
    """The days in which an item's exposure halves."""
    fan_selection: NonNegativeFloat = 2.0
    """How strongly old items go to the users who like them."""
    popularity_spread: NonNegativeFloat = 1.0
    """The sd of log popularity. At 2.2, with KuaiRand-1K's sizes, two thirds of items are shown once."""
    policy_error: NonNegativeFloat = 0.0
    """The sd of the logging policy's lasting error about each user's taste, whose own sd is 1."""
    survival: NonNegativeFloat = 0.0
    """How much longer good items are shown than poor ones."""
    unit: Literal["day", "hour"] = "day"
    """With `hour`, everything that otherwise takes a day takes an hour."""
    clicks_only: bool = False
    """Whether the log has only the rows that were liked."""
    seed: NonNegativeInt = 0

    @property
    def steps(self) -> int:
        """The log's length in `unit`s."""
        return self.days * (24 if self.unit == "hour" else 1)


class World:
    """Users with tastes, and items with a topic, a quality and a release day (0 is the log's first).

    In an hourly world, a day here is an hour.
    """

    def __init__(self, scenario: Scenario) -> None:
        self.scenario = s = scenario
        rng = np.random.default_rng([s.seed, 0])
        self.user_bias = rng.normal(0, 0.5, s.users)
        self.activity = rng.lognormal(0, 0.6, s.users)
        self.taste = rng.normal(0, 1, (s.users, _TASTES)).astype(np.float32)
        self.topic = rng.integers(s.topics, size=s.items)
        centres = rng.normal(0, 1, (s.topics, _TASTES))
        centres *= 0.9 / np.linalg.norm(centres, axis=1, keepdims=True)
        self.style = (centres[self.topic] + rng.normal(0, 0.12, (s.items, _TASTES))).astype(np.float32)
        authors = max(1, s.items // 5)
        self.author = rng.integers(authors, size=s.items)
        self.duration = rng.lognormal(10.8, 0.7, s.items).round()
        self.quality = rng.normal(0, 0.4, authors)[self.author] + rng.normal(0, 0.3, s.items)
        self.quality -= 0.25 * (np.log(self.duration) - 10.8)
        self.release_day = rng.integers(-MAX_AGE // 2, s.steps, size=s.items)
        self.popularity = rng.lognormal(0, s.popularity_spread, s.items)
        self.curves = _curves(s, rng)
        self.believed_taste = self.taste + s.policy_error * rng.normal(0, 1, self.taste.shape).astype(np.float32)

        # Exposure by age, for each grade of quality.
        age, grades = np.arange(MAX_AGE + 1), np.linspace(-1, 1, _GRADES) if s.survival else np.zeros(1)
        self.grade = np.searchsorted((grades[1:] + grades[:-1]) / 2, self.quality)
        exposure = 0.5 ** (age / s.exposure_half_life) + 0.06
        self._reach = np.append(0, np.cumsum(exposure * np.exp(s.survival * grades[:, None] * np.minimum(age / 10, 1))))

    def affinity(self, user: np.ndarray, item: np.ndarray) -> np.ndarray:
        return np.einsum("...k,...k->...", self.taste[user], self.style[item])

    def probability(
        self, user: np.ndarray, item: np.ndarray, day: np.ndarray | int, tab: np.ndarray | int = 1
    ) -> np.ndarray:
        """The true probability that the user likes the item if it is shown on that day."""
        logit = -0.5 + self.user_bias[user] + self.quality[item] + self.affinity(user, item) + 0.4 * (tab == 1)
        decay = self.curves[self.topic[item], np.clip(day - self.release_day[item], 0, MAX_AGE)]
        return expit(logit + decay) if self.scenario.additive else expit(logit) * np.exp(0.6 * decay)

    def live_items(self, day: int) -> np.ndarray:
        return np.flatnonzero((self.release_day <= day) & (day - self.release_day <= MAX_AGE))

    def shown_items(self, rng: np.random.Generator) -> np.ndarray:
        """The item of each row of the standard log. With enough rows, every item is shown at least once."""
        s = self.scenario
        low, high = self._exposure_range(np.arange(s.items))
        weight = self.popularity * (high - low)
        floor = int(s.rows >= s.items)
        counts = floor + rng.multinomial(s.rows - floor * s.items, weight / weight.sum())
        return rng.permutation(np.repeat(np.arange(s.items, dtype=np.int32), counts))

    def show(self, item: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """The user and the day for each showing: mostly while the item is new, and later mostly to its fans."""
        age = np.searchsorted(self._reach[1:], rng.uniform(*self._exposure_range(item))) % (MAX_AGE + 1)
        reach = np.cumsum(self.activity)
        users = np.searchsorted(reach, rng.uniform(0, reach[-1], (len(item), _CANDIDATE_USERS)))
        strength = 0.2 + self.scenario.fan_selection * np.minimum(age / 10, 1)
        believed = np.einsum("...k,...k->...", self.believed_taste[users], self.style[item[:, None]])
        appeal = strength[:, None] * believed + rng.gumbel(size=users.shape)
        return users[np.arange(len(item)), appeal.argmax(axis=1)], self.release_day[item] + age

    def show_at_random(self, rows: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Users, items and days, with every live item equally likely."""
        order = np.argsort(self.release_day)
        released = self.release_day[order]
        day = rng.choice([day for day in range(self.scenario.steps) if self.live_items(day).size], rows)
        item = order[rng.integers(np.searchsorted(released, day - MAX_AGE), np.searchsorted(released, day, "right"))]
        return rng.integers(self.scenario.users, size=rows), item, day

    def _exposure_range(self, item: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The stretch of cumulative exposure that falls inside the log's days."""
        released, start = self.release_day[item], self.grade[item] * (MAX_AGE + 1)
        first, last = np.maximum(-released, 0), np.minimum(self.scenario.steps - released, MAX_AGE + 1)
        return self._reach[start + first], self._reach[start + last]


def _curves(scenario: Scenario, rng: np.random.Generator) -> np.ndarray:
    """[topics, ages]: what age adds to the logit."""
    age = np.arange(MAX_AGE + 1)
    depth = rng.uniform(1.2, 2.5, (scenario.topics, 1))
    depth[1::2] = 0
    pace = rng.uniform(4, 10, (scenario.topics, 1))
    shapes = {
        "exponential": 1 - np.exp(-age / pace),
        "linear": np.minimum(age / (3 * pace), 1),
        "cliff": expit(1.5 * (age - pace)),
        "hump": 1 - (age + 1) / (pace / 2) * np.exp(1 - (age + 1) / (pace / 2)),
        "none": 0 * age * pace,
    }
    return -depth * shapes[scenario.decay]
