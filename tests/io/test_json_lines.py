"""JSON Lines and nested fields. Long files take another path than short ones, so most tests read both."""

import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from ldri_tf.errors import InputError
from ldri_tf.io import cells
from ldri_tf.io.frames import read_frame
from tests.io.samples import blocks, column, write

both_sizes = pytest.mark.parametrize("repeats", [1, 1000])


def lines(path, rows):
    return write(path, "".join(json.dumps(row) + "\n" for row in rows))


@both_sizes
def test_values_of_any_type_are_exact(tmp_path, repeats):
    values = [2**63 + 1, "007", 9.0, None, "[deleted]", 12345678901234567890123]
    (block,) = blocks(lines(tmp_path / "t.json", [{"id": value} for value in values] * repeats), ["id"])
    expected = ["9223372036854775809", "007", "9", "", "[deleted]", "12345678901234567890123"]
    assert cells.ids(block, "id").to_pylist() == expected * repeats


@both_sizes
def test_text_in_brackets_is_not_a_list(tmp_path, repeats):
    path = lines(tmp_path / "t.json", [{"size": "[1, 5]"}, {"size": "[]"}] * repeats)
    assert column(path, "size") == ["[1, 5]", "[]"] * repeats


@both_sizes
def test_a_null_in_a_list_is_skipped(tmp_path, repeats):
    path = lines(tmp_path / "t.json", [{"tags": ["a", None, "b"]}, {"tags": None}, {"tags": [7]}] * repeats)
    assert list(map(list, read_frame(path, {"tags": "list"})["tags"])) == [["a", "b"], [], ["7"]] * repeats


@both_sizes
def test_nested_fields_have_dotted_names(tmp_path, repeats):
    rows = [{"id": 1, "geo": {"city": {"name": "Oslo"}}, "params": [{"k": 1}]}, {"id": 2, "geo": None}] * repeats
    pq.write_table(pa.Table.from_pylist(rows), tmp_path / "t.parquet")
    for source in lines(tmp_path / "t.json", rows), tmp_path / "t.parquet", pa.Table.from_pylist(rows):
        assert column(source, "geo.city.name") == ["Oslo", ""] * repeats
        with pytest.raises(InputError, match="name a nested field"):
            column(source, "geo")


@both_sizes
def test_a_key_that_a_file_never_has_is_empty_there(tmp_path, repeats):
    lines(tmp_path / "a.json", [{"id": 1}] * repeats)
    lines(tmp_path / "b.json", [{"id": 2}] * 50 + [{"id": 3, "campaign": "spring"}])
    assert column(tmp_path, "campaign") == [""] * (repeats + 50) + ["spring"]
    with pytest.raises(InputError, match=r"no column 'campain'.*Did you mean 'campaign'"):
        column(tmp_path, "campain")


@both_sizes
def test_every_line_is_read_rejected_or_blank(tmp_path, repeats):
    (block,) = blocks(write(tmp_path / "t.json", '{"id": 1}\n\n{"id": \n[2]\n' + '{"id": 3}\n' * repeats), ["id"])
    assert block.numbers.tolist() == [1, *range(5, 5 + repeats)]
    assert ([line.row for line in block.malformed], block.blank) == ([3, 4], 1)


def test_a_title_line_is_one_broken_line(tmp_path):
    (block,) = blocks(write(tmp_path / "t.json", '// export\n{"id": 1}\n'), ["id"])
    assert (block.text("id").to_pylist(), [line.row for line in block.malformed]) == (["1"], [1])
