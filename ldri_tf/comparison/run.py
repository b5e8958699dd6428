"""`ldri compare`: train what is missing, then write the table and the figures."""

import os
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
import pandas as pd

from ldri_tf import progress
from ldri_tf.artifacts.run_folder import Prepared, RunFolder, Scored, Trained
from ldri_tf.comparison import protocol as paper
from ldri_tf.config import Config
from ldri_tf.config_file import ConfigLike, Overrides, load_config
from ldri_tf.datasets import presets
from ldri_tf.errors import CannotFit, InputError
from ldri_tf.workflow.evaluate import evaluate
from ldri_tf.workflow.prepare import prepare
from ldri_tf.workflow.train import train

METHODS = ("plain", "tafr", "dcr-moe", "ldri", "ldri-residual", "tccm")
BACKBONES = ("deepfm", "nfm", "afm")
SWEEPS = {"matching_loss_weight": (0.2, 0.4, 0.6, 0.8), "window": (0, 1, 2, 4)}
_TIMED_ROUNDS = 9


@dataclass
class Entry:
    """One method on one backbone, with a finished run for each seed, or the reason why it has none."""

    method: str
    backbone: str | None
    runs: list[tuple[Trained, Scored]] = field(default_factory=list)
    problem: str = ""
    seconds: float = float("nan")

    @property
    def name(self) -> str:
        return " + ".join(part for part in (self.backbone, self.method) if part not in (None, "plain") and part)


@dataclass
class Comparison:
    config: Config
    folder: RunFolder
    prepared: Prepared
    entries: list[Entry] = field(default_factory=list)
    sweeps: dict[tuple[str, float], Scored] = field(default_factory=dict)

    def fit(self, method: str, backbone: str | None, seed: int, **settings: Any) -> tuple[Trained, Scored]:
        changed = {key: value for key, value in settings.items() if getattr(self.config.model, key) != value}
        name = "_".join([backbone or "", method, f"seed{seed}", *(f"{k}{v}" for k, v in changed.items())])
        name = name.strip("_").replace(":", ".")
        progress.say(f"compare: {name}")
        model = {"method": method} | ({"backbone": backbone} if backbone else {}) | changed
        config = load_config(
            self.config, {f"model.{key}": value for key, value in model.items()} | {"training.seed": seed}
        )
        run = RunFolder(f"{self.folder.root}/runs/{name}")
        trained = train(config, run, self.prepared)
        return trained, evaluate(config, run, self.prepared, trained)


def compare(
    config: ConfigLike,
    output: str | os.PathLike[str],
    *,
    methods: Sequence[str] = METHODS,
    backbones: Sequence[str] = BACKBONES,
    seeds: int = 3,
    protocol: Literal["ours", "paper"] = "ours",
    sweeps: bool = True,
    overrides: Overrides = (),
    data: str | None = None,
    beam_flags: Sequence[str] = (),
) -> pd.DataFrame:
    """Train methods by backbones by seeds, and write the paper's table and figures. Returns the table.

    Finished models are kept, so a stopped comparison goes on where it was. The backbone alone is always included.
    """
    from ldri_tf.comparison.results import write_results

    preset = config if isinstance(config, str) and config in presets.NAMES else None
    settings = load_config(config, overrides, data)
    if protocol == "paper":
        settings = paper.paper_config(settings, preset, overrides)
    if settings.training.warm_start or seeds < 1 or not backbones:
        raise InputError("A comparison needs a backbone and a seed, and trains from nothing: remove any `warm_start`.")
    for key, values in {"model.method": methods, "model.backbone": backbones}.items():
        for value in values:
            load_config(settings, {key: value})
    folder = RunFolder(output)
    folder.refuse_foreign("runs", "figures", *(f"table.{suffix}" for suffix in ("md", "csv", "html")))
    comparison = Comparison(settings, folder, prepare(settings, folder, beam_flags))
    if "test" not in comparison.prepared.splits:
        raise InputError("A comparison needs test rows. Change `split`.")
    folder.save_config(settings)
    wrapped = list(dict.fromkeys(["plain", *(method for method in methods if method != "tccm")]))
    comparison.entries = [Entry(method, backbone) for backbone in dict.fromkeys(backbones) for method in wrapped]
    comparison.entries += [Entry("tccm", None)] * ("tccm" in methods)
    first_seed = settings.training.seed
    for entry in comparison.entries:
        try:
            entry.runs = [comparison.fit(entry.method, entry.backbone, first_seed + n) for n in range(seeds)]
        except CannotFit as error:
            entry.problem = str(error)
    if sweeps and "ldri" in methods and "validation" in comparison.prepared.splits:
        for key, grid in SWEEPS.items():
            for point in sorted({*grid, getattr(settings.model, key)}):
                comparison.sweeps[key, point] = comparison.fit("ldri", backbones[0], first_seed, **{key: point})[1]
    _time_inference(comparison)
    return write_results(comparison, protocol == "paper", paper.published(preset) if protocol == "paper" else None)


def _time_inference(comparison: Comparison) -> None:
    """The median time to score one batch of test rows. Models take turns, so that noise falls on all alike."""
    from ldri_tf.models.storage import load_method
    from ldri_tf.training.inputs import open_records
    from ldri_tf.training.scoring import traced_score

    entries = [entry for entry in comparison.entries if entry.runs]
    with open_records(comparison.prepared) as records:
        batch = next(iter(records.in_order("test")))
        scorers = [traced_score(load_method(entry.runs[0][0]), records.schema) for entry in entries]
    seconds = np.zeros((_TIMED_ROUNDS + 1, len(entries)))
    for turn, n in np.ndindex(seconds.shape):
        started = time.perf_counter()
        scorers[n](batch)["score"].numpy()
        seconds[turn, n] = time.perf_counter() - started
    for entry, median in zip(entries, np.median(seconds[1:], axis=0), strict=True):
        entry.seconds = median
