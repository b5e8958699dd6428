"""Self-contained HTML pages, and the one that every run writes."""

import json
from collections.abc import Mapping, Sequence
from importlib import resources
from typing import Any, NamedTuple

import pandas as pd

from ldri_tf.artifacts.run_folder import RunFolder, Scored
from ldri_tf.config import Config
from ldri_tf.io import files, stored
from ldri_tf.report import tables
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
    files.write_text(run.report_uri, render(title, tables.verdict(summary), sections))
    files.write_text(run.metrics_uri, text)


def data_sections(config: Config, curves: pd.DataFrame) -> list[Section]:
    from ldri_tf.report import figures

    topic, unit = config.evaluation.topic, config.interval.unit
    ageing = "Each curve scores the same training rows at every age. It is dotted where training had under 30 rows."
    bias = "What was shown at each age, and how it was received. Old items that go to their fans look too good here."
    return [
        Section("How items age", ageing, figures.ageing(curves, topic, unit)),
        Section("The bias in the log", bias, figures.exposure_and_feedback(curves, topic, unit)),
    ]


def _run_sections(config: Config, curves: pd.DataFrame, summary: Mapping[str, Any]) -> list[Section]:
    from ldri_tf.report import figures

    sections, k = [], max(config.evaluation.k)
    held_out = [split for split in tables.HELD_OUT if split in summary]
    if held_out:
        names = [name for name in summary[held_out[0]]["score"] if not name.startswith("paper")]
        text = (
            "Each user's held-out rows are ranked. score is Policy 1, score_iter is Policy 2, and matching is the "
            "model before adjustment. gauc_within_context compares only rows with the same categorical context."
        )
        ranked = [name for name in names if "@" in name]
        unranked = [name for name in names if name not in ranked]
        sections.append(Section("Metrics", text, tables=[tables.metric_table(summary, n) for n in (unranked, ranked)]))
    sections += data_sections(config, curves)
    if split := next((split for split in ("test", "validation") if split in summary), None):
        slices, ages, unit = summary[split]["slices"], figures.ages_of(curves), config.interval.unit
        rows = f"On the {split} rows."
        text = f"{rows} In each slice, a user's rows are ranked among themselves."
        figure = figures.by_slice(slices["interval"], slices["cold"], f"ndcg@{k}", ages, unit)
        cold = tables.nested_table("score", slices["cold"]["score"])
        sections.append(Section("By age, and cold start", text, figure, [cold]))
        sections.append(Section(f"The ages in the top {k}", rows, figures.age_mix(slices["top_k_ages"], ages, unit, k)))
    if estimated := [split for split in held_out if summary[split].get("estimators", {}).get("score")]:
        sections.append(_snips_section(estimated[-1], summary[estimated[-1]]))
    data, training = summary["data"], summary["training"]
    sections.append(Section("Training", f"Epoch {training['best_epoch']} was kept.", figures.training(**training)))
    counts = [tables.split_table(data["splits"], config.timezone), tables.count_table(data["counts"])]
    return [*sections, Section("Data", f"Times are in {config.timezone}.", tables=counts)]


def _snips_section(split: str, metrics: Mapping[str, Any]) -> Section:
    estimates = metrics["estimators"]
    shown = [tables.estimator_table(estimates[score], score) for score in ("score", "matching")]
    if metrics.get("whole_catalogue"):
        shown.append(tables.estimator_table(metrics["whole_catalogue"], "score, in the whole catalogue"))
    text = (
        f"On the {split} rows, with 95% intervals. SNIPS weighs each positive by how unlikely it was to be shown. "
        f"Ranks are among logged rows, and that bias stays. {tables.weights_sentence(estimates['score'])}"
    )
    shown.append(tables.nested_table("SNIPS of score, with", estimates["score"]["sensitivity"]))
    return Section("Correcting for exposure", text, tables=shown)
