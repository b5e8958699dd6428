"""Tables as text: delimited, and JSON Lines."""

import codecs
import csv
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pydantic_core

from ldri_tf.config.reading import Reading
from ldri_tf.errors import InputError
from ldri_tf.io import files, text_blocks
from ldri_tf.io.formats import Format, Rows, Span, as_array, distinct, naming_damage, plain_name
from ldri_tf.io.text_blocks import TextBlock

MAX_COLUMNS = 10_000
HEAD_BYTES = 1 << 16
_DELIMITERS = ",;\t|\x01^~"
_END_MARK = "\x00"


class Text:
    """A text file whose blocks come out as UTF-8."""

    def __init__(self, uri: str, reading: Reading, head: bytes) -> None:
        self.uri = uri
        wide = head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
        self.encoding = reading.encoding or ("utf-16" if wide else None)
        with naming_damage(uri), self.open() as stream:
            head = stream.read(HEAD_BYTES)
            if head.count(b"\n") < 2:
                head += stream.read(text_blocks.MAX_LINE_BYTES)
        self.newline = b"\r" if b"\r" in head and b"\n" not in head else b"\n"
        self.head = head.removeprefix(codecs.BOM_UTF8)
        self.body = Span(len(head) - len(self.head))
        if not self.head.strip():
            raise InputError(f"{uri} is empty. Export it again, or leave it out of `path`.")

    @contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        with text_blocks.open_bytes(self.uri) as stream:
            yield pa.transcoding_input_stream(pa.input_stream(stream), self.encoding or "utf8", "utf8")

    def spans(self, quoted: bool) -> list[Span]:
        if self.encoding or text_blocks.compression_of(self.uri) or files.size(self.uri) <= text_blocks.BLOCK_BYTES:
            return [Span()]
        return [Span(b.offset, len(b.text), b.first_row) for b in self._split(quoted, text_blocks.BLOCK_BYTES)]

    def blocks(self, span: Span, quoted: bool, small: bool) -> Iterator[TextBlock]:
        if span.length is None:
            blocks = self._split(quoted, text_blocks.BLOCK_BYTES // (16 if small else 1))
        else:
            with files.open_file(self.uri) as stream:
                stream.seek(span.start)
                blocks = iter([TextBlock(span.start, span.first_row, stream.read(span.length))])
        for block in blocks:
            yield block if self.encoding else block._replace(text=text_blocks.as_utf8(block.text, self.uri))

    def _split(self, quoted: bool, size: int) -> Iterator[TextBlock]:
        with self.open() as stream:
            stream.read(self.body.start)
            start = TextBlock(self.body.start, self.body.first_row, b"")
            yield from text_blocks.split_blocks(stream, self.uri, start, self.newline, quoted, size)


class Delimited(Format):
    """CSV, TSV and their kin. Every cell is read as text, so that ids stay exact."""

    def __init__(self, text: Text, reading: Reading, wanted: Sequence[str]) -> None:
        self.name, self.text = text.uri, text
        lines = text.head.splitlines(keepends=True)[:30]
        at = _header_line([line[:HEAD_BYTES].decode(errors="replace") for line in lines], wanted)
        if len(lines[at]) > text_blocks.MAX_LINE_BYTES or b"\0" in lines[at]:
            raise InputError(
                f"{self.name} does not begin like a table: its first line is binary, or over the limit of "
                f"{text_blocks.MAX_LINE_BYTES >> 20} MiB. Give CSV, JSON Lines or Parquet."
            )
        header = text_blocks.as_utf8(b"".join(lines), self.name).splitlines()[at].decode(errors="replace")
        try:
            dialect: Any = csv.Sniffer().sniff(header[:1000], reading.delimiter or _DELIMITERS)
        except csv.Error:
            dialect = csv.excel
        self.delimiter = reading.delimiter or dialect.delimiter
        self.padded = dialect.skipinitialspace
        if header.count(self.delimiter) >= MAX_COLUMNS or len(header) > 1 << 17:
            raise InputError(f"{self.name}: the header is over the limit of {MAX_COLUMNS:,} columns or 128 KiB.")
        names = next(csv.reader([header], delimiter=self.delimiter, skipinitialspace=True), [])
        self.columns = distinct([name.strip() for name in names])
        text.body = Span(text.body.start + sum(map(len, lines[: at + 1])), None, at + 2)
        text.head = b""

    def spans(self) -> list[Span]:
        return self.text.spans(quoted=True)

    def read(self, span: Span, columns: list[str], small: bool) -> Iterator[Rows]:
        for block in self.text.blocks(span, True, small):
            yield self._parse(block, columns)

    def _parse(self, block: TextBlock, columns: list[str]) -> Rows:
        text, gap = block.text, self.delimiter.encode()
        if self.padded:
            text = text.replace(gap + b' "', gap + b'"')
        ended = text.endswith((b"\n", b"\r"))
        # Arrow lets an unclosed quote swallow every later row. A last line that is no row shows it.
        mark = _END_MARK + self.delimiter * len(self.columns)
        invalid: dict[int, str] = {}

        def skip(row: Any) -> str:
            invalid[row.number - 1] = row.text
            return "skip"

        cells = pyarrow.csv.read_csv(
            pa.BufferReader(text + (b"" if ended else b"\n") + mark.encode()),
            pyarrow.csv.ReadOptions(column_names=self.columns, use_threads=False, block_size=len(text) + (1 << 16)),
            pyarrow.csv.ParseOptions(
                delimiter=self.delimiter, newlines_in_values=True, ignore_empty_lines=False, invalid_row_handler=skip
            ),
            pyarrow.csv.ConvertOptions(include_columns=columns, column_types=dict.fromkeys(columns, pa.string())),
        )
        last = len(cells) + len(invalid) - 1
        if invalid.pop(last, None) != mark:
            raise InputError(
                f"{self.name}, row {block.first_row + last}: a quote opens here and never closes. "
                "Close it; if the file is truncated, export it again."
            )
        if not ended and last - 1 in invalid and invalid[last - 1].strip("`\x1a \t"):
            raise InputError(
                f"{self.name}, row {block.first_row + last - 1}: the file ends in the middle of a row, "
                "so it looks truncated. Export it again, or remove that row."
            )
        numbers = block.first_row + np.delete(np.arange(last), list(invalid))
        malformed = [(block.first_row + n, line) for n, line in invalid.items() if line.strip(self.delimiter + " \t")]
        return _without_blanks(Rows(cells, numbers, malformed))


def _header_line(lines: list[str], wanted: Sequence[str]) -> int:
    """The first line with the most wanted names or, without any, the first that is mostly filled."""
    cells = [[plain_name(cell) for cell in re.split(f"[{_DELIMITERS}]", line)] for line in lines]
    found = [len(set(map(plain_name, wanted)) & set(row)) for row in cells]
    if max(found):
        return found.index(max(found))
    filled = [sum(map(bool, re.split(f"[{_DELIMITERS}]", re.sub('"[^"]*"', "x", line.strip())))) for line in lines]
    return next((n for n, count in enumerate(filled) if count > np.median(filled) / 2), 0)


def _without_blanks(rows: Rows) -> Rows:
    blank = np.ones(len(rows.numbers), bool)
    for column in rows.cells.columns:
        blank &= pc.equal(pc.ascii_trim_whitespace(column), "").to_numpy()
        if not blank.any():
            return rows
    return Rows(rows.cells.filter(~blank), rows.numbers[~blank], rows.malformed)


class JsonLines(Format):
    """One JSON object a line. The columns are the keys that occur in the first block."""

    def __init__(self, text: Text) -> None:
        self.name, self.text = text.uri, text
        if text.head.lstrip().startswith(b"["):
            raise InputError(f"{self.name} is one JSON array. Write one object a line (JSON Lines) instead.")
        text.head = b""
        with naming_damage(self.name):
            records, _, malformed = self._parse(next(text.blocks(Span(), False, small=True)))
        if not records:
            raise InputError(f"{self.name}, row {malformed[0][0]}: not a JSON object. Write one object a line.")
        self.columns = list(dict.fromkeys(key for record in records for key in record))

    def spans(self) -> list[Span]:
        return self.text.spans(quoted=False)

    def read(self, span: Span, columns: list[str], small: bool) -> Iterator[Rows]:
        for block in self.text.blocks(span, False, small):
            records, numbers, malformed = self._parse(block)
            if (
                malformed
                and not block.text.endswith(self.text.newline)
                and block.text.endswith(malformed[-1][1].encode())
            ):
                raise InputError(f"{self.name}, row {malformed[-1][0]}: the file looks truncated. Export it again.")
            cells = {name: as_array([record.get(name) for record in records]) for name in columns}
            yield Rows(pa.table(cells), np.array(numbers, int), malformed)

    def _parse(self, block: TextBlock) -> tuple[list[dict[str, Any]], list[int], list[tuple[int, str]]]:
        records, numbers, malformed = [], [], []
        for number, line in enumerate(block.text.splitlines(), block.first_row):
            try:
                record = pydantic_core.from_json(line)
            except ValueError:
                record = None
            if isinstance(record, dict):
                records.append(record)
                numbers.append(number)
            elif line.strip():
                malformed.append((number, line.decode(errors="replace")))
        return records, numbers, malformed
