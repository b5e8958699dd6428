"""A text file, compressed or not, as blocks of whole records."""

import lzma
import zipfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import IO, NamedTuple

import charset_normalizer
import numpy as np
import pyarrow as pa

from ldri_tf.errors import InputError
from ldri_tf.io import files

BLOCK_BYTES = 16 << 20
MAX_LINE_BYTES = 4 << 20
_ARROW_CODECS = {"gz": "gzip", "gzip": "gzip", "bz2": "bz2", "zst": "zstd", "lz4": "lz4"}
COMPRESSIONS = (*_ARROW_CODECS, "xz", "zip")


class TextBlock(NamedTuple):
    offset: int
    first_row: int
    text: bytes


def compression_of(uri: str) -> str | None:
    suffix = uri.rpartition(".")[2].lower()
    return suffix if suffix in COMPRESSIONS else None


@contextmanager
def open_bytes(uri: str) -> Iterator[IO[bytes]]:
    """The file's bytes, decompressed."""
    with ExitStack() as stack:
        stream = stack.enter_context(files.open_file(uri))
        compression = compression_of(uri)
        if compression == "zip":
            archive = stack.enter_context(zipfile.ZipFile(stream))
            names = [n for n in archive.namelist() if not n.endswith("/") and not n.startswith("__MACOSX")]
            if len(names) != 1:
                raise InputError(f"{uri} holds {len(names)} files. Unpack it, and name the one you mean.")
            stream = stack.enter_context(archive.open(names[0]))
        elif compression == "xz":
            stream = stack.enter_context(lzma.open(stream))
        elif compression:
            stream = pa.CompressedInputStream(stream, _ARROW_CODECS[compression])
        yield stream


def encoding_of(text: bytes) -> str | None:
    match = charset_normalizer.from_bytes(text, cp_isolation=["utf_8", "utf_16", "cp1252"]).best()
    return match.encoding if match else None


def as_utf8(text: bytes, where: str) -> bytes:
    if text.isascii():
        return text
    encoding = encoding_of(text)
    if encoding is None:
        raise InputError(
            f"{where}: the text is not UTF-8, UTF-16 or Windows-1252. If the file is sound, "
            "set `encoding` for this table, such as cp1251 or shift_jis, or save it as UTF-8."
        )
    return text.decode(encoding).encode()


def split_blocks(
    stream: IO[bytes], uri: str, start: TextBlock, newline: bytes, quoted: bool, size: int
) -> Iterator[TextBlock]:
    """Cut what is left of `stream` into blocks of about `size` bytes, at ends of records.

    Args:
        start: Where the stream stands, and the bytes already taken from it.
        quoted: Whether a line break between double quotes belongs to a cell.
    """
    offset, row, text = start
    more = stream.read(size)
    while text := text + more:
        ends = _record_ends(text, newline, quoted)
        too_long = np.flatnonzero(np.diff(ends, prepend=0, append=len(text)) > MAX_LINE_BYTES)
        if too_long.size:
            raise InputError(
                f"{uri}, row {row + too_long[0]}: the line is over the limit of {MAX_LINE_BYTES >> 20} MiB. "
                "Shorten it, or check that the file is a table with one row a line."
            )
        more = stream.read(size)
        cut = int(ends.max(initial=0)) if more else len(text)
        if cut:
            yield TextBlock(offset, row, text[:cut])
        offset, row, text = offset + cut, row + len(ends), text[cut:]


def _record_ends(text: bytes, newline: bytes, quoted: bool) -> np.ndarray:
    codes = np.frombuffer(text, np.uint8)
    lines = np.flatnonzero(codes == newline[0]) + 1
    if not quoted or b'"' not in text:
        return lines
    outside = lines[np.searchsorted(np.flatnonzero(codes == ord('"')), lines) % 2 == 0]
    # No cell is longer than a line may be, so a quote that stays open for longer is text, as in 5" disk.
    stray = np.diff(outside, prepend=0, append=len(text)).max() > MAX_LINE_BYTES
    return lines if stray else outside
