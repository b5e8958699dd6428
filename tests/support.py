"""Small simulated inputs, and ways to call the product, for all tests."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from scipy.special import expit

from ldri_tf.artifacts.run_folder import Prepared, RunFolder, Trained
from ldri_tf.config.data import Interval
from ldri_tf.data.joining import Joiner, raw_table
from ldri_tf.features.intervals import Intervals
from ldri_tf.features.schema import Schema
from ldri_tf.io import stored
from ldri_tf.serving.tensors import DEFAULT, to_arrays

ROOT = Path(__file__).parent.parent
OUTPUTS = ["score", "score_iter", "matching", "recency"]
START = pd.Timestamp("2024-03-24", tz="Europe/Berlin")  # The clocks change a week later.


def news(rows=6000, seed=0):
    """A news site with text ids and every kind of feature. Politics goes stale, and readers have a favourite desk."""
    rng, desks = np.random.default_rng(seed), np.array(["politics", "sport", "NA"])
    desk, quality, released = rng.integers(3, size=120), rng.normal(size=120), rng.integers(-48, 12 * 24, 120)
    items = pd.DataFrame(
        {
            "story": [f"s-{n:03}" for n in range(120)],
            "Published At": (START + pd.to_timedelta(released, "h")).tz_localize(None),
            "desk": desks[desk],
            "tags": [",".join(rng.choice(["a", "b", "c", "größe", "7"], rng.integers(4), False)) for _ in desk],
            "words": np.where(rng.random(120) < 0.1, np.nan, rng.integers(100, 3000, 120)),
            "vector": [list(np.float32(rng.normal([q, -q, 1], 0.1))) for q in quality],
        }
    )
    favourite = rng.integers(3, size=80)
    users = pd.DataFrame({"reader": [f"{n:03}" for n in range(80)], "class": desks[favourite]})
    user, item, age = rng.integers(80, size=rows), rng.integers(120, size=rows), rng.exponential(50, rows)
    logit = quality[item] + 1.5 * (favourite[user] == desk[item]) - (desk[item] == 0) * age / 25 - 0.3
    log = pd.DataFrame(
        {
            "reader": users["reader"].to_numpy()[user],
            "story": items["story"].to_numpy()[item],
            "seen": (START + pd.to_timedelta(released[item] + age, "h")).floor("s", ambiguous=True),
            "clicked": (rng.random(rows) < expit(logit)).astype(int),
            "Page Type": rng.choice(["home", "app", ""], rows),
            "position": rng.integers(1, 9, rows),
        }
    )
    log = log[log["seen"].between(START, START + pd.Timedelta(days=13))].sort_values("seen", ignore_index=True)
    return {
        "interactions": {"path": log, "user": "reader", "item": "story", "time": "seen", "label": "clicked"}
        | {"categorical": ["Page Type"], "numeric": ["position"]},
        "items": {"path": items, "released": "Published At", "categorical": ["desk"], "multi_valued": ["tags"]}
        | {"numeric": ["words"], "vectors": ["vector"]},
        "users": {"path": users, "categorical": ["class"]},
        "timezone": "Europe/Berlin",
        "interval": {"unit": "day", "count": 12},
        "training": {"epochs": 3},
    }


def clicks(rows=9000, seed=0):
    """A news site's clicks alone. Stories fade within hours, differ in appeal, and a visit keeps to one desk."""
    rng, start = np.random.default_rng(seed), 1_711_000_000
    released = np.sort(start + rng.integers(-86400, 6 * 86400, 400))
    desk, appeal = rng.integers(6, size=400), rng.normal(size=400)
    visits = np.sort(start + rng.integers(6 * 86400, size=rows // 3))
    visit = np.arange(rows) // 3
    time, wanted = visits[visit] + np.arange(rows) % 3 * 90, rng.integers(6, size=len(visits))[visit]
    hours = (time[:, None] - released) / 3600
    utility = appeal - hours / 8 + 3 * (desk == wanted[:, None]) + rng.gumbel(size=hours.shape)
    story = np.where(hours >= 0, utility, -np.inf).argmax(axis=1)
    names, readers = np.char.add("s", np.arange(400).astype(str)), rng.integers(300, size=len(visits))[visit]
    log = pd.DataFrame({"reader": np.char.add("r", readers.astype(str)), "story": names[story], "time": time})
    items = pd.DataFrame({"story": names, "released": released, "desk": desk})
    return {
        "interactions": {"path": log.sort_values("time", ignore_index=True), "positives_only": True}
        | {"user": "reader", "item": "story", "time": "time"},
        "items": {"path": items, "released": "released", "categorical": ["desk"]},
        "interval": {"unit": "hour", "edges": [1, 2, 4, 8, 16, 32]},
        "activity": {"recent_items": "request"},
        "split": {"validation_days": 1, "test_days": 2},
        "training": {"epochs": 3},
    }


def saved(config, folder):
    """The config with its DataFrames as CSV files in the folder, and the path of its YAML file."""
    import yaml

    config = {key: dict(value) if isinstance(value, dict) else value for key, value in config.items()}
    for name in ("interactions", "items", "users"):
        if isinstance(frame := config.get(name, {}).get("path"), pd.DataFrame):
            vectors = {"vector": frame["vector"].map(lambda v: ",".join(map(str, v)))} if "vector" in frame else {}
            frame.assign(**vectors).to_csv(folder / f"{name}.csv", index=False)
            config[name]["path"] = f"{name}.csv"
    (folder / "ldri.yaml").write_text(yaml.safe_dump(config))
    return folder / "ldri.yaml"


def prepare(config, folder, overrides=(), flags=()):
    from ldri_tf.config_file import load_config
    from ldri_tf.workflow.api import run_stages

    run_stages(load_config(config, overrides), folder, "prepare", flags)
    return RunFolder(folder).require(Prepared)


def train(config, folder, overrides=(), last="train"):
    import ldri_tf
    from ldri_tf.config_file import load_config
    from ldri_tf.workflow.api import run_stages

    run_stages(load_config(config, overrides), folder, last)
    return ldri_tf.load(folder)


def trained(model):
    return RunFolder(model.folder).require(Trained)


def exports(model):
    return RunFolder(model.folder).exports


def schema_of(fields):
    """Fields with the least that a schema needs."""
    intervals, rows = Intervals.create(Interval(count=2), "UTC"), {"train_rows": 2, "train_positives": 1}
    return Schema(fields=fields, intervals=intervals, interval_rows=[1, 1], first_time=1, last_time=1, **rows)


def contents(prepared):
    """Every stored file's bytes, by its name."""
    folder = Path(prepared.folder)
    return {str(p.relative_to(folder)): p.read_bytes() for p in folder.rglob("*") if p.is_file()}


def held_out_rows(prepared, split):
    return pa.concat_tables(stored.load(prepared.rows_uri(s)) for s in prepared.splits[split].shards).to_pandas()


def raw_rows(model, frame):
    """A frame of ids, times and context with every feature joined, under the signature's names."""
    joiner = Joiner(model.config, trained(model).features)
    return pa.concat_tables(raw_table(joiner.read(block)) for block in joiner.open([frame]).blocks())


def through_session(servable, rows):
    return servable.predict(DEFAULT, to_arrays(rows, servable.specs(DEFAULT)))


def heavy_libraries_after(*arguments):
    """Which of them a command has loaded when it ends."""
    code = "import sys, ldri_tf.cli; ldri_tf.cli.dispatch(sys.argv[1:]); print(*sys.modules)"
    return {"tensorflow", "apache_beam", "pandas"} & set(python("-c", code, *arguments).stdout.splitlines()[-1].split())


def python(*arguments, check=True, **options):
    """Run Python in a new process."""
    options["env"] = os.environ | options.get("env", {})
    done = subprocess.run([sys.executable, *map(str, arguments)], capture_output=True, text=True, **options)
    assert not check or done.returncode == 0, done.stdout + done.stderr
    return done
