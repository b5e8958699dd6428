"""Every command, method, backbone and Python call, on small, usual and large inputs, and on awkward shapes."""

import gzip
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.audio_ranking import write_sounds
from benchmarks.inputs import fresh
from benchmarks.measure import Measured, ldri, python, settings

SIZES = {"small": 14_000, "usual": 140_000, "large": 1_400_000}
_ONE_EPOCH = settings(training__epochs=1, activity__enabled="false")


def _simulate(folder: Path, rows: int) -> Measured:
    return ldri("simulate", "-o", folder, "--rows", rows, "--users", rows // 70, "--items", rows // 40)


def _ranker_commands(rows: int) -> Iterator[tuple[str, Measured]]:
    data, run, base = fresh("data"), fresh("run"), fresh("base")
    config, log = data / "ldri.yaml", data / "log_standard_sim.csv"
    yield "simulate", _simulate(data, rows)
    yield "init", ldri("init", log, *data.glob("*features*.csv"))
    yield "check", ldri("check", config)
    for stage in "prepare", "train", "evaluate", "export", "run":
        yield (
            {"train": "train, one epoch", "run": "run, all up to date"}.get(stage, stage),
            ldri(stage, config, "-o", run, *_ONE_EPOCH),
        )
    for name, flags in {"run, as by default": [], "run, without activity": settings(activity__enabled="false")}.items():
        if rows < SIZES["large"]:
            yield name, ldri("run", config, "-o", fresh("whole"), *flags)
    yield "score", ldri("score", run, log, "-o", data / "scored.csv")
    yield "score, with Beam", ldri("score", run, log, "-o", data / "scored.csv", "--runner", "DirectRunner")
    yield (
        "load().score(frame)",
        python("-c", f"import ldri_tf, pandas; ldri_tf.load('{run}').score(pandas.read_csv('{log}'))"),
    )
    yield (
        "metrics",
        ldri("metrics", data / "scored.csv", "--user", "user_id", "--item", "video_id", "--label", "long_view"),
    )
    yield "push", ldri("push", run, "--to", base)
    yield "rollback", ldri("rollback", base, "--to", 1)
    yield "versions", ldri("versions", base)
    pair = "--methods", "ldri", "--backbones", "deepfm", "--seeds", 1, "--no-sweeps"
    yield "compare, two models", ldri("compare", config, "-o", fresh("compare"), *pair, *_ONE_EPOCH)
    for name in "train", "test":
        ratings = np.random.default_rng(len(name)).integers(-40, 6, (rows // 500, 300)).clip(0)
        np.savetxt(data / f"{name}.ascii", ratings, "%d")
    yield "study, one draw", ldri("study", data, "--seeds", 1)


def _intent_commands(users: int) -> Iterator[tuple[str, Measured]]:
    (folder := fresh("intent")).mkdir()
    rng, channels = np.random.default_rng(0), 20_000

    def topics(count: int) -> list[str]:
        return [",".join(map(str, row)) for row in rng.integers(40, size=(count, 3))]

    follower = np.arange(users).repeat(8)
    tables = {
        "users": {"user": range(users), "topics": topics(users), "minutes": rng.exponential(9, users)},
        "channels": {"channel": range(channels), "topics": topics(channels), "popularity": rng.zipf(2, channels)},
        "subscriptions": {"user": follower, "channel": (rng.zipf(1.3, len(follower)) * 40 + follower % 40) % channels},
        "episodes": {
            "item": range(10 * channels),
            "channel": np.arange(channels).repeat(10),
            "released": rng.integers(1.6e9, 1.7e9, 10 * channels),
        },
    }
    for name, columns in tables.items():
        pd.DataFrame(columns).to_csv(folder / f"{name}.csv", index=False)

    def given(*names: str) -> list[Any]:
        return [part for name in names for part in (f"--{name}", folder / f"{name}.csv")]

    yield "intent onboard", ldri("intent", "onboard", *given("users", "channels"), "-o", folder / "lists.csv")
    yield "intent feed", ldri("intent", "feed", *given("users", "subscriptions", "episodes"), "-o", folder / "feed.csv")
    yield "experiment assign", ldri("experiment", "assign", folder / "users.csv", "-o", folder / "arms.csv")
    yield (
        "experiment analyze",
        ldri("experiment", "analyze", folder / "arms.csv", "--events", folder / "users.csv", "--outcome", "minutes"),
    )


def _audio_commands(clips: int) -> Iterator[tuple[str, Measured]]:
    sounds, run, rng = fresh("sounds"), fresh("audio"), np.random.default_rng(0)
    write_sounds(sounds, appeal := rng.normal(size=clips), rng.random(clips) < 0.5)
    pd.DataFrame({"item": range(clips), "appeal": appeal}).to_csv(sounds / "labels.csv", index=False)
    yield "audio prepare", ldri("audio", "prepare", sounds, "-o", run, "--size", "small")
    yield "audio train, 20 steps", ldri("audio", "train", run, "--steps", 20)
    yield "audio embed", ldri("audio", "embed", run, "-o", run / "vectors.parquet")
    yield "audio probe", ldri("audio", "probe", run, sounds / "labels.csv", "--label", "appeal", "--baselines", "none")


def commands() -> dict[str, Any]:
    """Rows as in `SIZES`; for lists and trials a fourteenth as many users, and for audio a 280th as many clips.

    The study has a 500th as many users, and 300 items.
    """
    found: dict[str, Any] = {"--help": ldri("--help").cost}
    for size, rows in SIZES.items():
        for jobs in _ranker_commands(rows), _intent_commands(rows // 14), _audio_commands(rows // 280):
            for name, measured in jobs:
                found.setdefault(name, {})[size] = measured.cost
    return found


def models() -> dict[str, Any]:
    _simulate(data := fresh("data"), SIZES["usual"])
    run, found = fresh("run"), {}
    pairs = [("ldri-residual", backbone) for backbone in ("deepfm", "nfm", "afm", "dcn")]
    for method, backbone in pairs + [(method, "deepfm") for method in ("plain", "ldri", "tafr", "dcr-moe", "tccm")]:
        flags = settings(model__method=method, model__backbone=backbone, training__epochs=3, training__patience="null")
        measured = ldri("train", data / "ldri.yaml", "-o", run, "--json", *flags, *settings(activity__enabled="false"))
        last, rows = measured.json["training"]["history"][-1], measured.json["data"]["splits"]["train"]["rows"]
        found[f"{method} on {backbone}"] = (
            f"{measured.cost}, {rows / last['seconds']:,.0f} rows/s, GAUC {last['validation_gauc']:.3f}"
        )
    return found


def shapes() -> dict[str, Any]:
    """A whole run of one epoch on the usual size, with one thing made awkward."""
    _simulate(clean := fresh("clean"), SIZES["usual"])
    found = {}
    for shape in (
        "as it is",
        "100 more fields",
        "100 tags",
        "ids of 300 bytes",
        "one huge user",
        "1,000 files",
        "one gzip file",
    ):
        shutil.copytree(clean, data := fresh("data"))
        flags = _reshape(data, shape) + settings(interactions__random_exposure="null")
        found[shape] = ldri("run", data / "ldri.yaml", "-o", fresh("run"), *_ONE_EPOCH, *flags).cost
    return found


def _reshape(data: Path, shape: str) -> list[str]:
    paths, rng = [data / "log_standard_sim.csv", data / "video_features_basic_sim.csv"], np.random.default_rng(0)
    log, items = map(pd.read_csv, paths)
    flags = []
    if shape == "100 more fields":
        extra = pd.DataFrame(rng.integers(9, size=(len(items), 100))).add_prefix("f")
        items, flags = items.join(extra), settings(items__categorical=list(extra))
    elif shape == "100 tags":
        items["tag"] = [",".join(map(str, row)) for row in rng.integers(5000, size=(len(items), 100))]
    elif shape == "ids of 300 bytes":
        log, items = (table.assign(video_id="x" * 295 + table["video_id"].astype(str)) for table in (log, items))
    elif shape == "one huge user":
        log.loc[log.index % 10 > 0, "user_id"] = 0
    for path, table in zip(paths, (log, items), strict=True):
        table.to_csv(path, index=False)
    if shape == "1,000 files":
        paths[0].unlink()
        for n, part in log.groupby(log.index % 1000):
            part.to_csv(data / f"log_standard_sim_{n}.csv", index=False)
    elif shape == "one gzip file":
        (data / "log.csv.gz").write_bytes(gzip.compress(paths[0].read_bytes()))
        flags = settings(interactions__path="log.csv.gz")
    return flags
