"""Add the tables of later rows to a timeline's, and cut a table down to its last state."""

import numpy as np

from ldri_tf.activity.tallies import TIME_BITS, Entries, mark, table_name
from ldri_tf.features.activity import SHOWN, ActivitySpec
from ldri_tf.io.stored import Arrays


def latest(table: Arrays) -> Arrays:
    """Only what is read at times after the log's end."""
    name = table_name(table)
    if name == "liked":  # `recommend` leaves out every one.
        return table
    place, depth = Entries.of(table, name).place, SHOWN if name == "shown" else 1
    kept = np.ones(len(place), bool)
    kept[:-depth] = place[:-depth] != place[depth:]
    return {key: values if key.endswith("/keys") else values.compress(kept, 0) for key, values in table.items()}


def merged(table: Arrays, added: Arrays, spec: ActivitySpec) -> Arrays:
    """Both in one table. A late row takes its place in a history, and joins a tally at the key's last entry."""
    name = table_name(table)
    old, new = Entries.of(table, name), Entries.of(added, name)
    if f"{name}/sums" in table and len(old.marks):
        new, sums = _continued(old, table[f"{name}/sums"], new, added[f"{name}/sums"], spec.half_lives_of(name))
        added = added | {f"{name}/sums": sums}

    is_unknown = old.places_of(new.keys) < 0
    gaps = np.searchsorted(old.keys, new.keys[is_unknown])
    keys = np.insert(old.keys, gaps, new.keys[is_unknown])
    # The rows from each new key's gap on move up one place.
    moved_from = np.searchsorted(old.marks, gaps << TIME_BITS)
    marks = np.repeat(np.arange(len(gaps) + 1) << TIME_BITS, np.diff(moved_from, prepend=0, append=len(old.marks)))
    marks += old.marks
    new_marks = mark(np.searchsorted(keys, new.keys)[new.place], new.time)
    rows = np.searchsorted(marks, new_marks, "right")
    table, added = table | {f"{name}/marks": marks}, added | {f"{name}/marks": new_marks}
    return {key: keys if key.endswith("/keys") else _insert(table[key], rows, added[key]) for key in table}


def _continued(
    old: Entries, old_sums: np.ndarray, new: Entries, new_sums: np.ndarray, half_lives: list[float]
) -> tuple[Entries, np.ndarray]:
    """The new entries, with each key's earlier sums in theirs."""
    row = old.find(new.keys, np.full(len(new.keys), np.iinfo(np.int64).max))[new.place]
    old_time = np.where(row < 0, new.time, old._replace(marks=old.marks[row]).time)
    time = np.maximum(old_time, new.time)

    def fading(since: np.ndarray) -> np.ndarray:
        return np.exp2((since - time)[:, None, None] / np.array(half_lives))

    sums = new_sums * fading(new.time) + old_sums[row] * (row >= 0)[:, None, None] * fading(old_time)
    return new._replace(marks=mark(new.place, time)), sums.astype(np.float32)


def _insert(values: np.ndarray, rows: np.ndarray, inserted: np.ndarray) -> np.ndarray:
    """`np.insert` along the first axis, which is several times as fast with each row as one value."""
    if not values.size:
        return np.zeros((len(values) + len(rows), *values.shape[1:]), values.dtype) if len(values) else inserted
    whole_row = np.dtype((np.void, values[:1].nbytes))
    old, new = (np.ascontiguousarray(part).reshape(-1).view(whole_row) for part in (values, inserted))
    return np.insert(old, rows, new).view(values.dtype).reshape(-1, *values.shape[1:])
