"""Seven simulated days of retrain, gate and push against a server under load, with one bad day and one kill."""

import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import pandas as pd

import ldri_tf
from ldri_tf.artifacts import versions

CORRUPTED_DAY, KILLED_DAY = 3, 4
# Dies like a killed process, when the new version is half copied.
_KILLED_PUSH = """import os, sys, ldri_tf
from ldri_tf.io import files
copy = files.copy
files.copy = lambda source, target: os._exit(9) if source.endswith("variables.index") else copy(source, target)
ldri_tf.push(*sys.argv[1:])"""


def _probe(client: ldri_tf.Client) -> bytes:
    return client.rank("3", list(range(50)), 1651500000, tab="1").sort_index()["score"].to_numpy().tobytes()


@contextmanager
def _load(server: ldri_tf.Server, answers: list[bytes | None]) -> Iterator[None]:
    stop = threading.Event()

    def call(client: ldri_tf.Client) -> None:
        while not stop.wait(0.05):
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


def _once_serving(server: ldri_tf.Server, version: int) -> bytes:
    deadline = time.monotonic() + 60
    while server.repository.state.labels.get("stable") != version and time.monotonic() < deadline:
        time.sleep(0.05)
    return _probe(ldri_tf.Client(server.rest_url))


def run_week(folder: Path, rows: int = 300_000) -> dict[str, Any]:
    config = ldri_tf.simulate(folder, rows=rows, users=rows // 300, items=rows // 100)
    log, base = pd.read_csv(folder / "log_standard_sim.csv"), str(folder / "base")
    dates, answers, released, days, earlier = sorted(log["date"].unique()), [], [], [], None
    with ExitStack() as stack:
        for day in range(7):
            window, run = log[log["date"].between(dates[day], dates[day - 7])], folder / f"day-{day}"
            if day == CORRUPTED_DAY:
                window = window.assign(long_view=1 - window["long_view"])
            settings = {
                "interactions.path": window,
                "interactions.random_exposure": None,
                "training.warm_start": earlier,
            }
            settings |= {"split": {"validation_days": 1, "test_days": 1}, "training.epochs": 2 if earlier else 6}
            ldri_tf.run(config, run, overrides=settings)
            before = versions.numbers(base)
            if day == KILLED_DAY:
                killed = subprocess.run([sys.executable, "-c", _KILLED_PUSH, run, base])
                assert killed.returncode == 9
            record = {"killed_push_added": versions.numbers(base) != before, "released": True}
            try:
                verdict, earlier = ldri_tf.push(run, base), str(run)
                if not released:
                    server = stack.enter_context(ldri_tf.Server(base, 0, 0))
                    stack.enter_context(_load(server, answers))
                released.append(_once_serving(server, verdict["version"]))
            except ldri_tf.Refused as refusal:
                verdict, record["released"] = refusal.verdict, False
            days.append(record | {"failed": [check["name"] for check in verdict["checks"] if not check["passed"]]})
        restored = _once_serving(server, ldri_tf.rollback(base)["version"])
    return {
        "days": days,
        "requests": len(answers),
        "failed_requests": answers.count(None),
        "scores_from_no_released_model": sum(answer not in (None, *released) for answer in answers),
        "rollback_is_exact": restored == released[-2] != released[-1],
    }
