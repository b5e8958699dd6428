"""Ours against LightGBM on real logs, on the same held-out requests. `LDRI_TEST_DATA` names their folder."""

import os
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import ldri_tf
from ldri_tf.config_file import load_config
from ldri_tf.data.shapes.live_items import HELD_OUT_GROUP, LiveItems, Sampler
from ldri_tf.evaluation.rules import RULES
from ldri_tf.io.lookup import mix
from ldri_tf.report import figures
from ldri_tf.report.drawing import as_svg
from ldri_tf.workflow.api import run_stages

_HOUR, _DAY = 3600, 86400
_RIVAL_CANDIDATES = 7


def measure(rows: pd.DataFrame, scores: Any, metric: str) -> float:
    table = rows[["user", "item", "label", "request"]].assign(score=np.asarray(scores))
    return ldri_tf.metrics(table, request="request")["aoa"][metric]


def _train(name: str, folder: Path, seed: int, activity: bool = True) -> ldri_tf.Model:
    overrides = {"training.seed": seed, "activity.enabled": activity}
    run = folder / f"{name}-{seed}-{activity}"
    run_stages(load_config(_data(name) / "ldri.yaml", overrides), run, "evaluate")
    return ldri_tf.load(run)


def _data(name: str) -> Path:
    return Path(os.environ["LDRI_TEST_DATA"]) / name


def _seconds(times: pd.Series, timezone: str = "UTC") -> pd.Series:
    return pd.to_datetime(times.astype(str)).dt.tz_localize(timezone).dt.as_unit("s").astype("int64")


def _stale(
    rows: pd.DataFrame, without: pd.DataFrame, metric: str, days: dict[str, tuple[int, int]]
) -> dict[str, float]:
    """State from the test rows' start against no activity, by the days since."""
    found, day = {}, (rows["time"] - rows["time"].min()) // _DAY
    for name, span in days.items():
        chosen = day.between(*span)
        found[f"{name}: never refreshed"] = measure(rows[chosen], rows["never_refreshed"][chosen], metric)
        found[f"{name}: without activity"] = measure(rows[chosen], without["score"][chosen], metric)
    return found


def travel_tables() -> tuple[pd.DataFrame, pd.DataFrame]:
    """The log and the items, as `Rival` takes them."""
    name = "travel-questions"
    questions = pd.read_csv(_data(name) / "questions.csv", index_col="question_id")
    items = pd.DataFrame(
        {"released": _seconds(questions["asked_at"]), "asker": questions["asker_id"].fillna(-1).astype(int)}
    )
    clicks = pd.read_csv(_data(name) / "activity.csv")
    log = pd.DataFrame(
        {"user": clicks["user_id"], "item": clicks["question_id"], "time": _seconds(clicks["time"]), "label": 1}
    )
    return log, items


def travel_questions(folder: Path, seeds: int = 3) -> dict[str, float]:
    """MRR of each test click among 31 other live questions. It leaves the README's picture in the folder."""
    from benchmarks.peers.boosted_trees import Rival

    name = "travel-questions"
    log, items = travel_tables()
    rival, results = Rival(log, items, ["asker"], _HOUR, recent=True), []
    without, trees = _train(name, folder, 0, activity=False).scored(), None
    for seed in range(seeds):
        model = _train(name, folder, seed)
        if seed == 0:
            picture = figures.ageing(model.curves(), unit="hour", clicks_only=True)
            (folder / "ageing.svg").write_bytes(as_svg(picture))
        test, validation = (model.scored(split).astype({"user": int, "item": int}) for split in ("test", "validation"))
        training = with_negatives(log[log["time"] < validation["time"].min()], items, seed)
        trees = trees or rival.fit(training, validation.groupby("request").head(_RIVAL_CANDIDATES + 1), seed)
        scores = {
            "ours": test["score"],
            "lightgbm": trees.predict(rival.features(test)),
            "no activity": without["score"],
        }
        found = {key: measure(test, score, "mrr") for key, score in (scores | dict(test[list(RULES)])).items()}
        results.append(found | _stale(test, without, "mrr", {"days 1-3": (0, 2), "days 5-14": (4, 13)}))
    return pd.DataFrame(results).mean().round(4).to_dict()


def with_negatives(
    clicks: pd.DataFrame, items: pd.DataFrame, seed: int, group: int = _RIVAL_CANDIDATES + 1
) -> pd.DataFrame:
    item, time = items.index.get_indexer(clicks["item"]), clicks["time"].to_numpy()
    live = LiveItems.create(items["released"].to_numpy(), True, item, time, time > 0)
    draw = Sampler(live).draw(item, time, mix(np.arange(len(time)) + (seed << 32)), HELD_OUT_GROUP, training=False)
    rows = clicks.iloc[draw.clicks.repeat(group)].assign(item=items.index[draw.items[:, :group].ravel()])
    return rows.assign(label=np.arange(len(rows)) % group == 0).reset_index(drop=True)


def kuairand(folder: Path, seeds: int = 3) -> dict[str, float]:
    """GAUC within user and day, with each row's own `tab`, and with that of the request's first row."""
    from benchmarks.peers.boosted_trees import Rival

    name, zone = "kuairand-pure", "Asia/Shanghai"
    raw = pd.concat(map(pd.read_csv, sorted(_data(name).glob("log_standard_*.csv"))), ignore_index=True)
    log = raw.assign(
        user=raw["user_id"], item=raw["video_id"], time=_seconds(raw["date"], zone), label=raw["long_view"]
    )
    users = pd.read_csv(_data(name) / "user_features_pure.csv", index_col="user_id")
    config = load_config(_data(name) / "ldri.yaml")
    log = log.join(users[config.users.categorical].apply(lambda column: pd.factorize(column)[0]), "user")
    videos = pd.read_csv(_data(name) / "video_features_basic_pure.csv", index_col="video_id")
    items = videos[[*config.items.categorical, "tag"]].assign(tag=videos["tag"].str.split(",").str[0])
    items = items.apply(lambda column: pd.factorize(column)[0] + 1)
    items = items.assign(duration=videos["video_duration"], released=_seconds(videos["upload_dt"], zone))
    rival = Rival(
        log, items, ["author_id", "music_id", "tag"], _DAY, 8 * _HOUR, context=["tab", *config.users.categorical]
    )

    results, trees = [], None
    for seed in range(seeds):
        model, without = _train(name, folder, seed), _train(name, folder, seed, activity=False)
        validation_from, test_from = (model.scored(split)["time"].min() for split in ("validation", "test"))
        trees = trees or rival.fit(
            log[log["time"] < validation_from], log[log["time"].between(validation_from, test_from - 1)], seed
        )
        logged = log[log["time"] >= test_from].assign(request=log["time"]).sample(frac=1, random_state=0)
        held = logged.assign(tab=logged.groupby(["user", "request"])["tab"].transform("first"))
        found = _stale(model.scored(), without.scored(), "gauc", {"day 1": (0, 0), "day 4": (3, 3)})
        for context, rows in {"own tab": logged, "one tab": held}.items():
            scores = {"ours": model.score(rows)["score"], "no activity": without.score(rows)["score"]}
            scores["lightgbm"] = trees.predict(rival.features(rows))
            found |= {f"{context}: {key}": measure(rows, score, "gauc") for key, score in scores.items()}
        results.append(found)
    return pd.DataFrame(results).mean().round(4).to_dict()
