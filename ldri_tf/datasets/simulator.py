"""A simulated `World` as files in KuaiRand's shape, with their config."""

import os
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import yaml

from ldri_tf import progress
from ldri_tf.datasets.templates import template
from ldri_tf.datasets.world import Scenario, World
from ldri_tf.errors import InputError
from ldri_tf.features.intervals import DAY, HOUR
from ldri_tf.io import files
from ldri_tf.io.writing import write_table

FIRST_DAY = np.datetime64("2022-04-08")
_HEADING = "# Simulated data, from `ldri simulate`."
_CHUNK = 1 << 18
_SECONDS = {"day": DAY, "hour": HOUR}


def simulate(output: str | os.PathLike[str], scenario: Scenario) -> str:
    """Write the logs, tables and true ageing curves. Returns the path of their config."""
    folder = files.absolute(output)
    config = f"{folder}/ldri.yaml"
    if files.exists(config) and not files.read_bytes(config).startswith(_HEADING.encode()):
        raise InputError(f"{config} exists and is not a simulation's. Give -o another folder.")
    world, rng = World(scenario), np.random.default_rng([scenario.seed, 1])
    write_table(f"{folder}/user_features_sim.csv", [user_table(world, rng)])
    write_table(f"{folder}/video_features_basic_sim.csv", [item_table(world, rng)])
    write_table(f"{folder}/log_standard_sim.csv", _standard_log(world, rng))
    random_rows = scenario.random_rows or min(1_000_000, scenario.rows // 5 + 1)
    if not scenario.clicks_only:
        at_random = log_rows(world, *world.show_at_random(random_rows, rng), rng, True)
        write_table(f"{folder}/log_random_sim.csv", [at_random])
    topic, age = np.indices(world.curves.shape).reshape(2, -1)
    write_table(f"{folder}/true_curves_sim.csv", [pa.table({"tag": topic, "age": age, "decay": world.curves.ravel()})])
    settings = yaml.safe_dump(_settings(scenario), sort_keys=False, default_flow_style=None)
    files.write_text(config, f"{_HEADING}\n# {scenario.model_dump_json()}\n{settings}")
    return config


def _settings(scenario: Scenario) -> dict[str, Any]:
    settings = template("demo")
    log = settings["interactions"]
    if scenario.unit == "hour":
        log["time"], settings["items"]["released"] = "time_ms", "upload_time"
        settings["interval"] = {"unit": "hour", "count": 30}
    if scenario.clicks_only:
        del log["label"], log["random_exposure"]
        log["positives_only"] = True
    return settings


def day_time(day: Any, unit: str = "day") -> Any:
    """The start of a simulated day or hour in Unix seconds. The platform is in UTC+8, like KuaiRand's."""
    return FIRST_DAY.astype(np.int64) * DAY - 8 * HOUR + day * _SECONDS[unit]


def _standard_log(world: World, rng: np.random.Generator) -> Iterator[pa.Table]:
    items = world.shown_items(rng)
    with progress.bar("simulate", len(items)) as advance:
        for start in range(0, len(items), _CHUNK):
            item = items[start : start + _CHUNK]
            user, day = world.show(item, rng)
            rows = log_rows(world, user, item, day, rng, False)
            yield rows.filter(pc.field("long_view") == 1) if world.scenario.clicks_only else rows
            advance(len(item))


def log_rows(
    world: World, user: np.ndarray, item: np.ndarray, day: np.ndarray, rng: np.random.Generator, at_random: bool
) -> pa.Table:
    rows = len(user)
    tab = np.ones(rows, int) if at_random else rng.choice([0, 1, 4], rows, p=[0.15, 0.75, 0.1])
    probability = world.probability(user, item, day, tab)
    liked = rng.random(rows) < probability
    unit = world.scenario.unit
    elapsed = day * _SECONDS[unit] + rng.integers(_SECONDS[unit], size=rows)
    dates = np.char.replace((FIRST_DAY + np.arange(world.scenario.days)).astype(str), "-", "").astype(int)

    def among_liked(fraction: float) -> np.ndarray:
        return (liked & (rng.random(rows) < fraction)).astype(np.int8)

    nothing = np.zeros(rows, np.int8)
    return pa.table(
        {
            "user_id": user,
            "video_id": item,
            "date": dates[elapsed // DAY],
            "hourmin": elapsed % DAY // HOUR * 100,
            "time_ms": (day_time(0) + elapsed) * 1000,
            "is_click": (liked | (rng.random(rows) < 0.15)).astype(np.int8),
            "is_like": among_liked(0.1),
            "is_follow": among_liked(0.01),
            "is_comment": among_liked(0.02),
            "is_forward": among_liked(0.01),
            "is_hate": nothing,
            "long_view": liked.astype(np.int8),
            "play_time_ms": (world.duration[item] * (0.5 * liked + 0.5 * rng.random(rows))).astype(int),
            "duration_ms": world.duration[item].astype(int),
            "profile_stay_time": nothing,
            "comment_stay_time": nothing,
            "is_profile_enter": among_liked(0.1),
            "is_rand": np.full(rows, at_random, np.int8),
            "tab": tab,
            "true_probability": probability.round(5),
        }
    )


def _named(names: list[str], index: np.ndarray) -> pa.Array:
    return pa.array(names).take(index)


def user_table(world: World, rng: np.random.Generator) -> pa.Table:
    users = world.scenario.users
    ranges = ["0", "[1,10)", "[10,100)", "[100,1k)", "1k+"]
    activity = np.digitize(world.activity, [0.6, 1.0, 1.7])
    return pa.table(
        {
            "user_id": np.arange(users),
            "user_active_degree": _named(["low_active", "middle_active", "high_active", "full_active"], activity),
            "is_live_streamer": rng.choice([-124, 1], users, p=[0.8, 0.2]),
            "is_video_author": rng.integers(2, size=users),
            "follow_user_num_range": _named(
                ranges, np.digitize(world.user_bias + rng.normal(0, 0.5, users), [-1, -0.3, 0.3, 1])
            ),
            "fans_user_num_range": _named(ranges, rng.integers(5, size=users)),
            "friend_user_num_range": _named(ranges, rng.integers(5, size=users)),
        }
    )


def item_table(world: World, rng: np.random.Generator) -> pa.Table:
    items, topics, unit = world.scenario.items, world.scenario.topics, world.scenario.unit
    tag = pa.array(world.topic).cast(pa.string())
    extra = pa.array(topics + rng.integers(20, size=items)).cast(pa.string())
    with_extra = pc.binary_join_element_wise(tag, extra, ",")
    return pa.table(
        {
            "video_id": np.arange(items),
            "author_id": world.author,
            "video_type": _named(["NORMAL", "AD"], (rng.random(items) < 0.02).astype(int)),
            "upload_dt": FIRST_DAY + world.release_day * _SECONDS[unit] // DAY,
            "upload_time": day_time(world.release_day, unit),
            "upload_type": _named(["LongImport", "ShortImport", "Web", "Kmovie"], rng.integers(4, size=items)),
            "video_duration": pa.array(world.duration, mask=rng.random(items) < 0.03),
            "music_id": 9_000_000_000 + rng.integers(max(1, items // 2), size=items),
            "music_type": _named(["9.0", "4.0", "8.0", ""], rng.choice(4, items, p=[0.7, 0.2, 0.07, 0.03])),
            "tag": pc.if_else(rng.random(items) < 0.25, with_extra, tag),
        }
    )
