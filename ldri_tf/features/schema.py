"""The fields that a model reads, and what training rows taught about them."""

from collections import Counter
from typing import Literal

from pydantic import BaseModel

from ldri_tf.config import Config
from ldri_tf.config.data import FEATURE_KINDS, Features
from ldri_tf.errors import InputError, quote
from ldri_tf.features.activity import ActivitySpec
from ldri_tf.features.intervals import Intervals

SIDES = ("user", "context", "candidate", "item")
"""Where a value comes from. The log gives the context, which a request shares, and each candidate's own."""
LOGGED = ("context", "candidate")
ENTITIES = ("user", "item")
USER, ITEM, TIME, RELEASED = "user_id", "item_id", "time", "released"
RECENT_ITEMS, RECENT_TIMES = "recent_items", "recent_times"
IDS = {"user": USER, "item": ITEM}
SCORES = ("score", "score_iter", "matching")
"""The outputs that rank items."""
OUTPUTS = (*SCORES, "recency")
BASE_SCORE, ONE_CURVE = "base_score", "one_curve"
"""In a scored table: the other ranker alone, and with one ageing curve for all items."""
# Keys of rows and batches that are not features. No feature's name may begin with "@".
LABEL, INTERVAL, DAY_NUMBER, HASH, PROPENSITY = "@label", "@interval", "@day", "@hash", "@propensity"
WEIGHT = "@weight"
REQUEST, OFFSET, ACTIVITY = "@request", "@offset", "@activity"
USER_KEY, ITEM_KEY, TOPICS = "@user_key", "@item_key", "@topics"
_RESERVED = (USER, ITEM, TIME, RELEASED, "item_ids", "top_k", RECENT_ITEMS, RECENT_TIMES)
KEYS = {"user": USER_KEY, "item": ITEM_KEY}


class Field(BaseModel):
    """One input of the model.

    Its values are encoded as 1, 2, ..., with 0 for unknown, rare and missing ones.
    """

    name: str
    """Its key in records and in the SavedModel's signatures."""
    column: str
    side: str
    kind: str
    joined: bool = False
    """Whether it comes from the user or item table, and not from the log."""
    separators: str = ","
    array_literals: bool = False
    """Whether a list may be written as Postgres or NumPy print arrays. Format 1 learned those cells' raw pieces."""
    size: int = 0
    """The number of codes, or a vector's length."""
    usual_length: int = 1
    """The length that 99% of a multi-valued field's training lists stay within."""
    edges: list[float] = []
    shares: list[float] = []
    """The share of training rows in each of a numeric field's bins."""
    dtype: Literal["float32", "float64"] = "float32"
    """float64 only for a numeric field whose values float32 cannot tell apart."""
    mean: list[float] = []
    scale: float = 1.0

    @property
    def is_id(self) -> bool:
        return self.name in IDS.values()


class Weights(BaseModel):
    """The training rows by `interactions.weight`."""

    mean: float
    positive_rate: float
    intervals: list[float]
    """P(A), before it is normalised."""


def base_score_of(fields: list[Field]) -> Field | None:
    return next((field for field in fields if field.kind == "probability"), None)


class Schema(BaseModel):
    fields: list[Field]
    intervals: Intervals
    interval_rows: list[int]
    """Training rows in each interval: P(A), before it is normalised."""
    train_rows: int
    train_positives: int
    first_time: int
    last_time: int
    """When the first and last training rows were shown."""
    group: int = 1
    """In a log of clicks alone, the training rows that each click makes: itself, and then other live items."""
    activity: ActivitySpec | None = None
    weights: Weights | None = None

    @property
    def positive_rate(self) -> float:
        return self.weights.positive_rate if self.weights else self.train_positives / self.train_rows

    @property
    def base_score(self) -> Field | None:
        return base_score_of(self.fields)

    @property
    def catalogued(self) -> tuple[str, ...]:
        """The sides whose ids an export knows."""
        return ("item",) if self.base_score else ENTITIES

    @property
    def recommends(self) -> bool:
        """Whether it can score an item without hearing more about it."""
        return not self.of_side("candidate")

    @property
    def clicks_only(self) -> bool:
        return self.group > 1

    @property
    def active(self) -> ActivitySpec | None:
        """`activity`, if the model reads it."""
        return self.activity if self.activity and self.activity.enabled else None

    def __getitem__(self, name: str) -> Field:
        return next(field for field in self.fields if field.name == name)

    @property
    def sides(self) -> tuple[str, ...]:
        """Those that have a field."""
        return tuple(side for side in SIDES if self.of_side(side))

    def of_side(self, side: str) -> list[Field]:
        return [field for field in self.fields if field.side == side]


def declare_fields(config: Config) -> list[Field]:
    """The config's fields, by side and then by kind, each side's id first."""
    log, columns = config.interactions, _feature_columns(config)
    uses, fields = Counter(column for _, _, column in columns), []
    for side in SIDES:
        section: Features = config.side(side) if side in ENTITIES else log
        if side in ENTITIES:
            fields.append(Field(name=IDS[side], column=getattr(log, side), side=side, kind="categorical"))
        for _, kind, column in (entry for entry in columns if entry[0] == side):
            is_taken = column in _RESERVED or column.startswith("@") or uses[column] > 1
            field = Field(name=f"{side}_{column}" if is_taken else column, column=column, side=side, kind=kind)
            field.joined = side in ENTITIES and config.side(side).path is not None
            field.separators, field.array_literals = section.separators, True
            fields.append(field)
    for name, count in Counter(field.name for field in fields).items():
        if count > 1:
            raise InputError(f"Two features would both be named {quote(name)}. Remove one, or rename its column.")
    return fields


def _feature_columns(config: Config) -> list[tuple[str, str, str]]:
    """Each feature's side, kind and column. Beside a base score, only what may shape an item's curve is read."""
    log = config.interactions
    sections: dict[str, Features] = {"user": config.users, "context": log, "item": config.items}
    columns = [
        ("candidate" if section is log and column in log.per_item else side, kind, column)
        for side, section in sections.items()
        for kind in FEATURE_KINDS
        for column in getattr(section, kind)
    ]
    if base := config.model.base_score:
        of_items = [(side, kind, column) for side, kind, column in columns if side == "item" and kind != "vectors"]
        return [("candidate", "probability", base), *of_items]
    return columns
