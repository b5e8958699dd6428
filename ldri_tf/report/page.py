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
    title = "tccm" if summary["method"] == "tccm" else f"{summary['method']} on {summary['backbone']}"
    files.write_text(run.report_uri, render(title, tables.verdict(summary), sections))
    files.write_text(run.metrics_uri, text)


def data_sections(config: Config, curves: pd.DataFrame) -> list[Section]:
    from ldri_tf.report import figures

    topic, unit = config.evaluation.topic, config.interval.unit
    return [
        Section(
            "How items age",
            "Each curve scores the same training rows at every age. It is dotted where training had under 30 rows.",
            figures.ageing(curves, topic, unit),
        ),
        Section(
            "The bias in the log",
            "What was shown at each age, and how it was received. Old items that go to their fans look too good here.",
            figures.exposure_and_feedback(curves, topic, unit),
        ),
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
        both = [
            tables.metric_table(summary, [name for name in names if name not in ranked]),
            tables.metric_table(summary, ranked),
        ]
        sections.append(Section("Metrics", text, tables=both))
    sections += data_sections(config, curves)
    for split in [split for split in ("test", "validation") if split in summary][:1]:
        slices, ages, unit = summary[split]["slices"], figures.ages_of(curves), config.interval.unit
        sections += [
            Section(
                "By age, and cold start",
                f"On the {split} rows. In each slice, a user's rows are ranked among themselves.",
                figures.by_slice(slices["interval"], slices["cold"], f"ndcg@{k}", ages, unit),
                [tables.nested_table("score", slices["cold"]["score"])],
            ),
            Section(
                f"The ages in the top {k}",
                f"On the {split} rows.",
                figures.age_mix(slices["top_k_ages"], ages, unit, k),
            ),
        ]
    sections += [
        _snips_section(split, summary[split]) for split in held_out if summary[split].get("estimators", {}).get("score")
    ][-1:]
    data, training = summary["data"], summary["training"]
    return [
        *sections,
        Section("Training", f"Epoch {training['best_epoch']} was kept.", figures.training(**training)),
        Section(
            "Data",
            f"Times are in {config.timezone}.",
            None,
            [tables.split_table(data["splits"], config.timezone), tables.count_table(data["counts"])],
        ),
    ]


def _snips_section(split: str, metrics: Mapping[str, Any]) -> Section:
    found = metrics["estimators"]
    shown = [tables.estimator_table(found[score], score) for score in ("score", "matching")]
    if metrics.get("whole_catalogue"):
        shown.append(tables.estimator_table(metrics["whole_catalogue"], "score, in the whole catalogue"))
    text = (
        f"On the {split} rows, with 95% intervals. SNIPS weighs each positive by how unlikely it was to be shown. "
        f"Ranks are among logged rows, and that bias stays. {tables.weights_sentence(found['score'])}"
    )
    return Section(
        "Correcting for exposure",
        text,
        None,
        [*shown, tables.nested_table("SNIPS of score, with", found["score"]["sensitivity"])],
    )
