"""What the gate found: the contents of verdict.json."""

from typing import NotRequired, TypedDict


class Change(TypedDict):
    """A mean over users, with its confidence interval."""

    mean: float
    low: float
    high: float
    users: int
    metric: NotRequired[str]


class Check(TypedDict):
    name: str
    passed: bool
    detail: str
    gauc_change: Change | None


class Drift(TypedDict):
    model_age_days: float
    label_rate: dict[str, float]
    unknown_ids: dict[str, dict[str, float]]
    distance: dict[str, float]


class Verdict(TypedDict):
    passed: bool
    candidate: str
    base: str
    live_version: int | None
    rows: int
    gauc: float | None
    coverage: float | None
    checks: list[Check]
    drift: Drift | None
    version: NotRequired[int]
    retired: NotRequired[list[int]]
    already_live: NotRequired[bool]


def verdict_of(checks: list[Check], candidate: str, base: str) -> Verdict:
    """A verdict without figures."""
    return Verdict(
        passed=all(check["passed"] for check in checks),
        candidate=candidate,
        base=base,
        live_version=None,
        rows=0,
        gauc=None,
        coverage=None,
        checks=checks,
        drift=None,
    )
