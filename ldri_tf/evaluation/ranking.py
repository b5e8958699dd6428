"""Each request's rows in order of score, and the metrics of those lists.

Tied rows count as the average over all their orders. So a constant scorer gets exactly the value of a
random ranking, and the order of the input never matters.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import gammaln


class Ties(NamedTuple):
    """Where rows stand in their requests' lists. A tie is a run of rows with one score, and may be a single row."""

    rows_above: np.ndarray
    tie_size: np.ndarray
    positives_above: np.ndarray
    positives_in_tie: np.ndarray


class Ranking:
    """Rows sorted by request, then by falling score.

    Args:
        request: Codes from 0, with none skipped.
    """

    def __init__(self, request: np.ndarray, label: np.ndarray, score: np.ndarray) -> None:
        key = request.astype(np.int64) << 32 | _falling_rank(score)
        self.order = np.argsort(key)
        key = key[self.order]
        starts_tie = np.append(True, key[1:] != key[:-1])
        if score.dtype != np.float32:  # The key holds a float32. Put the few rows that it cannot tell apart in order.
            close = np.flatnonzero(~starts_tie | ~np.append(starts_tie[1:], True))
            self.order[close] = self.order[close][np.lexsort([-score[self.order[close]], key[close]])]
            starts_tie[close[1:]] |= score[self.order[close[1:]]] != score[self.order[close[:-1]]]
        self.request, self.label = request[self.order], label[self.order].astype(bool)
        self.rows = np.bincount(request)
        self.positives = np.bincount(self.request[self.label], minlength=len(self.rows))
        self.start = np.cumsum(self.rows) - self.rows
        self._tie = np.cumsum(starts_tie, dtype=np.int32) - 1
        self._tie_edges = np.append(np.flatnonzero(starts_tie), len(key))
        self._positives_before = np.append(np.int32(0), np.cumsum(self.label, dtype=np.int32))

    def ties(self, rows: np.ndarray) -> Ties:
        """The ties of these positions in the sorted order."""
        tie, top = self._tie[rows], self.start[self.request[rows]]
        start, end = self._tie_edges[tie], self._tie_edges[tie + 1]
        before = self._positives_before
        return Ties(start - top, end - start, before[start] - before[top], before[end] - before[start])

    def total(self, rows: np.ndarray, values: np.ndarray) -> np.ndarray:
        """Values of sorted rows, summed by request."""
        return np.bincount(self.request[rows], values, len(self.rows))

    def auc(self) -> np.ndarray:
        """Each request's AUC; NaN without both labels."""
        rows = np.flatnonzero(self.label)
        above, size, positives_above, tied_positives = self.ties(rows)
        beaten_by = self.total(rows, above - positives_above + (size - tied_positives) / 2)
        return 1 - _ratio(beaten_by, self.positives * (self.rows - self.positives))

    def weighted_auc(self, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each request's AUC, where a pair counts as the product of its rows' weights; and the sum of those."""
        weights, rows = weights[self.order], np.flatnonzero(self.label)
        negatives_before = np.append(0, np.cumsum(weights * ~self.label))
        tie, end = self._tie[rows], (self.start + self.rows)[self.request[rows]]
        middle = (negatives_before[self._tie_edges[tie]] + negatives_before[self._tie_edges[tie + 1]]) / 2
        wins = self.total(rows, weights[rows] * (negatives_before[end] - middle))
        negatives = np.flatnonzero(~self.label)
        pairs = self.total(rows, weights[rows]) * self.total(negatives, weights[negatives])
        return _ratio(wins, pairs), pairs

    def reciprocal_rank(self) -> np.ndarray:
        """Each request's 1 / (the rank of its first positive); NaN without one."""
        rows = np.flatnonzero(self.label)
        first = rows[np.diff(self.request[rows], prepend=-1) > 0]
        above, size, _, tied = self.ties(first)
        places = size - tied + 1
        place = _ranges(places)
        first, above, size, tied = (np.repeat(values, places) for values in (first, above, size, tied))
        chance = np.exp(_log_choose(size - place - 1, tied - 1) - _log_choose(size, tied))
        return np.where(self.positives > 0, self.total(first, chance / (above + place + 1)), np.nan)

    def top_k(self, k: int) -> dict[str, np.ndarray]:
        """Each request's top-K metrics; NaN without a positive.

        MAP divides by all the request's positives. `paper_ndcg` is the form behind the paper's Table 1:
        DCG@K over 1 + the ideal DCG of all the positives.
        """
        lengths = np.minimum(self.rows, min(k, len(self.request)))
        position = _ranges(lengths)
        rows = np.repeat(self.start, lengths) + position
        above, size, positives_above, tied = self.ties(rows)
        in_tie = position - above
        chance = tied / size
        hits_so_far = positives_above + 1 + in_tie * (tied - 1) / np.maximum(size - 1, 1)
        miss = np.maximum(1 - tied / (size - in_tie), 0)
        dcg = self.total(rows, chance / np.log2(position + 2))
        ideal = discount_sums(int(self.positives.max()))
        has_positive = _ratio(self.positives, self.positives)
        return {
            f"recall@{k}": _ratio(self.total(rows, chance), self.positives),
            f"map@{k}": _ratio(self.total(rows, chance * hits_so_far / (position + 1)), self.positives),
            f"ndcg@{k}": _ratio(dcg, ideal[np.minimum(self.positives, lengths)]),
            f"hr@{k}": (1 - np.multiply.reduceat(miss, np.cumsum(lengths) - lengths)) * has_positive,
            f"paper_ndcg@{k}": dcg / (1 + ideal[self.positives]) * has_positive,
        }

    def per_request(self, ks: Sequence[int]) -> pd.DataFrame:
        columns = {"rows": self.rows, "positives": self.positives, "gauc": self.auc(), "mrr": self.reciprocal_rank()}
        for k in ks:
            columns |= self.top_k(k)
        return pd.DataFrame(columns)


def discount_sums(longest: int) -> np.ndarray:
    """[n]: the DCG of n positives at the top."""
    return np.append(0, np.cumsum(1 / np.log2(np.arange(longest) + 2)))


def _ranges(lengths: np.ndarray) -> np.ndarray:
    """0, 1, ... up to each length, one after another."""
    return np.arange(lengths.sum()) - np.repeat(np.cumsum(lengths) - lengths, lengths)


def _log_choose(count: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    return gammaln(count + 1) - gammaln(chosen + 1) - gammaln(count - chosen + 1)


def _falling_rank(score: np.ndarray) -> np.ndarray:
    """Numbers below 2^32 that rise as the score's float32 falls."""
    with np.errstate(over="ignore"):
        bits = (score.astype(np.float32) + np.float32(0)).view(np.uint32)
    return np.where(bits >> 31, bits, (1 << 31) - 1 - bits)


def _ratio(top: np.ndarray, bottom: np.ndarray) -> np.ndarray:
    return np.divide(top, bottom, out=np.full(len(top), np.nan), where=bottom > 0)
