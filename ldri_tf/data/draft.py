"""`ldri init`: a commented config, drafted from the columns of the user's files."""

import glob
import json
import os
import re
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import pandas as pd
import yaml

from ldri_tf.config.data import FEATURE_KINDS
from ldri_tf.data.profile import VERSION_TIME, TableProfile, profile_tables
from ldri_tf.data.shapes import recognise
from ldri_tf.errors import InputError, examples
from ldri_tf.features.intervals import DAY, HOUR
from ldri_tf.io import files
from ldri_tf.io.sources import list_files

BLANK = "FILL_IN"
_USER = r"user|uid|member|listener|reader|viewer|customer|visitor|account|subscriber|anon|cookie|client|person|device"
_ITEM = r"item|video|article|episode|news|product|content|story|post|track|movie|song|doc|clip|url"
_RELEASED = r"releas|publi|upload|pub_?(date|time)|posted|aired|air_?date|created"
_TIME = r"^date$|time|date|^ts$|_ts$|_at$|when|day"
_REACTIONS = "label target long_?view click click_?through complete like listen play read watch purchase conver(t|sion)"
_LABEL = "|".join(["^y$", *(rf"(^|[\W_])(is|has|was)?{word}(s|e?d)?($|[\W_])" for word in _REACTIONS.split())])
_BOOKKEEPING = r"updat|modif|snapshot|as_?of|valid|expir|delet|crawl|fetch|ingest|(?<!up)load|sign_?up|regist|birth"
_FEEDBACK = (
    r"(?i)(view|play|like|click|comment|share|show|download|rating|listen|impression)s?_?(cnt|count|num|total)"
    r"|^(n|num|total|avg|mean)_|^(views|plays|likes|clicks|ctr)$"
)


_EDGES = {
    "hour": [1, 2, 3, 4, 6, 8, 12, 18, 24, 36, 48, 72, 96, 168, 336, 720],
    "day": [1, 2, 3, 4, 5, 6, 7, 10, 14, 21, 28, 42, 60, 90, 120, 180, 270, 365, 545, 730, 1095, 1825, 3650],
    "week": [1, 2, 4, 8, 13, 26, 52, 104, 156, 261, 365, 522, 783, 1044, 1565, 2087, 2609, 3131, 3913],
}
"""Round ages, spaced ever wider, as interest fades ever more slowly."""
_LEAST_SHARE, _LEAST_EDGES = 0.01, 8


class _Side(NamedTuple):
    """Where the columns that describe users or items are: in a table of their own, or in the log."""

    table: TableProfile
    key: str
    columns: list[str]


def draft_config(sources: Sequence[str], folder: str) -> str:
    """The config's text, with paths relative to `folder`. What the files do not tell is `BLANK`."""
    tables = profile_tables(sources)
    log = max(tables, key=lambda t: (bool(t.named(_USER)) + bool(t.named(_ITEM)) + bool(t.flags), t.size))
    others = [table for table in tables if table is not log]
    user = _id_column(log, _USER, log.id_columns)
    item = _id_column(log, _ITEM, [column for column in log.id_columns if column != user])
    if item == BLANK:
        dated = [table for table in others if table.times]
        item = _only([c for c in log.id_columns if c != user and any(table.key_for(log, c) for table in dated)])
    time = _time_column(log)
    if listed := recognise.listed_columns(log):
        item, label, label_line = listed[0], listed[1], f"  label: {{listed_in: {_text(listed[1])}}}"
        if log.text[item].str.contains(r"\w \w").any():
            label_line += '\n  separators: " "'
        log.columns = [column for column in log.columns if column in listed or not log.named(_ITEM, [column])]
        log.text[item] = log.text[item].str.extract(r"([\w.:-]+)", expand=False).fillna("")
    else:
        label, label_line = _label(log, [column for column in log.columns if column not in (user, item, time)])
    spare = [column for column in log.columns if column not in (user, item, time, label)]
    items = _find_side(log, item, others, spare, _ITEM)
    others = [table for table in others if table is not items.table]
    if items.table is log:
        spare = [column for column in spare if column not in items.columns]
    users = _find_side(log, user, others, spare, _USER)
    if users.table is log:
        spare = [column for column in spare if column not in users.columns]
    released = _released(items)
    others_have_times = any(table.times for table in others if table is not users.table) or items.table.named(_RELEASED)

    lines = ["# Drafted by `ldri init`. Read it through, then run `ldri check` on it.", "interactions:"]
    lines += [*_location(log, folder), f"  user: {_text(user)}", f"  item: {_text(item)}", f"  time: {_text(time)}"]
    lines += [label_line, *_time_format(log, time)]
    if context := _features(log, spare, "  # "):
        lines += [
            "  # Request context. Add only what is known before the item is shown; the rest gives the label away."
        ]
        lines += context
    lines += ["items:", *_side_location(items, log, folder)]
    if item != BLANK and not set(items.columns) & set(items.table.times) and not others_have_times:
        lines += ["  first_seen: true  # no column says when an item was published, so its first row does"]
    else:
        lines += [f"  released: {_text(released)}  # when the item was published", *_time_format(items.table, released)]
    lines += _side_features(items)
    if features := _side_features(users):
        lines += ["users:", *_side_location(users, log, folder), *features]
    for table in others:
        if table is not users.table:
            lines += [f"# Not used, because no id column matches the log: {_text(table.sources[0].name)}"]
    lines += ["timezone: UTC  # for times written without a zone, and for day boundaries"]
    lines += _interval(log, time, item, items, released)
    lines += ["# split: {validation_days: 3, test_days: 7}  # by default, the last tenth and fifth of the days"]
    return "\n".join(lines) + "\n"


def write_draft(sources: Sequence[str], output: str) -> str:
    output = files.absolute(output)
    if files.exists(output):
        raise InputError(f"{output} exists. Give -o another name, or remove it.")
    text = draft_config(sources, files.parent(output))
    files.write_text(output, text)
    return text


def _only(candidates: Sequence[str]) -> str:
    return candidates[0] if len(candidates) == 1 else BLANK


def _id_column(log: TableProfile, pattern: str, among: list[str]) -> str:
    """Of the columns named for a user or an item, the one that is named for nothing else: not user_agent."""
    named = [column for column in among if log.named(pattern, [column])]
    bare = rf"(^|[\W_])({pattern})s?[\W_]?(pseudo_)?(id|uuid|key|idx|no|name)?(:\w+)?$"
    ids = [column for column in named if re.search(bare, column, re.IGNORECASE) or log.named("id$", [column])]
    return log.named(pattern, ids) or BLANK


def _time_column(log: TableProfile) -> str:
    shown = [column for column in log.times if not log.named(_BOOKKEEPING, [column])]
    shown = [column for column in shown if not log.named(_RELEASED, [column])] or shown
    named = log.all_named(_TIME, shown) or shown
    return _only(log.all_named(r"^(event_?)?(time|timestamp|date_?time)$|impress|shown|view", named) or named)


def _label(log: TableProfile, spare: list[str]) -> tuple[str, str]:
    """A 0/1 column is the label only if its name says so: is_subscriber is no feedback."""
    flag = log.named(_LABEL, log.flags)
    others = [column for column in log.flags if column != flag]
    if flag:
        return flag, f"  label: {_text(flag)}" + (f"  # other 0/1 columns: {examples(others, 12)}" if others else "")
    if event := recognise.event_label(log):
        column, positives = event
        return column, f"  label: {{column: {_text(column)}, one_of: [{', '.join(map(_text, positives))}]}}"
    if rating := log.named("rating|stars"):
        highest = pd.to_numeric(log.text[rating], errors="coerce").max()
        threshold = 4 if 4 <= highest <= 5 else BLANK
        return rating, f"  label: {{column: {_text(rating)}, at_least: {threshold}}}  # check the threshold"
    if recognise.has_clicks_alone(log, spare):
        return BLANK, "  positives_only: true  # no column tells what was ignored, so every row counts as a click"
    choices = f"0/1 columns: {examples(others, 12)}" if others else "a 0/1 column"
    return BLANK, f"  label: {BLANK}  # {choices}, or {{column: play_ms, per: duration_ms, at_least: 0.8}}"


def _find_side(log: TableProfile, key: str, tables: list[TableProfile], spare: list[str], pattern: str) -> _Side:
    """The table with the ids of the log's `key`, or else the log's spare columns that follow from it."""
    for table in sorted(tables, key=lambda table: not table.named(pattern)):
        if column := table.key_for(log, key):
            return _Side(table, column, [other for other in table.columns if other != column])
    return _Side(log, key, [column for column in spare if log.constant_within(key, column)])


def _released(items: _Side) -> str:
    table = items.table
    times = [column for column in items.columns if column in table.times]
    plausible = [column for column in times if not table.named(f"{_BOOKKEEPING}|^(dt|ds)$", [column])]
    return table.named(_RELEASED, plausible) or _only(plausible)


def _location(table: TableProfile, folder: str) -> list[str]:
    lines = [f"  path: {_paths(table, folder)}"]
    if table.reading.columns:
        first_row = examples(table.text.iloc[0], 12)
        lines += [f"  columns: [{', '.join(table.reading.columns)}]  # the file has no header; it begins {first_row}"]
    return lines


def _side_location(side: _Side, log: TableProfile, folder: str) -> list[str]:
    if side.table is log:
        return ["  # No `path`: these are columns of the log."]
    lines = [*_location(side.table, folder), f"  id: {_text(side.key)}"]
    if side.table.has_versions(side.key):
        as_of = _only(side.table.all_named(VERSION_TIME, side.table.times))
        lines += [f"  as_of: {_text(as_of)}  # ids repeat: the column that says from when each row holds"]
    return lines


def _time_format(table: TableProfile, column: str) -> list[str]:
    if column not in table.unclear_times:
        return []
    return [f'  time_format: {BLANK}  # the dates could be day first, "%d/%m/%Y", or month first, "%m/%d/%Y"']


def _side_features(side: _Side) -> list[str]:
    totals = [column for column in side.columns if re.search(_FEEDBACK, column)]
    lines = _features(side.table, [column for column in side.columns if column not in totals], "  ")
    if leaks := _features(side.table, totals, "  # "):
        lines += ["  # Totals of feedback usually include the future, and would leak it:", *leaks]
    return lines


def _features(table: TableProfile, columns: list[str], indent: str) -> list[str]:
    kinds = {kind: [_text(c) for c in columns if table.kind(c) == kind] for kind in FEATURE_KINDS}
    return [f"{indent}{kind}: [{', '.join(names)}]" for kind, names in kinds.items() if names]


def _interval(log: TableProfile, time: str, item: str, items: _Side, released: str) -> list[str]:
    """A unit for the sample's usual age, and edges that each have some of its rows below and above."""
    shown = start = np.zeros(len(log.text), np.int64)
    if item != BLANK:
        published = pd.Series(items.table.seconds(released)).groupby(items.table.text[items.key]).max()
        shown, start = log.seconds(time), published.reindex(log.text[item], fill_value=0).to_numpy()
    known = (shown != 0) & (start != 0)
    if not known.any():
        return ["interval:", "  unit: day  # hour suits news, and week a slow catalogue", "  count: 30"]
    shown, start = shown[known], start[known]
    have_clocks = all(len(np.unique(seconds % DAY)) > 2 for seconds in (shown, start))
    if have_clocks and np.median(shown - start) < DAY:
        unit, ages = "hour", (shown - start) // HOUR
    elif np.median(shown - start) < 365 * DAY:
        unit, ages = "day", shown // DAY - start // DAY
    else:
        unit, ages = "week", (shown // DAY - start // DAY) // 7
    # The first rows of a log are often its oldest, and their items age for as long as it goes on.
    oldest = max(_EDGES[unit][10], ages.max())
    edges = [edge for edge in _EDGES[unit] if edge <= oldest and (ages < edge).mean() >= _LEAST_SHARE]
    if len(edges) < _LEAST_EDGES:
        quantiles = np.quantile(ages, np.arange(1, _LEAST_EDGES) / _LEAST_EDGES).astype(int)
        edges = sorted({*edges, *quantiles[quantiles > 0].tolist()})
    usual = f"half of the sampled rows are under {int(np.median(ages)) + 1:,} {unit}s old"
    return ["interval:", f"  unit: {unit}  # {usual}", f"  edges: {edges}"]


def _paths(table: TableProfile, folder: str) -> str:
    uris = [source.uri for source in table.sources]
    paths = [os.path.relpath(uri, folder) if files.is_local(folder) and files.is_local(uri) else uri for uri in uris]
    start, end = os.path.commonprefix(paths), os.path.commonprefix([path[::-1] for path in paths])[::-1]
    # A folder, or a glob without the digits that today's files happen to share, finds tomorrow's files too.
    common_folder = re.sub(r"(/[^/]*=[^/]*)*$", "", files.parent(start))
    pattern = glob.escape(re.sub(r"\d[\d_-]*$", "", start)) + "*" + glob.escape(end)
    for candidate in filter(None, [common_folder, pattern] if len(paths) > 1 else []):
        with suppress(InputError):
            if set(list_files(files.absolute(candidate, folder))) == set(uris):
                return _text(candidate)
    return _text(paths[0]) if len(paths) == 1 else f"[{', '.join(map(_text, paths))}]"


def _text(value: str) -> str:
    """A YAML scalar that reads back as this text."""
    plain = re.fullmatch(r"[A-Za-z_.][\w./*-]*", value, re.ASCII) and yaml.safe_load(value) == value
    return value if plain else json.dumps(value, ensure_ascii=not value.isprintable())
