"""The sections that say what the data is. They decide what `prepare` writes."""

import zoneinfo
from datetime import datetime
from itertools import pairwise
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BeforeValidator,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    field_validator,
    model_validator,
)

from ldri_tf.config.base import Fraction, Section, as_list
from ldri_tf.config.reading import Reading, Sources

FEATURE_KINDS = ("categorical", "numeric", "multi_valued", "text", "vectors")


def _moment(value: Any) -> datetime:
    try:
        return datetime.fromisoformat(str(value))
    except ValueError:
        raise ValueError("write a date or a time like 2022-05-03 or 2022-05-03T18:00") from None


Columns = Annotated[list[str], BeforeValidator(lambda value: [] if value is None else as_list(value))]
Moment = Annotated[datetime, BeforeValidator(_moment)]


class Features(Reading):
    categorical: Columns = []
    """Columns with one value from a set."""
    numeric: Columns = []
    """Columns of numbers. They are cut into quantile bins."""
    multi_valued: Columns = []
    """Columns with a list of values, such as tags."""
    text: Columns = []
    """Columns of free text, such as a title, read as a bag of its first 200 words in lower case."""
    vectors: Columns = []
    """Columns with a fixed-length list of numbers, such as an embedding."""

    @property
    def feature_columns(self) -> list[str]:
        return [column for kind in FEATURE_KINDS for column in getattr(self, kind)]

    @model_validator(mode="after")
    def _each_column_once(self) -> Self:
        for column in self.feature_columns:
            if self.feature_columns.count(column) > 1:
                raise ValueError(f"{column!r} is listed as a feature twice; keep one")
        return self


class Label(Section):
    column: str | None = None
    """A 0/1 column or, with `at_least`, a numeric one. `label: NAME` is short for this."""
    any_of: Columns = []
    """0/1 columns, of which any makes a positive."""
    per: str | None = None
    """A column that divides `column`."""
    at_least: float | None = None
    """The smallest value that makes a positive."""
    one_of: Annotated[Columns, BeforeValidator(lambda values: [str(value) for value in as_list(values or [])])] = []
    """The values of `column` that make a positive, in any case, such as `[click]`. All others make a negative."""
    listed_in: str | None = None
    """For a log with one row for each list shown: `item` holds that list, and this column its positives."""

    @property
    def columns(self) -> list[str]:
        return self.any_of or [name for name in (self.column, self.per, self.listed_in) if name]

    @model_validator(mode="before")
    @classmethod
    def _short_form(cls, value: Any) -> Any:
        return {"column": value} if isinstance(value, str) else value

    @model_validator(mode="after")
    def _one_form(self) -> Self:
        given = {name for name, value in self if value not in (None, [])}
        rules = [set(), {"one_of"}, {"at_least"}, {"per", "at_least"}]
        if given not in [{"any_of"}, {"listed_in"}, *({"column"} | rule for rule in rules)]:
            raise ValueError(
                "write a 0/1 column's name, {any_of: [a, b]}, {column: event, one_of: [click]}, "
                "{column: rating, at_least: 4}, {column: play_ms, per: duration_ms, at_least: 0.8} "
                "or {listed_in: clicked_ids}"
            )
        return self


class Interactions(Features):
    path: Sources
    """The log: one row for each item shown to a user."""
    user: str
    """The column of user ids."""
    item: str
    """The column of item ids."""
    time: str
    """The column that says when the item was shown."""
    label: Label | None = None
    """What counts as positive feedback."""
    positives_only: bool = False
    """In place of `label`: every row is a click. Each is set against items that were live at that moment."""
    request: str | None = None
    """The column that names rows ranked together. By default, a user's rows of one day, or hour if ages are hours."""
    per_item: Columns = []
    """Those of the log's features that differ between a request's candidates. `rank` takes them as `[B, N]`."""
    weight: str | None = None
    """A column with each row's weight, such as 10 for a negative that stands for ten."""
    propensity: str | None = None
    """A column with the probability that the row was shown, for SNIPS. By default it is estimated."""
    random_exposure: Sources | None = None
    """A log of items shown at random, with the same columns: an unbiased test set."""
    max_rejected: Fraction = 0.05
    """The share of unusable rows above which the run stops."""
    keep_stray_times: bool = False
    """Keep the few rows that are dated far from all the others, which are otherwise rejected as wrong clocks."""

    @property
    def label_columns(self) -> list[str]:
        return self.label.columns if self.label else []

    @model_validator(mode="after")
    def _label_or_clicks(self) -> Self:
        if self.positives_only == (self.label is not None):
            raise ValueError("give a `label` or, if every row is a click, `positives_only: true`; not both")
        for key in "request", "per_item", "weight", "propensity", "random_exposure":
            if self.positives_only and getattr(self, key):
                raise ValueError(f"a log of clicks alone takes no `{key}`; remove it")
        if self.per_item and self.label and self.label.listed_in:
            raise ValueError("`per_item` needs a log with one row for each item, not for each list")
        for column in self.per_item:
            if column not in self.feature_columns:
                raise ValueError(f"`per_item` names {column!r}; list it under its kind too, such as `numeric`")
        if self.weight in self.feature_columns:
            raise ValueError(f"{self.weight!r} is the weight, which gives the label away; remove it from the features")
        return self


class Entities(Features):
    path: Sources | None = None
    """The table. Without it, the columns are read from the log."""
    id: str | None = None
    """The table's id column. By default it has the log's name for it."""
    as_of: str | None = None
    """For a table with versions of a row: the column that says from when each holds."""
    min_joined: Fraction = 0.5
    """The share of log rows that must find their id in the table."""

    @model_validator(mode="after")
    def _versions_need_a_table(self) -> Self:
        if self.as_of and self.path is None:
            raise ValueError("`as_of` needs a table's `path`; without one, each log row already has its own values")
        return self


class Items(Entities):
    released: str | None = None
    """The column that says when the item was published."""
    first_seen: bool = False
    """In place of `released`: an item's age runs from its first row. Those that predate the log have no age."""

    @model_validator(mode="after")
    def _one_release_time(self) -> Self:
        if self.first_seen == (self.released is not None):
            raise ValueError("give `released` or, without such a column, `first_seen: true`; not both")
        return self


class Split(Section):
    validation_from: Moment | None = None
    """Rows from this moment on are not trained on. Without `test_from` there are no test rows."""
    test_from: Moment | None = None
    """Rows from this moment on are test rows."""
    validation_days: NonNegativeInt | None = None
    """Validate on this many days before the test days. By default, a tenth of the log's days."""
    test_days: NonNegativeInt | None = None
    """Test on this many last days. By default, a fifth of the log's days."""
    random: tuple[PositiveFloat, NonNegativeFloat, NonNegativeFloat] | None = None
    """Split at random instead, in these proportions of training, validation and test."""

    @model_validator(mode="before")
    @classmethod
    def _null_means_none(cls, value: Any) -> Any:
        """Read a written `test_from: null` as "no test days", where leaving it out means the default."""
        if not isinstance(value, dict) or value.get("random"):
            return value
        empty = [s for s in ("validation", "test") if value.get(f"{s}_from", "unset") is None]
        return {f"{split}_days": 0 for split in empty} | value

    @model_validator(mode="after")
    def _one_rule(self) -> Self:
        validation = self.validation_from, self.validation_days
        test = self.test_from, self.test_days
        if self.random and any(value is not None for value in validation + test):
            raise ValueError("give `random` or dates, not both")
        if None not in validation or None not in test:
            raise ValueError("give each split a `_from` date or a number of `_days`, not both")
        return self


class Interval(Section):
    unit: Literal["hour", "day", "week"] = "day"
    """The unit of an item's age. Days and weeks count calendar dates in `timezone`."""
    count: Annotated[int, Field(ge=2, le=1000)] = 30
    """The number of intervals, |A|. The last is open."""
    edges: Annotated[list[NonNegativeInt], Field(min_length=1, max_length=1000)] | None = None
    """The ages, in `unit`, at which a new interval starts. Replaces `count`."""

    @field_validator("edges")
    @classmethod
    def _rising(cls, edges: list[int] | None) -> list[int] | None:
        if edges and (edges[-1] == 0 or any(a >= b for a, b in pairwise(edges))):
            raise ValueError("list rising ages, such as [1, 3, 7, 30]")
        return edges


class Vocabulary(Section):
    min_count: PositiveInt = 2
    """Values in fewer training rows than this share the unknown row."""
    max_size: PositiveInt = 5_000_000
    """The most values kept for one field, most frequent first."""
    numeric_bins: Annotated[int, Field(ge=2, le=1000)] = 32
    """The most bins for one numeric feature."""


class Activity(Section):
    enabled: bool = True
    """Whether the model reads what has happened lately. A random split or a base score turns it off."""
    refresh: Annotated[str, Field(pattern=r"^[1-9]\d{0,3}[mhd]$")] | None = None
    """How often that state is brought up to date, such as `15m`. By default `1h` if ages are in hours, else `1d`."""
    recent_items: Literal["stored", "request"] = "stored"
    """`stored`: the user's history as of the last refresh. `request`: up to the moment, sent by a server's caller."""


class DataConfig(Section):
    interactions: Interactions
    items: Items
    users: Entities = Entities()
    split: Split = Split()
    timezone: str = "UTC"
    """The IANA zone for times written without one, and for day boundaries."""
    interval: Interval = Interval()
    vocabulary: Vocabulary = Vocabulary()
    activity: Activity = Activity()

    def side(self, name: str) -> Entities:
        """The section for "user" or "item"."""
        return self.users if name == "user" else self.items

    def id_column(self, side: str) -> str:
        """The id column of the user or item table."""
        return self.side(side).id or getattr(self.interactions, side)

    @field_validator("timezone")
    @classmethod
    def _known_zone(cls, name: str) -> str:
        try:
            zoneinfo.ZoneInfo(name)
        except (KeyError, ValueError, OSError):
            raise ValueError("use an IANA name, such as UTC or Europe/Berlin") from None
        return name

    @model_validator(mode="after")
    def _label_is_no_feature(self) -> Self:
        log = self.interactions
        sections: list[Features] = [log, *(side for side in (self.users, self.items) if side.path is None)]
        features = {column for section in sections for column in section.feature_columns}
        for column in (log.label.any_of or log.label.columns[:1]) if log.label else []:
            if column in features:
                raise ValueError(f"{column!r} makes the label, so it cannot be a feature; remove it from the list")
        return self
