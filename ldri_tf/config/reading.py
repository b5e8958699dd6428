"""Where a table is, and how its text is read."""

import codecs
import os
from typing import Annotated, Any, Literal

from pydantic import (
    BeforeValidator,
    Field,
    PlainSerializer,
    field_validator,
)

from ldri_tf.config.base import Section, as_list

NOT_STORED = "<DataFrame>"
"""What a stored config has in place of a table in memory."""
SOURCE_ADVICE = "give a path, a glob, a list of them, a DataFrame or an Arrow stream (collect a lazy frame first)"


def is_frame(source: Any) -> bool:
    """Whether `source` is a pandas DataFrame, without importing pandas."""
    return hasattr(source, "iloc") and hasattr(source, "columns")


def is_in_memory(source: Any) -> bool:
    """Whether `source` is a table and not a path: a DataFrame, any Arrow stream, or a warehouse client's result."""
    return is_frame(source) or hasattr(source, "__arrow_c_stream__") or hasattr(source, "to_arrow")


def to_arrow(source: Any) -> Any:
    """An Arrow stream, read to its end as a `pyarrow.Table`."""
    import pyarrow as pa

    return pa.table(source) if hasattr(source, "__arrow_c_stream__") else source.to_arrow()


def _source(source: Any) -> Any:
    if isinstance(source, str | os.PathLike):
        return str(source)
    if not is_in_memory(source):
        raise ValueError(SOURCE_ADVICE)
    # A stream without a length may be readable only once, and a config is read many times.
    return source if hasattr(source, "__len__") else to_arrow(source)


def _sources(value: Any) -> list[Any]:
    if not as_list(value):
        raise ValueError(SOURCE_ADVICE)
    return [_source(source) for source in as_list(value)]


Sources = Annotated[
    list[Any],
    BeforeValidator(_sources),
    PlainSerializer(lambda sources: [NOT_STORED if is_in_memory(s) else s for s in sources]),
]


class Reading(Section):
    """How a table's text is read, for files that leave it open."""

    time_format: str | None = None
    """A `strptime` pattern such as `%d/%m/%Y`, or `%s` for Unix seconds of any size."""
    decimal: Literal[".", ","] | None = None
    """The decimal mark."""
    columns: Annotated[list[str], Field(min_length=1)] | None = None
    """The names of all columns, in order, for delimited text without a header."""
    delimiter: str | None = None
    """The character between cells, or several, such as `::`."""
    quote: Literal['"', "'", "none"] | None = None
    """The mark around a cell that holds the delimiter or a line break; `none` if quote marks are only text."""
    escape: Literal["backslash", "none"] | None = None
    """`backslash` if one makes the next character text, as in Spark's, MySQL's and Postgres's text files."""
    encoding: str | None = None
    """A Python codec name, for text that is not UTF-8, UTF-16, Windows-1252 or Latin-1."""
    separators: Annotated[str, Field(pattern=r"^[[:ascii:]]+$")] = ",;|"
    """Each of these characters separates the values in a multi-valued cell."""

    @field_validator("delimiter")
    @classmethod
    def _usable_delimiter(cls, text: str | None) -> str | None:
        if text is not None and (not text.isascii() or not text or set(text) & set('"\r\n')):
            raise ValueError('use ASCII characters other than double quotes and line breaks, such as ";" or "::"')
        return "\t" if text == r"\t" else text

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, name: str | None) -> str | None:
        try:
            return name and codecs.lookup(name).name
        except LookupError:
            raise ValueError("use a Python codec name, such as cp1251 or shift_jis") from None
