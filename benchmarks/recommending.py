"""`recommend` on 10,000 live items, beside `rank` with the same ids and LightGBM on the same pairs."""

import time
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import ldri_tf
from benchmarks.inputs import fresh
from benchmarks.measure import WORK, interleaved, ldri, settings
from benchmarks.serving import serving

_ITEMS, _USERS, _DAY = 10_000, 2_000, 86400


def trained(activity: bool) -> tuple[Path, Path]:
    """The folders of a simulated site and of its run."""
    site, run = WORK / "10k-items", WORK / "out" / f"10k-items-{activity}"
    if not (site / "ldri.yaml").exists():
        ldri_tf.simulate(site, rows=300_000, users=_USERS, items=_ITEMS)
    ldri("run", site / "ldri.yaml", "-o", run, *settings(training__epochs=2, activity__enabled=activity))
    return site, run


def recommend() -> dict[str, Any]:
    result: dict[str, Any] = {}
    for activity in True, False:
        site, run = trained(activity)
        now, ids = int(ldri_tf.load(run).scored()["time"].max()) + _DAY, list(map(str, range(_ITEMS)))
        found = result[f"activity {'on' if activity else 'off'}"] = {}
        with serving(run / "export") as (addresses, _):
            for port, client in ((port, ldri_tf.Client(address)) for port, address in addresses.items()):
                calls = [partial(client.recommend, "7", 10, now), partial(client.rank, "7", ids, now)]
                ours, rank = map(np.median, interleaved(dict(zip("ab", calls, strict=True)), 50).values())
                found[port] = f"{ours:.1f} ms, `rank` {rank:.1f} ms: {rank / ours:.2f}x"
        command = ldri("recommend", run, "-o", fresh("lists").with_suffix(".parquet"), "--time", now)
        found["all users"] = f"{command.cost}: {_USERS * _ITEMS / command.seconds:,.0f} pairs/s"
    return result | {"lightgbm": _lightgbm(site, now)}


def rival_trees(site: Path, now: int, users: int, items: int) -> tuple[Any, np.ndarray]:
    """The rival's model that does best on validation rows, and its ready features for these users and items."""
    from benchmarks.peers.boosted_trees import GRID, Rival

    raw, videos = pd.read_csv(site / "log_standard_sim.csv"), pd.read_csv(site / "video_features_basic_sim.csv")
    log = raw.assign(user=raw["user_id"], item=raw["video_id"], time=raw["time_ms"] // 1000, label=raw["long_view"])
    topics = {"author": videos["author_id"], "tag": videos["tag"].astype(str).str.split(",").str[0].astype(int)}
    rival = Rival(log, pd.DataFrame(topics | {"released": videos["upload_time"]}), list(topics), _DAY, 8 * 3600)
    is_late = log["time"] > log["time"].quantile(0.85)
    pairs = pd.MultiIndex.from_product([range(users), range(items)], names=["user", "item"]).to_frame(False)
    return rival.fit(log[~is_late], log[is_late], 0, GRID), rival.features(pairs.assign(time=now)).to_numpy()


def _lightgbm(site: Path, now: int) -> str:
    """`predict` alone, on every core, for a fortieth of the users."""
    trees, features = rival_trees(site, now, _USERS // 40, _ITEMS)
    started = time.perf_counter()
    trees.predict(features, num_threads=0)
    rate = len(features) / (time.perf_counter() - started)
    return f"{trees.best_iteration} trees of {trees.params['num_leaves']} leaves: {rate:,.0f} pairs/s"
