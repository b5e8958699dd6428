"""The stages as functions: the Python API."""

import os
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Literal

from ldri_tf.artifacts import versions
from ldri_tf.artifacts.run_folder import RunFolder
from ldri_tf.config import Config
from ldri_tf.config_file import ConfigLike, Overrides, load_config, validate
from ldri_tf.forks import refuse_after_fork
from ldri_tf.io import files
from ldri_tf.scoring.model import Model
from ldri_tf.training.cluster import ALONE, Cluster
from ldri_tf.workflow.evaluate import describe_data, evaluate, summarise
from ldri_tf.workflow.export import export
from ldri_tf.workflow.prepare import prepare
from ldri_tf.workflow.train import OnEpoch, assist_training, train

if TYPE_CHECKING:
    from ldri_tf.data.check import CheckReport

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
    on_epoch: OnEpoch | None = None,
) -> Model:
    """Prepare, train, evaluate and export. A stage whose inputs and settings are unchanged is skipped.

    Args:
        config: A YAML file, a preset's name or a dict. In a dict, a DataFrame may stand for any path.
        output: The run folder.
        overrides: Settings by dotted key, such as {"training.epochs": 3}.
        data: The folder with a preset's files.
        beam_flags: Beam's own flags, such as ["--runner", "DataflowRunner", ...].
        force: Whether to run the stages that are up to date too.
        on_epoch: Called after each epoch that is trained, with its `epoch`, `loss`, `seconds`, `validation_log_loss`,
            `validation_gauc` and more. What it raises ends the run.

    Returns:
        The trained model.

    Raises:
        InputError: If the config or the data is wrong. The message says where, and how to fix it.

    Example:
        >>> model = ldri_tf.run("ldri.yaml", "runs/news")
        >>> model.metrics["test"]["score"]["gauc"] > 0.5
        True
    """
    run_stages(load_config(config, overrides, data), output, "export", beam_flags, force=force, on_epoch=on_epoch)
    return load(output)


def run_stages(
    config: Config,
    output: Folder,
    last: Stage,
    beam_flags: Sequence[str] = (),
    *,
    force: bool = False,
    base: str | None = None,
    on_epoch: OnEpoch | None = None,
) -> dict[str, Any]:
    """Bring the stages up to `last` up to date. Returns what they found, and where their files are."""
    refuse_after_fork()
    folder = RunFolder(output, force)
    _check_early(config, last)
    cluster = ALONE if last == "prepare" else Cluster.from_environment()
    if not cluster.is_chief:
        with cluster.joined():
            assist_training(config, folder, cluster)
        return {"files": {"run": folder.root}}
    with cluster.joined(), folder.locked():
        prepared = prepare(config, folder, beam_flags, base)
        places = {"run": folder.root}
        if files.exists(prepared.rejects_uri):
            places["rejected rows"] = prepared.rejects_uri
        summary: dict[str, Any] = {"data": describe_data(prepared)}
        if last != "prepare":
            trained = train(config, folder, prepared, on_epoch, cluster)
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
            if config.model.base_score:
                places["curves"] = f"{places['SavedModel']}/{versions.CURVES}"
    return summary | {"files": places}


def _check_early(config: Config, last: Stage) -> None:
    """Find now what would otherwise fail after the training."""
    if last == "export" and config.export.live_items:
        from ldri_tf.data.catalogue import open_live_items

        table = open_live_items(config)
        table.open(table.sources[0])


def load(output: Folder) -> Model:
    """Open a run folder.

    Returns:
        Its model, which scores rows and gives its metrics and curves.

    Example:
        >>> ldri_tf.load("runs/news").config.timezone
        'Europe/Berlin'
    """
    return Model(output)


def simulate(
    output: Folder,
    *,
    rows: int = 300_000,
    users: int = 2_000,
    items: int = 4_000,
    days: int = 28,
    seed: int = 0,
    **world: Any,
) -> str:
    """Write simulated logs, their true ageing curves and a config.

    Args:
        output: The folder for the files.
        rows: Rows in the log of impressions.
        world: The other settings of the simulated world, such as `decay="cliff"`. docs/config.md lists them.

    Returns:
        The config's path.

    Example:
        >>> ldri_tf.simulate("simulated", rows=2000, users=50, items=100).endswith("simulated/ldri.yaml")
        True
    """
    from ldri_tf.datasets import simulator

    settings = {"rows": rows, "users": users, "items": items, "days": days, "seed": seed} | world
    return simulator.simulate(output, validate(simulator.Scenario, settings, "simulate"))


def check(
    config: ConfigLike, *, overrides: Overrides = (), data: str | None = None, against: Folder | None = None
) -> "CheckReport":
    """Read a sample of the data, with the checks that a run makes.

    Args:
        config: A YAML file, a preset's name or a dict.
        overrides: Settings by dotted key.
        data: The folder with a preset's files.
        against: A run folder or a base path, to measure `drift` from.

    Returns:
        The sample's `rows`, `counts`, `joined`, `label_rate`, `intervals`, `splits`, `unknown_ids`, `auc_alone` and
        `warnings`.

    Raises:
        InputError: If a run would stop on this data.

    Example:
        >>> ldri_tf.check("ldri.yaml")["warnings"]
        []
    """
    from ldri_tf.data.check import check_sample, read_sample
    from ldri_tf.release.drift import drift, features_of

    store = features_of(against) if against else None
    sample = read_sample(load_config(config, overrides, data))
    report = check_sample(sample)
    if store:
        report["drift"] = dict(drift(store, sample.rows_after(store.schema.last_time)))
    return report


def metrics(
    table: Any,
    *,
    k: int | Sequence[int] = (5, 10),
    user: str = "user",
    item: str = "item",
    label: str = "label",
    score: str = "score",
    request: str | None = None,
    propensity: str | None = None,
    liked: str | None = None,
    interval: str | None = None,
    train: Any = None,
    gamma: float | None = None,
    clip: float = 1.0,
    **reading: Any,
) -> dict[str, Any]:
    """Measure any tool's scored table.

    Args:
        table: A DataFrame, an Arrow stream, a path, or a list of them.
        k: The list lengths for top-K metrics.
        user: The column of user ids. `item`, `label` and `score` name the other three.
        request: The column that names rows ranked together. By default, all a user's rows are.
        propensity: The column of logged propensities. By default they come from popularity.
        liked: The column that says how many items the user truly likes. It adds plain IPS.
        interval: The column of release intervals, to take propensities from.
        train: Training rows, to count popularity in.
        gamma: The exponent of the popularity model. By default it is fitted.
        clip: Weights above this quantile are lowered to it.
        reading: How files are read, such as `decimal=","`.

    Returns:
        Metrics under `aoa`, `snips` and `pooled`, with `intervals`, `sensitivity`, `weights` and `counts`.

    Example:
        >>> rows = pd.DataFrame({"user": 1, "item": [1, 2, 3], "label": [0, 1, 0], "score": [0.9, 0.5, 0.1]})
        >>> ldri_tf.metrics(rows)["aoa"]["mrr"]
        0.5
    """
    from ldri_tf.evaluation.scored_file import TableSettings, table_metrics

    columns = {"user": user, "item": item, "label": label, "score": score, "request": request}
    weights = {"propensity": propensity, "liked": liked, "interval": interval, "train": train, "gamma": gamma}
    settings = validate(TableSettings, columns | weights | reading | {"k": k, "clip": clip}, "metrics")
    return table_metrics(table if isinstance(table, list) else [table], settings)
