"""Main effects and the interaction of a trial with one or two factors. Every cell weighs the same."""

import numpy as np
import pandas as pd
import statsmodels.api as sm
from scipy import stats

from ldri_tf.evaluation.bootstrap import confidence_interval
from ldri_tf.evaluation.results import Effect, Outcome

_DRAWS = 2000
_RESAMPLED_USERS = 4000
"""With more users than this, means are as good as normal, and formulas replace resampling."""


def effects(arms: pd.DataFrame, outcome: np.ndarray, seed: int = 0) -> Outcome:
    """Cell means, and for each effect its size, 95% interval and p-value; for a main effect its lift too.

    Intervals are from a bootstrap within cells. A main effect's p-value permutes its factor within the levels of
    the other. The interaction's is the F test of a two-way ANOVA.
    """
    rng, factors = np.random.default_rng(seed), list(arms.columns)
    cell = arms.to_numpy() @ (1 << np.arange(len(factors)))
    groups = [outcome[cell == n] for n in range(1 << len(factors))]
    small = len(outcome) <= _RESAMPLED_USERS
    means = np.array([group.mean() for group in groups])
    draws = np.column_stack([_resampled_means(group, rng, small) for group in groups])
    signs = {factor: (np.arange(len(groups)) >> n & 1) * 2 - 1 for n, factor in enumerate(factors)}
    contrasts = {factor: sign / (len(groups) / 2) for factor, sign in signs.items()}
    if len(factors) == 2:
        contrasts["interaction"] = signs[factors[0]] * signs[factors[1]]
    design = sm.add_constant(np.column_stack([np.sign(contrast)[cell] for contrast in contrasts.values()]))
    varies = any(np.ptp(group) for group in groups)
    fitted = sm.OLS(outcome, design).fit(cov_type="nonrobust" if small else "HC1").pvalues[1:] if varies else None
    by_name: dict[str, Effect] = {}
    for n, (name, contrast) in enumerate(contrasts.items()):
        if name in signs and small:
            p_value = _permutation_p(groups, 1 << n, abs(means @ contrast), rng)
        else:
            p_value = float(np.isclose(means @ contrast, 0)) if fitted is None else float(fitted[n])
        interval = confidence_interval(draws @ contrast)
        by_name[name] = Effect(effect=float(means @ contrast), interval=interval, p=p_value)
        if name in signs:
            by_name[name]["lift"], by_name[name]["lift_interval"] = _lift(means, draws, signs[name] > 0)
    cells = [
        {factor: int(sign[n] > 0) for factor, sign in signs.items()}
        | {"users": len(group), "mean": float(means[n]), "interval": confidence_interval(draws[:, n])}
        for n, group in enumerate(groups)
    ]
    return {"cells": cells, "effects": by_name}


def _resampled_means(group: np.ndarray, rng: np.random.Generator, small: bool) -> np.ndarray:
    if small:
        return rng.choice(group, (_DRAWS, len(group))).mean(axis=1)
    return rng.normal(group.mean(), stats.sem(group), _DRAWS)


def _lift(means: np.ndarray, draws: np.ndarray, treated: np.ndarray) -> tuple[float | None, list[float] | None]:
    """A lift means nothing unless the control's mean is clearly positive."""
    control = draws[:, ~treated].sum(axis=1)
    if np.quantile(control, 0.025) <= 0:
        return None, None
    lifts = draws[control > 0][:, treated].sum(axis=1) / control[control > 0] - 1
    return float(means[treated].sum() / means[~treated].sum() - 1), confidence_interval(lifts)


def _permutation_p(groups: list[np.ndarray], bit: int, observed: float, rng: np.random.Generator) -> float:
    differences = []
    for n, control in enumerate(groups):
        if not n & bit:
            shuffled = rng.permuted(np.tile(np.append(control, groups[n | bit]), (_DRAWS, 1)), axis=1)
            differences.append(shuffled[:, len(control) :].mean(axis=1) - shuffled[:, : len(control)].mean(axis=1))
    as_large = np.abs(np.mean(differences, axis=0)) >= observed * (1 - 1e-9)
    return float((as_large.sum() + 1) / (_DRAWS + 1))
