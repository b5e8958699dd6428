"""The grid of a comparison: methods by backbones, each with a run for every seed."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ldri_tf import progress
from ldri_tf.artifacts.run_folder import Prepared, RunFolder, Scored, Trained
from ldri_tf.config import Config
from ldri_tf.config.model import BASELINE, used_keys
from ldri_tf.config_file import load_config
from ldri_tf.workflow.evaluate import evaluate
from ldri_tf.workflow.train import train


class Run(NamedTuple):
    trained: Trained
    scored: Scored


@dataclass
class Entry:
    """One method on one backbone, with a finished run for each seed, or the reason why it has none."""

    method: str
    backbone: str | None
    runs: list[Run] = field(default_factory=list)
    problem: str = ""
    seconds: float = float("nan")

    @property
    def name(self) -> str:
        return " + ".join(part for part in (self.backbone, self.method) if part and part != BASELINE)


@dataclass
class Comparison:
    """`model` has the settings of all the methods. Each takes those that it uses."""

    config: Config
    model: dict[str, Any]
    folder: RunFolder
    prepared: Prepared
    entries: list[Entry]
    sweeps: dict[tuple[str, float], Scored] = field(default_factory=dict)

    @property
    def time_reference(self) -> Entry:
        """What inference time is relative to: NFM, as in the paper, or else the first backbone."""
        return next((entry for entry in self.entries if entry.name == "nfm"), self.entries[0])

    def fit(self, entry: Entry, seed: int, **swept: float) -> Run:
        """Train and evaluate one model, unless its folder is up to date."""
        changed = [f"{key}{value}" for key, value in swept.items() if self.model[key] != value]
        name = "_".join(filter(None, [entry.backbone, entry.method, f"seed{seed}", *changed])).replace(":", ".")
        progress.say(f"compare: {name}")
        model = self.model | swept | {"method": entry.method, "backbone": entry.backbone}
        used = {key: model[key] for key in used_keys(entry.method, entry.backbone)}
        config = load_config(self.config, {"model": used, "training.seed": seed})
        run = RunFolder(f"{self.folder.root}/runs/{name}")
        trained = train(config, run, self.prepared)
        return Run(trained, evaluate(config, run, self.prepared, trained))
