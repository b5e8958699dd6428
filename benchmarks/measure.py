"""Run a process, and take its time and peak memory."""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

ROOT = Path(__file__).parent.parent
WORK = Path(os.environ.get("LDRI_BENCHMARKS", ROOT / "runs" / "benchmarks"))
"""Where inputs are kept between benchmarks."""
# Linux hands a parent's peak memory down to its child, so the measured process is the child of a small one.
_LAUNCHER = """import os, subprocess, sys
_, status, usage = os.wait4(subprocess.Popen(sys.argv[2:]).pid, 0)
open(sys.argv[1], "w").write(str(usage.ru_maxrss))
sys.exit(os.waitstatus_to_exitcode(status))"""


class Measured(NamedTuple):
    seconds: float
    gigabytes: float
    printed: str

    @property
    def json(self) -> Any:
        return json.loads(self.printed[self.printed.index("{") :])

    @property
    def cost(self) -> str:
        return f"{self.seconds:.1f} s, {self.gigabytes:.2f} GB"


def python(*arguments: Any) -> Measured:
    with tempfile.NamedTemporaryFile("r") as peak:
        command = [sys.executable, "-S", "-c", _LAUNCHER, peak.name, sys.executable, *map(str, arguments)]
        started = time.perf_counter()
        done = subprocess.run(command, capture_output=True, text=True, cwd=ROOT)
        seconds = time.perf_counter() - started
        if done.returncode:
            raise RuntimeError(f"{arguments} failed:\n{done.stderr[-3000:]}")
        return Measured(seconds, int(peak.read()) / (1 << 20), done.stdout)


def ldri(*arguments: Any) -> Measured:
    return python("-m", "ldri_tf", *arguments)


def peer(module: str, *arguments: Any) -> Measured:
    return python("-m", f"benchmarks.peers.{module}", *arguments)


def settings(**values: Any) -> list[str]:
    """--set flags, with __ for the dot."""
    return [part for key, value in values.items() for part in ("--set", f"{key.replace('__', '.')}={value}")]


def interleaved(calls: dict[str, Callable[[], Any]], rounds: int) -> dict[str, np.ndarray]:
    """Each call's times in milliseconds. They take turns, so that the machine's noise falls on all alike."""
    times: dict[str, list[float]] = {name: [] for name in calls}
    names, rng = list(calls), np.random.default_rng(0)
    for _ in range(rounds + 1):
        for name in rng.permutation(names):
            started = time.perf_counter()
            calls[name]()
            times[name].append(1000 * (time.perf_counter() - started))
    return {name: np.array(found[1:]) for name, found in times.items()}


def show(result: Any) -> None:
    print(json.dumps(result, indent=1, default=float), flush=True)
