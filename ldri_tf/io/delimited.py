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
_DELIMITERS = ("\t", "\x01", "::", "||", ",", ";", "|", "^", "~")
_UNIT = "\x1f"
"""Stands for a delimiter of several characters, which Arrow does not take."""
_CONTROLS = {b"\\t": b"\\\t", b"\\n": b"\\\n", b"\\r": b"\\\r"}
_REMEDY = "A cell that holds the delimiter needs double quotes, or a backslash and `escape: backslash`"


class Delimited(TextFile):
    """Delimited text. The `wanted` names tell its header from title lines above it."""

    def __init__(self, uri: str, reading: Reading, magic: bytes, wanted: Sequence[str]) -> None:
        super().__init__(uri, reading.encoding, magic)
        self._reading, self._has_quoted_cells = reading, False
        self._quote = "" if reading.quote == "none" else reading.quote or '"'
        self._escaped = reading.escape == "backslash"
        head = self._head()
        lines = [re.sub('"[^"]*"', "x", line[: 1 << 17].decode(errors="replace").strip("\r\n")) for line in head]
        at = 0 if reading.columns else _header_line(head, lines, wanted)
        self.delimiter = reading.delimiter or _delimiter([line for line in lines[at:] if line])
        if b"\0" in head[at]:
            raise InputError(f"{uri} is not text, or is UTF-16 without `encoding`. Give CSV, JSON Lines or Parquet.")
        if lines[at].count(self.delimiter) >= MAX_COLUMNS or len(head[at]) >= 1 << 17:
            raise InputError(f"{uri}: the first line is over the limit of {MAX_COLUMNS:,} columns or 128 KiB.")
        self._padded = f"{self.delimiter} " in lines[at]
        self._choose_encoding(b"".join(head), 1)
        names = self._names(head[at].decode(self._encoding or "ascii", errors="replace"))
        self.columns = list(unique_names(reading.columns or names))
        if not reading.columns or list(map(plain_name, names)) == list(map(plain_name, self.columns)):
            self._body = Span(self._body.start + sum(map(len, head[: at + 1])), None, at + 2)

    def _names(self, header: str) -> list[str]:
        cells = csv.reader(
            [header.replace(self.delimiter, _UNIT)],
            delimiter=_UNIT,
            quotechar=self._quote or None,
            skipinitialspace=True,
        )
        return [name.replace(_UNIT, self.delimiter).strip() for name in next(cells, [])]

    def _record_ends(self, text: bytes, first_row: int, is_last: bool) -> np.ndarray:
        """The ends of lines, but for those that are escaped or in a quoted cell."""
        plain = re.sub(rb"(?s)\\.", b"__", text) if self._escaped else text
        ends = line_ends(plain)
        if not self._quote or self._quote.encode() not in plain:
            return ends
        lines = self._with_one_delimiter(cut(plain, np.append(ends, len(text)) if is_last else ends))
        irregular = lines.filter(~self._match(lines, r"^{tidy}({d}{tidy})*\s*$"))
        if len(irregular) and self._adopt_dialect(lines, irregular):
            return self._record_ends(text, first_row, is_last)
        self._has_quoted_cells = True
        if not len(irregular):
            return ends
        opening = np.flatnonzero(~self._match(lines, r"^{cell}({d}{cell})*$"))
        closing = np.flatnonzero(self._match(lines, r"^{rest}({d}{cell})*$"))
        is_full = pc.count_substring(lines, self._separator).to_numpy() == len(self.columns) - 1
        inside, last, skipped = np.zeros(len(lines), bool), -1, 0
        for first, after in zip(opening.tolist(), np.searchsorted(closing, opening, "right").tolist(), strict=True):
            if first <= last:
                continue
            last = closing[after] if after < len(closing) else len(lines)
            where = f"{self.name}, row {first_row + first - skipped}: a quote opens here and"
            if last == len(lines) and (is_last or len(text) - ends[first] > MAX_LINE_BYTES):
                raise InputError(f"{where} never closes. Close it, or set `quote: none` if quote marks are only text.")
            if last < len(lines) and not self._reading.quote and is_full[first : last + 1].mean() > 2 / 3:
                raise InputError(
                    f"{where} takes in {last - first + 1:,} lines that look like rows. Set `quote: none` "
                    "for this table if quote marks are only text, or `quote: '\"'` if it is all one cell."
                )
            inside[first:last], skipped = True, skipped + last - first
        return ends[~inside[: len(ends)]]

    def _adopt_dialect(self, lines: pa.Array, irregular: pa.Array) -> bool:
        """Take up backslash escapes or no quoting, for the whole file, if that explains the irregular quotes."""
        unescaped = pc.replace_substring_regex(irregular, r"\\.", "__")
        if not (self._reading.escape or self._escaped) and self._match(unescaped, r"^{tidy}({d}{tidy})*\s*$").any():
            self._escaped = True
            return True
        if self._reading.quote or self._has_quoted_cells or self.delimiter in ",;":
            return False
        delimiters = pc.count_substring(lines, self._separator).to_numpy()
        all_full = (delimiters[pc.binary_length(lines).to_numpy() > 2] == len(self.columns) - 1).all()
        if all_full and self._match(lines, r"(^|{d}){quoted}({d}|\s*$)").mean() < 0.5 and len(self.columns) > 1:
            self._quote = ""
        return not self._quote

    def _match(self, lines: pa.Array, template: str) -> np.ndarray:
        """In the pattern, a `tidy` cell is as RFC 4180 says, a `cell` is whatever Arrow reads as one, and `rest`
        is what follows the opening quote."""
        d, q = f"\\x{ord(self._separator):02x}", self._quote
        closed = f"([^{q}]|{q}{q})*{q}"
        rest = f"{closed}([^{q}{d}][^{d}]*)?"
        parts = {"tidy": f"({q}{closed}|[^{q}{d}]*)", "cell": f"({q}{rest}|[^{q}{d}][^{d}]*)?", "quoted": q + closed}
        pattern = template.format(d=d, rest=rest, **parts)
        return pc.match_substring_regex(lines, pattern).to_numpy(zero_copy_only=False)

    @property
    def _separator(self) -> str:
        return self.delimiter if len(self.delimiter) == 1 else _UNIT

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
            problem = f"is not a whole row of {len(self.columns)} cells"
            malformed.append(Malformed(int(numbers[row.number - 1]), row.text, problem, _REMEDY))
            return "error" if len(malformed) > MAX_MALFORMED else "skip"

        text = joined(self._with_one_delimiter(records))
        if self._escaped:
            text = pa.BufferReader(re.sub(rb"(?s)\\.", self._escape_for_arrow, text.read()))
        try:
            cells = pyarrow.csv.read_csv(
                text,
                pyarrow.csv.ReadOptions(column_names=self.columns, use_threads=False, block_size=text.size() + 1),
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


def _header_line(head: list[bytes], lines: list[str], wanted: Sequence[str]) -> int:
    """The first line with the most wanted names or, without any, the first that is mostly filled."""
    between = "|".join(map(re.escape, _DELIMITERS))
    cells = [re.split(between, line[: 1 << 17].decode(errors="replace")) for line in head]
    matches = [len(set(map(plain_name, wanted)) & set(map(plain_name, row))) for row in cells]
    if max(matches):
        return matches.index(max(matches))
    filled = [sum(map(bool, re.split(between, line.strip()))) for line in lines]
    return next((n for n, count in enumerate(filled) if count > np.median(filled) / 2), 0)


def _delimiter(lines: list[str]) -> str:
    """The one that the first line has most often, as far as the usual line bears that out."""
    counts = np.array([[line.count(mark) * len(mark) for mark in _DELIMITERS] for line in lines or [""]])
    steady = (counts == counts[0]).mean(axis=0) * (counts[0] > 0)
    return _DELIMITERS[(counts[0] * steady**4).argmax()] if steady.any() else ","
