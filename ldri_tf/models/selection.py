"""The part of a learned ageing curve that is really the logging policy's.

Old items go to their fans, and the better ones survive. The matching logit of shown rows rises with age by as much
of that as the model can see, and the rest lands in every curve. It shows in the topics that age least, whose curves
rise although nothing gets better by waiting.
"""

from typing import NamedTuple

import numpy as np
from scipy.optimize import isotonic_regression
from scipy.special import expit

_RIDGE = 100
_CLEARLY_BELOW = 1.5
"""In standard errors."""
_LEAST_UNSEEN, _MOST_UNSEEN = 0.5, 4
"""The bounds of the selection that is taken to be unseen, as multiples of what the model sees."""


class Sample(NamedTuple):
    """Training rows with a known interval. `topic` is a number from 0, and `knots` the row's curve."""

    interval: np.ndarray
    topic: np.ndarray
    label: np.ndarray
    weight: np.ndarray
    matching: np.ndarray
    knots: np.ndarray


def selection_bias(rows: Sample, basis: np.ndarray, prior: np.ndarray) -> np.ndarray:
    """By interval, the logit to take out of every curve: the rise in the curves of the topics that rise most.

    Args:
        basis: [knots, intervals]: the centred shapes that a curve is made of.
        prior: P(A).
    """
    design = basis.T[rows.interval]
    root, matching = np.sqrt(rows.weight), rows.matching - np.average(rows.matching, weights=rows.weight)
    seen = rise_of(np.linalg.lstsq(design * root[:, None], matching * root, rcond=None)[0] @ basis, prior)
    offset = np.sum(design * rows.knots, axis=1)
    probability = expit(rows.matching + offset)
    steadiest = _upper_group(*_topic_slopes(rows, seen[rows.interval], offset))[rows.topic]

    # One Newton step gives those topics' common curve, which training has shrunk towards the others'.
    design = np.column_stack([design, np.ones(len(offset))])[steadiest]
    weight = (rows.weight * probability * (1 - probability))[steadiest]
    error = (rows.weight * (rows.label - probability))[steadiest]
    step = np.linalg.solve((design.T * weight) @ design + _RIDGE * np.eye(design.shape[1]), design.T @ error)
    curve = (rows.knots[steadiest].mean(axis=0) + step[:-1]) @ basis
    rise = curve if curve[-1] > curve[0] else rise_of(curve, prior)  # A hump that ends below its start is real.

    multiple = (rise * prior) @ seen / max((seen * prior) @ seen, 1e-12)
    rise = rise + max(0, _LEAST_UNSEEN - multiple) * seen
    return rise * min(1, _MOST_UNSEEN * np.ptp(seen) / max(np.ptp(rise), 1e-9))


def rise_of(curve: np.ndarray, prior: np.ndarray) -> np.ndarray:
    """The nearest curve that never falls, with mean 0."""
    rising = isotonic_regression(curve, weights=prior + 1e-9).x
    return rising - rising @ prior


def _topic_slopes(rows: Sample, shape: np.ndarray, offset: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each topic's slope along a shape, and its inverse variance."""
    probability = expit(rows.matching + offset)
    weight, error = rows.weight * probability * (1 - probability), rows.weight * (rows.label - probability)

    def by_topic(values: np.ndarray) -> np.ndarray:
        return np.bincount(rows.topic, values)

    shape = shape - (by_topic(weight * shape) / np.maximum(by_topic(weight), 1e-9))[rows.topic]
    information = by_topic(weight * shape**2) + 1e-9
    return by_topic(shape * (weight * offset + error)) / information, information


def _upper_group(values: np.ndarray, information: np.ndarray) -> np.ndarray:
    """Which values are not clearly below the weighted mean of those."""
    kept = np.ones(len(values), bool)
    while True:
        level = np.average(values[kept], weights=information[kept])
        below = kept & ((level - values) * np.sqrt(information) > _CLEARLY_BELOW)
        if not below.any():
            return kept
        kept &= ~below
