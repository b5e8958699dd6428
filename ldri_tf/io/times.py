"""Times, however they are written, as Unix seconds. 0 stands for a missing time."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from ldri_tf.errors import InputError, quote
from ldri_tf.io.cells import gaps, matches
from ldri_tf.io.tables import Block, Fault
from ldri_tf.io.tokens import canonical

_CLOCKS = ("", " %H:%M:%S", " %H:%M", " %H:%M:%S.%f", " %I:%M:%S %p", " %I:%M %p")
_DATES = ("%Y/%m/%d", "%Y.%m.%d", "%d.%m.%Y", "%d-%b-%Y", "%d-%b-%y", "%d %b %Y", "%d %B %Y", "%b %d, %Y", "%B %d, %Y")
_ZONED = ("%a, %d %b %Y %H:%M:%S %z", "%a, %d %b %Y %H:%M:%S %Z", "%Y-%m-%d %H:%M:%S %Z", "%Y-%m-%d %H:%M:%S.%f %Z")
_ISO = r"^\d{4}-\d\d-\d\d([T ]\d\d(:?\d\d){0,2}(\.\d+)?"
_DAY_AND_MONTH = r"^(?P<first>\d\d?)[/-](?P<second>\d\d?)[/-]\d{4}"
_COMPACT = {8: "%Y%m%d", 10: "%Y%m%d%H", 12: "%Y%m%d%H%M", 14: "%Y%m%d%H%M%S"}
_NOT_A_TIME = np.iinfo(np.int64).min
_REMEDY = (
    "Write it like 2022-04-25 or 2022-04-25T18:00:00+08:00, not as a spreadsheet's day number, "
    "or set `time_format` for this table"
)


def times(block: Block, column: str, timezone: str) -> tuple[np.ndarray, Fault]:
    """A column as Unix seconds. A time written without a zone is in `timezone`."""
    values = block.column(column)
    if pa.types.is_timestamp(values.type) or pa.types.is_date(values.type):
        stamps = pd.DatetimeIndex(values.to_pandas(date_as_object=False))
        seconds = np.where(stamps.isna(), 0, to_seconds(stamps, timezone))
    else:
        distinct = pc.dictionary_encode(block.text(column))
        seconds = _parse(canonical(distinct.dictionary), block, column, timezone)[distinct.indices.to_numpy()]
    bad = seconds == _NOT_A_TIME
    return np.where(bad, 0, seconds), Fault(bad, column, "is not a time", _REMEDY)


def to_seconds(stamps: pd.DatetimeIndex, timezone: str) -> np.ndarray:
    """A clock time that occurs twice is the first; one that the clocks skip is the moment after."""
    if stamps.tz is None:
        stamps = stamps.tz_localize(timezone, ambiguous=np.ones(len(stamps), bool), nonexistent="shift_forward")
    return stamps.tz_convert(None).to_numpy().astype("datetime64[s]").view(np.int64)


def _parse(text: pa.Array, block: Block, column: str, timezone: str) -> np.ndarray:
    seconds = np.where(gaps(text), 0, _NOT_A_TIME)

    def attempt(form: str, where: np.ndarray | bool = True, zoned: bool = False) -> None:
        rows = np.flatnonzero((seconds == _NOT_A_TIME) & where)
        if rows.size:
            cells = text.take(rows).to_numpy(zero_copy_only=False)
            stamps = pd.to_datetime(cells, format=form, errors="coerce", utc=zoned or "%z" in form.lower())
            seconds[rows] = to_seconds(stamps, timezone)

    given = block.table.reading.time_format
    if given not in (None, "%s"):
        try:
            attempt(str(given))
        except ValueError as error:
            raise InputError(f"`time_format` {quote(given)} is not a strptime pattern: {error}.") from None
    numeric = matches(text, r"^-?\d{1,19}(\.\d+)?$") & (seconds == _NOT_A_TIME)
    if numeric.any():
        number = pc.if_else(numeric, text, "1").cast(pa.float64()).to_numpy()
        for digits, form in _COMPACT.items() if given != "%s" else ():
            year = number / 10 ** (digits - 4)
            dated = numeric & (year >= (1900 if digits == 8 else 1990)) & (year < 2100)
            attempt(form, dated)
            numeric &= ~dated
        seconds[numeric] = _from_epoch(number[numeric], any_size=given == "%s")
    if (seconds != _NOT_A_TIME).all():
        return seconds
    attempt("ISO8601", matches(text, _ISO + r" ?(Z|[-+]\d\d(:?\d\d)?))$"), zoned=True)
    attempt("ISO8601", matches(text, _ISO + ")?$"))
    dates = list(_DATES)
    if given is None and (unclear := matches(text, _DAY_AND_MONTH) & (seconds == _NOT_A_TIME)).any():
        order = block.table.settle(column, _day_and_month_order)
        if order is None:
            row = pc.index(block.text(column), text[unclear.argmax()]).as_py()
            remedy = 'Set `time_format` for this table, such as "%d/%m/%Y" or "%m/%d/%Y %H:%M"'
            block.fail(row, column, "could be day first or month first, and no other row settles it", remedy)
        dates = [order, order.replace("/", "-"), *dates]
    for form in [*(date + clock for date in dates for clock in _CLOCKS), *_ZONED]:
        attempt(form)
    return seconds


def _from_epoch(number: np.ndarray, any_size: bool) -> np.ndarray:
    """Seconds, or milli-, micro- or nanoseconds by size. Small numbers could be anything, so they fail."""
    if any_size:
        return np.floor(number.clip(-1e15, 1e15)).astype(np.int64)
    seconds = np.floor(number / 1000.0 ** np.searchsorted([1e11, 1e14, 1e17], number, side="right"))
    plausible = (seconds >= 1e8) & (seconds < 7e9)
    return np.where(number == 0, 0, np.where(plausible, seconds.clip(0).astype(np.int64), _NOT_A_TIME))


def _day_and_month_order(text: pa.Array) -> str | None:
    parts = pc.extract_regex(pc.unique(text), _DAY_AND_MONTH).drop_null()
    first, second = (int((part.cast(pa.int8()).to_numpy() > 12).sum()) for part in parts.flatten())
    return None if first == second else "%d/%m/%Y" if first > second else "%m/%d/%Y"
