"""The paper's Table 1 for a comparison: every ranker's metrics, intervals and paired tests."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from ldri_tf.artifacts.run_folder import Scored
from ldri_tf.comparison.grid import Comparison
from ldri_tf.config.model import BASELINE, METHODS
from ldri_tf.evaluation.bootstrap import estimate, paired_difference
from ldri_tf.evaluation.chunks import user_chunks
from ldri_tf.evaluation.metrics import per_request
from ldri_tf.evaluation.rules import RULES
from ldri_tf.io import stored
from ldri_tf.report.tables import Rows, cell


def _per_request(scored: Scored, split: str, score: str | None, ks: Sequence[int]) -> pd.DataFrame:
    """Without a score all rows tie, and metrics average over ties, which is a random ranking."""
    chunks = user_chunks(stored.batches(scored.table_uri(split), ["user", "request", "label", score or "score"]))
    if score is None:
        chunks = (chunk.append_column("tied", [np.zeros(len(chunk))]) for chunk in chunks)
    return pd.concat(per_request(chunk, score or "tied", ks) for chunk in chunks)


def build_table(comparison: Comparison, metrics: Sequence[str]) -> pd.DataFrame:
    """One row for each split and ranker. A request's metric is its mean over the seeds."""
    splits = [split for split in ("test", "random_exposure") if split in comparison.prepared.splits]
    return pd.DataFrame(row for split in splits for row in _rows(comparison, split, metrics))


def _rows(comparison: Comparison, split: str, metrics: Sequence[str]) -> Iterator[dict[str, Any]]:
    ks, entries = comparison.config.evaluation.k, comparison.entries
    for rule in None, *RULES:
        requests = _per_request(entries[0].runs[0].scored, split, rule, ks)
        yield {"split": split, "ranker": rule or "random"} | _metric_columns(requests, None, metrics)
    backbones: dict[str | None, pd.DataFrame] = {}
    for entry in entries:
        if entry.problem:
            yield {"split": split, "ranker": entry.name, "note": entry.problem}
            continue
        relative_time = entry.seconds / comparison.time_reference.seconds
        rankers = {entry.name: "score"}
        if METHODS[entry.method].compares_policies:
            rankers[f"{entry.name}-iter"] = "score_iter"
        for ranker, score in rankers.items():
            seeds = [_per_request(run.scored, split, score, ks) for run in entry.runs]
            requests = pd.DataFrame(np.mean(seeds, axis=0), seeds[0].index, seeds[0].columns)
            columns = _metric_columns(requests, backbones.get(entry.backbone), metrics)
            yield {"split": split, "ranker": ranker, **columns, "time": relative_time, "seeds": len(seeds)}
            if entry.method == BASELINE:
                backbones[entry.backbone] = requests


def _metric_columns(requests: pd.DataFrame, backbone: pd.DataFrame | None, metrics: Sequence[str]) -> dict[str, float]:
    columns: dict[str, float] = {}
    for metric in metrics:
        if mean := estimate(requests, metric):
            columns |= {metric: mean["mean"], f"{metric} low": mean["low"], f"{metric} high": mean["high"]}
        if backbone is not None and (change := paired_difference(requests, backbone, metric)):
            columns |= {f"{metric} change": change["mean"], f"{metric} p": change["p"]}
    return columns


def as_text(table: pd.DataFrame, metrics: Sequence[str], published: pd.DataFrame | None) -> Rows:
    """One split's rows, with each published row under ours."""
    adapted = [name for name, settings in METHODS.items() if settings.adapted]
    rows = [["ranker", *metrics, "time"]]
    for row in table.to_dict("records"):
        if isinstance(row.get("note"), str):
            rows.append([f"{row['ranker']} (not fitted)", *["-"] * (len(metrics) + 1)])
        else:
            name = f"{row['ranker']} (adapted)" if row["ranker"] in adapted else row["ranker"]
            rows.append([name, *(_cell(row, metric) for metric in metrics), _ratio(row["time"])])
        if published is not None and row["ranker"] in published.index:
            theirs = published.loc[row["ranker"]]
            values = [cell(theirs.get(metric)) for metric in metrics]
            rows.append([f"{row['ranker']}, published", *values, _ratio(theirs["time"])])
    return rows


def _ratio(value: float) -> str:
    return "-" if pd.isna(value) else f"{value:.2f}"


def _cell(row: dict[Any, Any], metric: str) -> str:
    if pd.isna(row.get(metric)):
        return "-"
    mark = ""
    if row.get(f"{metric} p", 1) < 0.05:
        mark = " ↑" if row[f"{metric} change"] > 0 else " ↓"
    return f"{row[metric]:.4f} ±{(row[f'{metric} high'] - row[f'{metric} low']) / 2:.3f}{mark}"


def as_markdown(rows: Rows) -> str:
    rule = ["---", *["---:"] * (len(rows[0]) - 1)]
    return "".join(f"| {' | '.join(row)} |\n" for row in [rows[0], rule, *rows[1:]])
