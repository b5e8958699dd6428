"""The tables that lists and trials read. Each may be a path, a glob or a DataFrame."""

import unicodedata
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from ldri_tf.errors import InputError, examples, quote
from ldri_tf.io.frames import read_frame, refuse_row

FACTORS = ("onboarding", "feed")
_CONTROLS = ("0", "false", "no", "off", "control", "baseline", "stable", "old")


def topic_key(topic: str) -> str:
    """Topics are typed by people, so case and the way that accents are stored do not matter."""
    return unicodedata.normalize("NFKC", topic).casefold()


def read_users(source: Any) -> pd.DataFrame:
    """`user`, and the `topics` that each intends. Of a user's rows, the last counts."""
    return read_frame(source, {"user": "id", "topics": "list"}).drop_duplicates("user", keep="last")


def read_channels(source: Any) -> pd.DataFrame:
    """`channel`, `topics` and `popularity`, as the trending chart."""
    channels = read_frame(source, {"channel": "id", "topics": "list", "popularity": "number"})
    if channels.empty:
        raise InputError(f"{channels.attrs['name']} has no channels. Export it again.")
    latest = channels.drop_duplicates("channel", keep="last")
    return latest.sort_values(["popularity", "channel"], ascending=[False, True], ignore_index=True)


def read_assignment(source: Any, factors: Sequence[str]) -> tuple[pd.DataFrame, dict[str, list[str]]]:
    """Indexed by user: 1 for treated and 0 for control in each factor. And each factor's two levels, control first."""
    rows = read_frame(source, {"user": "id", **dict.fromkeys(factors, "id")}).drop_duplicates(["user", *factors])
    refuse_row(rows, rows["user"].duplicated(), "user", "is in two arms. Keep the row that the user was really given")
    levels = {factor: sorted(rows[factor].unique(), key=_control_first) for factor in factors}
    for factor, names in levels.items():
        if len(names) > 2:
            raise InputError(f"{rows.attrs['name']}, column {quote(factor)} has the arms {examples(names)}. Keep two.")
    controls = {factor: "0" if names == ["1"] else next(iter(names), "") for factor, names in levels.items()}
    arms = {factor: (rows[factor] != controls[factor]).to_numpy().astype(int) for factor in factors}
    return pd.DataFrame(arms, pd.Index(rows["user"])), levels


def _control_first(level: str) -> tuple[bool, int, str]:
    """Known names of a control sort first, and "9" before "10"."""
    return level.lower() not in _CONTROLS, len(level) if level.isdigit() else 0, level


def treated(users: pd.DataFrame, factor: str, assignment: Any, baseline: bool) -> np.ndarray:
    """Who gets the intention-informed list: everyone, no one for the baseline, or those assigned to it."""
    if assignment is None or baseline:
        return np.full(len(users), not baseline)
    arms = read_assignment(assignment, [factor])[0][factor].reindex(users["user"]).to_numpy()
    refuse_row(users, np.isnan(arms), "user", "has no arm. Run `ldri experiment assign` again")
    return arms == 1
