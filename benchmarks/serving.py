"""`rank`: in a process beside DeepCTR's SavedModel, through both ports, and under load."""

import json
import shutil
import subprocess
import sys
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from timeit import timeit
from typing import Any

import numpy as np
import requests

from benchmarks.inputs import fresh, simulated
from benchmarks.measure import WORK, interleaved, ldri, peer, settings
from ldri_tf.artifacts import versions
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
    """1,000 candidates through a session, as TF Serving calls a model. The peers get their inputs ready made."""
    from benchmarks.recommending import rival_trees, trained
    from ldri_tf.serving.local.session import Servable

    (site, with_activity), (_, without) = trained(True), trained(False)
    sizes, rng = peer("deepctr_jobs", "export", site, deepctr := fresh("deepctr")).json, np.random.default_rng(0)
    codes = {field: rng.integers(size, size=(1000, 1), dtype=np.int32) for field, size in sizes.items()}
    request = {"user_id": ["7"], "item_ids": [list(map(str, rng.choice(10_000, 1000, False)))], "tab": ["1"]}
    request = {name: np.array(values, object) for name, values in request.items()} | {"time": np.int64([NOW])}
    trees, features = rival_trees(site, NOW, 1, 1000)
    rivals = {
        without: ("deepctr", _session_call(deepctr, codes)),
        with_activity: ("lightgbm", partial(trees.predict, features, num_threads=0)),
    }
    result = {}
    for run, (name, theirs) in rivals.items():
        ours = partial(Servable(versions.latest(f"{run}/export"), optimises=True).predict, "rank", request)
        # Many calls in each turn, because a library's idle threads spin for a while, which slows the next call.
        turns = interleaved({"ours": partial(timeit, ours, number=50), name: partial(timeit, theirs, number=50)}, 15)
        first, second = (np.median(times) / 50 for times in turns.values())
        result[f"against {name}"] = f"{first:.2f} ms, {second:.2f} ms: {second / first:.2f}x as fast"
    return result


def _session_call(folder: Path, inputs: dict[str, np.ndarray]) -> Callable[[], Any]:
    """Another library's SavedModel, called on these inputs."""
    from ldri_tf.legacy_keras import tf

    session = tf.compat.v1.Session(graph=tf.Graph())
    with session.graph.as_default():
        signature = tf.compat.v1.saved_model.load(session, ["serve"], str(folder)).signature_def["serving_default"]
    outputs = [tensor.name for tensor in signature.outputs.values()]
    return partial(session.make_callable(outputs, [signature.inputs[name].name for name in inputs]), *inputs.values())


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
