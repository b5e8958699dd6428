"""Files as people save them give the clean file's result, or a message that names the cause."""

import bz2
import codecs
import gzip
import io
import lzma
import zipfile

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ldri_tf.config.reading import Reading
from ldri_tf.errors import InputError
from ldri_tf.io import cells, text_blocks
from ldri_tf.io.frames import ROW, read_frame
from ldri_tf.io.tables import Table

CLEAN = pd.DataFrame(
    {
        "id": ["007", "7", "9223372036854775807", "NA"],
        "title": ["Café, crème", 'He said "no"', "two\nlines", "Größe für Bären"],
        "price": [1.5, 1234.25, np.nan, -3.0],
    }
)
KINDS = {"id": "id", "title": "text", "price": "number"}


def csv(frame=CLEAN, **options):
    return frame.to_csv(index=False, **options)


def zipped(data, names=("t.csv",)):
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w") as file:
        for name in names:
            file.writestr(name, data)
    return archive.getvalue()


SAVED = {
    "plain.csv": csv().encode(),
    "bom.csv": codecs.BOM_UTF8 + csv().encode(),
    "crlf.csv": csv(lineterminator="\r\n").encode(),
    "tabs.tsv": csv(sep="\t").encode(),
    "pipes.txt": csv(sep="|").encode(),
    "german.csv": csv(sep=";", decimal=",").encode(),
    "windows.csv": csv().encode("cp1252"),
    "latin.csv": csv().encode("latin-1"),
    "utf16.txt": csv(sep="\t").encode("utf-16"),
    "title.csv": ("Export of prices\n\n" + csv()).encode(),
    "empty-rows.csv": (csv().replace("\n7,", "\n\n,,\n7,") + "\n,,\n").encode(),
    "headers.csv": csv(CLEAN.set_axis([" ID", "Title ", "PRICE"], axis=1)).encode(),
    "reordered.csv": csv(CLEAN[["price", "id", "title"]]).encode(),
    "no-last-newline.csv": csv().strip().encode(),
    "t.csv.gz": gzip.compress(csv().encode()),
    "t.csv.bz2": bz2.compress(csv().encode()),
    "t.csv.xz": lzma.compress(csv().encode()),
    "t.zip": zipped(csv()),
    "t.jsonl": CLEAN.to_json(orient="records", lines=True).encode(),
    "t.parquet": CLEAN.to_parquet(),
}


def read(tmp_path, data, kinds=KINDS, name="t.csv"):
    (tmp_path / name).write_bytes(data if isinstance(data, bytes) else data.encode())
    return read_frame(str(tmp_path / name), kinds).drop(columns=ROW)


@pytest.mark.parametrize("name", SAVED)
def test_saved_forms_read_alike(tmp_path, name):
    pd.testing.assert_frame_equal(read(tmp_path, SAVED[name], name=name), CLEAN, check_dtype=False)


def test_a_glob_joins_files_with_different_column_orders(tmp_path):
    (tmp_path / "day-1.csv").write_bytes(SAVED["plain.csv"])
    (tmp_path / "day-2.csv").write_bytes(SAVED["reordered.csv"])
    assert read_frame(str(tmp_path / "day-*.csv"), KINDS)["id"].tolist() == CLEAN["id"].tolist() * 2


def test_whole_floats_are_the_same_ids_as_integers(tmp_path):
    assert read(tmp_path, "id\n9.0\n9\n9.5\n", {"id": "id"})["id"].tolist() == ["9", "9", "9.5"]
    assert read_frame(pd.DataFrame({"id": [9.0, 1e12]}), {"id": "id"})["id"].tolist() == ["9", "1000000000000"]


@given(
    st.lists(st.text(',"\n ab', max_size=6).map(lambda text: f"x{text}x"), min_size=1, max_size=40), st.integers(16, 99)
)
def test_pieces_never_cut_a_quoted_cell(tmp_path_factory, titles, size):
    path = tmp_path_factory.getbasetemp() / "pieces.csv"
    pd.DataFrame({"id": range(len(titles)), "title": titles}).to_csv(path, index=False)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(text_blocks, "BLOCK_BYTES", size)
        table = Table([str(path)], Reading(quote='"'), ["id", "title"])
        blocks = [block for piece in table.pieces(table.sources[0]) for block in table.read(piece)]
    assert [title for block in blocks for title in block.text("title").to_pylist()] == titles
    assert np.concatenate([block.numbers for block in blocks]).tolist() == list(range(2, len(titles) + 2))


@pytest.mark.parametrize(
    ("name", "data", "message"),
    [
        ("t.csv", b"", "is empty"),
        ("t.csv", b"id,titel,price\n1,a,2\n", "no column 'title'. Did you mean 'titel'"),
        ("t.csv", b"id,title,price\n1,a,2\n2,b,cheap\n", "row 3, column 'price': 'cheap' is not a number"),
        ("t.csv", b'id,title,price\n1,a,"1,234"\n', "decimal mark or a thousands mark"),
        ("t.csv", b"id,title,price\n1.23457E+18,a,2\n", "rounded as a number"),
        ("t.csv", b'id,title,price\n1,"a,2\n2,b,3\n', "row 2: a quote opens here"),
        ("t.csv", b"id,title,price\n1,a,2\n2,b", "looks truncated"),
        ("t.csv", b"id,title,price\n1,a,2,9\n2,b,3\n", "row 2.*not a whole row"),
        ("t.csv", b"id,title,price,ID\n1,a,2,3\n".replace(b"ID", b"id"), "several columns"),
        ("t.csv.gz", SAVED["t.csv.gz"][:-12], "truncated or corrupt"),
        ("t.parquet", SAVED["t.parquet"][:-30], "truncated or corrupt"),
        ("t.xlsx", zipped("<x/>", ["[Content_Types].xml", "xl/workbook.xml"]), "workbook"),
        ("t.jsonl", b'[{"id": 1}]', "JSON Lines"),
        ("t.csv", b"id,title,price\n1," + b"x" * (5 << 20) + b",2\n", "over the limit of 4 MiB"),
        ("t.csv", b"id,title,price\n1," + b"x" * (300 << 10) + b",2\n", "over the limit of 256 KiB"),
        ("t.csv.gz", gzip.compress(b"id,title,price\n" + b"x" * (64 << 20), 1), "over the limit of 4 MiB"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_files_name_themselves_and_the_cause(tmp_path, name, data, message):
    with pytest.raises(InputError, match=message) as raised:
        read(tmp_path, data, name=name)
    assert name in str(raised.value)


def test_lists_split_alike_however_they_are_written(tmp_path):
    text = 'tags\n"a,b"\na|b\n"[\'a\', \'b\']"\n" a ; b ,"\n'
    assert [list(tags) for tags in read(tmp_path, text, {"tags": "list"})["tags"]] == [["a", "b"]] * 4
    with pytest.raises(InputError, match="over the limit of 1,000 values"):
        read(tmp_path, 'tags\n"' + "a," * 1001 + '"\n', {"tags": "list"})


def test_flags():
    block = next(Table([pd.DataFrame({"x": ["1", "0", "TRUE", "false", "1.0", "Yes", ""]})], Reading(), ["x"]).blocks())
    values, fault = cells.flags(block, "x")
    assert values.tolist() == [True, False, True, False, True, True, False]
    assert fault.rows.tolist() == [False] * 6 + [True]
