"""The shapes of the results that are printed as JSON. Each is a plain dict."""

from typing import NotRequired, TypedDict


class Estimate(TypedDict):
    """A mean with its 95% confidence interval over `users`, and its p-value against 0."""

    mean: float
    low: float
    high: float
    p: float
    users: int


class Estimates(TypedDict, total=False):
    """Each estimator's value by metric, and the evidence behind it. It is empty without a positive."""

    aoa: dict[str, float]
    snips: dict[str, float]
    ips: dict[str, float]
    intervals: dict[str, dict[str, list[float]]]
    sensitivity: dict[str, dict[str, float]]
    weights: dict[str, float | str | None]


class Effect(TypedDict):
    """Treated minus control, with its 95% confidence interval. A main effect has a relative lift too."""

    effect: float
    interval: list[float]
    p: float
    lift: NotRequired[float | None]
    lift_interval: NotRequired[list[float] | None]


class Outcome(TypedDict):
    """`cells` has each cell's arms, `users`, `mean` and `interval`. `effects` is by factor, then `interaction`."""

    cells: list[dict]
    effects: dict[str, Effect]


class TrialAnalysis(TypedDict):
    """`levels` has each factor's arms, control first. `sample_ratio` has `users` by cell, `p` and `mismatch`."""

    levels: dict[str, list[str]]
    sample_ratio: dict
    outcomes: dict[str, Outcome]
    too_few_values: list[str]


class TimeSlot(TypedDict):
    """Each group's `mean` prediction and `standard_error` this far into the clips, and a t-test between them."""

    seconds: float
    groups: dict[str, dict[str, float]]
    p: float


class ProbeResults(TypedDict):
    """`labels` is by label, then by feature, then by measure."""

    labels: dict[str, dict[str, dict[str, float | None]]]
    courses: dict[str, list[TimeSlot]]
