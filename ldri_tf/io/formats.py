"""What the reader of each form of table gives, and what they share. `tables` is their public face."""

import lzma
import re
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv

from ldri_tf.errors import InputError, quote

BLOCK_ROWS = 1 << 18


class Span(NamedTuple):
    """A stretch of a file that can be read alone: bytes of text, or row groups. No length means all."""

    start: int = 0
    length: int | None = None
    first_row: int = 1


@dataclass
class Rows:
    """Cells as the file has them, each row's number in it, and the lines that were not rows."""

    cells: pa.Table
    numbers: np.ndarray
    malformed: list[tuple[int, str]] = field(default_factory=list)


class Format(Protocol):
    name: str
    columns: list[str]
    delimiter: str = ""

    def spans(self) -> list[Span]: ...

    def read(self, span: Span, columns: list[str], small: bool) -> Iterator[Rows]:
        """Rows of the given columns; in `small` blocks for a caller that may stop early."""


def plain_name(column: str) -> str:
    """A column name without what people vary: case, spaces and punctuation."""
    return re.sub(r"[\W_]+", "", column).casefold()


@contextmanager
def naming_damage(uri: str) -> Iterator[None]:
    try:
        yield
    except UnicodeError as error:
        raise InputError(f"{uri} is not in the encoding it was read in ({error}). Set `encoding`.") from None
    except (PermissionError, FileNotFoundError) as error:
        raise InputError(f"{uri} cannot be opened: {error.strerror or error}.") from None
    except (OSError, EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile, pa.ArrowInvalid) as error:
        raise InputError(f"{uri} is truncated or corrupt: {quote(error, 200)}. Export it again.") from None


def distinct(names: list[str]) -> list[str]:
    """Names made unique by trailing spaces, which column matching ignores: asking for one is ambiguous."""
    seen: dict[str, int] = {}
    unique = []
    for name in names:
        seen[name] = seen.get(name, -1) + 1
        unique.append(name + " " * seen[name])
    return unique


def as_array(values: Any) -> pa.Array:
    """Values as one Arrow type; as text where they have several, or are too large for one."""
    try:
        return pa.array(values, from_pandas=True)
    except (pa.ArrowException, OverflowError):
        return pa.array([None if pd.isna(value) is True else _as_text(value) for value in values], pa.string())


def _as_text(value: Any) -> str:
    return str(value.tolist() if isinstance(value, np.ndarray) else value)
