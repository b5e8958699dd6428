"""Polars, DuckDB and any other Arrow stream serve wherever a path does."""

import shutil

import duckdb
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import ldri_tf
from ldri_tf.errors import InputError
from tests.io.samples import column, config, log
from tests.support import prepare


class QueryResult:
    """What a warehouse's client returns."""

    def __init__(self, table):
        self.to_arrow = lambda: table


STREAMS = {
    "arrow": lambda table: table,
    "polars": pl.from_arrow,
    "duckdb": lambda table: duckdb.connect().from_arrow(table),
    "one-shot": lambda table: pa.RecordBatchReader.from_batches(table.schema, iter(table.to_batches(100))),
    "client": QueryResult,
}


@pytest.fixture(params=STREAMS)
def stream(request):
    return lambda frame: STREAMS[request.param](pa.Table.from_pandas(frame, preserve_index=False))


def test_in_a_config(stream):
    assert ldri_tf.check(config(stream(log()))) == ldri_tf.check(config())


def test_a_stream_that_can_be_read_once_lasts_through_prepare(tmp_path):
    assert prepare(config(STREAMS["one-shot"](pa.table(log()))), tmp_path).counts == {"read": 240, "kept": 240}


def test_in_metrics(stream):
    scored = log().rename(columns={"click": "label"}).assign(score=lambda rows: rows.index % 7)
    assert ldri_tf.metrics(stream(scored))["pooled"] == ldri_tf.metrics(scored)["pooled"]
    assert ldri_tf.metrics(scored, train=stream(scored), gamma=1) == ldri_tf.metrics(scored, train=scored, gamma=1)


def test_in_score(stream, news, quick_run):
    rows = news["interactions"]["path"].tail(50).reset_index(drop=True)
    pd.testing.assert_series_equal(quick_run.score(stream(rows))["score"], quick_run.score(rows)["score"])


def test_in_push(news, quick_run, tmp_path):
    run, rows = shutil.copytree(quick_run.folder, tmp_path / "run"), news["interactions"]["path"].tail(300)
    verdict = ldri_tf.push(run, tmp_path / "released", rows=STREAMS["one-shot"](pa.table(rows)))
    assert (verdict["passed"], verdict["rows"]) == (True, 300)


def test_polars_own_types():
    frame = pl.DataFrame(
        {"tags": [["a", "b"]], "geo": [{"city": "Oslo"}], "desk": pl.Series(["x"], dtype=pl.Categorical)}
    )
    assert [column(frame, name) for name in ("tags", "geo.city", "desk")] == [["a,b"], ["Oslo"], ["x"]]


def test_what_is_no_table_is_told_what_is():
    with pytest.raises(InputError, match="collect a lazy frame first"):
        ldri_tf.metrics(pl.from_pandas(log()).lazy())
