"""Seeded, balanced assignment to the cells of a trial."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from ldri_tf.errors import InputError
from ldri_tf.intent.inputs import FACTORS, read_assignment
from ldri_tf.io.frames import read_frame


def assign(users: Any, *, earlier: Any = None, factors: Sequence[str] = FACTORS, seed: int = 0) -> pd.DataFrame:
    """Assign users to the cells of a trial.

    Users fill shuffled blocks with one place for each cell, in the order in which they are listed.

    Args:
        users: A path or a DataFrame with `user`.
        earlier: An earlier assignment. Everyone in it stays where they are, and newcomers take the next places.
        factors: The names of one or two factors.
        seed: The same seed gives the same blocks.

    Returns:
        `user`, and 0 (control) or 1 (treated) for each factor.

    Example:
        >>> from ldri_tf import intent
        >>> intent.assign("people.csv").value_counts(["onboarding", "feed"]).tolist()
        [6, 6, 6, 6]
    """
    check_factors(factors)
    known = pd.DataFrame(columns=list(factors), dtype=int) if earlier is None else read_assignment(earlier, factors)[0]
    listed = pd.Index(read_frame(users, {"user": "id"})["user"]).unique()
    new, cells = listed[~listed.isin(known.index)], 2 ** len(factors)
    total = len(known) + len(new)
    # A generator's first numbers do not depend on how many are drawn, so earlier blocks never change.
    blocks = np.random.default_rng(seed).random((math.ceil(total / cells), cells)).argsort(axis=1)
    cell = blocks.ravel()[len(known) : total]
    added = pd.DataFrame({factor: cell >> n & 1 for n, factor in enumerate(factors)}, new)
    return pd.concat([known, added]).rename_axis("user").reset_index()


def check_factors(factors: Sequence[str]) -> None:
    if not 1 <= len(set(factors) - {"user", ""}) == len(factors) <= 2:
        raise InputError("A trial has one or two factors, each with a column name of its own.")
