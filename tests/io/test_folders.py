"""The folders that jobs write: parts, partitions, and what is left beside them."""

import gzip

import pandas as pd
import pytest

from ldri_tf.errors import InputError
from ldri_tf.io.frames import read_frame
from tests.io.samples import column, write


@pytest.mark.parametrize(
    "name",
    [
        *("_SUCCESS", "_committed_123", "_metadata", ".part-0.csv.crc", "part-0.csv.md5", "part-1.csv.tmp"),
        *("_temporary/0/part-0.csv", ".ipynb_checkpoints/part-0-checkpoint.csv", ".spark-staging-1/part-0.csv"),
        *("beam-temp-log-1f/a.csv", "manifest", "part-0.csv.metadata", "__MACOSX/part-0.csv", "~$part-0.csv"),
        *("README.md", "Thumbs.db", "log_$folder$", "part-1.csv._COPYING_", "_temporary/day=1/part-0.csv"),
    ],
)
def test_what_a_job_leaves_behind_is_not_data(tmp_path, name):
    write(tmp_path / "part-0.csv", "id\n1\n")
    write(tmp_path / name, "id\n2\n")
    assert column(tmp_path, "id") == column(tmp_path / "**", "id") == ["1"]
    assert column(tmp_path / name, "id") == ["2"]


def test_empty_parts_add_no_rows(tmp_path):
    for name, data in {"0.csv": "", "1.csv.gz": gzip.compress(b""), "2.csv": "id\n", "3.csv": "id\n1\n"}.items():
        write(tmp_path / f"part-{name}", data)
    assert column(tmp_path, "id") == ["1"]


def test_a_table_may_lie_below_a_hidden_folder(tmp_path):
    assert column(write(tmp_path / ".cache/_exports/log/a.csv", "id\n1\n").parent, "id") == ["1"]


def test_nine_comes_before_ten(tmp_path):
    for number in 10, 9:
        write(tmp_path / f"snap_{number}.csv", f"id\n{number}\n")
    assert column(tmp_path / "snap_*.csv", "id") == ["9", "10"]


@pytest.mark.parametrize("form", ["parquet", "csv", "json"])
def test_folder_names_give_partition_columns(tmp_path, form):
    rows = pd.DataFrame({"id": [1]})
    data = {"parquet": rows.to_parquet(), "csv": "id\n1\n", "json": '{"id": 1}\n'}[form]
    for value in "007", "__HIVE_DEFAULT_PARTITION__", "web%2Ftv":
        write(tmp_path / f"day=2023-06-01/app={value}/part-0.{form}", data)
    assert column(tmp_path, "app") == ["007", "", "web/tv"]
    assert column(tmp_path / "day=*/*/*", "day") == ["2023-06-01"] * 3


@pytest.mark.parametrize(
    ("log", "kind"),
    [("_delta_log/0.json", "Delta"), (".hoodie/hoodie.properties", "Hudi"), ("metadata/v1.metadata.json", "Iceberg")],
)
def test_a_table_with_a_transaction_log_is_refused(tmp_path, log, kind):
    folder = tmp_path / "data" if kind == "Iceberg" else tmp_path
    write(folder / "part-0.parquet", pd.DataFrame({"id": [1]}).to_parquet())
    write(tmp_path / log, "{}")
    for path in tmp_path, folder / "*.parquet":
        with pytest.raises(InputError, match=f"{kind} table.*Export the table as plain Parquet"):
            column(path, "id")


def test_an_id_is_the_same_in_a_part_that_a_spreadsheet_saved(tmp_path):
    write(tmp_path / "a.csv", "id,n\n9,1\n007,1\n")
    write(tmp_path / "b.csv", "\ufeffN;ID\r\n1;9.0\r\n1;7\r\n")
    assert read_frame(tmp_path, {"id": "id"})["id"].tolist() == ["9", "007", "9", "7"]
