"""Where a table is, and how its text is read."""

import codecs
from typing import Annotated, Any, Literal

from pydantic import (
    BeforeValidator,
    Field,
    PlainSerializer,
    field_validator,
)

from ldri_tf.config.base import Section, as_list


def is_frame(source: Any) -> bool:
    """Whether `source` is a pandas DataFrame, without importing pandas."""
    return hasattr(source, "iloc") and hasattr(source, "columns")


def _sources(value: Any) -> list[Any]:
    sources = as_list(value)
    if not sources or not all(isinstance(s, str) or hasattr(s, "__fspath__") or is_frame(s) for s in sources):
        raise ValueError("give a path, a glob, a list of them or a DataFrame")
    return [source if is_frame(source) else str(source) for source in sources]


Sources = Annotated[
    list[Any],
    BeforeValidator(_sources),
    PlainSerializer(lambda sources: ["<DataFrame>" if is_frame(s) else s for s in sources]),
]


class Reading(Section):
    """How a table's text is read, for files that leave it open."""

    time_format: str | None = None
    """A `strptime` pattern such as `%d/%m/%Y`, or `%s` for Unix seconds of any size."""
    decimal: Literal[".", ","] | None = None
    """The decimal mark."""
    delimiter: Annotated[str, Field(pattern=r'^[^"\r\n[:^ascii:]]$')] | None = None
    """The character between cells."""
    encoding: str | None = None
    """A Python codec name, for text that is not UTF-8, UTF-16, Windows-1252 or Latin-1."""
    separators: Annotated[str, Field(pattern=r"^[[:ascii:]]+$")] = ",;|"
    """Each of these characters separates the values in a multi-valued cell."""

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, name: str | None) -> str | None:
        try:
            return name and codecs.lookup(name).name
        except LookupError:
            raise ValueError("use a Python codec name, such as cp1251 or shift_jis") from None
