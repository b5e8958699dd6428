"""The fields that a model reads, and what training rows taught about them."""

from collections import Counter
from typing import Literal

from pydantic import BaseModel

from ldri_tf.config import Config
from ldri_tf.config.data import FEATURE_KINDS, Features
from ldri_tf.errors import InputError, quote
from ldri_tf.features.activity import ActivitySpec
from ldri_tf.features.intervals import Intervals

SIDES = ("user", "context", "item")
ENTITIES = ("user", "item")
USER, ITEM, TIME, RELEASED = "user_id", "item_id", "time", "released"
RECENT_ITEMS, RECENT_TIMES = "recent_items", "recent_times"
IDS = {"user": USER, "item": ITEM}
SCORES = ("score", "score_iter", "matching")
"""The outputs that rank items."""
OUTPUTS = (*SCORES, "recency")
# Keys of rows and batches that are not features. No feature's name may begin with "@".
LABEL, INTERVAL, DAY_NUMBER, HASH, PROPENSITY = "@label", "@interval", "@day", "@hash", "@propensity"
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
    log = config.interactions
    sections: dict[str, Features] = {"user": config.users, "context": log, "item": config.items}
    uses = Counter(column for section in sections.values() for column in section.feature_columns)
    fields = []
    for side, section in sections.items():
        joined = side in ENTITIES and config.side(side).path is not None
        if side in ENTITIES:
            fields.append(Field(name=IDS[side], column=getattr(log, side), side=side, kind="categorical"))
        for kind in FEATURE_KINDS:
            for column in getattr(section, kind):
                taken = column in _RESERVED or column.startswith("@")
                name = f"{side}_{column}" if taken or uses[column] > 1 else column
                fields.append(
                    Field(
                        name=name,
                        column=column,
                        side=side,
                        kind=kind,
                        joined=joined,
                        separators=section.separators,
                        array_literals=True,
                    )
                )
    for name, count in Counter(field.name for field in fields).items():
        if count > 1:
            raise InputError(f"Two features would both be named {quote(name)}. Remove one, or rename its column.")
    return fields
