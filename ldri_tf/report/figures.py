"""The figures of a run and of a comparison. `curves` is the table of `Model.curves`."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from ldri_tf.evaluation.curves import ALL, commonest, topic_feature
from ldri_tf.report.drawing import Picture, age_ticks, label, legend, lines, panels

_TOPICS, _ENOUGH_ROWS = 10, 30
Slices = Mapping[str, Mapping[str, Mapping[str, Any]]]
"""By scorer, then by slice, then by metric."""


def ages_of(curves: pd.DataFrame) -> list[str]:
    return curves.loc[curves["feature"] == ALL, "age"].tolist()


def exposure_and_feedback(curves: pd.DataFrame, topic: str | None = None, unit: str = "day") -> Picture:
    """The paper's figure 1: what the training log showed at each age, and how it was received."""
    feature = topic_feature(curves, topic)
    figure, axes = panels(2)
    for topics, style in (
        (commonest(curves, feature, 6), {"lw": 1.1}),
        (commonest(curves, ALL, 1), {"lw": 2.5, "c": "k"}),
    ):
        shown = {name: (c["interval"], c["rows"] / c["rows"].sum()) for name, c in topics.items()}
        liked = {
            name: (c["interval"], c["positives"] / c["rows"].where(c["rows"] >= _ENOUGH_ROWS))
            for name, c in topics.items()
        }
        lines(axes[0], shown, "Exposure: share of training rows", f"age in {unit}s", **style)
        lines(axes[1], liked, "Feedback: positive rate", f"age in {unit}s", **style)
    for axis in axes:
        age_ticks(axis, ages_of(curves))
    legend(axes[1], feature)
    return figure


def ageing(curves: pd.DataFrame, topic: str | None = None, unit: str = "day") -> Picture:
    """The learned curves, dotted where training had few rows, and those rows."""
    feature = topic_feature(curves, topic)
    topics = commonest(curves, feature, _TOPICS)
    figure, (left, right) = panels(2, 3.6)
    for name, curve in topics.items():
        (drawn,) = left.plot(curve["interval"], curve["score"], ":", lw=1)
        left.plot(curve["interval"], curve["score"].where(curve["rows"] >= _ENOUGH_ROWS), c=drawn.get_color(), lw=1.8)
        right.plot(curve["interval"], curve["rows"], c=drawn.get_color(), lw=1.2, label=f" {name}")
    label(left, "Learned ageing: mean score, had the age been this", f"age in {unit}s")
    label(right, "Support: training rows", f"age in {unit}s")
    for axis in left, right:
        age_ticks(axis, ages_of(curves))
    legend(right, feature)
    return figure


def by_slice(intervals: Slices, cold: Slices, metric: str, ages: Sequence[str], unit: str) -> Picture:
    """The paper's figures 4 and 5: a metric by release interval, and for cold and warm items."""
    figure, (left, right) = panels(2)
    for n, (name, slices) in enumerate(intervals.items()):
        enough = {int(a): found[metric] for a, found in slices.items() if found["rows"] >= _ENOUGH_ROWS}
        lines(
            left,
            {name: (list(enough), list(enough.values()))},
            f"{metric} by release interval",
            f"age in {unit}s",
            marker=".",
        )
        heights = np.array([cold[name].get(kind, {}).get(metric) for kind in ("warm", "cold")], float)
        width = 0.8 / len(intervals)
        bars = right.bar(np.arange(2) - 0.4 + width * (n + 0.5), heights, width, label=name)
        right.bar_label(bars, fmt="%.3f", fontsize=7)
    age_ticks(left, ages)
    right.set_xticks([0, 1], ["warm items", "cold items"])
    right.set_xlim(-0.5, 1.5)
    label(right, f"{metric} by whether training saw the item")
    legend(right)
    return figure


def age_mix(mix: Mapping[str, Sequence[float]], ages: Sequence[str], unit: str, k: int) -> Picture:
    """How the adjustment moved the ages in users' top K."""
    figure, (left, right) = panels(2)
    x = np.arange(len(ages))
    lines(right, {name: (x, shares) for name, shares in mix.items()}, f"Share of the top {k} places", f"age in {unit}s")
    left.bar(x, np.subtract(mix["score"], mix["matching"]), color="tab:gray")
    label(left, "Change in share, from matching to score", f"age in {unit}s")
    for axis in left, right:
        age_ticks(axis, ages)
    legend(right)
    return figure


def training(history: Sequence[Mapping[str, Any]], best_epoch: int) -> Picture:
    frame = pd.DataFrame(history)
    figure, (left, right) = panels(2, 2.8)
    for axis, names, title in (
        (left, ["validation_gauc"], "Validation GAUC"),
        (right, ["loss", "validation_log_loss"], "Loss"),
    ):
        series = {name.replace("_", " "): (frame["epoch"], frame[name]) for name in names if name in frame}
        lines(axis, series, title, "epoch", marker=".")
        axis.axvline(best_epoch, c="gray", ls=":", label="kept")
        age_ticks(axis, [str(epoch or "") for epoch in range(len(frame) + 1)])
    legend(right)
    return figure


def score_by_interval(means: Mapping[str, Mapping[str, pd.Series]], ages: Sequence[str], unit: str) -> Picture:
    """The paper's figures 6 and 7. `means` is by class of item, then by scorer, then by interval."""
    figure, axes = panels(len(means))
    for axis, (title, scorers) in zip(axes, means.items(), strict=True):
        lines(axis, {name: (mean.index, mean) for name, mean in scorers.items()}, title, f"age in {unit}s", marker=".")
        age_ticks(axis, ages)
        axis.sharey(axes[0])
    legend(axes[-1])
    return figure


def sweeps(results: pd.DataFrame, metric: str) -> Picture:
    """`results` has a row for each `setting` and `value`, with the metric for `score` and `score_iter`."""
    settings = dict(list(results.groupby("setting", sort=False)))
    figure, axes = panels(len(settings))
    for axis, (setting, rows) in zip(axes, settings.items(), strict=True):
        series = {"Policy 1": (rows["value"], rows["score"]), "Policy 2": (rows["value"], rows["score_iter"])}
        lines(axis, series, f"Validation {metric}", str(setting), marker="o")
    legend(axes[-1])
    return figure
