"""`ldri init`: a commented config, drafted from the columns of the user's files."""

import glob
import json
import os
import re
from collections.abc import Sequence

import numpy as np
import pandas as pd
import yaml

from ldri_tf.config.data import FEATURE_KINDS
from ldri_tf.data.guesses import Glimpse, glimpse_tables
from ldri_tf.errors import InputError, examples
from ldri_tf.features.intervals import DAY
from ldri_tf.io import files

BLANK = "FILL_IN"
_COUNTS = {"hour": 72, "day": 30}
_USER = r"user|uid|member|listener|reader|viewer|customer|visitor|account|subscriber|anon|cookie|client|person|device"
_ITEM = r"item|video|article|episode|news|product|content|story|post|track|movie|song|doc|clip|url"
_RELEASED = r"releas|publi|upload|pub_?(date|time)|posted|aired|air_?date|created"
_TIME = r"^date$|time|date|^ts$|_ts$|_at$|when|day"
_LABEL = r"label|long_?view|click|complet|like|listen|play|read|watch"
_FEEDBACK = (
    r"(?i)(view|play|like|click|comment|share|show|download|rating|listen|impression)s?_?(cnt|count|num|total)"
    r"|^(n|num|total|avg|mean)_|^(views|plays|likes|clicks|ctr)$"
)


def draft_config(sources: Sequence[str], folder: str) -> str:
    """The config's text, with paths relative to `folder`."""
    tables = glimpse_tables(sources)
    log = max(tables, key=lambda t: (bool(t.named(_USER)) + bool(t.named(_ITEM)) + bool(t.flags), t.size))
    others = [table for table in tables if table is not log]
    user = log.named(_USER, log.id_columns) or BLANK
    item = log.named(_ITEM, [column for column in log.id_columns if column != user]) or BLANK
    if item == BLANK:
        item = next(
            (c for c in log.id_columns if c != user and any(t.key_for(log, c) for t in others if t.times)), BLANK
        )
    shown = [column for column in log.times if not re.search(_RELEASED, column, re.IGNORECASE)] or log.times
    time = log.named(_TIME, shown) or next(iter(shown), BLANK)
    label, label_line = _label(log)
    lines = ["# Drafted by `ldri init`. Read it through, then run `ldri check` on it.", "interactions:"]
    lines += [
        _path(log, folder),
        f"  user: {_text(user)}",
        f"  item: {_text(item)}",
        f"  time: {_text(time)}",
        label_line,
    ]
    lines += log.notes(time)
    spare = [column for column in log.columns if column not in (user, item, time, label)]
    sections, unit = [], "day"
    for name, key in ("items", item), ("users", user):
        found = [(table, column) for table in others if (column := table.key_for(log, key))]
        table, column = min(
            found, key=lambda pair: not pair[0].named(_ITEM if name == "items" else _USER), default=(None, "")
        )
        if table:
            others.remove(table)
            own, head = [c for c in table.columns if c != column], [_path(table, folder), f"  id: {_text(column)}"]
        else:
            table, own = log, [column for column in spare if log.constant_within(key, column)]
            spare, head = (
                [column for column in spare if column not in own],
                ["  # No `path`: these are columns of the log."],
            )
        if name == "items":
            times = [column for column in table.times if column != time or table is not log]
            released = table.named(_RELEASED, times) or next((column for column in times if column in own), BLANK)
            head += [f"  released: {_text(released)}  # when the item was published", *table.notes(released)]
            unit = _unit(log, time, item, table, released, column or item)
        totals = [column for column in own if re.search(_FEEDBACK, column)]
        features = _features(table, [column for column in own if column not in totals], "  ")
        if leaks := _features(table, totals, "  # "):
            features += ["  # Totals of feedback usually include the future, and would leak it:", *leaks]
        sections += [f"{name}:", *head, *features] if features or name == "items" else []
    if context := _features(log, spare, "  # "):
        lines += [
            "  # Request context. Add only what is known before the item is shown; the rest gives the label away.",
            *context,
        ]
    lines += [*sections, *(f"# Not used, because no id column matches the log: {_text(t.sources[0])}" for t in others)]
    lines += ["timezone: UTC  # for times written without a zone, and for day boundaries"]
    lines += ["interval:", f"  unit: {unit}  # hour suits news, and week a slow catalogue", f"  count: {_COUNTS[unit]}"]
    lines += ["# split: {validation_days: 3, test_days: 7}  # by default, the last tenth and fifth of the days"]
    return "\n".join(lines) + "\n"


def write_draft(sources: Sequence[str], output: str) -> str:
    output = files.absolute(output)
    if files.exists(output):
        raise InputError(f"{output} exists. Give -o another name, or remove it.")
    text = draft_config(sources, files.parent(output))
    files.write_text(output, text)
    return text


def _unit(log: Glimpse, time: str, item: str, items: Glimpse, released: str, key: str) -> str:
    """Hours, if both times have a clock and most rows are shown within a day of the release."""
    if item == BLANK:
        return "day"
    shown, published = log.seconds(time), pd.Series(items.seconds(released)).groupby(items.text[key]).max()
    start = published.reindex(log.text[item], fill_value=0).to_numpy()
    known = (shown != 0) & (start != 0)
    timed = all((seconds[known] % DAY).any() for seconds in (shown, start))
    return "hour" if timed and np.median((shown - start)[known]) < DAY else "day"


def _label(log: Glimpse) -> tuple[str, str]:
    if flag := log.named(_LABEL, log.flags) or next(iter(log.flags), None):
        others = [column for column in log.flags if column != flag]
        return flag, f"  label: {_text(flag)}" + (f"  # other 0/1 columns: {examples(others, 12)}" if others else "")
    if rating := log.named("rating|stars|score"):
        return rating, f"  label: {{column: {_text(rating)}, at_least: 4}}  # check the threshold"
    return BLANK, f"  label: {BLANK}  # a 0/1 column, or {{column: play_ms, per: duration_ms, at_least: 0.8}}"


def _features(table: Glimpse, columns: list[str], indent: str) -> list[str]:
    kinds = {kind: [_text(c) for c in columns if table.kind(c) == kind] for kind in FEATURE_KINDS}
    return [f"{indent}{kind}: [{', '.join(names)}]" for kind, names in kinds.items() if names]


def _path(table: Glimpse, folder: str) -> str:
    local = files.is_local(folder)
    paths = [os.path.relpath(path, folder) if local and files.is_local(path) else path for path in table.sources]
    start, end = os.path.commonprefix(paths), os.path.commonprefix([path[::-1] for path in paths])[::-1]
    # Without the digits that today's files happen to share, the glob finds tomorrow's too.
    pattern = glob.escape(re.sub(r"\d[\d_-]*$", "", start)) + "*" + glob.escape(end)
    if len(paths) > 2 and files.expand(files.absolute(pattern, folder)) == sorted(table.sources):
        paths = [pattern]
    return "  path: " + (_text(paths[0]) if len(paths) == 1 else f"[{', '.join(map(_text, paths))}]")


def _text(value: str) -> str:
    """A YAML scalar that reads back as this text."""
    plain = re.fullmatch(r"[A-Za-z_.][\w./*-]*", value, re.ASCII) and yaml.safe_load(value) == value
    return value if plain else json.dumps(value, ensure_ascii=not value.isprintable())
