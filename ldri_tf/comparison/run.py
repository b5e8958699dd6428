"""`ldri compare`: train what is missing, then write the table and the figures."""

import os
import re
import time
from collections.abc import Mapping, Sequence
from typing import Any, Literal

import numpy as np
import pandas as pd

from ldri_tf.artifacts.run_folder import RunFolder
from ldri_tf.comparison import protocol as paper
from ldri_tf.comparison.grid import Comparison, Entry
from ldri_tf.comparison.results import write_results
from ldri_tf.config import Config
from ldri_tf.config.model import BASELINE, METHODS, methods_taking, used_keys
from ldri_tf.config_file import ConfigLike, Overrides, apply_overrides, load_config, validate
from ldri_tf.datasets import presets
from ldri_tf.errors import CannotFit, InputError
from ldri_tf.workflow.prepare import prepare

BACKBONES = ("deepfm", "nfm", "afm")
SWEEPS = {"matching_loss_weight": (0.2, 0.4, 0.6, 0.8), "window": (0, 1, 2, 4)}
_TIMED_ROUNDS = 9
_MODEL_KEY = re.compile(r"\s*model\b")


def compare(
    config: ConfigLike,
    output: str | os.PathLike[str],
    *,
    methods: Sequence[str] = tuple(METHODS),
    backbones: Sequence[str] = BACKBONES,
    seeds: int = 3,
    protocol: Literal["ours", "paper"] = "ours",
    sweeps: bool = True,
    overrides: Overrides = (),
    data: str | None = None,
    beam_flags: Sequence[str] = (),
) -> pd.DataFrame:
    """Train methods by backbones by seeds, and write the paper's table and figures.

    Finished models are kept, so a stopped comparison goes on where it was.

    Args:
        config: A YAML file, a preset's name or a dict.
        output: The folder for table.md, table.csv, table.html, figures/ and runs/.
        methods: Values of `model.method`. The backbone alone is always included.
        backbones: Values of `model.backbone`. The figures are of the first.
        seeds: How many seeds to average, counted from `training.seed`.
        protocol: `paper` takes the paper's label, fields, split, settings and NDCG. It needs KuaiRand's columns.
        sweeps: Whether to vary alpha, beta and N of `ldri` too.
        overrides: Settings by dotted key. A `model` key applies to the methods and backbones that use it.
        data: The folder with a preset's files.
        beam_flags: Beam's own flags.

    Returns:
        A row for each `split` and `ranker`. Each metric has its mean, `low` and `high` for its 95% interval, and
        `change` and `p` against the backbone alone. `time` is the relative inference time.

    Raises:
        InputError: If a setting is wrong, or none of the compared models uses it.

    Example:
        >>> table = ldri_tf.compare(
        ...     "ldri.yaml",
        ...     "runs/compared",
        ...     methods=["plain"],
        ...     backbones=["nfm"],
        ...     seeds=1,
        ...     overrides={"training.epochs": 1},
        ... )
        >>> table["ranker"].tolist()
        ['random', 'newest first', 'trending', 'most popular', 'nfm']
    """
    preset = config if isinstance(config, str) and config in presets.NAMES else None
    shared_overrides, model_overrides = _split_overrides(overrides)
    settings = load_config(config, shared_overrides, data)
    model = settings.model.model_dump()
    if protocol == "paper":
        settings, model = paper.paper_config(settings, preset, shared_overrides), model | paper.MODEL
    if settings.model.base_score or "base_score" in model_overrides:
        raise InputError("A comparison trains whole models. Remove `model.base_score`; its run has its own verdict.")
    if settings.training.warm_start or seeds < 1 or not backbones:
        raise InputError("A comparison needs a backbone and a seed, and trains from nothing: remove any `warm_start`.")
    entries = _entries(settings, methods, backbones)
    # With every key listed, the values are checked, but not against any one method.
    model = validate(Config, settings.settings() | {"model": model | model_overrides}, "compare").model.model_dump()
    for key in model_overrides:
        if key in ("method", "backbone"):
            raise InputError(f"A comparison sets `model.{key}` itself. Give --{key}s in its place.")
        if model[key] != getattr(settings.model, key) and not any(_uses(entry, key) for entry in entries):
            users = ", ".join(methods_taking(key))
            raise InputError(f"No compared method and backbone use `model.{key}`, a key of {users}. Remove it.")
    folder = RunFolder(output)
    folder.refuse_foreign("runs", "figures", *(f"table.{suffix}" for suffix in ("md", "csv", "html")))
    comparison = Comparison(settings, model, folder, prepare(settings, folder, beam_flags), entries)
    if "test" not in comparison.prepared.splits:
        raise InputError("A comparison needs test rows. Change `split`.")
    folder.save_config(settings)
    for entry in entries:
        try:
            entry.runs = [comparison.fit(entry, settings.training.seed + n) for n in range(seeds)]
        except CannotFit as error:
            entry.problem = str(error)
    swept = next((entry for entry in entries if all(_uses(entry, key) for key in SWEEPS)), None)
    if sweeps and swept and "validation" in comparison.prepared.splits:
        for key, grid in SWEEPS.items():
            for point in sorted({*grid, model[key]}):
                comparison.sweeps[key, point] = comparison.fit(swept, settings.training.seed, **{key: point}).scored
    _time_inference(comparison)
    return write_results(comparison, protocol == "paper", paper.published(preset) if protocol == "paper" else None)


def _split_overrides(overrides: Overrides) -> tuple[Overrides, dict[str, Any]]:
    """Those for all models alike, and those of the `model` section, by its own keys."""
    if isinstance(overrides, Mapping):
        shared: Overrides = {key: value for key, value in overrides.items() if not _MODEL_KEY.match(key)}
    else:
        shared = [text for text in overrides if not _MODEL_KEY.match(text)]
    model = apply_overrides({}, overrides).get("model") or {}
    if not isinstance(model, Mapping):
        raise InputError("`model` takes keys of its own, such as model.window=2.")
    return shared, dict(model)


def _entries(config: Config, methods: Sequence[str], backbones: Sequence[str]) -> list[Entry]:
    for key, values in {"method": methods, "backbone": backbones}.items():
        for value in values:
            load_config(config, {"model": {key: value}})
    chosen, on_backbone = dict.fromkeys([BASELINE, *methods]), methods_taking("backbone")
    entries = [Entry(name, backbone) for backbone in dict.fromkeys(backbones) for name in chosen if name in on_backbone]
    return entries + [Entry(name, None) for name in chosen if name not in on_backbone]


def _uses(entry: Entry, key: str) -> bool:
    return key in used_keys(entry.method, entry.backbone)


def _time_inference(comparison: Comparison) -> None:
    """The median time to score one batch of test rows. Models take turns, so that noise falls on all alike."""
    from ldri_tf.models.storage import load_method
    from ldri_tf.training.inputs import open_records
    from ldri_tf.training.scoring import traced_score

    entries = [entry for entry in comparison.entries if entry.runs]
    with open_records(comparison.prepared) as records:
        batch = next(iter(records.in_order("test")))
        batch |= records.activity(batch, group=1)
        scorers = [traced_score(load_method(entry.runs[0].trained), records.schema) for entry in entries]
    seconds = np.zeros((_TIMED_ROUNDS + 1, len(entries)))
    for turn, n in np.ndindex(seconds.shape):
        started = time.perf_counter()
        scorers[n](batch)["score"].numpy()
        seconds[turn, n] = time.perf_counter() - started
    for entry, median in zip(entries, np.median(seconds[1:], axis=0), strict=True):
        entry.seconds = median
