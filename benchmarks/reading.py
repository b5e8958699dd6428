"""`prepare` on CSV and on JSON Lines, in this checkout and in any others.

python -m benchmarks.reading [--rounds 3] [--only csv-1.4m jsonl-1.4m] [OTHER_CHECKOUT ...]
"""

import argparse
import resource
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv

from benchmarks.inputs import fresh, simulated
from benchmarks.measure import ROOT, python, settings, show

INPUTS = {"csv-1.4m": "pure", "jsonl-1.4m": "pure", "csv-11.7m": "1k", "one-huge-user-11.7m": "1k"}
_IN_CHECKOUT = "import sys; sys.path.insert(0, sys.argv.pop(1)); from ldri_tf.cli import main; main()"


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float
    gigabytes: float


def as_json_lines(config: Path) -> Path:
    """The simulated log as pandas writes it, made once."""
    log = config.parent / "log_standard_sim.jsonl"
    if not log.exists():
        pd.read_csv(log.with_suffix(".csv")).to_json(log, orient="records", lines=True)
    return log


def with_one_huge_user(config: Path) -> Path:
    """The simulated log with nine in ten rows given to one user, made once."""
    log = config.parent / "one_huge_user.csv"
    if not log.exists():
        rows = pd.read_csv(config.parent / "log_standard_sim.csv", engine="pyarrow")
        rows.loc[rows.index % 10 > 0, "user_id"] = 0
        pyarrow.csv.write_csv(pa.Table.from_pandas(rows), log)
    return log


def _children_cpu() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def prepare(checkout: Path, name: str, activity: bool = False) -> Cost:
    config = simulated(INPUTS[name]).with_name("ldri.yaml")
    rewrite = {"jsonl-1.4m": as_json_lines, "one-huge-user-11.7m": with_one_huge_user}.get(name)
    flags = settings(interactions__path=rewrite(config)) if rewrite else []
    if not activity and (checkout / "ldri_tf/activity").exists():
        flags += settings(activity__enabled="false")
    output, before = fresh("reading"), _children_cpu()
    run = python("-c", _IN_CHECKOUT, checkout, "prepare", config, "-o", output, *flags)
    return Cost(run.seconds, _children_cpu() - before, run.gigabytes)


def compare(name: str, others: Sequence[Path] = (), rounds: int = 3) -> dict[str, dict[str, float]]:
    """Each checkout's median cost. They take turns, so that the machine's noise falls on all alike."""
    costs: dict[Path, list[Cost]] = {checkout.resolve(): [] for checkout in [ROOT, *others]}
    for _ in range(rounds):
        for checkout, runs in costs.items():
            runs.append(prepare(checkout, name))
    return {str(checkout): Cost(*np.median(runs, axis=0).round(2))._asdict() for checkout, runs in costs.items()}


def every_input() -> dict[str, dict[str, float]]:
    return {
        f"{name}, activity {activity}": prepare(ROOT, name, activity)._asdict()
        for name in INPUTS
        for activity in (False, True)
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkouts", nargs="*", type=Path)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--only", nargs="+", choices=list(INPUTS), default=list(INPUTS))
    arguments = parser.parse_args()
    for name in arguments.only:
        show({name: compare(name, arguments.checkouts, arguments.rounds)})


if __name__ == "__main__":
    main()
