"""The spellings that tools give to ids, numbers, labels, lists and gaps."""

import uuid
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import ldri_tf
from ldri_tf.errors import InputError
from ldri_tf.io import cells
from ldri_tf.io.frames import read_frame
from tests.io.samples import block_of, blocks, config, log, write

KEY = uuid.UUID("9b2f6c1e-03d4-4a77-b1f0-5c8e2d9a7f10")


def parquet_block(tmp_path, values):
    pq.write_table(pa.table({"x": values}), tmp_path / "t.parquet")
    return blocks(tmp_path / "t.parquet", ["x"])[0]


def numbers(block):
    values, fault = cells.numbers(block, "x")
    block.refuse(fault)
    return values.tolist()


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        (pa.array([KEY.bytes], pa.uuid()), str(KEY)),
        (pa.array([KEY.bytes], pa.binary(16)), str(KEY)),
        (pa.array([b"story-7"]), "story-7"),
        (pa.array([b"\xff\x01"]), "ff01"),
        (pa.array([Decimal(12345678901234567890)], pa.decimal128(38, 9)), "12345678901234567890"),
        (pa.array([2**64 - 1], pa.uint64()), "18446744073709551615"),
        (pa.array([2**24 - 1], pa.float32()), "16777215"),
    ],
)
def test_typed_ids_are_their_text(tmp_path, values, expected):
    assert cells.ids(parquet_block(tmp_path, values), "x").to_pylist() == [expected]


def test_a_typed_uuid_is_never_taken_for_text(tmp_path):
    printable = uuid.UUID(bytes=b"0123456789abcdef")
    block = parquet_block(tmp_path, pa.array([printable.bytes, None], pa.uuid()))
    assert cells.ids(block, "x").to_pylist() == [str(printable), ""]
    block = parquet_block(tmp_path, pa.array([printable.bytes, KEY.bytes], pa.binary(16)))
    assert cells.ids(block, "x").to_pylist() == [str(printable), str(KEY)]


def test_python_objects_in_a_dataframe():
    assert cells.ids(block_of([KEY, None]), "x").to_pylist() == [str(KEY), ""]
    assert cells.tokens(block_of(pd.cut([1, 7], [0, 5, 10])), "x").to_pylist() == ["(0, 5]", "(5, 10]"]
    assert cells.tokens(block_of(pd.period_range("2023-01", periods=1, freq="M")), "x").to_pylist() == ["2023-01"]


@pytest.mark.parametrize("values", [np.float32([2**24 + 2]), [2.0**53 + 2], ["1.23457E+18"], ["1,23457E+18"]])
def test_rounded_ids_stop_the_run(values):
    with pytest.raises(InputError, match=r"row 1.*rounded as a number"):
        cells.ids(block_of(values), "x")


@pytest.mark.parametrize("marker", ["", "\\N", "NULL", "null", "(null)", "<NA>", "NaN", "nan", "#N/A"])
def test_a_null_marker_is_neither_an_id_nor_a_number(marker):
    block = block_of([marker, "7"])
    assert cells.ids(block, "x").to_pylist() == ["", "7"]
    np.testing.assert_equal(numbers(block), [np.nan, 7])


@pytest.mark.parametrize(
    ("text", "value"),
    [
        *((text, 1234.5) for text in ("1234.5", "1,234.5", "1.234,5", "1\u00a0234,5", "1'234.5", "$1,234.50")),
        *((text, 1234.5) for text in ("+1234.5", "1.2345E3", "1.2345e+03", "1234,5 €")),
        *[("\u22122", -2), (".5", 0.5), ("5.", 5), ("12%", 0.12), ("0E-9", 0), ("-Infinity", -np.inf)],
        *[("12,34,567", 1234567), ("1000000000001", 1e12 + 1)],
    ],
)
def test_number_spellings(text, value):
    assert numbers(block_of([text])) == [value]


@pytest.mark.parametrize("text", ["12 kg", "1.2.3", "0x1F", "3-4"])
def test_what_is_no_number_is_a_fault(text):
    assert cells.numbers(block_of(["1.5", text]), "x")[1].rows.tolist() == [False, True]


def test_a_point_before_three_digits_in_a_tsv_needs_another_row_or_the_setting(tmp_path):
    def read(last, **reading):
        return numbers(blocks(write(tmp_path / "t.tsv", f"id\tx\n1\t12.000\n2\t{last}\n"), ["x"], **reading)[0])

    assert (read("0,5"), read("0.5"), read("950", decimal=",")) == ([12000, 0.5], [12, 0.5], [12000, 950])
    with pytest.raises(InputError, match=r"row 2.*'12.000'.*`decimal"):
        read("950")


@pytest.mark.parametrize(
    "values",
    [
        *(pa.array(pair.split()) for pair in ("t f", "Y N", "True False", "1.0 0.0", "1.000000000 0E-9", "1,0 0,0")),
        pa.array([Decimal(1), Decimal(0)], pa.decimal128(38, 9)),
        pa.array([True, False]),
    ],
)
def test_label_spellings(tmp_path, values):
    flags, fault = cells.flags(parquet_block(tmp_path, values), "x")
    assert (flags.tolist(), fault.rows.any()) == ([True, False], False)


@pytest.mark.parametrize(
    "cell",
    [
        *("{pop,hip hop}", '{pop,"hip hop"}', '{pop,NULL,"hip hop"}', '["pop", null, "hip hop"]', "[pop, hip hop]"),
        *("['pop' 'hip hop']", "('pop', 'hip hop')", "{'pop', 'hip hop'}", "['pop', None, 'hip hop']"),
        *("[np.str_('pop'), np.str_('hip hop')]", "pop|hip hop", ["pop", None, "hip hop"]),
    ],
    ids=str,
)
def test_array_spellings(cell):
    assert list(read_frame(pd.DataFrame({"x": [cell]}), {"x": "list"})["x"][0]) == ["pop", "hip hop"]


@pytest.mark.parametrize("cell", ["", "{}", "[]", "\\N", "{NULL}", "[null]"])
def test_empty_array_spellings(cell):
    assert list(read_frame(pd.DataFrame({"x": [cell]}), {"x": "list"})["x"][0]) == []


@pytest.mark.parametrize("cell", ["{0.5,-1}", "[0.5, -1]", "[ 0.5 -1. ]", "(0.5, -1)", "[np.float32(0.5), -1e0]"])
def test_vector_spellings(cell):
    assert cells.vectors(block_of([cell, "\\N"]), "x").to_pylist() == [[0.5, -1], None]


def test_large_constant_and_gappy_numbers_keep_their_signal(tmp_path):
    rows = log().assign(large=lambda rows: 1e12 + rows["click"], constant=3)
    rows["gappy"] = np.where(rows.index % 7, rows["click"], np.nan)
    settings = config(write(tmp_path / "log.csv", rows.to_csv(index=False)))
    found = ldri_tf.check(settings, overrides={"interactions.numeric": ["large", "constant", "gappy"]})["auc_alone"]
    assert found == pytest.approx({"large": 1, "constant": 0.5, "gappy": 0.99}, abs=0.01)
