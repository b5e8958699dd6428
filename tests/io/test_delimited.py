"""Delimited text as Spark, Postgres, MySQL and spreadsheets write it."""

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ldri_tf.errors import InputError
from ldri_tf.io import text_blocks
from tests.io.samples import blocks, column, write


@pytest.fixture
def file(tmp_path):
    return lambda data: write(tmp_path / "t.txt", data)


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(text_blocks, "BLOCK_BYTES", 1600)


@pytest.mark.parametrize("mark", [",", ";", "\t", "|", "\x01", "^", "~", "::", "||"])
def test_the_usual_delimiters_need_no_setting(file, mark):
    assert column(file(f'id{mark}title\n1{mark}a: b\n2{mark}"c{mark}d"\n'), "title") == ["a: b", f"c{mark}d"]


def test_any_delimiter_can_be_given(file):
    path = file("id<>title\n1<>a<b\n")
    assert column(path, "title", delimiter="<>") == ["a<b"]
    with pytest.raises(InputError, match="set `delimiter`"):
        column(path, "title")


def test_columns_name_the_cells_of_a_file_without_a_header(file):
    names, rows = (
        ["id", "title", "genres"],
        "1::Up (2009)::Family|Comedy|Drama|Fantasy|Action|Animation\n2::It::Horror\n",
    )
    (block,) = blocks(file(rows), ["title"], columns=names)
    assert (block.text("title").to_pylist(), block.numbers.tolist()) == (["Up (2009)", "It"], [1, 2])
    assert column(file("ID::Title::Genres\n" + rows), "id", columns=names) == ["1", "2"]
    with pytest.raises(InputError, match="without a header, list its `columns`"):
        column(file(rows), "title")


@pytest.mark.parametrize("above", ["Export\n\n", "Export,,\n,,\n", "Made on Monday, by us, for you\n", "sep=,\n"])
def test_title_lines_are_skipped(file, above):
    assert column(file(f"{above}id,title,price\n1,a,2\n"), "title") == ["a"]


@pytest.mark.parametrize("title", ['The 12" single', '"Heroes", live', 'ends in "', 'two "a"\nlines'])
def test_sparks_backslash_before_a_quote_is_seen_however_late(file, small_blocks, title):
    escaped = title.replace('"', '\\"')
    path = file("id,title,n\n" + "1,plain,2\n" * 500 + f'2,"{escaped}",3\n3,C:\\new,4\n')
    settings = {"escape": "backslash"} if "\n" in title else {}
    assert column(path, "title", **settings) == ["plain"] * 500 + [title, "C:\\new"]


def test_a_backslash_is_text_in_a_regular_file(file):
    assert column(file('id,path\n1,"C:\\dir\\"\n2,"a ""b"""\n'), "path") == ["C:\\dir\\", 'a "b"']


def test_the_text_forms_of_postgres_and_mysql(file):
    path = file('1\ta\\tb\n2\t"c\\\\d\n3\te\\\nf\\\tg\n4\t\\N\n')
    titles = column(path, "title", columns=["id", "title"], quote="none", escape="backslash")
    assert titles == ["a\tb", '"c\\d', "e\nf\tg", "\\N"]


@pytest.mark.parametrize(("mark", "between"), [("\t", 0), ("\t", 300), ("|", 5), (",", 5)])
def test_rows_do_not_vanish_between_stray_quotes(file, small_blocks, mark, between):
    titles = ["a", '"Open', *["b"] * between, 'a 7" disc', "c"]
    path = file(f"id{mark}title{mark}n\n" + "".join(f"1{mark}{title}{mark}2\n" for title in titles))
    with pytest.raises(InputError, match=r"row 3: a quote opens here.*`quote: none`"):
        column(path, "id")
    assert column(path, "title", quote="none") == titles


def test_a_comma_in_the_second_line_of_a_cell_does_not_make_it_a_row(file):
    assert column(file('id,text\n1,"Dear all\nwell, hello"\n'), "text") == ["Dear all\nwell, hello"]


def test_single_quotes_can_be_chosen(file):
    assert column(file("id,title\n1,'a, b'\n"), "title", quote="'") == ["a, b"]


@given(st.lists(st.sampled_from(["row", "two lines", "blank", "bare", "long", "short"]), max_size=30))
def test_every_line_is_read_rejected_or_blank(tmp_path_factory, kinds):
    lines = {"row": "1,a", "two lines": '1,"a\nb"', "blank": "", "bare": " ,", "long": "1,a,b", "short": "1"}
    text = "id,title\n" + "".join(lines[kind] + "\r\n" for kind in ["row", *kinds])
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(text_blocks, "BLOCK_BYTES", 64)
        found = blocks(write(tmp_path_factory.getbasetemp() / "lines.csv", text), ["id", "title"])
    expected = pd.Series(["row", *kinds], range(2, len(kinds) + 3))
    assert [n for block in found for n in block.numbers] == [*expected.index[expected.isin(["row", "two lines"])]]
    assert [line.row for b in found for line in b.malformed] == [*expected.index[expected.isin(["long", "short"])]]
    assert sum(block.blank for block in found) == expected.isin(["blank", "bare"]).sum()


@pytest.mark.parametrize(
    ("word", "encoding"),
    [
        *((word, "utf-8") for word in ("≥65", "é", "Zürich", "東京")),
        *((word, "cp1252") for word in ("Päivä", "€", "Größe")),
        ("año", "latin-1"),
        ("東京", "utf-16"),
    ],
)
def test_one_word_beyond_ascii_late_in_a_file(file, small_blocks, word, encoding):
    path = file(("id,word\n" + "1,plain\n" * 500 + f"2,{word}\n").encode(encoding))
    assert column(path, "word")[-1] == word


def test_a_stray_byte_rejects_its_line_and_changes_no_other(file, small_blocks):
    rows = "1,Zürich\n".encode() * 300
    found = blocks(file(b"id,city\n" + rows + b"2,Z\xfcrich\n" + rows), ["city"])
    assert [city for block in found for city in block.text("city").to_pylist()] == ["Zürich"] * 600
    assert [(line.row, line.problem) for block in found for line in block.malformed] == [(302, "is not UTF-8")]


def test_other_encodings_need_the_setting(file):
    path = file("id,city\n1,Москва\n".encode("cp1251"))
    assert column(path, "city", encoding="cp1251") == ["Москва"]
    with pytest.raises(InputError, match="set `encoding`"):
        column(path, "city")
