"""Signs in a log's first rows that it has lists of items, a column of events, or clicks alone."""

import functools
import re

import pandas as pd

from ldri_tf.data.profile import TableProfile

_EVENT = r"event|action|type|behaviou?r|interaction|feedback|kind"
_POSITIVE = r"click|like|purchase|buy|order|conversion|complet|play$|read$|watch|listen"
_SHOWN = r"impression|shown|display|expos|^view$|served|skip|ignor"
_SEPARATORS = r"[,;| ]"


def listed_columns(log: TableProfile) -> tuple[str, str] | None:
    """The column with each list of shown items, and the one with its positives, which are among them."""

    @functools.cache
    def lists(column: str) -> pd.Series:
        return log.text[column].map(lambda cell: set(re.findall(r"[\w.:-]+", cell)))

    longest = [c for c in log.columns if c not in log.times and log.text[c].str.contains(_SEPARATORS).mean() > 0.8]
    for shown in longest:
        for clicked in log.all_named(f"{_POSITIVE}|positive", [column for column in log.columns if column != shown]):
            if lists(clicked).map(len).any() and (lists(clicked) <= lists(shown)).mean() > 0.95:
                return shown, clicked
    return None


def event_label(log: TableProfile) -> tuple[str, list[str]] | None:
    """A column that says whether a row is an impression or a positive, and its positive values."""
    for column in (column for column in log.columns if log.named(_EVENT, [column])):
        values = sorted(log.filled(column).unique())
        positives = [value for value in values if re.match(_POSITIVE, value, re.IGNORECASE)]
        if len(values) <= 12 and positives and any(re.search(_SHOWN, value, re.IGNORECASE) for value in values):
            return column, positives
    return None


def has_clicks_alone(log: TableProfile, spare: list[str]) -> bool:
    """Whether none of the log's other columns could tell a positive from a negative."""
    for column in spare:
        values = log.filled(column)
        is_feedback = log.named(f"{_EVENT}|{_POSITIVE}|label|rating|time|duration|dwell", [column])
        if column in log.flags or log.kind(column) == "numeric":
            return False
        if is_feedback and column not in log.times and values.str.contains(f"(?i){_SHOWN}|^\\d|^no|dis").any():
            return False
    return True
