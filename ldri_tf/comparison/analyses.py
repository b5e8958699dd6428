"""The paper's figures for a comparison, on its first backbone."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from scipy.special import logit

from ldri_tf.artifacts.run_folder import Scored
from ldri_tf.comparison.grid import Comparison, Entry
from ldri_tf.config.model import METHODS
from ldri_tf.evaluation.chunks import user_chunks
from ldri_tf.evaluation.curves import ALL, decline, topic_feature
from ldri_tf.evaluation.metrics import average, per_request
from ldri_tf.features.kinds import tokens_of
from ldri_tf.features.schema import ITEM
from ldri_tf.io import cells, stored
from ldri_tf.io.lookup import Lookup
from ldri_tf.models.fusion import fuse, unfuse
from ldri_tf.report import figures
from ldri_tf.report.page import Section, data_sections

_FUSION_WEIGHTS = np.linspace(0.1, 1, 10).round(1)


def analyses(comparison: Comparison) -> Iterator[Section]:
    config, first = comparison.config, comparison.entries[0].backbone
    entries = [entry for entry in comparison.entries if entry.runs and entry.backbone in (first, None)]
    ldri = [entry for entry in entries if METHODS[entry.method].compares_policies]
    curves = stored.load((ldri or entries)[-1].runs[0].scored.curves_uri).to_pandas()
    ages, unit, metric = figures.ages_of(curves), config.interval.unit, f"ndcg@{max(config.evaluation.k)}"
    yield from data_sections(config, curves)
    slices = [{entry.name: _over_seeds(entry, kind, metric) for entry in entries} for kind in ("interval", "cold")]
    text = "The paper's figures 4 and 5, on the test rows. In each slice, a request's rows are ranked among themselves."
    yield Section("By age, and cold start", text, figures.by_slice(slices[0], slices[1], metric, ages, unit))
    feature = topic_feature(curves, config.evaluation.topic)
    if ldri and feature != ALL:
        means = {
            title: {entry.name: _mean_scores(entry.runs[0].scored, items) for entry in (entries[0], *ldri)}
            for title, items in _item_classes(comparison, curves, feature).items()
        }
        text = (
            f"The paper's figures 6 and 7: the mean score of test rows. Sensitive items are those in the third of the "
            f"common values of {feature} whose curves fall most, and insensitive ones in the third that fall least."
        )
        yield Section("Score by age", text, figures.score_by_interval(means, ages, unit))
    if comparison.sweeps:
        text = "The paper's LDRI with one setting changed: alpha, N and beta. One seed, on the validation rows."
        yield Section("Sweeps", text, figures.sweeps(pd.DataFrame(_sweep_rows(comparison, metric)), metric))


def _over_seeds(entry: Entry, kind: str, metric: str) -> dict[Any, Any]:
    frames = [pd.DataFrame(scored.metrics["test"]["slices"][kind]["score"]).T for _, scored in entry.runs]
    stacked = pd.concat(frames).reindex(columns=["rows", metric]).astype(float)
    return stacked.groupby(level=0, sort=False).mean().to_dict("index")


def _item_classes(comparison: Comparison, curves: pd.DataFrame, feature: str) -> dict[str, Lookup]:
    store = comparison.prepared.features
    field = next(field for field in store.schema.of_side("item") if field.column == feature)
    topics = decline(curves).loc[feature].nlargest(12, "rows").sort_values("decline").index.tolist()
    third = max(1, len(topics) // 3)
    catalogue = stored.load(store.catalogue_uri("item"), [ITEM, field.name])
    lists = tokens_of(field, stored.one_array(catalogue[field.name]))
    values, owner = lists.flatten(), pc.list_parent_indices(lists).to_numpy()
    classes = {"Recency-sensitive items": topics[-third:], "Recency-insensitive items": topics[:third]}
    return {
        title: Lookup(catalogue[ITEM].take(np.unique(owner[cells.mask(pc.is_in(values, pa.array(chosen)))])))
        for title, chosen in classes.items()
    }


def _mean_scores(scored: Scored, items: Lookup) -> pd.Series:
    batches = stored.batches(scored.table_uri("test"), ["item", "release_interval", "score"])
    frames = (batch.filter(items.find(batch["item"]) >= 0).drop_columns("item").to_pandas() for batch in batches)
    totals = pd.concat(frame.groupby("release_interval")["score"].agg(["sum", "count"]) for frame in frames)
    totals = totals.groupby(level=0).sum().query("count >= 30")
    return totals["sum"] / totals["count"]


def _sweep_rows(comparison: Comparison, metric: str) -> Iterator[dict[str, Any]]:
    for (setting, value), scored in comparison.sweeps.items():
        means = {score: scored.metrics["validation"][score][metric] for score in ("score", "score_iter")}
        yield {"setting": setting, "value": value} | means
    # Beta plays no part in the loss, so its sweep mixes the outputs of one model again.
    settings, k = comparison.model, max(comparison.config.evaluation.k)
    uri = comparison.sweeps["window", settings["window"]].table_uri("validation")
    users: dict[tuple[float, str], list[pd.DataFrame]] = {}
    for chunk in user_chunks(stored.batches(uri, ["user", "request", "label", "matching", "recency", "score_iter"])):
        matching, recency, averaged = (chunk[name].to_numpy() for name in ("matching", "recency", "score_iter"))
        fused = logit(averaged) if settings["policy_2"] == "printed" else averaged
        expected = unfuse(fused, matching, settings["fusion_weight"])
        for beta in _FUSION_WEIGHTS:
            for score, other in ("score", recency), ("score_iter", expected):
                mixed = chunk.append_column("mixed", pa.array(fuse(matching, other, beta)))
                users.setdefault((beta, score), []).append(per_request(mixed, "mixed", [k]))
    for beta in _FUSION_WEIGHTS:
        means = {score: average(pd.concat(users[beta, score]))[metric] for score in ("score", "score_iter")}
        yield {"setting": "fusion_weight", "value": beta} | means
