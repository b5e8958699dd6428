"""A trial's analysis in words, in a table and as interaction plots."""

from collections.abc import Mapping
from typing import Any

from ldri_tf.evaluation.results import Outcome, TrialAnalysis
from ldri_tf.report.tables import Rows


def lead(analysis: TrialAnalysis) -> str:
    arms = "; ".join(f"{factor}: {levels[1]} against {levels[0]}" for factor, levels in analysis["levels"].items())
    ratio = analysis["sample_ratio"]
    sizes = f"The cells have {', '.join(map(str, ratio['users']))} users"
    warning = "SAMPLE-RATIO MISMATCH: find its cause before you trust any effect"
    balance = warning if ratio["mismatch"] else "no sample-ratio mismatch"
    skipped = f" Too few values for: {'; '.join(analysis['too_few_values'])}." if analysis["too_few_values"] else ""
    return f"{arms}. {sizes}: {balance} (p = {ratio['p']:.3g}). No p-value is corrected for multiplicity.{skipped}"


def effect_table(name: str, outcome: Outcome) -> Rows:
    rows = [[name, "effect [95%]", "lift [95%]", "p"]]
    for factor, effect in outcome["effects"].items():
        size, lift = "{:+.4g} [{:+.4g}, {:+.4g}]".format(effect["effect"], *effect["interval"]), "-"
        if bounds := effect.get("lift_interval"):
            lift = "{:+.1%} [{:+.1%}, {:+.1%}]".format(effect["lift"] or 0.0, *bounds)
        rows.append([factor, size, lift, f"{effect['p']:.3f}"])
    return rows


def interaction_plot(name: str, outcome: Outcome, levels: Mapping[str, list[str]]) -> Any:
    """Cell means with 95% intervals. Lines that are not parallel show an interaction.

    Args:
        name: The title.
        outcome: One of the `outcomes` of `intent.analyze`.
        levels: Its `levels`.

    Returns:
        A matplotlib figure, which shows itself in a notebook.

    Example:
        >>> from ldri_tf import intent, report
        >>> analysis = intent.analyze(intent.assign("people.csv").assign(minutes=range(24)), outcomes=["minutes"])
        >>> report.interaction_plot("minutes", analysis["outcomes"]["minutes"], analysis["levels"]).savefig("trial.png")
    """
    from ldri_tf.report.drawing import label, legend, panels

    first, *second = levels
    figure, (axis,) = panels(1, 2.8)
    for n, level in enumerate(levels[second[0]] if second else [""]):
        cells = outcome["cells"][2 * n : 2 * n + 2]
        spans = [[abs(cell["interval"][side] - cell["mean"]) for cell in cells] for side in (0, 1)]
        means, shift = [cell["mean"] for cell in cells], 0.03 * n
        axis.errorbar([shift, 1 + shift], means, spans, marker="o", capsize=3, label=f" {level}")
    axis.set_xticks([0, 1], levels[first], parse_math=False)
    axis.set_xlim(-0.3, 1.3)
    label(axis, name, first)
    if second:
        legend(axis, second[0])
    return figure


def trial_page(analysis: TrialAnalysis) -> str:
    from ldri_tf.report.page import Section, render

    sections = [
        Section(name, "", interaction_plot(name, outcome, analysis["levels"]), [effect_table("", outcome)])
        for name, outcome in analysis["outcomes"].items()
    ]
    return render("The trial's effects", lead(analysis), sections)
