"""`ldri refresh`: how soon a new item is served, and replays through a running server."""

import os
import shutil
import threading
import time
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import ldri_tf
from benchmarks.inputs import fresh
from benchmarks.measure import WORK, ldri, settings
from benchmarks.serving import serving
from ldri_tf.config_file import load_config
from ldri_tf.io import files

_HOUR = 3600
_LOG, _ITEMS = "log_standard_sim.csv", "video_features_basic_sim.csv"
_TIMED_HOURS = 3


def new_item(histories: tuple[int, ...] = (1, 10)) -> dict[str, Any]:
    """A simulated hourly site with 1.4 M rows a week. Each refresh reads one more hour, appended to the same file."""
    return {f"{weeks * 1.4:g} M rows": _time_new_item(weeks) for weeks in histories}


def _time_new_item(weeks: int) -> dict[str, Any]:
    site, run, base = fresh(f"site-{weeks}"), fresh(f"site-{weeks}-run"), fresh(f"site-{weeks}-base")
    sizes = {"rows": 1_440_000 * weeks, "users": 27_285, "items": 7_583 * weeks, "days": 7 * weeks}
    config = ldri_tf.simulate(site, unit="hour", random_rows=1, **sizes)
    log, items = pd.read_csv(site / _LOG, engine="pyarrow"), pd.read_csv(site / _ITEMS, dtype={"tag": str})
    hour = log["time_ms"] // (1000 * _HOUR)
    first = hour.max() + 1 - _TIMED_HOURS
    log[hour < first].to_csv(site / _LOG, index=False)
    items[items["upload_time"] < first * _HOUR].to_csv(site / _ITEMS, index=False)
    log, hour = log[hour >= first], hour[hour >= first]
    flags = settings(interactions__random_exposure="null", split__validation_days=1, split__test_days=1)
    flags += settings(training__epochs=1) if weeks > 1 else []
    result: dict[str, Any] = {"ldri run --push": ldri("run", config, "-o", run, "--push", base, *flags).cost}
    with serving(base) as (addresses, _), ldri_tf.Client(addresses["rest"], label="stable") as client:
        for now in range(first, first + _TIMED_HOURS):
            log[hour == now].to_csv(site / _LOG, index=False, header=False, mode="a")
            published = items[items["upload_time"] < (now + 1) * _HOUR]
            published.to_csv(site / _ITEMS, index=False)
            newest, started = published["video_id"][published["upload_time"].idxmax()], time.perf_counter()
            command = ldri("refresh", run, "--push", base, "--json")
            while not client.rank("7", [newest], (now + 1) * _HOUR)["known"].all():
                time.sleep(0.05)
            served = time.perf_counter() - started
            result[f"hour {now - first + 1}"] = f"{command.json['rows']} rows: {command.cost}; served in {served:.1f} s"
    return result


def replay_travel_questions(days: int = 14) -> dict[str, Any]:
    """The real log's last weeks, with two refreshes a day."""
    config = load_config(Path(os.environ["LDRI_TEST_DATA"]) / "travel-questions/ldri.yaml", {"activity.refresh": "12h"})
    return _replay(config, 2 * days, 12 * _HOUR)


def replay_news(hours: int = 24) -> dict[str, Any]:
    """A simulated day of clicks on news, with a refresh for each hour."""
    world = {"rows": 200_000, "users": 2_000, "items": 2_000, "days": 6, "unit": "hour", "clicks_only": True}
    return _replay(load_config(ldri_tf.simulate(WORK / "news", **world)), hours, _HOUR)


def _replay(config: ldri_tf.Config, steps: int, step: int, requests: int = 1500) -> dict[str, Any]:
    """One config is trained twice on the same training rows: with the last steps as its test rows, and without them.

    The test requests of the first, with their candidates, are sent to a server that has the second.
    """
    columns, folder = config.interactions, fresh("replay")
    log, items = (pd.read_csv(files.expand(section.path[0])[0], dtype=str) for section in (columns, config.items))
    clicked, released = _seconds(log[columns.time], config), _seconds(items[config.items.released], config)
    start = (clicked.max() // step + 1 - steps) * step
    held_out = (start - clicked.min()) // 10 // step * step
    moments = {"validation_from": start - held_out, "test_from": start}
    split = {name: pd.Timestamp(seconds, unit="s", tz="UTC").isoformat() for name, seconds in moments.items()}
    offline = ldri_tf.run(config, folder / "offline", overrides={"split": split}).scored()
    offline = offline[
        offline["request"].isin(offline["request"].drop_duplicates().sample(frac=1, random_state=0)[:requests])
    ]

    def publish(since: int, until: int) -> None:
        log[(clicked >= since) & (clicked < until)].to_csv(folder / f"log-{since}.csv", index=False)
        # An item is in the table from the step in which it is released.
        items[released < until + step].to_csv(folder / "items.csv", index=False)

    publish(0, start)
    paths = {"interactions.path": str(folder / "log-*.csv"), "items.path": str(folder / "items.csv")}
    ldri_tf.run(config, folder / "run", overrides=paths | {"split": split | {"test_from": None}})
    for base in "refreshed", "stale":
        shutil.copytree(folder / "run/export", folder / base)
    scores, outcomes = {"refreshed": [], "stale": []}, Counter[str]()
    with serving(folder / "refreshed") as (live, _), serving(folder / "stale") as (stale, _):
        clients = {"refreshed": ldri_tf.Client(live["rest"]), "stale": ldri_tf.Client(stale["rest"])}
        stopped = threading.Event()
        caller = threading.Thread(target=_keep_calling, args=[live["rest"], start, outcomes, stopped])
        caller.start()
        for now in range(start, start + steps * step, step):
            for _, rows in offline[offline["time"].between(now, now + step - 1)].groupby("request"):
                user, moment, recent = rows["user"].iloc[0], int(rows["time"].iloc[0]), {}
                if config.activity.recent_items == "request":
                    own = np.flatnonzero((log[columns.user] == user) & (clicked < moment))
                    own = own[np.argsort(clicked[own])][-32:]
                    recent = {"recent_items": log[columns.item][own], "recent_times": clicked[own].tolist()}
                for name, client in clients.items():
                    ranked = client.rank(user, rows["item"], moment, **recent).sort_index()
                    scores[name].append(ranked["score"].set_axis(rows.index))
            publish(now, now + step)
            for number in ldri_tf.refresh(folder / "run", folder / "refreshed")["versions"]:
                while int(clients["refreshed"].status()[0]["version"]) < number:
                    time.sleep(0.1)
        stopped.set()
        caller.join()
    tables = {"offline": offline} | {name: offline.assign(score=pd.concat(parts)) for name, parts in scores.items()}
    mrr = {name: round(ldri_tf.metrics(table, request="request")["aoa"]["mrr"], 4) for name, table in tables.items()}
    return {"mrr": mrr, "requests": offline["request"].nunique(), "other requests meanwhile": dict(outcomes)}


def _seconds(times: pd.Series, config: ldri_tf.Config) -> np.ndarray:
    if times.str.isdigit().all():
        numbers = times.astype("int64").to_numpy()
        return numbers // 1000 if numbers.max() > 10**11 else numbers
    return pd.to_datetime(times).dt.tz_localize(config.timezone).dt.as_unit("s").astype("int64").to_numpy()


def _keep_calling(address: str, moment: int, outcomes: Counter[str], stopped: threading.Event) -> None:
    """Requests while the versions change."""
    with ldri_tf.Client(address) as client:
        while not stopped.wait(0.2):
            try:
                client.recommend("7", 5, int(moment))
                outcomes["answered"] += 1
            except ldri_tf.ServingError:
                outcomes["failed"] += 1
