"""The stages as functions: the Python API."""

import os
from collections.abc import Sequence
from typing import Any, Literal

from ldri_tf.artifacts.run_folder import RunFolder
from ldri_tf.config import Config
from ldri_tf.config_file import ConfigLike, Overrides, load_config, validate
from ldri_tf.forks import refuse_after_fork
from ldri_tf.io import files
from ldri_tf.scoring.model import Model
from ldri_tf.workflow.evaluate import describe_data, evaluate, summarise
from ldri_tf.workflow.export import export
from ldri_tf.workflow.prepare import prepare
from ldri_tf.workflow.train import train

Folder = str | os.PathLike[str]
Stage = Literal["prepare", "train", "evaluate", "export"]


def run(
    config: ConfigLike = "demo",
    output: Folder = "runs/demo",
    *,
    overrides: Overrides = (),
    data: str | None = None,
    beam_flags: Sequence[str] = (),
    force: bool = False,
) -> Model:
    """Prepare, train, evaluate and export. A stage whose inputs and settings are unchanged is skipped.

    Args:
        config: A YAML file, a preset's name or a dict. In a dict, a DataFrame may stand for any path.
        overrides: Settings by dotted key, such as {"training.epochs": 3}.
        data: The folder with a preset's files.
        beam_flags: Beam's own flags, such as ["--runner", "DataflowRunner", ...].
    """
    run_stages(load_config(config, overrides, data), output, "export", beam_flags, force=force)
    return load(output)


def run_stages(
    config: Config,
    output: Folder,
    last: Stage,
    beam_flags: Sequence[str] = (),
    *,
    force: bool = False,
    base: str | None = None,
) -> dict[str, Any]:
    """Bring the stages up to `last` up to date. Returns what they found, and where their files are."""
    refuse_after_fork()
    folder = RunFolder(output, force)
    _check_early(config, last)
    with folder.locked():
        prepared = prepare(config, folder, beam_flags, base)
        places = {"run": folder.root}
        if files.exists(prepared.rejects_uri):
            places["rejected rows"] = prepared.rejects_uri
        summary: dict[str, Any] = {"data": describe_data(prepared)}
        if last != "prepare":
            trained = train(config, folder, prepared)
            summary["training"] = {"best_epoch": trained.best_epoch, "history": trained.history}
        folder.save_config(config)
        if last in ("evaluate", "export"):
            from ldri_tf.report.page import write_run_report

            scored = evaluate(config, folder, prepared, trained)
            summary = summarise(config, prepared, trained, scored)
            write_run_report(folder, config, scored, summary)
            places |= {"metrics": folder.metrics_uri, "report": folder.report_uri}
        if last == "export":
            places["SavedModel"] = export(config, folder, trained, scored)
    return summary | {"files": places}


def _check_early(config: Config, last: Stage) -> None:
    """Find now what would otherwise fail after the training."""
    if last == "export" and config.export.live_items:
        from ldri_tf.data.catalogue import open_live_items

        table = open_live_items(config)
        table.open(table.sources[0])


def load(output: Folder) -> Model:
    """Open a run folder, to score rows and to read its metrics and curves."""
    return Model(output)


def simulate(output: Folder, **settings: Any) -> str:
    """Write simulated logs with known truth, and return their config's path. See `data.world.Scenario`."""
    from ldri_tf.datasets import simulator

    return simulator.simulate(output, validate(simulator.Scenario, settings, "simulate"))


def check(
    config: ConfigLike, *, overrides: Overrides = (), data: str | None = None, against: Folder | None = None
) -> dict[str, Any]:
    """What a sample of the data looks like, and what may be wrong with it. `against` adds drift from a run."""
    from ldri_tf.data.check import check_sample, read_sample
    from ldri_tf.release.drift import drift, features_of

    store = features_of(against) if against else None
    sample = read_sample(load_config(config, overrides, data))
    found = check_sample(sample)
    return found | {"drift": drift(store, sample.rows_after(store.schema.last_time))} if store else found


def metrics(table: Any, **settings: Any) -> dict[str, Any]:
    """Metrics of a scored table, a DataFrame or files, by estimator. See `evaluation.scored_file.Request`."""
    from ldri_tf.evaluation.scored_file import Request, table_metrics

    return table_metrics(table if isinstance(table, list) else [table], validate(Request, settings, "metrics"))
