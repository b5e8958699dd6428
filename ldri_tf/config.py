"""The typed config. Each field's docstring is its entry in docs/config.md."""

import codecs
import zoneinfo
from datetime import datetime
from itertools import pairwise
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PlainSerializer,
    PositiveFloat,
    PositiveInt,
    field_validator,
    model_validator,
)

BACKBONES = ("deepfm", "nfm", "afm", "dcn")
FEATURE_KINDS = ("categorical", "numeric", "multi_valued", "vectors")


def _listed(value: Any) -> Any:
    return list(value) if isinstance(value, list | tuple) else [value]


def is_frame(source: Any) -> bool:
    """Whether `source` is a pandas DataFrame, without importing pandas."""
    return hasattr(source, "iloc") and hasattr(source, "columns")


def _sources(value: Any) -> list[Any]:
    sources = _listed(value)
    if not sources or not all(isinstance(s, str) or hasattr(s, "__fspath__") or is_frame(s) for s in sources):
        raise ValueError("give a path, a glob, a list of them or a DataFrame")
    return [source if is_frame(source) else str(source) for source in sources]


def _moment(value: Any) -> datetime:
    try:
        return datetime.fromisoformat(str(value))
    except ValueError:
        raise ValueError("write a date or a time like 2022-05-03 or 2022-05-03T18:00") from None


Sources = Annotated[
    list[Any],
    BeforeValidator(_sources),
    PlainSerializer(lambda sources: ["<DataFrame>" if is_frame(s) else s for s in sources]),
]
Columns = Annotated[list[str], BeforeValidator(lambda value: [] if value is None else _listed(value))]
Moment = Annotated[datetime, BeforeValidator(_moment)]
Share = Annotated[float, Field(ge=0, le=1)]
Rate = Annotated[float, Field(ge=0, lt=1)]
Width = Annotated[int, Field(ge=1, le=4096)]


class Section(BaseModel):
    model_config = ConfigDict(
        extra="forbid", coerce_numbers_to_str=True, use_attribute_docstrings=True, allow_inf_nan=False
    )


class Reading(Section):
    """How a table's text is read, for files that leave it open."""

    time_format: str | None = None
    """A `strptime` pattern such as `%d/%m/%Y`, or `%s` for Unix seconds of any size."""
    decimal: Literal[".", ","] | None = None
    """The decimal mark."""
    delimiter: Annotated[str, Field(pattern=r'^[^"\r\n[:^ascii:]]$')] | None = None
    """The character between cells."""
    encoding: str | None = None
    """A Python codec name, for text that is not UTF-8, UTF-16, Windows-1252 or Latin-1."""
    separators: Annotated[str, Field(pattern=r"^[[:ascii:]]+$")] = ",;|"
    """Each of these characters separates the values in a multi-valued cell."""

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, name: str | None) -> str | None:
        try:
            return name and codecs.lookup(name).name
        except LookupError:
            raise ValueError("use a Python codec name, such as cp1251 or shift_jis") from None


class Features(Reading):
    categorical: Columns = []
    """Columns with one value from a set."""
    numeric: Columns = []
    """Columns of numbers. They are cut into quantile bins."""
    multi_valued: Columns = []
    """Columns with a list of values, such as tags."""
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

    @property
    def columns(self) -> list[str]:
        return self.any_of or [name for name in (self.column, self.per) if name]

    @model_validator(mode="before")
    @classmethod
    def _short_form(cls, value: Any) -> Any:
        return {"column": value} if isinstance(value, str) else value

    @model_validator(mode="after")
    def _one_form(self) -> Self:
        thresholded = self.at_least is not None
        if bool(self.column) == bool(self.any_of) or (self.any_of and thresholded) or (self.per and not thresholded):
            raise ValueError(
                "write a 0/1 column's name, {any_of: [a, b]}, {column: rating, at_least: 4} "
                "or {column: play_ms, per: duration_ms, at_least: 0.8}"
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
    label: Label
    """What counts as positive feedback."""
    propensity: str | None = None
    """A column with the probability that the row was shown, for SNIPS. By default it is estimated."""
    random_exposure: Sources | None = None
    """A log of items shown at random, with the same columns: an unbiased test set."""
    max_rejected: Share = 0.05
    """The share of unusable rows above which the run stops."""


class Entities(Features):
    path: Sources | None = None
    """The table. Without it, the columns are read from the log."""
    id: str | None = None
    """The table's id column. By default it has the log's name for it."""
    min_joined: Share = 0.5
    """The share of log rows that must find their id in the table."""


class Items(Entities):
    released: str
    """The column that says when the item was published."""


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


class Model(Section):
    backbone: str = "deepfm"
    """`deepfm`, `nfm`, `afm`, `dcn`, or `module:Class` for a layer of your own."""
    method: Literal["ldri-residual", "ldri", "plain", "tafr", "dcr-moe", "tccm"] = "ldri-residual"
    """How the release interval is treated."""
    embedding_size: Width = 16
    """The width of each field's embedding."""
    hidden: Annotated[list[Width], Field(min_length=1, max_length=16)] = [64, 32]
    """The widths of the backbone's MLP."""
    expert_hidden: Annotated[list[Width], Field(min_length=1, max_length=16)] = [32, 16]
    """The widths of each of DCR-MoE's experts. The original has `[256, 128]`."""
    knots: Annotated[int, Field(ge=2, le=1000)] = 6
    """The points between which `ldri-residual` draws an ageing curve straight."""
    matching_loss_weight: Share = 0.6
    """Alpha of eq. 13: the matching loss's share of the joint loss."""
    fusion_weight: Share = 0.7
    """Beta of eq. 15: the matching score's share of the fused score, in `ldri` and `tafr`. The paper has 0.5."""
    window: Annotated[int, Field(ge=0, le=1000)] = 1
    """N of eq. 12: how many neighbours on each side are averaged with an interval."""
    recency_dropout: Rate = 0.3
    """Dropout inside the recency perceptron."""
    recency_item_id: bool = False
    """Whether the perceptron reads the item id too, as in the paper."""
    min_interval_rows: NonNegativeInt = 50
    """An interval with fewer training rows reads the nearest one that has enough. The paper has 0."""
    policy_2: Literal["expectation", "printed"] = "expectation"
    """Policy 2 as eq. 9, or as eq. 16 is printed."""

    @field_validator("backbone")
    @classmethod
    def _known_backbone(cls, name: str) -> str:
        if name not in BACKBONES and ":" not in name:
            raise ValueError(f"use one of {', '.join(BACKBONES)}, or module:Class")
        return name


class Training(Section):
    epochs: PositiveInt | None = None
    """The most passes over the training rows: by default 30, or without validation rows 4, and 2 in a warm start."""
    patience: PositiveInt | None = 2
    """Stop after this many epochs without a better validation result. `null` trains every epoch."""
    batch_size: Annotated[int, Field(ge=1, le=65536)] | None = None
    """Rows in a step: by default 1,024, or fewer for a small log."""
    learning_rate: PositiveFloat = 0.001
    """Adam's rate, for the dense layers."""
    embedding_optimizer: Literal["adagrad", "adam"] = "adagrad"
    """`adagrad` updates only the rows in a batch. `adam`, the paper's, updates every row at every step."""
    embedding_learning_rate: PositiveFloat = 0.05
    """Adagrad's rate."""
    regularization: NonNegativeFloat = 100.0
    """The precision of a Gaussian prior on each embedding: L2 decay that weighs most on rare values."""
    token_dropout: Rate = 0.02
    """How often training hides a value, so that the unknown rows learn."""
    id_dropout: Rate = 0.02
    """How often training hides the item id, so that new items are scored well from their content."""
    averaging: Rate = 0.8
    """How much of the running average of the weights each new snapshot keeps. 0 uses the last weights."""
    seed: Annotated[int, Field(ge=0, lt=2**31)] = 0
    """The same seed gives the same model."""
    warm_start: Annotated[str | None, BeforeValidator(lambda path: path and str(path))] = None
    """An earlier run's folder, whose weights training starts from."""


class Evaluation(Section):
    k: Annotated[list[PositiveInt], BeforeValidator(_listed), Field(min_length=1)] = [5, 10]
    """The list lengths for top-K metrics."""
    topic: str | None = None
    """The item feature by which the report groups ageing curves. By default, the one whose curves differ most."""
    propensity: Literal["interval", "popularity", "both"] = "interval"
    """What SNIPS estimates propensities from, unless the log has them."""
    gamma: Annotated[float, Field(ge=-1, le=10)] | None = None
    """The exponent of the popularity model. By default it is fitted."""
    clip: Annotated[float, Field(gt=0, le=1)] = 1.0
    """SNIPS weights above this quantile are lowered to it."""
    catalogue_users: NonNegativeInt = 0
    """Also rank the whole catalogue for this many held-out users."""


class Export(Section):
    live_items: Sources | None = None
    """A table of the items that `rank` should know, with the item id column. By default, every item."""
    max_age_days: PositiveInt | None = None
    """Leave items out of `rank` that were older than this on the log's last day."""


class Gate(Section):
    tolerance: Share = 0.005
    """How far the candidate's GAUC may be below the live model's."""
    slice_tolerance: Share = 0.03
    """The same, for each slice of the rows."""
    max_label_drift: Annotated[float, Field(gt=1)] = 2.0
    """The largest factor by which the odds of a positive may differ from the live model's training rows."""
    max_collapse: Share = 0.5
    """The share of its AUC above chance that the live model may lose on the new rows."""


class Config(Section):
    interactions: Interactions
    items: Items
    users: Entities = Entities()
    split: Split = Split()
    timezone: str = "UTC"
    """The IANA zone for times written without one, and for day boundaries."""
    interval: Interval = Interval()
    vocabulary: Vocabulary = Vocabulary()
    model: Model = Model()
    training: Training = Training()
    evaluation: Evaluation = Evaluation()
    export: Export = Export()
    gate: Gate = Gate()

    def side(self, name: str) -> Entities:
        """The section for "user" or "item"."""
        return self.users if name == "user" else self.items

    def id_column(self, side: str) -> str:
        """The id column of the user or item table."""
        return self.side(side).id or getattr(self.interactions, side)

    def settings(self, *sections: str) -> dict[str, Any]:
        """The named sections, or all, as plain values that validate to the same config."""
        plain = self.model_dump(mode="json", include=set(sections) or None, exclude_none=True)
        if "training" in plain:
            plain["training"]["patience"] = self.training.patience
        return plain

    @model_validator(mode="before")
    @classmethod
    def _skip_empty_sections(cls, value: Any) -> Any:
        return {k: v for k, v in value.items() if v is not None} if isinstance(value, dict) else value

    @field_validator("timezone")
    @classmethod
    def _known_zone(cls, name: str) -> str:
        try:
            zoneinfo.ZoneInfo(name)
        except (KeyError, ValueError, OSError):
            raise ValueError("use an IANA name, such as UTC or Europe/Berlin") from None
        return name

    @model_validator(mode="after")
    def _topic_is_a_feature(self) -> Self:
        if self.evaluation.topic not in (None, *self.items.categorical, *self.items.multi_valued):
            raise ValueError("`evaluation.topic` must be one of the items' categorical or multi-valued columns")
        return self

    @model_validator(mode="after")
    def _label_is_no_feature(self) -> Self:
        log = self.interactions
        sections: list[Features] = [log, *(side for side in (self.users, self.items) if side.path is None)]
        features = {column for section in sections for column in section.feature_columns}
        for column in log.label.any_of or log.label.columns[:1]:
            if column in features:
                raise ValueError(f"{column!r} makes the label, so it cannot be a feature; remove it from the list")
        return self
