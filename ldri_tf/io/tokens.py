"""How text becomes tokens. The SavedModel applies the same rules, so the patterns are in RE2's syntax."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

MAX_LIST_VALUES = 1_000
WHOLE_NUMBER = r"^(-?[0-9]+)\.0+$"
"""Spreadsheets and pandas write the id 9 as 9.0."""
LIST_PUNCTUATION = r"""^[\s\v\['"]+|[\s\v\]'"]+$"""
"""What is left around a value when ['a', 'b'] is split."""

SYNONYMS = (("true", "True", "TRUE"), ("false", "False", "FALSE"), ("", "\\N"))
"""The spellings that tools give one value. A category is the same under each."""

_ARRAY = r"(?s)^(\[.*\]|\{.*\}|\(.*,.*\))$"


class Rewrite(NamedTuple):
    """In the cells that match `cells`, every match of `pattern` is replaced."""

    cells: str
    pattern: str
    replacement: str


def canonical(text: pa.Array) -> pa.Array:
    """Whole numbers without their decimal zeros."""
    if not pc.any(pc.match_substring(text, ".0")).as_py():
        return text
    return pc.replace_substring_regex(text, WHOLE_NUMBER, r"\1")


def any_of(characters: str) -> str:
    """A pattern for one of the characters."""
    return "[" + "".join(f"\\x{ord(character):02x}" for character in characters) + "]"


def list_rewrites(separators: str, array_literals: bool = True) -> list[Rewrite]:
    """The steps from a trimmed cell to values between separators.

    Args:
        array_literals: Whether arrays as Python, NumPy, JSON and Postgres print them are understood.
            Without it, only the form of `join_values` is.
    """
    separator = separators[0].replace("\\", "\\\\")
    joined = Rewrite(r'^\["', '","', f'"{separator}"')
    if not array_literals:
        return [joined]
    return [
        Rewrite(r"^\\N$", r"^\\N$", ""),  # A database's null.
        Rewrite(_ARRAY, r"np\.\w+\(([^()]*)\)", r"\1"),  # [np.int64(1)]
        Rewrite(_ARRAY, r"\b(NULL|null|None|nan)\s*([,\]})])", r"\2"),  # {a,NULL}
        Rewrite(r"^\[[-+.\de\s]+\]$", r"\s+", separator),  # [1 2 3]
        Rewrite(_ARRAY, r"""(['"])[\s,]+(['"])""", rf"\1{separator}\2"),  # ['a' 'b'] and ["a", "b"]
        Rewrite(r"""(?s)^(\{.*\}|[\[(][^'"]*[\])])$""", ",", separator),  # {a,"b c"} and [1, 2]
        Rewrite(rf"(?s)^(\{{.*\}}|\(.*{any_of(separators)}.*\))$", r"^[{(]|[})]$", ""),
    ]


def join_values(lists: pa.Array, separator: str = ",") -> pa.Array:
    """A column of lists of text as cells like ["a","b"], which `split_values` reads under any separators."""
    present = lists.flatten().is_valid()
    offsets = np.append(0, np.cumsum(pc.list_value_length(lists).fill_null(0)))
    joined = pc.binary_join(_keep(offsets, lists.flatten(), present), f'"{separator}"')
    return pc.if_else(pc.equal(joined, ""), "", pc.binary_join_element_wise('["', joined, '"]', ""))


def delimit(text: pa.Array, separators: str, array_literals: bool = True) -> pa.Array:
    """The cells after `list_rewrites`."""
    if not pc.any(pc.match_substring_regex(text, r"^[\[{(\\]")).as_py():
        return text
    for cells, pattern, replacement in list_rewrites(separators, array_literals):
        rewritten = pc.replace_substring_regex(text, pattern, replacement)
        text = pc.if_else(pc.match_substring_regex(text, cells), rewritten, text)
    return text


def split_values(text: pa.Array, separators: str, array_literals: bool = True) -> pa.ListArray:
    """Each cell's tokens, without empty ones."""
    distinct = pc.dictionary_encode(text)
    lists = pc.split_pattern_regex(delimit(distinct.dictionary, separators, array_literals), any_of(separators))
    values = canonical(pc.replace_substring_regex(lists.values, LIST_PUNCTUATION, ""))
    return _keep(lists.offsets.to_numpy(), values, pc.not_equal(values, "")).take(distinct.indices)


def _keep(offsets: np.ndarray, values: pa.Array, wanted: pa.Array) -> pa.ListArray:
    """The lists that `offsets` cut from `values`, with the wanted values alone."""
    kept_before = np.append(0, np.cumsum(wanted.to_numpy(zero_copy_only=False)))
    return pa.ListArray.from_arrays(kept_before[offsets], values.filter(wanted))
