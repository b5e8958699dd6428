"""A simulated week of the documented daily line, against a server under load, with nobody mending anything.

One push is killed, one model is rolled back, and one day's clicks are lost.
"""

import contextlib
import io
import subprocess
import sys
import threading
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import ldri_tf
from ldri_tf.artifacts import versions
from ldri_tf.cli import dispatch
from ldri_tf.release.registry import Registry

KILLED_DAY = ROLLBACK_DAY = 1
LOST_DAY = 3
# Dies like a killed process, when the new version is half copied.
_KILLED_PUSH = """import os, sys, ldri_tf
from ldri_tf.io import files
copy = files.copy
files.copy = lambda source, target: os._exit(9) if source.endswith("variables.index") else copy(source, target)
ldri_tf.push(*sys.argv[1:])"""


def _probe(client: ldri_tf.Client) -> bytes:
    return client.rank("3", list(range(50)), 1651900000, tab="1").sort_index()["score"].to_numpy().tobytes()


@contextlib.contextmanager
def _load(server: ldri_tf.Server, answers: list[bytes | None]) -> Iterator[None]:
    stop = threading.Event()

    def call(client: ldri_tf.Client) -> None:
        while not stop.wait(0.25):
            try:
                answers.append(_probe(client))
            except Exception:
                answers.append(None)

    clients = ldri_tf.Client(server.rest_url), ldri_tf.Client(server.grpc_url, label="stable")
    threads = [threading.Thread(target=call, args=[client]) for client in clients]
    for thread in threads:
        thread.start()
    try:
        yield
    finally:
        stop.set()
        for thread in threads:
            thread.join()


def _once_serving(server: ldri_tf.Server) -> bytes:
    deadline, labels = time.monotonic() + 60, Registry(server.repository.base).labels
    while server.repository.state.labels != labels and time.monotonic() < deadline:
        time.sleep(0.05)
    return _probe(ldri_tf.Client(server.rest_url))


def _ldri(*arguments: Any) -> int:
    with contextlib.redirect_stdout(io.StringIO()):
        return dispatch(list(map(str, arguments)))


def _quality(run: Path, rows: pd.DataFrame) -> dict[str, float]:
    """On rows whose clicks were not lost."""
    scored = ldri_tf.load(run).score(rows)
    gauc = ldri_tf.metrics(scored, user="user_id", item="video_id", label="long_view")["aoa"]["gauc"]
    return {"gauc": gauc, "mean_over_truth": float(scored["score"].mean() / rows["true_probability"].mean())}


def run_week(
    folder: Path, rows: int = 300_000, lost_share: float = 1.0, overrides: Sequence[str] = ()
) -> dict[str, Any]:
    config = ldri_tf.simulate(folder, rows=rows, users=rows // 150, items=rows // 100)
    clean, base, run = pd.read_csv(folder / "log_standard_sim.csv"), str(folder / "base"), folder / "daily"
    dates = sorted(clean["date"].unique())
    lost = (clean["date"] == dates[LOST_DAY - 7]) & (np.random.default_rng(0).random(len(clean)) < lost_share)
    log = clean.assign(long_view=clean["long_view"].mask(lost, 0))
    settings = [
        f"training.warm_start={run}",
        "split={validation_days: 1, test_days: 1}",
        "interactions.path=window.csv",
    ]
    settings += ["interactions.random_exposure=null", *overrides]
    line = ["run", config, "-o", run, *(word for setting in settings for word in ("--set", setting))]
    answers, released, days, result = [], [], [], {}
    with contextlib.ExitStack() as stack:
        for day in range(7):
            log[log["date"].between(dates[day], dates[day - 7])].to_csv(folder / "window.csv", index=False)
            if day == KILLED_DAY:
                _ldri(*line)
                killed = subprocess.run([sys.executable, "-c", _KILLED_PUSH, run, base])
                result["killed_push"] = {"status": killed.returncode, "versions": versions.numbers(base)}
            record = {"status": _ldri(*line, "--push", base)}
            if record["status"] in (0, 3):
                checks = pd.read_json(run / "verdict.json", typ="series")["checks"]
                record["failed"] = [check["name"] for check in checks if not check["passed"]]
                record["warm"] = bool(
                    versions.metadata(f"{run}/export/{versions.numbers(f'{run}/export')[-1]}").ancestors
                )
                record |= _quality(run, clean[clean["date"] == dates[day - 7]])
            if record["status"] == 0:
                if not released:
                    server = stack.enter_context(ldri_tf.Server(base, 0, 0))
                    stack.enter_context(_load(server, answers))
                released.append(_once_serving(server))
            if day == ROLLBACK_DAY:
                ldri_tf.rollback(base)
                result["rollback_is_exact"] = _once_serving(server) == released[-2] != released[-1]
            days.append(record)
    return result | {
        "days": days,
        "requests": len(answers),
        "failed_requests": answers.count(None),
        "scores_from_no_released_model": sum(answer not in (None, *released) for answer in answers),
    }
