"""The figures of a run and of a comparison. `curves` is the table of `Model.curves`."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.ticker import MaxNLocator

from ldri_tf.evaluation.curves import ALL, commonest, topic_feature
from ldri_tf.report.drawing import Picture, age_axes, label, legend, lines, panels

__all__ = ["ageing", "exposure_and_feedback", "training"]

_TOPICS, _ENOUGH_ROWS = 10, 30
SliceMetrics = Mapping[str, Mapping[str, Mapping[str, Any]]]
"""By scorer, then by slice, then by metric."""


def ages_of(curves: pd.DataFrame) -> list[str]:
    return curves.loc[curves["feature"] == ALL, "age"].tolist()


def exposure_and_feedback(curves: pd.DataFrame, topic: str | None = None, unit: str = "day") -> Picture:
    """The paper's figure 1: what the training log showed at each age, and how it was received.

    Args:
        curves: The table of `Model.curves`.
        topic: The item feature whose commonest values each get a line. By default, the one whose curves differ most.
        unit: The run's `interval.unit`, for the axis.

    Returns:
        A matplotlib figure, which shows itself in a notebook.

    Example:
        >>> from ldri_tf.report import figures
        >>> figures.exposure_and_feedback(ldri_tf.load("runs/news").curves(), topic="desk").savefig("bias.png")
    """
    feature = topic_feature(curves, topic)
    figure, axes = panels(2)
    thin, thick = {"lw": 1.1}, {"lw": 2.5, "c": "k"}
    for topics, style in (commonest(curves, feature, 6), thin), (commonest(curves, ALL, 1), thick):
        shown, liked = {}, {}
        for name, curve in topics.items():
            shown[name] = curve["interval"], curve["rows"] / curve["rows"].sum()
            liked[name] = curve["interval"], curve["positives"] / curve["rows"].where(curve["rows"] >= _ENOUGH_ROWS)
        lines(axes[0], shown, "Exposure: share of training rows", **style)
        lines(axes[1], liked, "Feedback: positive rate", **style)
    age_axes(axes, ages_of(curves), unit)
    legend(axes[1], feature)
    return figure


def ageing(curves: pd.DataFrame, topic: str | None = None, unit: str = "day", clicks_only: bool = False) -> Picture:
    """The learned curves, dotted where training had few rows, and those rows.

    Args:
        curves: The table of `Model.curves`.
        topic: The item feature whose commonest values each get a line. By default, the one whose curves differ most.
        unit: The run's `interval.unit`, for the axis.
        clicks_only: Whether the log has clicks alone. Each curve is then drawn as a fraction of its peak.

    Returns:
        A matplotlib figure, which shows itself in a notebook.

    Example:
        >>> from ldri_tf.report import figures
        >>> figures.ageing(ldri_tf.load("runs/news").curves(), topic="desk").savefig("ageing.png")
    """
    feature = topic_feature(curves, topic)
    topics = commonest(curves, feature, _TOPICS)
    figure, (left, right) = panels(2, 3.6)
    for name, curve in topics.items():
        if clicks_only:
            odds = curve[["score", "low", "high"]] / (1 - curve[["score", "low", "high"]])
            curve = curve.assign(**odds / odds["score"].max())
        (drawn,) = left.plot(curve["interval"], curve["score"], ":", lw=1)
        if "low" in curve:
            left.fill_between(curve["interval"], curve["low"], curve["high"], color=drawn.get_color(), alpha=0.12, lw=0)
        left.plot(curve["interval"], curve["score"].where(curve["rows"] >= _ENOUGH_ROWS), c=drawn.get_color(), lw=1.8)
        right.plot(curve["interval"], curve["rows"], c=drawn.get_color(), lw=1.2, label=f" {name}")
    left.set_yscale("log" if clicks_only else "linear")
    label(left, "Clicks per live item, against the peak" if clicks_only else "Mean score, had the age been this")
    label(right, "Support: training rows")
    age_axes([left, right], ages_of(curves), unit)
    legend(right, feature)
    return figure


def by_slice(intervals: SliceMetrics, cold: SliceMetrics, metric: str, ages: Sequence[str], unit: str) -> Picture:
    """The paper's figures 4 and 5: a metric by release interval, and for cold and warm items."""
    figure, (left, right) = panels(2)
    for n, (name, slices) in enumerate(intervals.items()):
        enough = {int(a): metrics[metric] for a, metrics in slices.items() if metrics["rows"] >= _ENOUGH_ROWS}
        lines(left, {name: (list(enough), list(enough.values()))}, f"{metric} by release interval", marker=".")
        heights = np.array([cold[name].get(kind, {}).get(metric) for kind in ("warm", "cold")], float)
        width = 0.8 / len(intervals)
        bars = right.bar(np.arange(2) - 0.4 + width * (n + 0.5), heights, width, label=name)
        right.bar_label(bars, fmt="%.3f", fontsize=7)
    age_axes([left], ages, unit)
    right.set_xticks([0, 1], ["warm: id in vocabulary", "cold: id out of it"])
    right.set_xlim(-0.5, 1.5)
    label(right, f"{metric} for warm and cold items")
    legend(right)
    return figure


def age_mix(mix: Mapping[str, Sequence[float]], ages: Sequence[str], unit: str) -> Picture:
    """How the age term moved the ages in the top places."""
    figure, (left, right) = panels(2)
    x = np.arange(len(ages))
    lines(right, {name: (x, shares) for name, shares in mix.items()}, "Share of the top places")
    left.bar(x, np.subtract(mix["score"], mix["matching"]), color="tab:gray")
    label(left, "Change in share, from matching to score")
    age_axes([left, right], ages, unit)
    legend(right)
    return figure


def calibration(bins: Sequence[Mapping[str, float]]) -> Picture:
    frame = pd.DataFrame(bins)
    enough = frame[frame["rows"] >= min(_ENOUGH_ROWS, frame["rows"].max())]
    figure, (left, right) = panels(2, 2.8)
    margin = 1.96 * np.sqrt(enough["rate"] * (1 - enough["rate"]) / enough["rows"])
    left.errorbar(enough["probability"], enough["rate"], margin, marker=".")
    left.axline((frame["probability"].mean(),) * 2, slope=1, c="gray", ls=":")
    label(left, "Positive rate", "predicted probability")
    lines(right, {"rows": (frame["probability"], frame["rows"])}, "Rows", "predicted probability", marker=".")
    return figure


def training(history: Sequence[Mapping[str, Any]], best_epoch: int) -> Picture:
    """Validation GAUC and the losses by epoch.

    Args:
        history: One record for each epoch, as under `training` in `Model.metrics`.
        best_epoch: The epoch that was kept.

    Returns:
        A matplotlib figure, which shows itself in a notebook.

    Example:
        >>> from ldri_tf.report import figures
        >>> figures.training(**ldri_tf.load("runs/news").metrics["training"]).savefig("training.png")
    """
    frame = pd.DataFrame(history).dropna(axis=1, how="all")
    figure, (left, right) = panels(2, 2.8)
    contents = {"Validation GAUC": ["validation_gauc"], "Loss": ["loss", "validation_log_loss"]}
    for axis, (title, names) in zip((left, right), contents.items(), strict=True):
        series = {name.replace("_", " "): (frame["epoch"], frame[name]) for name in names if name in frame}
        lines(axis, series, title, "epoch", marker=".")
        axis.axvline(best_epoch, c="gray", ls=":", label="kept")
        axis.xaxis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1))
    legend(right)
    return figure


def score_by_interval(means: Mapping[str, Mapping[str, pd.Series]], ages: Sequence[str], unit: str) -> Picture:
    """The paper's figures 6 and 7. `means` is by class of item, then by scorer, then by interval."""
    figure, axes = panels(len(means))
    for axis, (title, scorers) in zip(axes, means.items(), strict=True):
        lines(axis, {name: (mean.index, mean) for name, mean in scorers.items()}, title, marker=".")
        axis.sharey(axes[0])
    age_axes(axes, ages, unit)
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
