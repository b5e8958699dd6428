"""The audio probe's results as tables and as a page."""

from collections.abc import Sequence

from ldri_tf.evaluation.results import ProbeResults, TimeSlot
from ldri_tf.report.tables import Rows, nested_table

LEAD = "Test accuracy with its 95% interval (low, high), and the cross-validated accuracy on the training clips."


def course_table(name: str, slots: Sequence[TimeSlot]) -> Rows:
    rows = {}
    for slot in slots:
        means = {group: values["mean"] for group, values in slot["groups"].items()}
        rows[f"{slot['seconds']:.0f} s"] = means | {"p": slot["p"]}
    return nested_table(name, rows)


def probe_page(results: ProbeResults) -> str:
    from ldri_tf.report.drawing import label, legend, panels
    from ldri_tf.report.page import Section, render

    sections = [Section(name, "", None, [nested_table("", rows)]) for name, rows in results["labels"].items()]
    for name, slots in results["courses"].items():
        figure, (axis,) = panels()
        for group in slots[0]["groups"] if slots else ():
            means, errors = ([slot["groups"][group][key] for slot in slots] for key in ("mean", "standard_error"))
            axis.errorbar([slot["seconds"] for slot in slots], means, errors, capsize=2, marker=".", label=f" {group}")
        label(axis, f"Predicted chance of {name}", "seconds")
        legend(axis)
        sections.append(Section(f"Over time: {name}", "Means with standard errors.", figure, [course_table("", slots)]))
    return render("Audio features, probed", LEAD, sections)
