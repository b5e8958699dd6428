"""What a table's columns seem to be, judged from its first rows."""

import functools
import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from ldri_tf.config.reading import Reading
from ldri_tf.errors import InputError
from ldri_tf.io import cells, files
from ldri_tf.io.formats import plain_name
from ldri_tf.io.tables import Block, Table
from ldri_tf.io.times import times

_ID = r"(?i:(^|[\W_])(id|uuid|key|code)$)|[a-z]I[dD]$"
_CATEGORY_VALUES = 5


class Glimpse:
    """Files with the same columns, and the first block of the first."""

    def __init__(self, sources: list[str], block: Block) -> None:
        self.sources, self.block = sources, block
        self.size = sum(map(files.size, sources))
        self.columns = [column for column in block.cells.column_names if plain_name(column)]
        self.text = pd.DataFrame({column: cells.tokens(block, column).to_pandas() for column in self.columns})
        self._unclear: set[str] = set()

    def named(self, pattern: str, among: Sequence[str] | None = None) -> str | None:
        """The column whose name matches the earliest alternative in the pattern."""
        columns = self.columns if among is None else among
        matches = (
            c for word in re.split(r"\|(?![^(]*\))", pattern) for c in columns if re.search(word, c, re.IGNORECASE)
        )
        return next(matches, None)

    def filled(self, column: str) -> pd.Series:
        return self.text[column][self.text[column] != ""]

    @functools.cached_property
    def flags(self) -> list[str]:
        pairs = {"0", "1"}, {"true", "false"}, {"yes", "no"}
        return [column for column in self.columns if set(self.filled(column).str.lower()) in pairs]

    @functools.cached_property
    def times(self) -> list[str]:
        return [column for column in self.columns if self._is_time(column)]

    def _is_time(self, column: str) -> bool:
        numbers = self.filled(column).str.fullmatch(r"[\d.]+").all()
        if re.search(_ID, column) or (
            numbers and not self.named("time|date|stamp|^ts$|_ts$|_at$|day|dt$|releas|publi", [column])
        ):
            return False
        if self.filled(column).str.match(r".{0,12}\d").mean() < 0.9:
            return False
        try:
            return bool((times(self.block, column, "UTC")[0] != 0).sum() > 0.9 * len(self.filled(column)) > 0)
        except InputError:
            self._unclear.add(column)
            return True

    def notes(self, time: str) -> list[str]:
        return ['  # time_format: "%d/%m/%Y"  # needed: the dates could be day or month first'] * (
            time in self._unclear
        )

    @functools.cached_property
    def id_columns(self) -> list[str]:
        """Columns that could be ids, those named so first. One with a handful of values is a category."""
        able = [column for column in self.columns if column not in self.flags and column not in self.times]
        few = min(_CATEGORY_VALUES, len(self.text) // 10)
        able = [column for column in able if re.search(_ID, column) or self.text[column].nunique() > few]
        return sorted(able, key=lambda column: (not re.search(_ID, column), -self.text[column].nunique()))

    def seconds(self, column: str) -> np.ndarray:
        """A column's times, with 0 where they cannot be read yet."""
        known = column in self.times and column not in self._unclear
        return times(self.block, column, "UTC")[0] if known else np.zeros(len(self.text), np.int64)

    def key_for(self, log: "Glimpse", column: str) -> str | None:
        """This table's column of distinct ids that stands for the log's column."""
        if column not in log.columns:
            return None
        distinct = [c for c in self.id_columns if self.text[c].nunique() >= 0.9 * len(self.text)]
        if same := [c for c in distinct if plain_name(c) == plain_name(column)]:
            return same[0]
        unnamed = [c for c in distinct if plain_name(c) == "id" or plain_name(c) not in map(plain_name, log.columns)]
        shared = {c: log.text[column].isin(self.text[c]).mean() for c in unnamed}
        return max((c for c in shared if shared[c] > 0.05), key=shared.__getitem__, default=None)

    def constant_within(self, key: str, column: str) -> bool:
        """Whether the column describes the key: it has one value for each, and keys repeat enough to show that."""
        if key not in self.columns or self.text[key].nunique() > 0.8 * len(self.text):
            return False
        return len(self.text[[key, column]].drop_duplicates()) == self.text[key].nunique()

    def kind(self, column: str) -> str | None:
        """The kind of feature; None for times, constants and free text."""
        values = self.filled(column)
        distinct = values.nunique()
        if column in self.times or self.text[column].nunique() < 2:
            return None
        if values.str.fullmatch(r"\[?[-+\d.e,;|\s]{9,}\]?").all():
            lengths = values.str.count(r"[\d.e+-]+")
            if lengths.nunique() == 1 and lengths.iloc[0] >= 3 and values.str.contains(".", regex=False).all():
                return "vectors"
        if self._is_numeric(column):
            return "numeric" if distinct > 20 and not re.search(_ID, column) else "categorical"
        if values.str.count(" ").mean() > 2.5 and distinct > 0.5 * len(values):
            return None
        if (values.str.contains("[,;|]") & ~values.str.fullmatch(r"[\[(][\w.]+,[\w.]+[\])]")).mean() > 0.03:
            return "multi_valued"
        return "categorical" if distinct < len(values) or re.search(_ID, column) else None

    def _is_numeric(self, column: str) -> bool:
        lists = self.filled(column).str.fullmatch(r"\d+(,\d+)+").mean()
        if 0 < lists < 0.9 and self.block.file.delimiter != ";":  # Tags such as 12,65 among plain ones.
            return False
        try:
            values, fault = cells.numbers(self.block, column)
        except InputError:
            return True
        return not fault.rows.any() and not np.isnan(values).all()


def glimpse_tables(sources: Sequence[str]) -> list[Glimpse]:
    """The files, grouped by their columns."""
    everything = Table(sources, Reading(), [], optional=None)
    groups: dict[frozenset[str], list[str]] = {}
    for source in everything.sources:
        groups.setdefault(frozenset(map(plain_name, everything.open(source).columns)), []).append(source)
    glimpses = []
    for group in groups.values():
        block = next(
            (block for block in Table(group, Reading(), [], optional=None).blocks(small=True) if len(block)), None
        )
        if block is None:
            raise InputError(f"{group[0]} has a header but no rows. Export it again, or leave it out.")
        glimpses.append(Glimpse(group, block))
    return glimpses
