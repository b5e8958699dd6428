"""`ldri experiment analyze`: from a trial's logs to its effects."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from ldri_tf.errors import InputError, quote
from ldri_tf.evaluation.results import TrialAnalysis
from ldri_tf.intent.assignment import check_factors
from ldri_tf.intent.inputs import FACTORS, read_assignment
from ldri_tf.intent.outcomes import study_outcomes
from ldri_tf.io.frames import read_frame, refuse_row

_MISMATCH_P = 0.001


def analyze(
    assignment: Any,
    events: Any = None,
    *,
    users: Any = None,
    channels: Any = None,
    outcomes: Sequence[str] = (),
    factors: Sequence[str] = FACTORS,
    mean: bool = False,
    seed: int = 0,
) -> TrialAnalysis:
    """The effects of each factor on each outcome, and a check of the cells' sizes.

    Args:
        assignment: `user`, and a column with two arms for each factor.
        events: `user` and the `outcomes`; or for the study's outcomes `user`, `event`, `channel`, `time` and `value`.
        users: `user` and `topics`, for the study's outcomes.
        channels: `channel`, `topics` and `popularity`, for the study's outcomes.
        outcomes: Numeric columns of `events`, or else of `assignment`. Without them, the study's are worked out.
        factors: The one or two columns of `assignment` that hold the arms.
        mean: Take a user's mean over their events, and not the sum.
        seed: For the bootstrap and the permutation tests.

    Returns:
        Under `outcomes`, each one's `cells` and `effects`. An effect has its size, its 95% `interval`, `p`, and for a
        main effect the `lift`. Beside it are the arms' `levels`, the `sample_ratio` test, and `too_few_values`.

    Example:
        >>> from ldri_tf import intent
        >>> arms = intent.assign("people.csv")
        >>> analysis = intent.analyze(arms.assign(minutes=10 + 5 * arms["feed"]), outcomes=["minutes"])
        >>> analysis["outcomes"]["minutes"]["effects"]["feed"]["lift"]
        0.5
    """
    from ldri_tf.intent.effects import effects

    check_factors(factors)
    arms, levels = read_assignment(assignment, factors)
    sizes = _cell_sizes(arms)
    if (sizes < 2).any():
        smallest = zip(factors, sizes.idxmin(), strict=True)
        cell = ", ".join(f"{name} {'treated' if arm else 'control'}" for name, arm in smallest)
        raise InputError(
            f"The cell with {cell} has {sizes.min()} users and needs 2. Assign more, or give one --factor."
        )
    if outcomes:
        table = _columns(assignment if events is None else events, outcomes, arms.index, mean or events is None)
    elif any(source is None for source in (events, users, channels)):
        raise InputError("Name a column with --outcome, or give --events, --users and --channels for the study's.")
    else:
        table = study_outcomes(events, users, channels, arms.index)
    results, skipped = {}, []
    for name, values in table.items():
        if (_cell_sizes(arms[values.notna()]) < 2).any():
            skipped.append(name)
        else:
            results[name] = effects(arms[values.notna()], values.dropna().to_numpy(float), seed)
    if outcomes and skipped:
        raise InputError(f"{quote(skipped[0])} has values for fewer than 2 users in some cell. Check the users' ids.")
    p_value = float(stats.chisquare(sizes).pvalue)
    ratio = {"users": sizes.tolist(), "p": p_value, "mismatch": p_value < _MISMATCH_P}
    return {"levels": levels, "sample_ratio": ratio, "outcomes": results, "too_few_values": skipped}


def _cell_sizes(arms: pd.DataFrame) -> pd.Series:
    return arms.value_counts().reindex(pd.MultiIndex.from_product([[0, 1]] * arms.shape[1]), fill_value=0)


def _columns(source: Any, names: Sequence[str], everyone: pd.Index, mean: bool) -> pd.DataFrame:
    rows = read_frame(source, {"user": "id", **dict.fromkeys(names, "number")})
    for name in names:
        refuse_row(rows, np.isinf(rows[name]), name, "is not a finite number. Mend it")
    if not rows["user"].isin(everyone).any():
        raise InputError(f"No user of {rows.attrs['name']} is in the assignment. Write the ids the same way in both.")
    by_user = rows.groupby("user")[list(names)]
    return by_user.mean().reindex(everyone) if mean else by_user.sum().reindex(everyone, fill_value=0)
