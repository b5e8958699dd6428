"""`ldri metrics`: every metric of any tool's scored table."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from ldri_tf.config.base import MetricSettings
from ldri_tf.config.reading import Reading
from ldri_tf.errors import InputError
from ldri_tf.evaluation.chunks import user_chunks
from ldri_tf.evaluation.estimators import estimates
from ldri_tf.evaluation.metrics import Scorecard, count_items, count_users
from ldri_tf.evaluation.propensities import Exposure, from_intervals, model_popularity
from ldri_tf.io import cells
from ldri_tf.io.lookup import hash_text
from ldri_tf.io.tables import Block, Fault, Table


class TableSettings(Reading, MetricSettings):
    """Which columns hold what, and what to compute. docs/evaluation.md explains each."""

    user: str = "user"
    item: str = "item"
    label: str = "label"
    score: str = "score"
    request: str | None = None
    propensity: str | None = None
    liked: str | None = None
    interval: str | None = None
    train: Any = None

    @property
    def source(self) -> str:
        if self.propensity:
            return "column"
        by_popularity = self.train is not None or self.gamma is not None
        return ("both" if by_popularity else "interval") if self.interval else "popularity"


def table_metrics(sources: Sequence[Any], settings: TableSettings) -> dict[str, Any]:
    """Metrics keyed by estimator, then by metric."""
    if settings.liked and not settings.propensity:
        raise InputError("Plain IPS needs absolute propensities. Give --propensity as well as --liked.")
    optional = filter(None, [settings.request, settings.propensity, settings.liked, settings.interval])
    table = Table(sources, settings, [settings.user, settings.item, settings.label, settings.score, *optional])
    card = Scorecard("score", settings.k, keep_positives=True)
    items, liked, intervals = [], [], []
    for chunk in user_chunks(_read(block, settings) for block in table.blocks()):
        card.add(chunk)
        if settings.source != "column":
            items.append(count_items(chunk))
        if settings.liked:
            liked.append(pd.Series(chunk["liked"].to_numpy()).groupby(hash_text(chunk["user"])).max())
        if settings.interval:
            intervals.append(np.bincount(chunk["release_interval"].drop_null().to_numpy(), minlength=1001))
    if card.is_empty or card.positives.empty:
        raise InputError(f"{table.name} has no row with a positive label, so nothing can be ranked. Check --label.")
    exposure = Exposure()
    if items:
        totals = pd.concat(items).groupby(level=0).sum()
        popularity = totals["positives"] if settings.train is None else _training_popularity(settings)
        exposure = model_popularity(popularity, totals["rows"], settings.gamma)
    if intervals:  # The table does not say which items were live, so each age is taken to have as many.
        rows = np.sum(intervals, axis=0)
        exposure.by_interval = from_intervals(rows, np.where(rows > 0, 1.0, 0.0))
    totals_liked = pd.concat(liked).loc[lambda counts: counts > 0] if liked else None
    result = estimates(card.positives, settings.k, exposure, settings.source, settings.clip, totals_liked)
    plain = card.result()
    pooled = {name: plain.pop(name) for name in ("auc", "log_loss")}
    if settings.propensity:
        pooled["weighted_gauc"] = plain.pop("weighted_gauc")
    return {**result, "aoa": result["aoa"] | plain, "pooled": pooled, "counts": count_users(card.requests, settings.k)}


def _read(block: Block, settings: TableSettings) -> pa.Table:
    block.refuse_malformed()
    columns = {name: cells.key_numbers(block, getattr(settings, name)) for name in ("user", "item")}
    label, fault = cells.flags(block, settings.label)
    block.refuse(fault._replace(remedy="Use 1/0 or true/false"))
    score = cells.numbers(block, settings.score)[0]
    block.refuse_rows(Fault(np.isnan(score), settings.score, "is not a number", "Every row needs a score"))
    columns |= {"label": label, "score": score}
    if settings.request:
        columns["request"] = cells.key_numbers(block, settings.request)
    if settings.propensity:
        columns["propensity"] = cells.propensities(block, settings.propensity)
        columns["weight"] = 1 / columns["propensity"]
    if settings.liked:
        columns["liked"] = cells.numbers(block, settings.liked)[0]
        too_few = ~(columns["liked"] >= label)
        block.refuse_rows(Fault(too_few, settings.liked, "is not a count of liked items", "Fill it in"))
    if settings.interval:
        interval, fault = cells.numbers(block, settings.interval)
        unusable = fault.rows | (interval < 0) | (interval > 1000)
        block.refuse(Fault(unusable, settings.interval, "is not an interval", "Number them from 0, up to 1,000"))
        columns["release_interval"] = pa.array(np.nan_to_num(interval).astype(np.int32), mask=np.isnan(interval))
    return pa.table(columns)


def _training_popularity(settings: TableSettings) -> pd.Series:
    def counted() -> Iterator[pd.Series]:
        for block in Table([settings.train], settings, [settings.item], [settings.label]).blocks():
            block.refuse_malformed()
            items = cells.key_numbers(block, settings.item)
            if settings.label in block:
                label, fault = cells.flags(block, settings.label)
                block.refuse(fault)
                items = pc.filter(items, label)
            yield pd.Series(hash_text(items)).value_counts()

    return pd.concat([pd.Series([], pd.Index([], np.uint64), int), *counted()]).groupby(level=0).sum()
