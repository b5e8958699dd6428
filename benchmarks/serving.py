"""`rank`: in a process beside DeepCTR's SavedModel, through both ports, and under load."""

import json
import shutil
import subprocess
import sys
import threading
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import requests

from benchmarks.inputs import fresh, simulated
from benchmarks.measure import WORK, interleaved, ldri, peer, settings
from ldri_tf.serving.client import Client

NOW = 1651500000


def exported(method: str) -> Path:
    config = simulated("pure")
    flags = settings(
        model__method=method,
        training__epochs=1,
        interactions__random_exposure="null",
        split__test_days=20,
        split__validation_days=1,
    )
    return Path(
        ldri("export", config, "-o", WORK / "out" / f"rank-{method}", "--json", *flags).json["files"]["SavedModel"]
    )


def rank() -> dict[str, Any]:
    """Both sides are called through a session, as TF Serving calls them, and then through `tf.saved_model.load`."""
    from ldri_tf.legacy_keras import tf

    folders = {method: exported(method) for method in ("plain", "ldri", "ldri-residual")} | {
        "deepctr": fresh("deepctr")
    }
    sizes, rng = (
        peer("deepctr_jobs", "export", simulated("pure").parent, folders["deepctr"]).json,
        np.random.default_rng(0),
    )
    ours = {
        "user_id": ["7"],
        "item_ids": [list(map(str, rng.choice(7583, 1000, False)))],
        "time": np.int64([NOW]),
        "tab": ["1"],
    }
    theirs = {field: rng.integers(size, size=(1000, 1), dtype=np.int32) for field, size in sizes.items()}
    ways: dict[str, dict[str, Any]] = {"session": {}, "python": {}}
    for name, folder in folders.items():
        inputs, signature = (theirs, "serving_default") if name == "deepctr" else (ours, "rank")
        session = tf.compat.v1.Session(graph=tf.Graph())
        with session.graph.as_default():
            found = tf.compat.v1.saved_model.load(session, ["serve"], str(folder)).signature_def[signature]
        feeds = {
            found.inputs[key].name: np.array(v, object if isinstance(v, list) else None) for key, v in inputs.items()
        }
        ways["session"][name] = partial(session.run, [tensor.name for tensor in found.outputs.values()], feeds)
        model, tensors = tf.saved_model.load(str(folder)), {key: tf.constant(v) for key, v in inputs.items()}
        ways["python"][name] = lambda m=model, s=signature, t=tensors: m.signatures[s](**t)
    result: dict[str, dict[str, str]] = {way: {} for way in ways}
    for way, calls in ways.items():
        for pair in [(method, other) for method in ("ldri-residual", "ldri") for other in ("deepctr", "plain")]:
            first, second = map(np.median, interleaved({name: calls[name] for name in pair}, 1000).values())
            result[way][" against ".join(pair)] = f"{first:.2f} ms, {second:.2f} ms: {second / first:.2f}x as fast"
    return result


@contextmanager
def serving(base: Path) -> Iterator[tuple[dict[str, str], int]]:
    """`ldri serve` in its own process: its two addresses, and its process id."""
    command = [sys.executable, "-m", "ldri_tf", "serve", str(base), "--rest-port", "0", "--grpc-port", "0", "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as process:
        try:
            yield json.loads(process.stdout.readline()), process.pid
        finally:
            process.terminate()


def ports() -> dict[str, Any]:
    with serving(exported("ldri-residual").parent) as (addresses, _):
        calls = {
            f"{port}, {count}": partial(Client(address).rank, "7", list(map(str, range(count))), NOW, tab="1")
            for port, address in addresses.items()
            for count in (100, 1000, 5000)
        }
        return {
            name: "p50 {:.1f} ms, p99 {:.1f} ms".format(*np.percentile(ms, [50, 99]))
            for name, ms in interleaved(calls, 300).items()
        }


def under_load(seconds: int = 60) -> dict[str, Any]:
    """Eight clients, each with a malformed request after every fourth good one. Three new versions arrive."""
    export, base, stop = exported("ldri-residual"), fresh("base"), threading.Event()
    shutil.copytree(export, base / "1")
    counts: list[Counter[str]] = [Counter() for _ in range(8)]
    with serving(base) as (addresses, pid):

        def call(n: int) -> None:
            client, items = Client(list(addresses.values())[n % 2]), list(map(str, range(500)))
            while not stop.is_set():
                for _ in range(4):
                    try:
                        counts[n]["good"] += len(client.rank("7", items, NOW, tab="1")) == 500
                    except Exception:
                        counts[n]["failed"] += 1
                reply = requests.post(f"{addresses['rest']}/v1/models/ldri:predict", data=b'{"instances": [[' * 50)
                counts[n][f"malformed, answered {reply.status_code}"] += 1

        threads, megabytes = [threading.Thread(target=call, args=[n]) for n in range(8)], []
        for thread in threads:
            thread.start()
        for step in range(1, 13):
            time.sleep(seconds / 12)
            megabytes.append(int(Path(f"/proc/{pid}/statm").read_text().split()[1]) >> 8)
            if step in (3, 6, 9):
                shutil.copytree(export, base / ".next").rename(base / str(step))
        stop.set()
        for thread in threads:
            thread.join()
        return dict(sum(counts, Counter())) | {"server MB": megabytes, "status": Client(addresses["rest"]).status()}
