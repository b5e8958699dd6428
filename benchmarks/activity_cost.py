"""What activity features cost: each stage with them and without, on 1.4 M simulated rows."""

from functools import partial
from typing import Any

import numpy as np

import ldri_tf
from benchmarks.inputs import fresh, simulated
from benchmarks.measure import interleaved, ldri, settings


def activity_cost() -> dict[str, Any]:
    config, found, runs = simulated("pure"), {}, {}
    for enabled in "false", "true":
        flags = settings(activity__enabled=enabled, training__epochs=2, interactions__random_exposure="null")
        runs[enabled] = run = fresh(f"activity-{enabled}")
        costs = {stage: ldri(stage, config, "-o", run, "--json", *flags) for stage in ("prepare", "train", "export")}
        found[enabled] = {stage: cost.cost for stage, cost in costs.items()}
        trained = costs["train"].json
        seconds = trained["training"]["history"][-1]["seconds"]
        found[enabled]["training rows a second"] = round(trained["data"]["splits"]["train"]["rows"] / seconds)

    servers = {enabled: ldri_tf.Server(run / "export", 0, 0) for enabled, run in runs.items()}
    request = "7", list(range(1000)), 1651800000
    calls = {name: partial(ldri_tf.Client(server.grpc_url).rank, *request, tab="1") for name, server in servers.items()}
    for enabled, times in interleaved(calls, 200).items():
        found[enabled]["rank 1,000 over gRPC, ms"] = round(np.median(times), 2)
    return found
