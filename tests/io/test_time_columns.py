"""Times as databases and other programs print them, and the dates that stand for none."""

from datetime import UTC, datetime

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from ldri_tf.errors import InputError
from ldri_tf.io.times import times
from tests.io.samples import block_of, blocks, write

ZONE = "Europe/Berlin"
MOMENT = int(datetime(2023, 6, 15, 16, 5, 9, tzinfo=UTC).timestamp())


def seconds(*found):
    values = []
    for block in found:
        parsed, fault = times(block, "x", ZONE)
        block.refuse(fault)
        values += parsed.tolist()
    return values


def local(*texts):
    return [int(pd.Timestamp(text, tz=ZONE).timestamp()) for text in texts]


@pytest.mark.parametrize(
    "cell",
    [
        *("2023-06-15 16:05:09.123456 UTC", "2023-06-15 18:05:09+02", "2023-06-15 09:05:09.000 -0700"),
        *("2023-06-15T16:05:09.123456789Z", "20230615T160509Z", "2023-06-15T18:05:09+02:00[Europe/Berlin]"),
        *("6/15/2023 6:05:09 PM", "15.06.23 18:05:09", "15-JUN-23 18:05:09", "2023/06/15 18:05:09"),
        *("Thu, 15 Jun 2023 16:05:09 GMT", "Thu Jun 15 16:05:09 +0000 2023", "June 15th, 2023 at 6:05:09 pm"),
        *("Thu Jun 15 2023 21:35:09 GMT+0530 (India Standard Time)", "2023-06-15 18:05:09,123"),
        "2023-06-15 18:05:09 +0200 CEST",
        *("20230615180509", "1686845109.5", "1.686845109E9", str(MOMENT * 10**6), str(MOMENT * 10**9)),
    ],
)
def test_spellings_of_one_moment(cell):
    assert seconds(block_of([cell])) == [MOMENT]


def test_noon_midnight_and_two_digit_years():
    cells = ["6/15/2023 12:30 AM", "6/15/2023 12:30 PM", "25-Apr-68", "15JUN2023"]
    assert seconds(block_of(cells)) == local("2023-06-15 00:30", "2023-06-15 12:30", "1968-04-25", "2023-06-15")


@pytest.mark.parametrize(
    "cell", ["2023-13-04", "06.15.2023", "10.2.3", "2023-02-30", "June 15 18:05", "18:05:09", "2023-06-15 18:05 CST"]
)
def test_what_names_no_one_moment_is_a_fault(cell):
    assert times(block_of(["2023-06-15", cell]), "x", ZONE)[1].rows.tolist() == [False, True]


@pytest.mark.parametrize(
    "cell",
    [
        *("0001-01-01T00:00:00Z", "0000-00-00 00:00:00", "1970-01-01 00:00:00", "1970-01-01T00:00:00Z", "1/1/1970"),
        *("1900-01-01", "1899-12-30", "1753-01-01", "1601-01-01", "9999-12-31 23:59:59", "1/1/0001 12:00:00 AM"),
        *("1969-12-31 16:00:00", "-infinity", "0", "-1", "\\N", "NaT", "19700101", "99991231"),
    ],
)
def test_placeholder_dates_are_missing(cell):
    assert seconds(block_of(["6/15/2023 6:05:09 PM", cell])) == [MOMENT, 0]


def test_placeholders_among_typed_times_and_unix_times():
    typed = pa.array([datetime(1, 1, 1), datetime(1970, 1, 1), datetime(9999, 12, 31), None], pa.timestamp("us"))
    assert seconds(*blocks(pa.table({"x": typed}), ["x"])) == [0] * 4
    unix = [MOMENT, MOMENT + 1, MOMENT + 2, -62135596800, 253402300799]
    assert seconds(block_of(unix)) == [*unix[:3], 0, 0]


def test_a_year_is_its_start_and_a_spreadsheets_day_number_is_refused():
    assert seconds(block_of([1995, 1970])) == local("1995-01-01 00:00:01", "1970-01-01 00:00:01")
    with pytest.raises(InputError, match="spreadsheet's day number"):
        seconds(block_of([45092]))


def test_ten_digits_have_one_meaning_in_a_column():
    unix = [2_000_010_100, 2_000_017_777, 2_000_099_999]
    assert seconds(block_of(unix)) == unix
    assert seconds(block_of([2000010100, 2023061518])) == local("2000-01-01", "2023-06-15 18:00")


def test_each_file_has_its_own_order_of_day_and_month(tmp_path):
    write(tmp_path / "a.csv", "x\n03/04/2023\n25/04/2023\n")
    write(tmp_path / "b.csv", "x\n05/06/2023\n")
    assert seconds(*blocks(tmp_path, ["x"])) == local("2023-04-03", "2023-04-25", "2023-06-05")
    write(tmp_path / "c.csv", "x\n03/04/2023\n04/25/2023\n")
    assert seconds(*blocks(tmp_path / "[ac].csv", ["x"]))[2:] == local("2023-03-04", "2023-04-25")
    with pytest.raises(InputError, match=r"b.csv, row 2.*`time_format`"):
        seconds(*blocks(tmp_path, ["x"]))


@pytest.mark.parametrize(("int96", "expected"), [(True, MOMENT), (False, MOMENT - 7200)])
def test_int96_times_are_instants_and_others_without_a_zone_are_local(tmp_path, int96, expected):
    table = pa.table({"x": [datetime(2023, 6, 15, 16, 5, 9)]})
    pq.write_table(table, tmp_path / "t.parquet", use_deprecated_int96_timestamps=int96, store_schema=False)
    assert seconds(*blocks(tmp_path / "t.parquet", ["x"])) == [expected]
