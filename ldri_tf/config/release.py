"""The sections that say how a model is evaluated, exported and gated."""

from typing import Annotated, Literal

from pydantic import (
    Field,
    NonNegativeInt,
    PositiveInt,
)

from ldri_tf.config.base import Fraction, MetricSettings, Section
from ldri_tf.config.reading import Sources


class Evaluation(MetricSettings):
    topic: str | None = None
    """The item feature by which the report groups ageing curves. By default, the one whose curves differ most."""
    propensity: Literal["interval", "popularity", "both"] = "interval"
    """What SNIPS estimates propensities from, unless the log has them."""
    catalogue_users: NonNegativeInt = 0
    """Also rank the whole catalogue for this many held-out users."""


class Export(Section):
    live_items: Sources | None = None
    """A table of the items that `rank` should know, with the item id column. By default, every item."""
    max_age_days: PositiveInt | None = None
    """Leave items out of `rank` that were older than this on the log's last day."""
    max_scored: PositiveInt = 50_000
    """With more live items than this, `recommend` scores only the newest, the trending and those that BPR retrieves."""


class Gate(Section):
    tolerance: Fraction = 0.005
    """A loss of GAUC against the live model that is accepted, however certain it is."""
    margin: Fraction = 0.02
    """The allowance for doubt: the rows must rule out a loss of `tolerance` + `margin`."""
    slice_tolerance: Fraction = 0.03
    """`tolerance`, for each slice of the rows."""
    max_label_drift: Annotated[float, Field(gt=1)] = 2.0
    """The largest factor by which the odds of a positive may differ from the live model's training rows."""
    max_miscalibration: Annotated[float, Field(gt=1)] = 1.25
    """The largest factor between the odds of the mean probability and of a positive, if the live model does better."""
    min_coverage: Fraction = 0.5
    """The share of rows whose item `rank` must know, as a fraction of the live model's share at its own gate."""
    max_collapse: Fraction = 0.5
    """The share of its AUC above chance that the live model may lose on the new rows."""
