"""TaFR's first two stages (Wang et al., 2023): when each item died, and a Cox model of that."""

import warnings

import numpy as np

OBSERVED = 2
"""T_obs: the first intervals, whose feedback is the Cox model's covariates."""
_EXPOSED_COST, _UNEXPOSED_COST, _THRESHOLD = 0.5, 0.5, -3.0
_FITTED_ITEMS = 20_000


def rate_ranks(shown: np.ndarray, liked: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """[items, ages]: an item's place in (0, 1] by like rate, among those shown at that age; else NaN."""
    ranks = np.full(shown.shape, np.nan, np.float32)
    for age in range(shown.shape[1]):
        rows = np.flatnonzero(shown[:, age])
        order = np.lexsort([rng.random(len(rows)), shown[rows, age], liked[rows, age] / shown[rows, age]])
        ranks[rows[order], age] = np.arange(1, len(rows) + 1) / max(len(rows), 1)
    return ranks


def deactivation(ranks: np.ndarray, last_seen: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each item's duration and whether it died, given the last age at which the log could have shown it."""
    gains = np.where(np.isnan(ranks), -_UNEXPOSED_COST, ranks - _EXPOSED_COST)[:, OBSERVED:]
    dead = _UNEXPOSED_COST + np.cumsum(gains, axis=1) <= _THRESHOLD
    dead &= np.arange(OBSERVED, ranks.shape[1]) <= last_seen[:, None]
    died = dead.any(axis=1)
    return np.where(died, OBSERVED + dead.argmax(axis=1), np.minimum(last_seen, ranks.shape[1] - 1)), died


def fit_cox(covariates: np.ndarray, duration: np.ndarray, died: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The weights of a linear Cox model with a small ridge penalty, from a sample of the items."""
    from statsmodels.duration.hazard_regression import PHReg

    rows = rng.permutation(len(duration))[:_FITTED_ITEMS]
    if not died[rows].any():
        return np.zeros(covariates.shape[1])
    with warnings.catch_warnings(action="ignore"):
        model = PHReg(duration[rows], covariates[rows], status=died[rows], ties="breslow")
        return np.nan_to_num(model.fit_regularized(alpha=0.01, L1_wt=0.0).params)


def baseline_hazard(risk: np.ndarray, duration: np.ndarray, died: np.ndarray, ages: int) -> np.ndarray:
    """Breslow's cumulative hazard H0 at each age, so that S(t | x) = exp(-risk(x) H0(t))."""
    at_risk = np.cumsum(np.bincount(duration, risk, ages)[::-1])[::-1]
    return np.cumsum(np.bincount(duration, died, ages) / np.maximum(at_risk, 1e-12))
