"""A text file, compressed or not, as blocks of whole records in UTF-8."""

import codecs
import itertools
import lzma
import re
import zipfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import IO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ldri_tf.errors import InputError, quote
from ldri_tf.io import files
from ldri_tf.io.formats import Format, Malformed, Rows, Span

BLOCK_BYTES = 16 << 20
MAX_LINE_BYTES = 4 << 20
MAX_BLANK_LINES = 2_000_000
MAX_MALFORMED = 200_000
_STEPS = 16
"""A block is cut into records in this many steps, which stay in the processor's cache and are twice as fast."""
_BLOCK_LINES = 1 << 20
_ARROW_CODECS = {b"\x1f\x8b": "gzip", b"BZh": "bz2", b"\x28\xb5\x2f\xfd": "zstd", b"\x04\x22\x4d\x18": "lz4"}
_ZIP, _XZ = b"PK\x03\x04", b"\xfd7zXZ"
_SET_ENCODING = "Save the file as UTF-8, or set `encoding` for this table, such as cp1252, cp1251 or shift_jis"


@contextmanager
def open_bytes(uri: str) -> Iterator[IO[bytes]]:
    """The file's bytes, decompressed if they begin as compressed data does."""
    with ExitStack() as stack:
        stream = stack.enter_context(files.open_file(uri))
        magic = stream.read(8)
        stream.seek(0)
        if magic.startswith(_ZIP):
            archive = stack.enter_context(zipfile.ZipFile(stream))
            names = [n for n in archive.namelist() if not n.endswith("/") and not n.startswith("__MACOSX")]
            if len(names) != 1:
                raise InputError(f"{uri} is a workbook, or holds {len(names)} files. Save the one table as CSV.")
            stream = stack.enter_context(archive.open(names[0]))
        elif magic.startswith(_XZ):
            stream = stack.enter_context(lzma.open(stream))
        elif codec := next((codec for start, codec in _ARROW_CODECS.items() if magic.startswith(start)), None):
            stream = pa.CompressedInputStream(stream, codec)
        yield stream


def is_compressed(uri: str) -> bool:
    with files.open_file(uri) as stream:
        return stream.read(8).startswith((*_ARROW_CODECS, _ZIP, _XZ))


def line_ends(text: bytes) -> np.ndarray:
    """The position after each LF, CRLF or lone CR. A CR at the very end may be half of a CRLF, so it is left out."""
    codes, step = np.frombuffer(text, np.uint8), BLOCK_BYTES // _STEPS
    if b"\r" not in text:
        starts = range(0, len(text) + 1, step)
        return np.concatenate([np.flatnonzero(codes[at : at + step] == ord("\n")) + (at + 1) for at in starts])
    ends = codes == ord("\n")
    ends[:-1] |= (codes[:-1] == ord("\r")) & ~ends[1:]
    return np.flatnonzero(ends) + 1


def cut(text: bytes, ends: np.ndarray) -> pa.Array:
    """The stretches of the text up to each end, without a copy."""
    return pa.Array.from_buffers(pa.large_binary(), len(ends), [None, *map(pa.py_buffer, (np.append(0, ends), text))])


def joined(records: pa.Array) -> pa.BufferReader:
    """Records from `cut`, or a filter of them, as a file."""
    _, offsets, text = records.buffers()
    return pa.BufferReader(text[: np.frombuffer(offsets, np.int64)[len(records)]])


class TextFile(Format):
    """What delimited text and JSON Lines share. A record is a row's text, with its line end."""

    def __init__(self, uri: str, encoding: str | None, magic: bytes) -> None:
        self.name = uri
        wide = magic.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
        self._transcoded_from = encoding or ("utf-16" if wide else None)
        self._encoding = "utf-8" if self._transcoded_from else None
        self._body = Span()

    def _record_ends(self, text: bytes, first_row: int, is_last: bool) -> np.ndarray:
        return line_ends(text)

    def _parse(self, records: pa.Array, numbers: np.ndarray, columns: list[str]) -> Rows:
        raise NotImplementedError

    @contextmanager
    def _open(self) -> Iterator[pa.NativeFile]:
        with open_bytes(self.name) as stream:
            yield pa.transcoding_input_stream(pa.input_stream(stream), self._transcoded_from or "utf8", "utf8")

    def _head(self) -> list[bytes]:
        """The first lines."""
        with self._open() as stream:
            head = stream.read(1 << 16)
            if head.count(b"\n") < 30:
                head += stream.read(MAX_LINE_BYTES)
        text = head.removeprefix(codecs.BOM_UTF8)
        self._body = Span(len(head) - len(text))
        if not text.strip():
            raise InputError(f"{self.name} is empty. Export it again, or leave it out of `path`.")
        return text.splitlines(keepends=True)[:30]

    @property
    def is_plain(self) -> bool:
        """Whether reading can start anywhere in it."""
        return not (self._transcoded_from or is_compressed(self.name))

    def spans(self) -> list[Span]:
        return [span for span, _ in self._blocks(_STEPS)] if self.is_plain else [Span()]

    def limit_to(self, lines: Span) -> None:
        """Take only these whole lines of a plain file for its body."""
        start, row = max(lines.start, self._body.start), max(lines.first_row, self._body.first_row)
        self._body = Span(start, max(lines.start + (lines.length or 0) - start, 0), row)

    def read(self, span: Span, columns: list[str], small: bool) -> Iterator[Rows]:
        if span.length is None:
            for block, steps in self._blocks(1 if small else _STEPS):
                yield self._rows(pa.concat_arrays(steps), block.first_row, columns)
        else:
            with files.open_file(self.name) as stream:
                stream.seek(span.start)
                text = stream.read(span.length)
            yield self._rows(self._records(text, span.first_row, is_last=True), span.first_row, columns)

    def _blocks(self, most_steps: int) -> Iterator[tuple[Span, list[pa.Array]]]:
        """The body's steps in groups. Very short lines end a group early, as each costs far more than its bytes."""
        start, _, row = self._body
        steps = self._steps()
        for first in steps:
            group = [first]
            for step in itertools.islice(steps, most_steps - 1):
                group.append(step)
                if sum(map(len, group)) > _BLOCK_LINES:
                    break
            length = sum(joined(step).size() for step in group)
            yield Span(start, length, row), group
            start, row = start + length, row + sum(map(len, group))

    def _steps(self) -> Iterator[pa.Array]:
        """The body's records. Every file is first read in this way, from its start."""
        start, limit, row = self._body
        text, blank = b"", 0
        with self._open() as stream:
            if limit is None:
                stream.read(start)
            else:
                stream = stream.get_stream(start, limit)
            more = stream.read(BLOCK_BYTES // _STEPS)
            while text := text + more:
                more = stream.read(BLOCK_BYTES // _STEPS)
                records = self._records(text, row, is_last=not more)
                if (blank := blank + self._is_blank(records).sum()) > MAX_BLANK_LINES:
                    raise InputError(f"{self.name} is over the limit of {MAX_BLANK_LINES:,} blank lines. Remove them.")
                if length := joined(records).size():
                    self._choose_encoding(text[:length], row)
                    yield records
                row, text = row + len(records), text[length:]

    def _records(self, text: bytes, first_row: int, is_last: bool) -> pa.Array:
        ends = self._record_ends(text, first_row, is_last)
        too_long = np.flatnonzero(np.diff(ends, prepend=0, append=len(text)) > MAX_LINE_BYTES)
        if too_long.size:
            raise InputError(
                f"{self.name}, row {first_row + too_long[0]}: the line is over the limit of {MAX_LINE_BYTES >> 20} "
                "MiB. Shorten it, or check that the file is a table with one row a line."
            )
        return cut(text, np.append(ends, len(text)) if is_last and len(text) not in ends[-1:] else ends)

    def _is_blank(self, records: pa.Array) -> np.ndarray:
        """Which records have nothing but spaces and delimiters. Their first bytes rule out nearly all."""
        filler = f" \t\r\n\x1a{self.delimiter}".encode()
        _, offsets, text = records.buffers()
        first_bytes = np.frombuffer(text, np.uint8)[np.frombuffer(offsets, np.int64)[: len(records)]]
        blank = np.isin(np.arange(256), list(filler))[first_bytes]
        if blank.any():
            blank[blank] = pc.equal(pc.ascii_trim(records.filter(blank).view(pa.large_string()), filler), "")
        return blank

    def _choose_encoding(self, text: bytes, row: int) -> None:
        """UTF-8 or Windows-1252, for the whole file, by the first text in it that is not ASCII."""
        if self._encoding == "utf-8" or text.isascii():
            return
        readable = text.decode(errors="ignore")
        valid, invalid = len(readable) - len(readable.encode("ascii", "ignore")), len(text) - len(readable.encode())
        encoding = "utf-8" if 20 * valid >= invalid else "cp1252"
        # Western words have few accents in a row; other alphabets have little else.
        if self._encoding not in (None, encoding) or (encoding == "cp1252" and re.search(rb"[\xc0-\xff]{5}", text)):
            raise InputError(
                f"{self.name}, from row {row}: the text is not all UTF-8 or Windows-1252. {_SET_ENCODING}."
            )
        self._encoding = encoding

    def _rows(self, records: pa.Array, first_row: int, columns: list[str]) -> Rows:
        blank, undecodable = self._is_blank(records), []
        kept = ~blank
        try:
            if self._encoding == "cp1252":
                records = pa.array([text.decode("cp1252") for text in records.to_pylist()], pa.large_binary())
            elif self._encoding:
                records.cast(pa.large_string())
        except pa.ArrowInvalid:
            for index, text in enumerate(records.to_pylist()):
                if (readable := text.decode(errors="replace")).encode() != text:
                    undecodable.append(Malformed(first_row + index, readable, "is not UTF-8", _SET_ENCODING))
                    self._check_malformed(undecodable)
                    kept[index] = False
        rows = self._parse(records if kept.all() else records.filter(kept), first_row + np.flatnonzero(kept), columns)
        for row, text, _, _ in rows.malformed[-1:]:
            if row == first_row + len(records) - 1 and not records[-1].as_py().endswith((b"\n", b"\r")):
                raise InputError(
                    f"{self.name}, row {row}: the file ends in the middle of a row ({quote(text)}), "
                    "so it looks truncated. Export it again, or remove that row."
                )
        return rows._replace(malformed=sorted([*rows.malformed, *undecodable]), blank=int(blank.sum()))

    def _check_malformed(self, malformed: list[Malformed]) -> None:
        if len(malformed) > MAX_MALFORMED:
            row, text, problem, remedy = malformed[0]
            raise InputError(
                f"{self.name} is over the limit of {MAX_MALFORMED:,} broken lines in {BLOCK_BYTES >> 20} MiB. "
                f"For example, row {row}: {quote(text)} {problem}. {remedy}."
            )
