"""CSV, TSV and their kin. Arrow parses them, with every cell as text, so that ids stay exact."""

import csv
import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from ldri_tf.config.reading import Reading
from ldri_tf.errors import InputError
from ldri_tf.io.formats import Malformed, Rows, Span, plain_name, unique_names
from ldri_tf.io.text_blocks import MAX_LINE_BYTES, MAX_MALFORMED, TextFile, cut, joined, line_ends

MAX_COLUMNS = 10_000
_MAX_HEADER_BYTES = 128 << 10
_DELIMITERS = ("\t", "\x01", "::", "||", ",", ";", "|", "^", "~")
_UNIT = "\x1f"
"""Stands for a delimiter of several characters, which Arrow does not take."""
_REGULAR_LINE = r"^{regular}({d}{regular})*\s*$"
_CONTROLS = {b"\\t": b"\\\t", b"\\n": b"\\\n", b"\\r": b"\\\r"}
_REMEDY = (
    "Put double quotes around a cell that holds the delimiter, or set `delimiter`, `quote` or `escape` for this table"
)


class Delimited(TextFile):
    """Delimited text. The `wanted` names tell its header from title lines above it."""

    def __init__(self, uri: str, reading: Reading, magic: bytes, wanted: Sequence[str]) -> None:
        super().__init__(uri, reading.encoding, magic)
        self._reading = reading
        self._quote = "" if reading.quote == "none" else reading.quote or '"'
        self._escaped = reading.escape == "backslash"
        head = self._head()
        self._choose_encoding(b"".join(head), 1)
        lines = [line[:_MAX_HEADER_BYTES].decode(self._encoding or "ascii", "replace") for line in head]
        at = 0 if reading.columns else _header_line(lines, wanted)
        self.delimiter = reading.delimiter or _delimiter(lines[at:])
        self._separator = self.delimiter if len(self.delimiter) == 1 else _UNIT
        self._padded = f"{self.delimiter} " in _without_quoted(lines[at])
        if "\0" in lines[at]:
            raise InputError(f"{uri} is not text, or is UTF-16 without `encoding`. Give CSV, JSON Lines or Parquet.")
        if lines[at].count(self.delimiter) >= MAX_COLUMNS or len(head[at]) >= _MAX_HEADER_BYTES:
            raise InputError(f"{uri}: the first line is over the limit of {MAX_COLUMNS:,} columns or 128 KiB.")
        names = self._names(lines[at])
        self.columns = self._in_file = list(unique_names(reading.columns or names))
        if list(map(plain_name, names)) == list(map(plain_name, self.columns)):
            self._body = Span(self._body.start + sum(map(len, head[: at + 1])), None, at + 2)

    def _names(self, header: str) -> list[str]:
        line = header.replace(self.delimiter, _UNIT)
        cells = next(csv.reader([line], delimiter=_UNIT, quotechar=self._quote or None, skipinitialspace=True), [])
        return [name.replace(_UNIT, self.delimiter).strip() for name in cells]

    def _record_ends(self, text: bytes, first_row: int, is_last: bool) -> np.ndarray:
        """The ends of lines, but for those that are escaped or in a quoted cell."""
        plain = re.sub(rb"(?s)\\.", b"__", text) if self._escaped else text
        ends = line_ends(plain)
        if not self._quote or self._quote.encode() not in plain:
            return ends
        lines = self._with_one_delimiter(cut(plain, np.append(ends, len(text)) if is_last else ends))
        irregular = lines.filter(~self._match(lines, _REGULAR_LINE))
        if not len(irregular):
            return ends
        unescaped = pc.replace_substring_regex(irregular, r"\\.", "__")
        if not (self._reading.escape or self._escaped) and self._match(unescaped, _REGULAR_LINE).any():
            self._escaped = True  # Spark writes a quote mark in a cell as \".
            return self._record_ends(text, first_row, is_last)
        return ends[~self._continued(lines, first_row, is_last)[: len(ends)]]

    def _continued(self, lines: pa.Array, first_row: int, is_last: bool) -> np.ndarray:
        """Which lines end inside a quoted cell. A quote mark that would swallow rows stops the run."""
        opening = np.flatnonzero(~self._match(lines, r"^{cell}({d}{cell})*$"))
        closing = np.append(np.flatnonzero(self._match(lines, r"^{rest}({d}{cell})*$")), len(lines))
        is_full = pc.count_substring(lines, self._separator).to_numpy() == len(self._in_file) - 1
        continued, skipped = np.zeros(len(lines), bool), 0
        for first, last in zip(opening, closing[np.searchsorted(closing, opening, "right")], strict=True):
            if first and continued[first - 1]:
                continue
            where = f"{self.name}, row {first_row + first - skipped}: a quote opens here and"
            if last == len(lines):
                if is_last or lines[first:].nbytes > MAX_LINE_BYTES:
                    raise InputError(f"{where} never closes. Close it, or set `quote: none` if quotes are only text.")
            elif not self._reading.quote and self._look_like_rows(is_full[first : last + 1]):
                raise InputError(
                    f"{where} takes in {last - first + 1:,} lines that look like rows. Set `quote: none` "
                    "for this table if quotes are only text, or `quote: '\"'` if it is all one cell."
                )
            continued[first:last], skipped = True, skipped + last - first
        return continued

    def _look_like_rows(self, is_full: np.ndarray) -> bool:
        """Whether most of a cell's lines have a row's delimiters, and more than prose has by chance."""
        by_chance = 2 if self.delimiter in ",;" else 0
        return is_full.mean() > 2 / 3 and (len(is_full) - 1) * (len(self._in_file) - 1) > by_chance

    def _match(self, lines: pa.Array, template: str) -> np.ndarray:
        """In the pattern, a `regular` cell is as RFC 4180 says, a `cell` is whatever Arrow reads as one, and `rest`
        is what follows an opening quote."""
        d, q = f"\\x{ord(self._separator):02x}", self._quote
        closed, unquoted = f"([^{q}]|{q}{q})*{q}", f"[^{q}{d}][^{d}]*"
        rest = f"{closed}({unquoted})?"
        pattern = template.format(d=d, rest=rest, regular=f"({q}{closed}|[^{q}{d}]*)", cell=f"({q}{rest}|{unquoted})?")
        return pc.match_substring_regex(lines, pattern).to_numpy(zero_copy_only=False)

    def _with_one_delimiter(self, records: pa.Array) -> pa.Array:
        """Records with `_separator` between cells, and no space before an opening quote."""
        if self._padded and self._quote:
            records = pc.replace_substring(records, f"{self.delimiter} {self._quote}", self.delimiter + self._quote)
        return pc.replace_substring(records, self.delimiter, _UNIT) if len(self.delimiter) > 1 else records

    def _parse(self, records: pa.Array, numbers: np.ndarray, columns: list[str]) -> Rows:
        types, malformed = dict.fromkeys(columns, pa.string()), []
        if not len(records):
            return Rows(pa.schema(types).empty_table(), numbers)

        def skip(row: Any) -> str:
            problem = f"is not a whole row of {len(self._in_file)} cells"
            malformed.append(Malformed(int(numbers[row.number - 1]), row.text, problem, _REMEDY))
            return "error" if len(malformed) > MAX_MALFORMED else "skip"

        text = joined(self._with_one_delimiter(records))
        if self._escaped:
            text = pa.BufferReader(re.sub(rb"(?s)\\.", self._escape_for_arrow, text.read()))
        try:
            cells = pyarrow.csv.read_csv(
                text,
                pyarrow.csv.ReadOptions(column_names=self._in_file, use_threads=False, block_size=text.size() + 1),
                pyarrow.csv.ParseOptions(
                    delimiter=self._separator,
                    quote_char=self._quote or False,
                    escape_char="\\" if self._escaped else False,
                    newlines_in_values=True,
                    invalid_row_handler=skip,
                ),
                pyarrow.csv.ConvertOptions(include_columns=columns, column_types=types, check_utf8=False),
            )
        finally:
            self._check_malformed(malformed)
        if len(self.delimiter) > 1:
            cells = pa.table([pc.replace_substring(column, _UNIT, self.delimiter) for column in cells.columns], columns)
        return Rows(cells, np.delete(numbers, np.searchsorted(numbers, [line.row for line in malformed])), malformed)

    def _escape_for_arrow(self, match: re.Match[bytes]) -> bytes:
        """Arrow drops every backslash, but the one in \\N, or in Spark's C:\\new, is text."""
        if not self._quote and match[0] in _CONTROLS:
            return _CONTROLS[match[0]]
        return b"\\" + match[0] if match[0][1:].isalnum() else match[0]


def _without_quoted(line: str) -> str:
    return re.sub('"[^"]*"', "x", line.strip("\r\n"))


def _header_line(lines: list[str], wanted: Sequence[str]) -> int:
    """The first line with the most wanted names or, without any, the first that is mostly filled."""
    between, names = "|".join(map(re.escape, _DELIMITERS)), set(map(plain_name, wanted))
    matches = [len(names.intersection(map(plain_name, re.split(between, line)))) for line in lines]
    if max(matches):
        return matches.index(max(matches))
    filled = [sum(map(bool, re.split(between, _without_quoted(line).strip()))) for line in lines]
    return next((n for n, count in enumerate(filled) if count > np.median(filled) / 2), 0)


def _delimiter(lines: list[str]) -> str:
    """The one that the first line has most often, as far as the other lines bear that out."""
    plain = list(filter(None, map(_without_quoted, lines))) or [""]
    counts = np.array([[line.count(mark) * len(mark) for mark in _DELIMITERS] for line in plain])
    steady = (counts == counts[0]).mean(axis=0) * (counts[0] > 0)
    return _DELIMITERS[(counts[0] * steady**4).argmax()] if steady.any() else ","
