"""A comparison's files: the table as Markdown, CSV and HTML, and the figures."""

import re

import pandas as pd
import pyarrow as pa

from ldri_tf.comparison.analyses import analyses
from ldri_tf.comparison.grid import Comparison
from ldri_tf.comparison.table import as_markdown, as_text, build_table
from ldri_tf.io import files
from ldri_tf.io.writing import escape_formulas, write_table
from ldri_tf.report.drawing import as_svg
from ldri_tf.report.page import Section, render


def write_results(comparison: Comparison, paper_ndcg: bool, published: pd.DataFrame | None) -> pd.DataFrame:
    root, ndcg = comparison.folder.root, "paper_ndcg" if paper_ndcg else "ndcg"
    ks = comparison.config.evaluation.k
    metrics = [
        "gauc",
        *([] if paper_ndcg else ["mrr"]),
        *(f"{name}@{k}" for name in ("recall", "map", ndcg, "hr") for k in ks),
    ]
    table = build_table(comparison, metrics)
    lead = (
        f"Means over {len(comparison.entries[0].runs)} seed(s), with half of the 95% interval over users. ↑ and ↓ "
        "mark a paired per-user difference from the backbone with p < 0.05. -iter is Policy 2. Time is inference, "
        f"relative to {comparison.time_reference.name}; one pass computes both policies."
    )
    problems = {entry.method: entry.problem for entry in comparison.entries if entry.problem}
    notes = " ".join(f"{method} was not fitted: {problem}" for method, problem in problems.items())
    sections, markdown = [], [lead]
    for split, rows in table.groupby("split", sort=False):
        title = f"{str(split).replace('_', '-').capitalize()} rows"
        text = as_text(rows, metrics, published if split == "test" else None)
        sections.append(Section(title, notes, tables=[text]))
        markdown.append(f"## {title}\n\n{as_markdown(text)}".strip())
    pictures = list(analyses(comparison))
    for section in pictures:
        with files.replacing(f"{root}/figures/{re.sub('[^a-z]+', '-', section.title.lower())}.svg") as stream:
            stream.write(as_svg(section.figure))
    write_table(f"{root}/table.csv", [escape_formulas(pa.Table.from_pandas(table))])
    files.write_text(f"{root}/table.md", "\n\n".join([*markdown, notes]).strip() + "\n")
    files.write_text(f"{root}/table.html", render("Methods compared", lead, sections + pictures))
    return table
