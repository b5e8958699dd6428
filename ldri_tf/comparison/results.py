"""A comparison's files: the table as Markdown, CSV and HTML, and the figures."""

import re

import pandas as pd
import pyarrow as pa

from ldri_tf.comparison.analyses import analyses
from ldri_tf.comparison.run import Comparison
from ldri_tf.comparison.table import as_markdown, as_text, build_table
from ldri_tf.io import files
from ldri_tf.io.writing import inert, write_table
from ldri_tf.report.drawing import as_svg
from ldri_tf.report.page import Section, render


def write_results(comparison: Comparison, paper_ndcg: bool, published: pd.DataFrame | None) -> pd.DataFrame:
    root, ndcg = comparison.folder.root, "paper_ndcg" if paper_ndcg else "ndcg"
    metrics = [
        "gauc",
        *(f"{name}@{k}" for name in ("recall", "map", ndcg, "hr") for k in comparison.config.evaluation.k),
    ]
    table = build_table(comparison, metrics)
    reference = "nfm" if "nfm" in set(table["ranker"]) else comparison.entries[0].name
    lead = (
        f"Means over {len(comparison.entries[0].runs)} seed(s), with half of the 95% interval over users. ↑ and ↓ "
        "mark a paired per-user difference from the backbone with p < 0.05. -iter is Policy 2. Time is inference, "
        f"relative to {reference}; one pass computes both policies."
    )
    problems = {entry.method: entry.problem for entry in comparison.entries if entry.problem}
    notes = " ".join(f"{method} was not fitted: {problem}" for method, problem in problems.items())
    sections = [
        Section(
            f"{str(split).replace('_', '-').capitalize()} rows",
            notes,
            None,
            [as_text(rows, metrics, published if split == "test" else None)],
        )
        for split, rows in table.groupby("split", sort=False)
    ]
    pictures = list(analyses(comparison))
    for section in pictures:
        with files.replacing(f"{root}/figures/{re.sub('[^a-z]+', '-', section.title.lower())}.svg") as stream:
            stream.write(as_svg(section.figure))
    write_table(f"{root}/table.csv", [inert(pa.Table.from_pandas(table))])
    markdown = [
        lead,
        *(f"## {section.title}\n\n{as_markdown(section.tables[0])}".strip() for section in sections),
        notes,
    ]
    files.write_text(f"{root}/table.md", "\n\n".join(markdown).strip() + "\n")
    files.write_text(f"{root}/table.html", render("Methods compared", lead, sections + pictures))
    return table
