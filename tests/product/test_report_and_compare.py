import base64
import re
import xml.etree.ElementTree as ET
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import ldri_tf
from ldri_tf.comparison import protocol
from ldri_tf.config_file import load_config
from tests import support
from tests.support import train


def test_curves_show_what_was_planted_with_their_support(news_run):
    curves = news_run.curves()
    desks = curves[curves["feature"] == "desk"]
    recency = desks.pivot(index="interval", columns="topic", values="recency")
    fall = recency.loc[0] - recency.loc[5]
    assert fall["politics"] > max(fall["sport"], fall["NA"], 0) + 0.02
    assert desks.groupby("interval")["rows"].sum().tolist() == support.trained(news_run).features.schema.interval_rows


def test_the_report_is_self_contained_and_users_text_stays_text(news, tmp_path):
    nasty = ["<script>alert(1)</script>", r"$\frac{$", "_新闻\x07"]
    news["items"]["path"]["desk"] = np.resize(nasty, 120)
    model = train(news, tmp_path, {"evaluation.topic": "desk", "training.epochs": 1}, "evaluate")
    page, change = (tmp_path / "report.html").read_text(), model.metrics["test"]["adjustment"]["weighted_gauc"]
    assert f"({change['mean']:+.3f}, 95% interval {change['low']:+.3f} to {change['high']:+.3f})" in page
    assert "SNIPS" in page
    assert not re.search(r"<script|<link|https?://", page)
    figures = [ET.fromstring(base64.b64decode(data)) for data in re.findall(r'base64,([^"]+)"', page)]
    assert len(figures) == 6
    assert {nasty[0][:22], nasty[1], "_新闻 "} <= set(figures[0].itertext())


def test_compare_writes_the_table_says_what_cannot_be_fitted_and_resumes(news, tmp_path, capsys, monkeypatch):
    monkeypatch.setattr("ldri_tf.comparison.run.SWEEPS", {"window": (0,)})
    news["items"]["path"]["Published At"] = news["items"]["path"]["Published At"] - pd.Timedelta(days=13)
    settings = {
        "methods": ["tafr", "ldri"],
        "backbones": ["nfm"],
        "seeds": 1,
        "overrides": {"training.epochs": 1, "interval.count": 20, "model.window": 2},
    }
    table = ldri_tf.compare(news, tmp_path, **settings).set_index("ranker")
    assert list(table.index) == [
        "random",
        "newest first",
        "trending",
        "most popular",
        "nfm",
        "nfm + tafr",
        "nfm + ldri",
        "nfm + ldri-iter",
    ]
    run = ldri_tf.load(tmp_path / "runs/nfm_ldri_seed0").scored()
    runs = [path for path in (tmp_path / "runs").iterdir() if "tafr" not in path.name]
    windows = {path.name: support.trained(ldri_tf.load(path)).config["model"].get("window") for path in runs}
    assert windows == {"nfm_plain_seed0": None, "nfm_ldri_seed0": 2, "nfm_ldri_seed0_window0": 0}
    assert table.loc["nfm + ldri-iter", "map@5"] == pytest.approx(
        ldri_tf.metrics(run, score="score_iter", request="request")["aoa"]["map@5"]
    )
    assert table.loc["nfm + ldri", "gauc change"] == pytest.approx(table["gauc"]["nfm + ldri"] - table["gauc"]["nfm"])
    assert (table.loc["random", "gauc"], table.loc["nfm", "time"]) == (0.5, 1)
    assert "tafr was not fitted: TaFR learns from items' first days" in (tmp_path / "table.md").read_text()
    assert len(pd.read_csv(tmp_path / "table.csv")) == 8
    assert len(list((tmp_path / "figures").iterdir())) == (tmp_path / "table.html").read_text().count("<img") == 5
    capsys.readouterr()
    pd.testing.assert_series_equal(
        ldri_tf.compare(news, tmp_path, **settings).set_index("ranker")["gauc"], table["gauc"]
    )
    assert "epoch" not in capsys.readouterr().err


def test_the_papers_protocol_prints_the_published_figures_beside_ours(tmp_path, ldri):
    ldri_tf.simulate(tmp_path, rows=8000, users=100, items=200)
    for path in Path(tmp_path).glob("*_sim.csv"):
        path.rename(str(path).replace("_sim", "_pure"))
    config = protocol.paper_config(load_config("kuairand-pure", data=str(tmp_path)), "kuairand-pure", ())
    assert (
        2 + len(config.users.feature_columns + config.items.feature_columns + config.interactions.feature_columns) == 13
    )
    assert (config.split.random, config.training.learning_rate) == ((6, 1, 3), 1e-4)
    assert not config.items.path[0]["tag"].str.contains(",").any()
    flags = (
        "--protocol",
        "paper",
        "--methods",
        "ldri",
        "--no-sweeps",
        "--backbones",
        "nfm",
        "--seeds",
        1,
        "--set",
        "training.epochs=1",
    )
    printed = ldri("compare", "kuairand-pure", "--data", tmp_path, "-o", tmp_path / "out", *flags).out
    assert "paper_ndcg@5" in printed
    assert ldri_tf.load(tmp_path / "out/runs/nfm_ldri_seed0").config.model.fusion_weight == 0.5
    assert (
        "| nfm, published | - | 0.4952 | 0.7133 | 0.3040 | 0.3501 | 0.2171 | 0.2684 | 0.6462 | 0.8251 | 1.00 |"
        in printed
    )


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("model.knots=3", "No compared method and backbone use `model.knots`, a key of ldri-residual"),
        ("model.hidden=[8]", "No compared method and backbone use `model.hidden`"),
        ("model.window=-1", "`model.window`: Input should be greater than or equal to 0"),
        ("model.windw=2", "Did you mean 'window'"),
        ("model.method=tafr", "Give --methods"),
    ],
)
def test_compare_refuses_a_model_setting_before_it_trains(news_config, tmp_path, ldri, override, message):
    flags = "--methods", "ldri,tccm", "--backbones", "afm", "--set", override
    assert message in ldri("compare", news_config, "-o", tmp_path / "out", *flags, status=2).err
    assert not (tmp_path / "out").exists()
