"""Ageing curves on top of another ranker's logit: a logistic mixed model, fitted by Newton steps.

    logit P(y) = slope * z + t(a) + sum over the item's feature values v of t_v(a)

Each curve is a level and a few steps along the age axis. A feature's levels and its steps each have a Gaussian
prior whose variance is fitted too (empirical Bayes), so a feature that says nothing shrinks to nothing.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from ldri_tf.models.recency import knot_matrix

KNOTS = 14
_ROUNDS, _FIRST_VARIANCE, _LEAST_VARIANCE = 40, 0.03, 1e-7
_MOST_VALUES, _LEAST_EFFECT = 1_000, 0.01
_SLOPE_PRECISION = 4.0
"""Towards a slope of 1, which matters only where the base scores hardly vary."""


class Rows(NamedTuple):
    """Training rows. `base` is the other ranker's logit, and `weight` has a mean of about 1."""

    base: np.ndarray
    interval: np.ndarray
    label: np.ndarray
    weight: np.ndarray


class Values(NamedTuple):
    """One feature: each pair of a row and one of its codes, which are below `size`."""

    row: np.ndarray
    code: np.ndarray
    size: int


class Curves(NamedTuple):
    slope: float
    common: np.ndarray
    """[KNOTS]: the coefficients of `curve_basis` for all items."""
    by_value: list[np.ndarray]
    """[size, KNOTS] for each feature."""


def curve_basis(interval_rows: list[int], prior: np.ndarray) -> np.ndarray:
    """[KNOTS, |A| + 1]: a level, and a ramp between each two knots with mean 0 under P(A). An unknown age is last."""
    ramps = np.cumsum(knot_matrix(interval_rows, KNOTS)[::-1], axis=0)[::-1][1:]
    centred = np.pad(ramps - (ramps @ prior)[:, None], [(0, 0), (0, 1)])
    return np.vstack([np.ones(centred.shape[1]), centred])


def fit_curves(rows: Rows, features: Sequence[Values], basis: np.ndarray) -> Curves:
    """By backfitting: each part in turn takes one Newton step, given the others."""
    everything = Values(np.arange(len(rows.base)), np.zeros(len(rows.base), np.int32), 1)
    common, parts = _Part(everything, rows, basis, is_common=True), [_Part(values, rows, basis) for values in features]
    centred, slope, logit = rows.base - rows.base.mean(), 1.0, rows.base.astype(np.float64)
    for _ in range(_ROUNDS):
        logit += common.step(*_derivatives(rows, logit))
        error, curvature = _derivatives(rows, logit)
        step = (error @ centred - _SLOPE_PRECISION * (slope - 1)) / (curvature @ centred**2 + _SLOPE_PRECISION)
        step = np.clip(step, -0.3, 0.3)
        slope, logit = slope + step, logit + step * centred
        for part in parts:
            if part.is_alive:
                logit += part.step(*_derivatives(rows, logit))
    common.coefficients[0, 0] -= (slope - 1) * rows.base.mean()
    return Curves(slope, common.coefficients[0], [part.by_code() for part in parts])


def _derivatives(rows: Rows, logit: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    probability = expit(logit)
    return rows.weight * (rows.label - probability), rows.weight * probability * (1 - probability)


class _Part:
    """The curves of one feature's commonest values."""

    def __init__(self, values: Values, rows: Rows, basis: np.ndarray, is_common: bool = False) -> None:
        counts = np.bincount(values.code, minlength=values.size)
        counts[0] *= is_common  # An unknown value has no curve.
        self.size, self.codes = values.size, np.argsort(-counts, kind="stable")[: min(_MOST_VALUES, (counts > 0).sum())]
        place = np.full(values.size, -1)
        place[self.codes] = np.arange(len(self.codes))
        kept = place[values.code] >= 0
        self.row, self.rows, self.basis = values.row[kept], len(rows.base), basis
        self.cell = place[values.code[kept]] * basis.shape[1] + rows.interval[self.row]
        self.lengths = np.bincount(self.row)[self.row]
        self.coefficients = np.zeros((len(self.codes), KNOTS))
        self.variance, self.is_common = np.full(KNOTS, _FIRST_VARIANCE), is_common
        self.variance[0] = 100 if is_common else _FIRST_VARIANCE
        self._products = np.einsum("ka,la->akl", basis, basis).reshape(basis.shape[1], -1)

    @property
    def is_alive(self) -> bool:
        return len(self.codes) > 0 and self.variance.max() > _LEAST_VARIANCE

    def step(self, error: np.ndarray, curvature: np.ndarray) -> np.ndarray:
        """Returns the change in each row's logit."""

        def information(weights: np.ndarray) -> np.ndarray:
            return (self._by_cell(weights) @ self._products).reshape(-1, KNOTS, KNOTS) + np.diag(1 / self.variance)

        gradient = self._by_cell(error[self.row]) @ self.basis.T - self.coefficients / self.variance
        covariance = np.linalg.inv(information(curvature[self.row]))
        # The values of one list all move at once, so each takes its share of the step.
        shared = (
            np.linalg.inv(information(curvature[self.row] * self.lengths)) if self.lengths.max() > 1 else covariance
        )
        step = np.einsum("vkl,vl->vk", shared, gradient)
        step /= np.maximum(np.abs(step @ self.basis).max(axis=1, keepdims=True), 1)
        self.coefficients += step
        self._fit_variances(np.einsum("vkk->vk", covariance))
        return np.bincount(self.row, (step @ self.basis).ravel()[self.cell], self.rows)

    def _by_cell(self, weights: np.ndarray) -> np.ndarray:
        shape = len(self.codes), self.basis.shape[1]
        return np.bincount(self.cell, weights, shape[0] * shape[1]).reshape(shape)

    def _fit_variances(self, posterior: np.ndarray) -> None:
        """MacKay's update: the coefficients' squares over the number of them that the rows determine."""
        determined = 1 - posterior / self.variance
        for group in [slice(1, None)] if self.is_common else [slice(1), slice(1, None)]:
            variance = np.sum(self.coefficients[:, group] ** 2) / max(determined[:, group].sum(), 1e-9)
            self.variance[group] = np.clip(variance, _LEAST_VARIANCE, 4)

    def by_code(self) -> np.ndarray:
        coefficients = np.zeros((self.size, KNOTS))
        matters = np.abs(self.coefficients @ self.basis).max(axis=1) >= _LEAST_EFFECT
        coefficients[self.codes[matters]] = self.coefficients[matters]
        return coefficients
