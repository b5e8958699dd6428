"""Self-contained HTML pages, and the one that every run writes."""

import json
from collections.abc import Mapping, Sequence
from importlib import resources
from typing import Any, NamedTuple

import pandas as pd

from ldri_tf.artifacts.run_folder import RunFolder, Scored
from ldri_tf.config import Config
from ldri_tf.evaluation.curves import ALL, commonest, topic_feature
from ldri_tf.io import files, stored
from ldri_tf.report import tables
from ldri_tf.report.findings import verdict
from ldri_tf.report.tables import Rows


class Section(NamedTuple):
    title: str
    text: str
    figure: Any = None
    tables: Sequence[Rows] = ()


def render(title: str, lead: str, sections: Sequence[Section]) -> str:
    import jinja2

    from ldri_tf.report.drawing import as_data_uri

    template = jinja2.Template(resources.files("ldri_tf.report").joinpath("page.html").read_text(), autoescape=True)
    return template.render(title=title, lead=lead, sections=sections, as_data_uri=as_data_uri)


def write_run_report(run: RunFolder, config: Config, scored: Scored, summary: Mapping[str, Any]) -> None:
    """Write report.html and then metrics.json, unless both are current."""
    text = json.dumps(summary, indent=2, allow_nan=False) + "\n"
    uris = run.report_uri, run.metrics_uri
    if all(map(files.is_file, uris)) and files.read_bytes(run.metrics_uri) == text.encode():
        return
    sections = _run_sections(config, stored.load(scored.curves_uri).to_pandas(), summary)
    title = " on ".join(name for name in (config.model.method, config.model.used().get("backbone")) if name)
    files.write_text(run.report_uri, render(title, verdict(summary), sections))
    files.write_text(run.metrics_uri, text)


def data_sections(config: Config, curves: pd.DataFrame) -> list[Section]:
    from ldri_tf.report import figures

    topic, unit, clicks_only = config.evaluation.topic, config.interval.unit, config.interactions.positives_only
    ageing = (
        "Each curve scores the same training rows at every age, and its band is a 95% interval from the number of "
        "rows alone. It is dotted where training had under 30 rows. A half-life is the age by which "
        + ("the clicks per live item have" if clicks_only else "the chance of a positive has")
        + " fallen to half of the peak."
    )
    sections = [
        Section(
            "How items age",
            ageing,
            figures.ageing(curves, topic, unit, clicks_only),
            [_half_lives(curves, topic, unit)],
        )
    ]
    if not clicks_only:
        bias = "What was shown at each age, and how it was received. Old items that go to their fans look too good."
        sections.append(Section("The bias in the log", bias, figures.exposure_and_feedback(curves, topic, unit)))
    return sections


def _half_lives(curves: pd.DataFrame, topic: str | None, unit: str) -> Rows:
    feature = topic_feature(curves, topic)
    rows = [[feature, "half-life", "positives"]]
    for name, curve in (commonest(curves, ALL, 1) | commonest(curves, feature, 10)).items():
        life = curve["half_life"].iloc[0]
        words = "not reached" if pd.isna(life) else f"{life:.1f} {unit}s"
        rows.append([name or "(empty)", words, tables.cell(int(curve["positives"].sum()))])
    return rows


def _run_sections(config: Config, curves: pd.DataFrame, summary: Mapping[str, Any]) -> list[Section]:
    from ldri_tf.report import figures

    ageing, *bias = data_sections(config, curves)
    sections, k = [ageing], max(config.evaluation.k)
    held_out = [split for split in tables.HELD_OUT if split in summary]
    if held_out:
        sections.append(_metrics_section(summary, held_out[0]))
    if split := next((split for split in ("test", "validation") if split in summary), None):
        slices, ages, unit = summary[split]["slices"], figures.ages_of(curves), config.interval.unit
        rows = f"On the {split} rows."
        text = f"{rows} The top places are the best fifth of each request, and at most {k}."
        sections.append(Section("The ages in the top places", text, figures.age_mix(slices["top_k_ages"], ages, unit)))
        if "calibration" in summary[split]:
            text = f"{rows} On the diagonal, a score is the chance of a positive."
            sections.append(Section("Calibration", text, figures.calibration(summary[split]["calibration"])))
        text = f"{rows} In each slice, a request's rows are ranked among themselves."
        figure = figures.by_slice(slices["interval"], slices["cold"], f"ndcg@{k}", ages, unit)
        cold = tables.nested_table("score", slices["cold"]["score"])
        sections.append(Section("By age, and cold start", text, figure, [cold]))
    data, training = summary["data"], summary["training"]
    sections += [*bias, Section("Training", f"Epoch {training['best_epoch']} was kept.", figures.training(**training))]
    if estimated := [split for split in held_out if summary[split].get("estimators", {}).get("score")]:
        sections.append(_snips_section(estimated[-1], summary[estimated[-1]]))
    counts = [tables.split_table(data["splits"], config.timezone), tables.count_table(data["counts"])]
    return [*sections, Section("Data", f"Times are in {config.timezone}.", tables=counts)]


def _metrics_section(summary: Mapping[str, Any], split: str) -> Section:
    names = [name for name in summary[split]["score"] if not name.startswith("paper")]
    ranked = [name for name in names if "@" in name]
    unranked = [name for name in names if name not in ranked]
    text = (
        "The rows of each request are ranked. score is Policy 1, score_iter is Policy 2, and matching is the model "
        "without its age term. Activity is as fresh as activity.refresh says, except in never_refreshed, where it "
        "stops at the split's start. weighted_gauc corrects for how rarely each age was shown."
    )
    return Section("Against simple rules", text, tables=[tables.metric_table(summary, n) for n in (unranked, ranked)])


def _snips_section(split: str, metrics: Mapping[str, Any]) -> Section:
    estimates = metrics["estimators"]
    shown = [tables.estimator_table(estimates[score], score) for score in ("score", "matching")]
    if metrics.get("whole_catalogue"):
        shown.append(tables.estimator_table(metrics["whole_catalogue"], "score, in the whole catalogue"))
    text = (
        f"On the {split} rows, with 95% intervals. SNIPS weighs each positive by how unlikely it was to be shown. "
        f"It leaves the negatives as they were logged, so compare rankers by weighted_gauc. "
        f"{tables.weights_sentence(estimates['score'])}"
    )
    shown.append(tables.nested_table("SNIPS of score, with", estimates["score"]["sensitivity"]))
    return Section("AOA and SNIPS", text, tables=shown)
