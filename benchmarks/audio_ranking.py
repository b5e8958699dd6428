"""A simulated world in which an item's sound tells its appeal and how it ages, run through the commands."""

import contextlib
import io
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import soundfile

import ldri_tf
from ldri_tf.cli import dispatch
from ldri_tf.datasets.world import Scenario, World


def write_sounds(folder: Path, appeal: np.ndarray, decays: np.ndarray) -> None:
    """One noisy second for each item. Appeal raises the pitch, and an item that will decay pulses."""
    folder.mkdir(parents=True)
    rng, time = np.random.default_rng(0), np.arange(8192) / 8000
    for item, (high, pulses) in enumerate(zip(appeal, decays, strict=True)):
        tone = np.sin(2 * np.pi * np.clip(900 * 2**high, 100, 3800) * time) * (np.sin(50 * time) > 0 if pulses else 1)
        soundfile.write(folder / f"{item}.wav", 0.4 * tone + rng.normal(0, 0.05, len(time)), 8000)


def _ldri(*arguments: Any) -> None:
    with contextlib.redirect_stdout(io.StringIO()):
        if dispatch(list(map(str, arguments))):
            raise RuntimeError(f"ldri {arguments} failed")


def run_world(folder: Path, rows: int = 150_000, items: int = 1500) -> dict[str, float]:
    """GAUC among randomly exposed items that training never saw. Neither model has the topic tags."""
    settings = {"rows": rows, "users": rows // 300, "items": items, "random_rows": 2 * rows, "seed": 7}
    world, config = World(Scenario(**settings)), ldri_tf.simulate(folder, **settings)
    write_sounds(folder / "sounds", world.quality, world.topic % 2 == 0)
    _ldri("audio", "prepare", folder / "sounds", "-o", folder / "alpr", "--size", "small")
    _ldri("audio", "train", folder / "alpr")
    table = "--items", folder / "video_features_basic_sim.csv", "--id", "video_id"
    _ldri("audio", "embed", folder / "alpr", "--pca", 16, *table, "-o", folder / "items.parquet")
    found = {}
    for name, vectors in {"without audio": "[]", "with audio": "[audio]"}.items():
        flags = (
            "--set",
            "items.path=items.parquet",
            "--set",
            "items.multi_valued=[]",
            "--set",
            f"items.vectors={vectors}",
        )
        _ldri("train", config, "-o", folder / "run", *flags, "--set", "activity.enabled=false")
        model, log = ldri_tf.load(folder / "run"), pd.read_csv(folder / "log_random_sim.csv")
        unseen = log[world.release_day[log["video_id"]] >= world.scenario.days - 9]
        found[name] = ldri_tf.metrics(model.score(unseen), user="user_id", item="video_id", label="long_view")["aoa"][
            "gauc"
        ]
    return found
