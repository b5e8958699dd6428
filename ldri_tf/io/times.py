"""Times, however they are written, as Unix seconds. 0 stands for a missing time."""

import re
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import NamedTuple

import dateutil.parser
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from ldri_tf.errors import InputError, quote
from ldri_tf.io.cells import gaps, mask, matches
from ldri_tf.io.tables import Block, Fault
from ldri_tf.io.tokens import canonical

_DAY = 86_400
_NOT_A_TIME = np.iinfo(np.int64).min
_NEVER = r"(?i)^([-0/.: ]+$|-1$|[-+]?infinity$|(0001|9999)[-/]|00010101|9999123)"
_EPOCHS = np.array(["1753-01-01", "1899-12-31", "1900-01-01", "1970-01-01"], "datetime64[s]").view(np.int64)
"""What SQL Server, spreadsheets and Unix print for an unset time, to within a day."""
_EARLIEST, _LATEST = np.array(["1700-01-01", "2200-01-01"], "datetime64[s]").view(np.int64)
_NUMBER = r"^-?\d{1,19}(\.\d+)?([eE]\+?\d\d?)?$"
_COMPACT = {10: "%Y%m%d%H", 12: "%Y%m%d%H%M", 14: "%Y%m%d%H%M%S"}
_ISO = r"^(\d{4}-\d\d(-\d\d([T ]\d\d(:?\d\d){0,2}(\.\d+)?%s)?)?|\d{8}T\d{4,6}%s)$"
_DAY_AND_MONTH = r"^(?P<first>\d\d?)[/-](?P<second>\d\d?)[/-](?:\d{4}|\d\d)\b"
_THREE_PARTS = r"^(\pL+\W+)*\d+\pL*\W+\w+\W+\w|^\pL+\W+\d+\pL*\W+\d|^\d\d?\pL{3}\d{4}"
_MINUTES = r"^(?P<before>.*?\D\d\d?):(?P<minute>[0-5]\d)(?::(?P<second>[0-5]\d))?(?:[.,]\d+)?(?P<after>.*)$"
_NOT_A_DATE = r"(\d{4}\W|\d\d?\.)(1[3-9]|[23]\d)|\d\d?\W\d\d?\W\d$|.{61}"
"""A month above 12, which dateutil would swap with the day; a version number; a sentence."""
_BESIDE_OFFSET = r"(?:GMT|UTC) ?([-+])|([-+]\d{4}) [A-Z]+$| \(.*\)$|\[.*\]$"
"""Zone names around an offset. dateutil would read GMT+2 as two hours west."""
_REMEDY = (
    "Write it like 2022-04-25 or 2022-04-25T18:00:00+08:00, not as a spreadsheet's day number, "
    "or set `time_format` for this table"
)


class _Clocks(NamedTuple):
    """Seconds since 1970: in UTC where the text gave its zone, and elsewhere on a local clock."""

    seconds: np.ndarray
    is_utc: np.ndarray | bool


def times(block: Block, column: str, timezone: str) -> tuple[np.ndarray, Fault]:
    """A column as Unix seconds. A time written without a zone is in `timezone`."""
    values = block.column(column)
    if pa.types.is_timestamp(values.type) or pa.types.is_date(values.type):
        seconds = values.to_numpy(zero_copy_only=False).astype("datetime64[s]").view(np.int64)
        seconds = _instants(_Clocks(seconds, bool(getattr(values.type, "tz", None))), timezone)
        seconds[mask(values.is_null())] = 0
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


def _instants(clocks: _Clocks, timezone: str) -> np.ndarray:
    """Unix seconds, with 0 for the dates that stand for none."""
    seconds, parsed = clocks.seconds.copy(), clocks.seconds != _NOT_A_TIME
    unset = (seconds < _EARLIEST) | (seconds > _LATEST)
    for epoch in _EPOCHS:
        unset |= (seconds >= epoch - _DAY) & (seconds <= epoch + _DAY * 0.6)
    local = parsed & ~unset & np.logical_not(clocks.is_utc)
    seconds[local] = to_seconds(pd.DatetimeIndex(seconds[local].view("datetime64[s]")), timezone)
    return np.where(parsed & unset, 0, seconds)


def _parse(text: pa.Array, block: Block, column: str, timezone: str) -> np.ndarray:
    seconds, given = np.where(gaps(text), 0, _NOT_A_TIME), block.table.reading.time_format

    def unread(pattern: str) -> Iterator[tuple[np.ndarray, pa.Array]]:
        """The positions and text of the cells that match and have no time yet, if there are any."""
        rows = np.flatnonzero(seconds == _NOT_A_TIME)
        if (rows := rows[matches(text.take(rows), pattern)]).size:
            yield rows, text.take(rows)

    for rows, cells in unread("") if given not in (None, "%s") else ():
        seconds[rows] = _instants(_by_format(cells, str(given)), timezone)
    for rows, _ in unread(_NEVER):
        seconds[rows] = 0
    for rows, cells in unread(_NUMBER):
        if given == "%s":
            seconds[rows] = np.floor(cells.cast(pa.float64()).to_numpy().clip(-1e15, 1e15))
        else:
            seconds[rows] = _from_numbers(cells, block, column, timezone)
    for zone in "", r" ?(Z|UTC|[-+]\d\d(:?\d\d)?)":
        for rows, cells in unread(_ISO % (zone, zone)):
            iso = pc.replace_substring(cells, "UTC", "Z")
            seconds[rows] = _instants(_by_format(iso, "ISO8601", is_utc=bool(zone)), timezone)
    for rows, cells in unread(_THREE_PARTS):
        order = None if given else _settle_order(cells, block, column)
        seconds[rows] = _instants(_from_words(cells, order), timezone)
    return seconds


def _by_format(text: pa.Array, form: str, is_utc: bool = False) -> _Clocks:
    is_utc = is_utc or "%z" in form.lower()
    try:
        stamps = pd.to_datetime(text.to_numpy(zero_copy_only=False), format=form, errors="coerce", utc=is_utc)
    except ValueError as error:
        raise InputError(f"`time_format` {quote(form)} is not a strptime pattern: {error}.") from None
    return _Clocks(stamps.tz_localize(None).to_numpy().astype("datetime64[s]").view(np.int64), is_utc)


def _from_numbers(text: pa.Array, block: Block, column: str, timezone: str) -> np.ndarray:
    """Years, dates such as 20220425, and Unix times. Where the digits could be several, the column decides."""
    number = text.cast(pa.float64()).to_numpy()
    seconds = np.floor(number / _unit(number)).astype(np.int64)
    is_year, is_date = (number >= 1800) & (number <= 2100), (number >= 1800_00_00) & (number < 2100_00_00)
    doubtful = ~is_year & ~is_date & ((seconds < 1e9) | (seconds > 1.99e9))
    form = block.convention(column, _number_form) if doubtful.any() else None
    if form in _COMPACT.values():
        seconds = _instants(_by_format(text, str(form)), timezone)
    elif form:
        is_recent = (seconds >= 1e9) & (seconds < 4e9)
        in_unit = np.floor(number / float(form)).clip(-1e15, 1e15).astype(np.int64)
        seconds = _instants(_Clocks(np.where(is_recent, seconds, in_unit), True), timezone)
        seconds[np.abs(number) < 1e6] = _NOT_A_TIME
    else:
        seconds[doubtful] = _NOT_A_TIME
    if is_date.any():
        seconds[is_date] = _instants(_by_format(text.filter(is_date), "%Y%m%d"), timezone)
    if is_year.any():  # A second into the year, so that 1970 is not taken for no time.
        starts = (number[is_year].astype(int) - 1970).astype("datetime64[Y]").astype("datetime64[s]")
        seconds[is_year] = to_seconds(pd.DatetimeIndex(starts + np.timedelta64(1, "s")), timezone)
    return seconds


def _unit(number: np.ndarray) -> np.ndarray:
    """How many units of a Unix time of this size make a second."""
    return 1000.0 ** np.searchsorted([1e11, 1e14, 1e17], np.abs(number).clip(max=1e19), side="right")


def _number_form(text: pa.Array) -> str | None:
    """The pattern that most of the numbers fit, or else their unit. Small numbers could be anything."""
    text = canonical(pc.unique(text))
    text = text.filter(matches(text, _NUMBER) & ~matches(text, _NEVER))
    for digits, form in _COMPACT.items():
        dated = text.filter(matches(text, rf"^(19|20)\d{{{digits - 2}}}$"))
        if (_by_format(dated, form).seconds != _NOT_A_TIME).sum() > len(text) / 2:
            return form
    usual = np.median(np.abs(text.cast(pa.float64()).to_numpy())) if len(text) else 0
    return str(_unit(np.array(usual))) if 1e8 <= usual / _unit(np.array(usual)) < 7e9 else None


def _from_words(text: pa.Array, order: str | None) -> _Clocks:
    """Any other date. dateutil is slow, so it reads each distinct hour once, and the minutes are added."""
    hours = pc.dictionary_encode(pc.replace_substring_regex(text, _MINUTES, r"\1:00\4"))
    distinct = pc.replace_substring_regex(hours.dictionary, _BESIDE_OFFSET, r"\1\2").to_pylist()
    start, is_utc = np.array([_read_hour(hour, order) for hour in distinct])[hours.indices.to_numpy()].T
    _, *clock, _ = pc.extract_regex(text, _MINUTES).flatten()
    minute, second = (pc.utf8_lpad(part.fill_null(""), 1, "0").cast(pa.int64()).to_numpy() for part in clock)
    return _Clocks(np.where(start == _NOT_A_TIME, start, start + 60 * minute + second), is_utc)


def _read_hour(text: str, order: str | None) -> tuple[int, bool]:
    """One value of `_Clocks`. With points between a date's numbers, the day comes first."""
    is_unclear = re.match(_DAY_AND_MONTH, text)
    if re.match(_NOT_A_DATE, text) or (is_unclear and not order):
        return _NOT_A_TIME, False
    day_first = order == "day" if is_unclear else not re.match(r"\d{4}", text)
    try:
        moment = dateutil.parser.parse(text, default=datetime.min, dayfirst=day_first, tzinfos=_zone)
    except (ValueError, OverflowError):
        return _NOT_A_TIME, False
    if moment.year > datetime.now().year + 1 and str(moment.year) not in text:  # 25-Apr-68 is not in 2068.
        moment = moment.replace(year=moment.year - 100)
    seconds = int(moment.replace(tzinfo=moment.tzinfo or UTC).timestamp())
    return seconds if moment.year > 1 or "0001" in text else _NOT_A_TIME, moment.tzinfo is not None


def _zone(name: str | None, offset: int | None) -> int | None:
    if name and offset is None:
        raise ValueError("An abbreviation such as CST stands for several zones.")
    return offset


def _settle_order(text: pa.Array, block: Block, column: str) -> str | None:
    """Whether the "day" or the "month" comes first in this file, if that matters."""
    if not (unclear := matches(text, _DAY_AND_MONTH)).any():
        return None
    order = block.convention(column, _day_and_month_order)
    if order in (None, "both") or _day_and_month_order(text) not in (order, None):
        remedy = 'Set `time_format` for this table, such as "%d/%m/%Y" or "%m/%d/%Y %H:%M"'
        row = pc.index(block.text(column), text[unclear.argmax()]).as_py()
        block.fail(row, column, "could be day first or month first, and the other rows do not tell", remedy)
    return order


def _day_and_month_order(text: pa.Array) -> str | None:
    """Which comes first: "day", "month" or, in different rows, "both"."""
    parts = pc.extract_regex(pc.unique(text), _DAY_AND_MONTH).drop_null()
    first, second = (part.cast(pa.int8()).to_numpy() > 12 for part in parts.flatten())
    shown = bool((first & ~second).any()), bool((second & ~first).any())
    return {(True, False): "day", (False, True): "month", (True, True): "both"}.get(shown)
