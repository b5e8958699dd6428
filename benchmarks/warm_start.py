"""How soon a warm start reaches a cold start's validation loss, on the next day's sliding window."""

from typing import Any

from benchmarks.inputs import fresh, simulated
from benchmarks.measure import ldri, settings


def warm_start() -> dict[str, Any]:
    config, yesterday = simulated("pure"), fresh("yesterday")
    ldri("train", config, "-o", yesterday, *settings(split__validation_days=1, split__test_days=2))
    today = settings(split__validation_days=1, split__test_days=1)
    cold = ldri("train", config, "-o", fresh("cold"), "--json", *today).json["training"]
    warm = ldri("train", config, "-o", fresh("warm"), "--json", *today, *settings(training__warm_start=yesterday)).json[
        "training"
    ]
    goal = cold["history"][cold["best_epoch"] - 1]["validation_log_loss"]
    found: dict[str, Any] = {"goal": goal}
    for name, history in {"cold": cold["history"], "warm": warm["history"]}.items():
        reached = next((e["epoch"] for e in history if e["validation_log_loss"] <= goal), None)
        losses = [round(e["validation_log_loss"], 4) for e in history]
        found[name] = {
            "epochs": reached,
            "seconds": reached and sum(e["seconds"] for e in history[:reached]),
            "losses": losses,
        }
    return found
