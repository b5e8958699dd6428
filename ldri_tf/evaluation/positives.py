"""Where each liked item was ranked: all that the estimators need to know about a scorer."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from ldri_tf.evaluation.ranking import Ranking, discount_sums
from ldri_tf.io.lookup import hash_text

_SCORES_AT_ONCE = 1 << 22


def logged_positives(table: pa.Table, ranking: Ranking) -> pd.DataFrame:
    """One row for each positive, ranked among its request's rows in `table`.

    `user` and `item` are hashes. `above` rows score higher, `tied` the same (itself included), of `candidates`.
    """
    rows = np.flatnonzero(ranking.label)
    ties = ranking.ties(rows)
    ranks = {"above": ties.rows_above, "tied": ties.tie_size, "candidates": ranking.rows[ranking.request[rows]]}
    return describe_positives(table, ranking.order[rows], ranks)


def describe_positives(table: pa.Table, rows: np.ndarray, ranks: dict[str, Any]) -> pd.DataFrame:
    """The given rows of a scored table, with their ranks and what propensities are made from."""
    present = table.column_names
    columns = {name: np.asarray(values, np.int32) for name, values in ranks.items()}
    columns |= {name: hash_text(table[name].take(rows)) for name in ("user", "item") if name in present}
    columns |= {name: table[name].take(rows).to_numpy() for name in ("propensity", "liked") if name in present}
    if "release_interval" in present:
        columns["interval"] = table["release_interval"].take(rows).fill_null(-1).to_numpy().astype(np.int32)
    return pd.DataFrame(columns, copy=False)


def catalogue_ranks(
    score: Callable[[np.ndarray], np.ndarray], user: np.ndarray, item: np.ndarray, items: int
) -> dict[str, np.ndarray]:
    """The ranks of the pairs (user[n], item[n]) among all items, a few users at a time.

    Args:
        score: From distinct users [B] to their scores for every item [B, items]. NaN marks no candidate.
        item: Positions among the items.
    """
    ranks = {name: np.zeros(len(user), np.int32) for name in ("above", "tied", "candidates")}
    order = np.argsort(user, kind="stable")
    distinct, starts = np.unique(user[order], return_index=True)
    pairs, step = np.split(order, starts[1:]), max(1, _SCORES_AT_ONCE // items)
    for start in range(0, len(distinct), step):
        for scores, rows in zip(score(distinct[start : start + step]), pairs[start : start + step], strict=True):
            liked, ordered = scores[item[rows]], np.sort(scores[~np.isnan(scores)])
            lower, upper = (np.searchsorted(ordered, liked, side) for side in ("left", "right"))
            ranks["above"][rows], ranks["tied"][rows] = len(ordered) - upper, upper - lower
            ranks["candidates"][rows] = len(ordered)
    return ranks


def gains(positives: pd.DataFrame, ks: Sequence[int]) -> Iterable[tuple[str, np.ndarray]]:
    """c(Z) for each metric, with Z counted from 1 and averaged over the places of a tie."""
    above, tied = positives["above"].to_numpy(), positives["tied"].to_numpy()
    sums = discount_sums(int((above + tied).max(initial=0)))
    yield "auc", 1 - (above + (tied + 1) / 2) / positives["candidates"].to_numpy()
    yield "dcg", (sums[above + tied] - sums[above]) / tied
    for k in ks:
        first, last = (np.minimum(edge, min(k, len(sums))) for edge in (above, above + tied))
        yield f"dcg@{k}", (sums[last] - sums[first]) / tied
        yield f"recall@{k}", (last - first) / tied
