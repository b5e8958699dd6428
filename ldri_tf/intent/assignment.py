"""Seeded, balanced assignment to the cells of a trial."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from ldri_tf.errors import InputError
from ldri_tf.intent.inputs import FACTORS, read_assignment
from ldri_tf.io.frames import read_frame


def assign(users: Any, *, earlier: Any = None, factors: Sequence[str] = FACTORS, seed: int = 0) -> pd.DataFrame:
    """`user`, and 0 (control) or 1 (treated) for each factor.

    Users fill shuffled blocks with one place for each cell, in the order in which they are listed. Everyone in
    the `earlier` assignment stays where they are, and newcomers take the next places.
    """
    check_factors(factors)
    known = (
        read_assignment(earlier, factors)[0] if earlier is not None else pd.DataFrame(columns=list(factors), dtype=int)
    )
    listed = pd.Index(read_frame(users, {"user": "id"})["user"]).unique()
    new, cells = listed[~listed.isin(known.index)], 2 ** len(factors)
    total = len(known) + len(new)
    # A generator's first numbers do not depend on how many are drawn, so earlier blocks never change.
    cell = np.random.default_rng(seed).random((-(-total // cells), cells)).argsort(axis=1).ravel()[len(known) : total]
    added = pd.DataFrame({factor: cell >> n & 1 for n, factor in enumerate(factors)}, new)
    return pd.concat([known, added]).rename_axis("user").reset_index()


def check_factors(factors: Sequence[str]) -> None:
    if not 1 <= len(set(factors) - {"user", ""}) == len(factors) <= 2:
        raise InputError("A trial has one or two factors, each with a column name of its own.")
