"""How soon a warm start reaches a cold start's validation loss, and how a week of warm starts holds up."""

from pathlib import Path
from typing import Any

from benchmarks.inputs import fresh, simulated
from benchmarks.measure import ldri, settings


def _history(folder: Path, days_left: int, earlier: Path | None = None, seed: int = 0) -> list[dict[str, Any]]:
    flags = settings(split__validation_days=1, split__test_days=days_left, training__warm_start=earlier or "null")
    run = ldri("train", simulated("pure"), "-o", folder, "--json", *flags, *settings(training__seed=seed))
    return run.json["training"]["history"]


def _best(history: list[dict[str, Any]]) -> dict[str, Any]:
    """The kept epoch, and the seconds of training up to it and in all, compiling included."""
    best = min(history, key=lambda epoch: epoch["validation_log_loss"])
    seconds = [epoch["seconds"] for epoch in history]
    quality = {name: round(best[f"validation_{name}"], 4) for name in ("log_loss", "gauc")}
    return quality | {"epoch": best["epoch"], "seconds to it": sum(seconds[: best["epoch"]]), "in all": sum(seconds)}


def warm_start() -> dict[str, Any]:
    _history(cold := fresh("cold"), 8)
    found = {}
    for day in range(1, 8):
        warm = _history(fresh(f"warm-{day}"), 8 - day, cold if day == 1 else cold.with_name(f"warm-{day - 1}"))
        if day in (1, 7):
            colds = {f"cold, seed {n}": _best(_history(fresh("again"), 8 - day, seed=n)) for n in range(3)}
            found[f"day {day}"] = {"warm": _best(warm)} | colds
    return found
