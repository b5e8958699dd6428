"""metrics.json in words and in tables, for the terminal and for the page. A table is rows of text, header first."""

from collections.abc import Mapping
from datetime import datetime
from typing import Any
from zoneinfo import ZoneInfo

Rows = list[list[str]]
HELD_OUT = ("validation", "test", "random_exposure")
_SOURCES = {"column": "the given column", "interval": "exposure per live item at each age", "popularity": "popularity"}
_COUNTS = {
    "read": "read",
    "kept": "kept",
    "rejected": "rejected",
    "blank": "blank",
    "not_live": "clicks on an item that was not live, kept as history only",
    "repeated": "repeats of another row, kept",
    "no_release_time": "without a release time, kept",
    "before_release": "before their item's release, kept in interval 0",
    "user_not_in_table": "with a user that the table lacks, kept",
    "item_not_in_table": "with an item that the table lacks, kept",
    "repeated_user_ids": "in the user table that repeat another",
    "repeated_item_ids": "in the item table that repeat another",
    "before_first_user_version": "before their user's first version, kept",
    "before_first_item_version": "before their item's first version, kept",
    "user_table_rows_without_id": "in the user table without an id",
    "item_table_rows_without_id": "in the item table without an id",
}


def cell(value: Any) -> str:
    if value is None or value != value:
        return "-"
    if isinstance(value, float):
        return f"{value:.4f}"
    return f"{value:,}" if isinstance(value, int) else str(value)


def with_interval(value: float, low: float, high: float, sign: str = "") -> str:
    return f"{value:{sign}.4f} [{low:{sign}.4f}, {high:{sign}.4f}]"


def metric_table(metrics: Mapping[str, Any], names: list[str], splits: tuple[str, ...] = HELD_OUT) -> Rows:
    """For each split: the model's outputs, the score with stale activity, and the simple rules."""
    rows = [["", *names]]
    for split in (split for split in splits if split in metrics):
        outputs = ("score", "score_iter", "matching", "never_refreshed", "base_score", "one_curve")
        rankers = {name: metrics[split][name] for name in outputs if name in metrics[split]} | metrics[split]["rules"]
        rows += [[f"{split}: {ranker}", *(cell(of.get(name)) for name in names)] for ranker, of in rankers.items()]
    return rows


def estimator_table(estimates: Mapping[str, Any], corner: str = "") -> Rows:
    """The output of `estimators.estimates`: a column for each estimator."""
    spans = estimates["intervals"]
    rows = [
        [metric, *(with_interval(estimates[name][metric], *spans[name][metric]) for name in spans)]
        for metric in spans["aoa"]
    ]
    return [[corner, *map(str.upper, spans)], *rows]


def weights_sentence(estimates: Mapping[str, Any]) -> str:
    weights = estimates["weights"]
    source = _SOURCES.get(weights["propensity"], "popularity and exposure at each age")
    gamma = "" if weights["gamma"] is None else f" (gamma {weights['gamma']:.2f})"
    return (
        f"Propensities come from {source}{gamma}. The effective sample size is {weights['effective_sample_size']:,.0f} "
        f"of {weights['positives']:,} positives, and {weights['clipped_share']:.1%} of the weights were clipped."
    )


def nested_table(corner: str, rows: Mapping[str, Mapping[str, Any]]) -> Rows:
    names = list(dict.fromkeys(name for row in rows.values() for name in row))
    return [[corner, *names], *([str(key), *(cell(row.get(name)) for name in names)] for key, row in rows.items())]


def count_table(counts: Mapping[str, int]) -> Rows:
    return [["Rows", ""], *([words, cell(counts[key])] for key, words in _COUNTS.items() if key in counts)]


def moment(seconds: int, timezone: str) -> str:
    return f"{datetime.fromtimestamp(seconds, ZoneInfo(timezone)):%Y-%m-%d %H:%M}".removesuffix(" 00:00")


def split_table(splits: Mapping[str, Mapping[str, int]], timezone: str) -> Rows:
    rows = [["Split", "rows", "positive rate", "from", "to"]]
    for name, split in splits.items():
        times = [moment(split[end], timezone) for end in ("first_time", "last_time")]
        rows.append([name, cell(split["rows"]), cell(split["positives"] / split["rows"]), *times])
    return rows
