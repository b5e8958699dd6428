"""How far a table's files have been read, so that only what has come since is read next."""

import copy
import zlib
from collections.abc import Iterator
from contextlib import suppress
from typing import IO

from pydantic import BaseModel

from ldri_tf.errors import InputError
from ldri_tf.io import files
from ldri_tf.io.formats import Format, Span
from ldri_tf.io.sources import Source
from ldri_tf.io.tables import Block, Piece, Table
from ldri_tf.io.text_blocks import TextFile

_CHECKED_BYTES, _BYTES_AT_ONCE = 1 << 16, 1 << 20


class Bookmark(BaseModel):
    """A file as it was. Only plain text on a disk can grow, and so has an `end`."""

    stamp: str = ""
    end: int = 0
    """The position after its last whole line."""
    lines: int = 0
    checksum: int = 0
    """Of the first bytes and of those before `end`, which tell a file that has grown from one that was replaced."""


class Unread:
    """What a source has beyond a bookmark, and the `bookmark` after that."""

    def __init__(self, table: Table, source: Source, earlier: Bookmark | None = None) -> None:
        self._table, self._source, self._file = table, source, table.open(source)
        self._start = self.bookmark = Bookmark(stamp=source.stamp)
        self.continues = False
        if isinstance(self._file, TextFile) and self._file.is_plain and files.is_local(source.uri):
            with files.open_file(source.uri) as stream:
                if earlier and earlier.end and _checksum(stream, earlier.end) == earlier.checksum:
                    self._start, self.continues = earlier, True
                self.bookmark = _advanced(stream, self._start, source)

    def blocks(self) -> Iterator[Block]:
        """Up to the new bookmark."""
        return self._between(self._start, self.bookmark.end) if self.bookmark.end else self._read(self._file)

    def last_line(self) -> list[Block]:
        """A line without a line end, which its writer may not have finished."""
        with suppress(InputError):
            if 0 < self.bookmark.end < self._source.size:
                return list(self._between(self.bookmark, self._source.size))
        return []

    def _between(self, start: Bookmark, end: int) -> Iterator[Block]:
        file = copy.copy(self._file)
        assert isinstance(file, TextFile)
        file.limit_to(Span(start.end, end - start.end, start.lines + 1))
        return self._read(file)

    def _read(self, file: Format) -> Iterator[Block]:
        return self._table.read(Piece(self._source, file))


def bookmark_at_end(table: Table, source: Source) -> Bookmark:
    return Unread(table, source).bookmark if files.is_local(source.uri) else Bookmark(stamp=source.stamp)


def _advanced(stream: IO[bytes], start: Bookmark, source: Source) -> Bookmark:
    end, lines = start.end, start.lines
    stream.seek(end)
    for position in range(end, source.size, _BYTES_AT_ONCE):
        text = stream.read(min(_BYTES_AT_ONCE, source.size - position))
        if count := text.count(b"\n"):
            end, lines = position + text.rindex(b"\n") + 1, lines + count
    return Bookmark(stamp=source.stamp, end=end, lines=lines, checksum=_checksum(stream, end))


def _checksum(stream: IO[bytes], end: int) -> int:
    checksum, length = 0, min(end, _CHECKED_BYTES)
    for position in 0, end - length:
        stream.seek(position)
        checksum = zlib.crc32(stream.read(length), checksum)
    return checksum
