"""Input past a stated limit is refused, with the limit in the message."""

import gzip

import pytest

from ldri_tf.errors import InputError
from ldri_tf.io import column_formats
from ldri_tf.io.frames import read_frame
from tests.io.samples import blocks, write

PAST_THE_LIMIT = {
    "4 MiB": ("text", lambda: b"id,x\n1," + b"a" * (5 << 20)),
    "256 KiB for a cell": ("text", lambda: b"id,x\n1," + b"a" * (257 << 10)),
    "10,000 columns": ("text", lambda: b"x" + b",c" * 10_000 + b"\n"),
    "1,000 values": ("list", lambda: b"id,x\n1," + b"a|" * 1_000 + b"a\n"),
    "8,192 numbers": ("vector", lambda: b"id,x\n1," + b"1 " * 8_193 + b"\n"),
    "2,000,000 blank lines": ("text", lambda: b"id,x\n1,a\n" + b"\n" * 2_000_001),
    "200,000 broken lines": ("text", lambda: b"id,x\n1,a\n" + b"1\n" * 200_001),
}


@pytest.mark.parametrize("limit", PAST_THE_LIMIT)
def test_text_past_a_limit(tmp_path, limit):
    kind, data = PAST_THE_LIMIT[limit]
    with pytest.raises(InputError, match=f"t.csv.gz.*over the limit of {limit}"):
        read_frame(write(tmp_path / "t.csv.gz", gzip.compress(data(), 1)), {"x": kind})


def test_a_quote_that_stays_open_is_not_followed_to_the_end(tmp_path):
    path = write(tmp_path / "t.csv.gz", gzip.compress(b'id,x\n1,"a\n' + (b"2," + b"b" * 999 + b"\n") * 20_000, 1))
    with pytest.raises(InputError, match="row 2: a quote opens here and never closes"):
        read_frame(path, {"x": "text"})


def test_parquet_in_a_compressed_file(tmp_path, monkeypatch):
    monkeypatch.setattr(column_formats, "MAX_INFLATED_BYTES", 1 << 20)
    with pytest.raises(InputError, match="over the limit of 1 MiB for Parquet inside a compressed file"):
        read_frame(write(tmp_path / "t.parquet.gz", gzip.compress(b"PAR1" + bytes(2 << 20))), {"x": "text"})


def test_very_short_lines_make_smaller_blocks(tmp_path):
    sizes = [len(block) for block in blocks(write(tmp_path / "t.csv", b"x\n" + b"1\n" * 3_000_000), ["x"])]
    assert (len(sizes), sum(sizes)) == (2, 3_000_000)
