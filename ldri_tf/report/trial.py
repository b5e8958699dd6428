"""A trial's analysis in words, in a table and as interaction plots."""

from collections.abc import Mapping
from typing import Any

from ldri_tf.report.tables import Rows


def lead(found: Mapping[str, Any]) -> str:
    arms = "; ".join(f"{factor}: {levels[1]} against {levels[0]}" for factor, levels in found["levels"].items())
    ratio = found["sample_ratio"]
    sizes = f"The cells have {', '.join(map(str, ratio['users']))} users"
    balance = (
        "SAMPLE-RATIO MISMATCH: find its cause before you trust any effect"
        if ratio["mismatch"]
        else "no sample-ratio mismatch"
    )
    skipped = f" Too few values for: {'; '.join(found['too_few_values'])}." if found["too_few_values"] else ""
    return f"{arms}. {sizes}: {balance} (p = {ratio['p']:.3g}). No p-value is corrected for multiplicity.{skipped}"


def effect_table(name: str, outcome: Mapping[str, Any]) -> Rows:
    rows = [[name, "effect [95%]", "lift [95%]", "p"]]
    for factor, found in outcome["effects"].items():
        effect = "{:+.4g} [{:+.4g}, {:+.4g}]".format(found["effect"], *found["interval"])
        lift = (
            "-"
            if found.get("lift") is None
            else "{:+.1%} [{:+.1%}, {:+.1%}]".format(found["lift"], *found["lift_interval"])
        )
        rows.append([factor, effect, lift, f"{found['p']:.3f}"])
    return rows


def interaction_plot(name: str, outcome: Mapping[str, Any], levels: Mapping[str, list[str]]) -> Any:
    """Cell means with 95% intervals. Lines that are not parallel show an interaction."""
    from ldri_tf.report.drawing import label, legend, panels

    first, *second = levels
    figure, (axis,) = panels(1, 2.8)
    for n, level in enumerate(levels[second[0]] if second else [""]):
        cells = outcome["cells"][2 * n : 2 * n + 2]
        spans = [[abs(cell["interval"][side] - cell["mean"]) for cell in cells] for side in (0, 1)]
        axis.errorbar(
            [0.03 * n, 1 + 0.03 * n], [cell["mean"] for cell in cells], spans, marker="o", capsize=3, label=f" {level}"
        )
    axis.set_xticks([0, 1], levels[first], parse_math=False)
    axis.set_xlim(-0.3, 1.3)
    label(axis, name, first)
    if second:
        legend(axis, second[0])
    return figure


def trial_page(found: Mapping[str, Any]) -> str:
    from ldri_tf.report.page import Section, render

    sections = [
        Section(name, "", interaction_plot(name, outcome, found["levels"]), [effect_table("", outcome)])
        for name, outcome in found["outcomes"].items()
    ]
    return render("The trial's effects", lead(found), sections)
