"""From a block's cells to tokens, numbers, flags and vectors.

A function returns its values with a `Fault` for the cells that it could not read. Its caller decides
whether those reject a row or stop the run.
"""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ldri_tf.io.formats import as_text, is_list
from ldri_tf.io.lookup import hash_text
from ldri_tf.io.tables import Block, Fault
from ldri_tf.io.tokens import MAX_LIST_VALUES, any_of, canonical, delimit, join_values

MAX_VECTOR_SIZE = 8_192

_NULLS = ["\\N", "\\\\N", "NULL", "null", "(null)", "[NULL]", "<null>", "<NA>", "NaN", "nan", "#N/A"]
"""How databases and libraries write that there is no value. None of them is an id."""
_GAPS = pa.array(["", "na", "n/a", "none", "nil", "nat", "-", "?", "#div/0!", "#value!", *map(str.lower, _NULLS)])
_TRUE, _FALSE = pa.array(["true", "t", "yes", "y"]), pa.array(["false", "f", "no", "n"])


def mask(values: pa.Array) -> np.ndarray:
    return values.fill_null(False).to_numpy(zero_copy_only=False)


def matches(text: pa.Array, pattern: str) -> np.ndarray:
    return mask(pc.match_substring_regex(text, pattern))


def gaps(text: pa.Array) -> np.ndarray:
    """Where a number or a time is missing. In a category these words are values."""
    return mask(pc.is_in(pc.ascii_lower(text), _GAPS))


def tokens(block: Block, column: str) -> pa.Array:
    return canonical(block.text(column))


def ids(block: Block, column: str) -> pa.Array:
    """Tokens that must tell things apart, so a number that lost digits is refused."""
    text, values = tokens(block, column), block.column(column)
    problem, remedy = "is an id that was rounded as a number", "Export the column as text or as integers"
    if pa.types.is_floating(values.type):
        floats = values.to_numpy(zero_copy_only=False)
        block.refuse(Fault(np.abs(floats) >= 2 ** (np.finfo(floats.dtype).nmant + 1), column, problem, remedy))
    if pc.any(pc.match_substring(text, "+")).as_py():
        block.refuse(Fault(matches(text, r"^\d([.,]\d+)?[eE]\+\d\d$"), column, problem, remedy))
    is_null = pc.is_in(text, pa.array(_NULLS))
    return pc.if_else(is_null, "", text) if is_null.true_count else text


def keys(block: Block, column: str) -> pa.Array:
    """Ids, where every row must have one."""
    text = ids(block, column)
    block.refuse(Fault(mask(pc.equal(text, "")), column, "is not an id", "Fill it in, or remove the row"))
    return text


def key_numbers(block: Block, column: str) -> pa.Array:
    """`keys` as int64, where ids are only compared: a plain whole number is itself, and other text its hash."""
    values = block.column(column)
    if pa.types.is_signed_integer(values.type) and not values.null_count and np.abs(values).max(initial=0) < 10**18:
        return values.cast(pa.int64())
    distinct = pc.dictionary_encode(keys(block, column))
    text = distinct.dictionary
    plain = matches(text, r"^(0|-?[1-9]\d{0,17})$")
    numbers = np.empty(len(text), np.int64)
    numbers[plain], numbers[~plain] = text.filter(plain).cast(pa.int64()), hash_text(text.filter(~plain)).view(np.int64)
    return pa.array(numbers).take(distinct.indices)


def delimited(block: Block, column: str, separators: str) -> pa.Array:
    """A multi-valued column as text, checked against the limit."""
    text, values = block.text(column), block.column(column)
    if is_list(values.type):
        text = join_values(as_text(values), separators[0])
    if (pc.max(pc.binary_length(text)).as_py() or 0) >= MAX_LIST_VALUES:
        too_many = pc.count_substring_regex(delimit(text, separators), any_of(separators)).to_numpy() >= MAX_LIST_VALUES
        block.refuse(Fault(too_many, column, f"is over the limit of {MAX_LIST_VALUES:,} values", "Shorten the list"))
    return text


def _number_pattern(decimal: str) -> str:
    thousands = "[" + ("," if decimal == "." else ".") + " '\u2019\u00a0\u202f]"
    whole, point = rf"(\d+|[1-9]\d{{0,2}}(({thousands}\d\d)*{thousands}\d{{3}})+)", re.escape(decimal)
    number = rf"(({whole}({point}\d*)?|{point}\d+)(e[-+]?\d+)?|inf|infinity)"
    return rf"(?i)^[-+\x{{2212}}]?\p{{Sc}}?{number}(\pZ?[%\p{{Sc}}])?$"


def _decimal_mark(text: pa.Array) -> str | None:
    point, comma = (matches(text, _number_pattern(mark)) for mark in ".,")
    only_point, only_comma = (point & ~comma).sum(), (comma & ~point).sum()
    if only_point == only_comma:
        return None
    return "." if only_point > only_comma else ","


def _parse_numbers(text: pa.Array, decimal: str) -> np.ndarray:
    """NaN for text that is no number with this decimal mark."""
    digits = pc.replace_substring_regex(text, rf"[^-\d\x{{2212}}a-zA-Z{decimal}]", "")
    digits = pc.replace_substring(pc.replace_substring(digits, ",", "."), "\u2212", "-")
    values = pc.if_else(matches(text, _number_pattern(decimal)), digits, None).cast(pa.float64())
    return values.to_numpy(zero_copy_only=False) / np.where(mask(pc.ends_with(text, "%")), 100, 1)


def numbers(block: Block, column: str) -> tuple[np.ndarray, Fault]:
    """A column as float64, with NaN for a gap."""
    values = block.column(column)
    remedy = "Write a plain number or leave the cell empty; for a decimal mark, set `decimal`"
    fault = Fault(np.zeros(len(block), bool), column, "is not a number", remedy)
    if pa.types.is_integer(values.type) or pa.types.is_floating(values.type) or pa.types.is_boolean(values.type):
        return values.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False), fault
    distinct = pc.dictionary_encode(block.text(column))
    text, rows = distinct.dictionary, distinct.indices.to_numpy()
    decimal: str | None = "." if pa.types.is_decimal(values.type) else block.table.reading.decimal
    # A point alone is a decimal point between commas. Between other delimiters it often marks thousands.
    marks = "," if block.file.delimiter in ("", ",") else ",."
    if decimal is None and (doubtful := matches(text, rf"^[^a-zA-Z]*\d[{marks}]\d")).any():
        decimal = block.convention(column, _decimal_mark)
        if decimal is None:
            either = doubtful & matches(text, _number_pattern("."))
            remedy = 'Set `decimal: "."` or `decimal: ","` for this table'
            block.refuse(Fault(either[rows], column, "could have a decimal mark or a thousands mark", remedy))
    floats = _parse_numbers(text, decimal or ".")
    for word, value in ("true", 1), ("false", 0):
        floats[mask(pc.equal(pc.ascii_lower(text), word))] = value
    return floats[rows], fault._replace(rows=(np.isnan(floats) & ~gaps(text))[rows])


def propensities(block: Block, column: str) -> np.ndarray:
    values, _ = numbers(block, column)
    bad = ~((values > 0) & np.isfinite(values))
    block.refuse_rows(Fault(bad, column, "is not a positive number", "Every row needs a propensity above 0"))
    return values


LABEL_REMEDY = (
    "Use 1/0 or true/false, or a rule such as `label: {column: rating, at_least: 4}`, "
    "`label: {column: event, one_of: [click]}` or, for lists of items, `label: {listed_in: clicked_ids}`"
)


def flags(block: Block, column: str) -> tuple[np.ndarray, Fault]:
    """A 0/1 column. Any other number shows that the column is no flag at all, and stops the run."""
    values = block.column(column)
    if pa.types.is_integer(values.type) and not values.null_count and not (values.to_numpy() >> 1).any():
        return values.to_numpy() == 1, Fault(np.zeros(len(block), bool), column, "", "")
    distinct = pc.dictionary_encode(block.text(column))
    text, rows = pc.ascii_lower(distinct.dictionary), distinct.indices.to_numpy()
    number = _parse_numbers(pc.replace_substring(text, ",", "."), ".")
    true = mask(pc.is_in(text, _TRUE)) | (number == 1)
    bad = ~true & ~mask(pc.is_in(text, _FALSE)) & (number != 0)
    fault = Fault(bad[rows], column, "is not 0 or 1", LABEL_REMEDY)
    block.refuse(fault._replace(rows=(bad & ~np.isnan(number))[rows]))
    return true[rows], fault


def vectors(block: Block, column: str) -> pa.Array:
    """A column of float32 lists; an empty list is a gap."""
    values = block.column(column)
    remedy = "Write the numbers with decimal points, between commas or spaces"
    if not is_list(values.type):
        text = pc.utf8_trim(pc.replace_substring_regex(block.text(column), r"np\.\w+\(|[)'\"]", ""), "[]({} \n")
        lists = pc.split_pattern_regex(pc.if_else(gaps(text), None, text), r"\s*[,;|]\s*|\s+")
        bad = ~matches(lists.values, r"(?i)^[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|nan)$")
        if bad.any():
            block.fail(pc.list_parent_indices(lists)[bad.argmax()].as_py(), column, "is not a list of numbers", remedy)
        values = lists
    try:
        values = values.cast(pa.list_(pa.float32()), safe=False)
    except pa.ArrowException:
        block.fail(0, column, "is not a list of numbers", remedy)
    sizes = pc.list_value_length(values).fill_null(0).to_numpy()
    usual = sizes[sizes > 0][:1].sum()
    block.refuse(
        Fault(sizes > MAX_VECTOR_SIZE, column, f"is over the limit of {MAX_VECTOR_SIZE:,} numbers", "Reduce it"),
        Fault((sizes > 0) & (sizes != usual), column, f"does not have {usual} numbers", "Give all vectors one size"),
    )
    return values
