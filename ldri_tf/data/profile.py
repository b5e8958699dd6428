"""What a table's columns seem to be, judged from its first rows."""

import functools
import math
import re
from collections.abc import Sequence
from itertools import islice

import numpy as np
import pandas as pd
import pyarrow as pa

from ldri_tf.config.reading import Reading
from ldri_tf.errors import InputError
from ldri_tf.io import cells
from ldri_tf.io.formats import Format, is_list, plain_name
from ldri_tf.io.json_lines import JsonLines
from ldri_tf.io.sources import Source, open_sources
from ldri_tf.io.tables import Block, Table
from ldri_tf.io.times import times

_ID = r"(?i:(^|[\W_])(id|uuid|key|code)(:\w+)?$)|[a-z]I[dD]$"
_TIME = r"time|date|stamp|^ts$|_ts$|_at$|day|dt$|releas|publi|year|as_?of"
VERSION_TIME = r"as_?of|snapshot|valid_?from|effective|updated|modified|^(dt|ds|date|day)$"
_VALUE = r"[-+]?[\d.,]+|\d+[-/.]\w+[-/.]\d+.*"
"""A number or a date: a cell, and not a column's name."""
_FLAGS = {"0", "1"}, {"true", "false"}, {"t", "f"}, {"yes", "no"}, {"y", "n"}
_CATEGORY_VALUES = 5
_FILES = 8


class TableProfile:
    """Files with the same columns, and the first rows of a few of them.

    Attributes:
        reading: The settings that the files need: `columns`, if they have no header.
        columns: Those that can be read, with nested fields by their dotted names.
    """

    def __init__(self, sources: list[Source], reading: Reading, columns: Sequence[str]) -> None:
        self.sources, self.reading = sources, reading
        self.size = sum(source.size for source in sources)
        names = [name for name in columns if plain_name(name) and not name.endswith(" ")]
        table = Table(sources, reading, [], names)
        spread = sources[:: math.ceil(len(sources) / _FILES)]
        self._blocks = [block for source in spread for block in islice(filter(len, table.blocks(True, [source])), 1)]
        if not self._blocks:
            raise InputError(f"{sources[0].name} has a header but no rows. Export it again, or leave it out.")
        self.columns = [name for name in names if all(_is_flat(block, name) for block in self._blocks)]
        tokens = {column: [cells.tokens(block, column) for block in self._blocks] for column in self.columns}
        self.text = pd.DataFrame({column: pa.concat_arrays(parts).to_pandas() for column, parts in tokens.items()})
        self._filled = {column: text[~text.isin(["", "\\N", "NULL"])] for column, text in self.text.items()}
        self.unclear_times: set[str] = set()
        """Columns whose dates could be day or month first."""

    def named(self, pattern: str, among: Sequence[str] | None = None) -> str | None:
        """The column whose name matches the earliest alternative in the pattern."""
        return next(iter(self.all_named(pattern, among)), None)

    def all_named(self, pattern: str, among: Sequence[str] | None = None) -> list[str]:
        """The columns whose names match the earliest alternative that any does."""
        for word in re.split(r"\|(?![^(]*\))", pattern):
            columns = self.columns if among is None else among
            if matches := [column for column in columns if re.search(word, column, re.IGNORECASE)]:
                return matches
        return []

    def filled(self, column: str) -> pd.Series:
        return self._filled[column]

    @functools.cached_property
    def flags(self) -> list[str]:
        """The columns of 0 and 1, however those are written."""
        return [column for column in self.columns if set(self.filled(column).str.lower().unique()) in _FLAGS]

    @functools.cached_property
    def times(self) -> list[str]:
        return [column for column in self.columns if self._is_time(column)]

    def _is_time(self, column: str) -> bool:
        values = self.filled(column)
        if re.search(_ID, column) or not values.str.match(r".{0,20}\d").mean() >= 0.9:
            return False
        if values.str.fullmatch(r"\d+(\.\d+)?").all() and not self.named(_TIME, [column]):
            return False
        try:
            parsed = [times(block, column, "UTC") for block in self._blocks]
        except InputError:
            self.unclear_times.add(column)
            return True
        faulty = sum(fault.rows.sum() for _, fault in parsed)
        return any(seconds.any() for seconds, _ in parsed) and faulty < 0.1 * len(values)

    @functools.cached_property
    def id_columns(self) -> list[str]:
        """Columns that could be ids, those named so first. One with a handful of values is a category."""
        able = [column for column in self.columns if column not in self.flags and column not in self.times]
        few = min(_CATEGORY_VALUES, len(self.text) // 10)
        able = [column for column in able if re.search(_ID, column) or self.text[column].nunique() > few]
        return sorted(able, key=lambda column: (not re.search(_ID, column), -self.text[column].nunique()))

    def seconds(self, column: str) -> np.ndarray:
        """A column's times, with 0 where they cannot be read yet."""
        if column not in self.times or column in self.unclear_times:
            return np.zeros(len(self.text), np.int64)
        return np.concatenate([times(block, column, "UTC")[0] for block in self._blocks])

    def has_versions(self, key: str) -> bool:
        """Whether there are rows with one id that differ."""
        return bool(self.text.drop_duplicates()[key].duplicated().any())

    def key_for(self, log: "TableProfile", column: str) -> str | None:
        """This table's column of ids that stands for the log's column."""
        if column not in log.columns:
            return None
        in_log = [] if self.reading.columns else list(map(plain_name, log.columns))
        distinct = [c for c in self.id_columns if self._is_key([c]) or any(self._is_key([c, t]) for t in self._stamps)]
        if in_log and (same := [c for c in distinct if plain_name(c) == plain_name(column)]):
            return same[0]
        unnamed = [c for c in distinct if plain_name(c) == "id" or plain_name(c) not in in_log]
        shared = {c: log.text[column].isin(self.text[c]).mean() for c in unnamed}
        return max((c for c in shared if shared[c] > 0.05), key=shared.__getitem__, default=None)

    @property
    def _stamps(self) -> list[str]:
        """The times that could tell versions of a row apart."""
        return [column for column in self.times if self.named(VERSION_TIME, [column])]

    def _is_key(self, columns: list[str]) -> bool:
        return len(self.text[columns].drop_duplicates()) >= 0.9 * len(self.text)

    def constant_within(self, key: str, column: str) -> bool:
        """Whether the column describes the key: it has one value for each, and keys repeat enough to show that."""
        if key not in self.columns or self.text[key].nunique() > 0.8 * len(self.text):
            return False
        return len(self.text[[key, column]].drop_duplicates()) == self.text[key].nunique()

    def kind(self, column: str) -> str | None:
        """The kind of feature; None for times, constants and JSON."""
        values = self.filled(column)
        distinct = values.nunique()
        if column in self.times or self.text[column].nunique() < 2:
            return None
        if values.str.fullmatch(r"[\[{]?[-+\d.e,;|\s]{9,}[\]}]?").all():
            lengths = values.str.count(r"[\d.e+-]+")
            if lengths.nunique() == 1 and lengths.iloc[0] >= 3 and values.str.contains(".", regex=False).all():
                return "vectors"
        if any(is_list(block.column(column).type) for block in self._blocks):
            return "multi_valued"
        if self._is_numeric(column):
            return "numeric" if distinct > 20 and not re.search(_ID, column) else "categorical"
        is_free_text = distinct > 0.5 * len(values) and values.str.count(" ").mean() > 2.5
        if values.str.match(r'\[?\{\s*["\'][^"\']*["\']\s*:').any():
            return None
        if is_free_text:
            return "text"
        if (values.str.contains("[,;|]") & ~values.str.fullmatch(r"[\[(][\w.]+, ?[\w.]+[\])]")).mean() > 0.03:
            return "multi_valued"
        return "categorical" if distinct < len(values) or re.search(_ID, column) else None

    def _is_numeric(self, column: str) -> bool:
        lists = self.filled(column).str.fullmatch(r"\d+(,\d+)+").mean()
        if 0 < lists < 0.9 and self._blocks[0].file.delimiter != ";":  # Tags such as 12,65 among plain ones.
            return False
        try:
            parsed = [cells.numbers(block, column) for block in self._blocks]
        except InputError:
            return True
        return not any(fault.rows.any() for _, fault in parsed) and not all(np.isnan(v).all() for v, _ in parsed)


def _is_flat(block: Block, column: str) -> bool:
    if column not in block:
        return False
    kind = block.column(column).type
    return not pa.types.is_nested(kind.value_type if is_list(kind) else kind)


def profile_tables(paths: Sequence[str]) -> list[TableProfile]:
    """The files, grouped by their columns. JSON files may each lack some keys."""
    groups: list[tuple[list[Source], Reading, dict[str, str]]] = []
    for source in open_sources(paths):
        file = Table([source], Reading(), []).open(source)
        reading = Reading(columns=_numbered_columns(file))
        names = [*reading.columns, *file.partitions] if reading.columns else [*file.columns, *file.nested]
        spelling = {plain_name(name): name for name in names}
        for sources, _, known in groups:
            overlap = len(known.keys() & spelling.keys()) / len(known | spelling)
            if overlap == 1 or (isinstance(file, JsonLines) and overlap >= 0.6):
                sources.append(source)
                known |= spelling | known
                break
        else:
            groups.append(([source], reading, spelling))
    return [TableProfile(sources, reading, list(known.values())) for sources, reading, known in groups]


def _numbered_columns(file: Format) -> list[str] | None:
    """Names for the columns of delimited text whose first line is a row: it has numbers or dates in it."""
    first_line = [cell.strip() for cell in file.columns if cell not in file.partitions]
    values = [cell for cell in first_line if re.fullmatch(_VALUE, cell)]
    is_numbered_by_pandas = values == [str(number) for number in range(len(values))] and len(values) > 2
    if not file.delimiter or not values or is_numbered_by_pandas:
        return None
    return [f"column_{number}" for number in range(1, len(first_line) + 1)]
