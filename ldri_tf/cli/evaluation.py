"""metrics, compare and study."""

import json
from enum import StrEnum
from typing import Annotated, Any

import typer

from ldri_tf.cli import options
from ldri_tf.cli.options import WITH_BEAM_FLAGS, Config, Data, Json, Output, Printable, Seed, Set
from ldri_tf.config.base import MetricSettings
from ldri_tf.report import tables

app = typer.Typer()
_DEFAULTS = MetricSettings()
_DEFAULT_K = ",".join(map(str, _DEFAULTS.k))


def _column(purpose: str) -> Any:
    return typer.Option(metavar="COLUMN", help=purpose)


@app.command()
def metrics(
    sources: Annotated[list[str], typer.Argument(metavar="FILE", help="A scored table, from any tool.")],
    k: Annotated[list[str] | None, typer.Option("--k", help=f"List lengths: {_DEFAULT_K} by default.")] = None,
    user: Annotated[str, _column("User ids.")] = "user",
    item: Annotated[str, _column("Item ids.")] = "item",
    label: Annotated[str, _column("0/1 feedback.")] = "label",
    score: Annotated[str, _column("Scores; higher is better.")] = "score",
    request: Annotated[str | None, _column("Rows that were ranked together. By default, all a user's.")] = None,
    propensity: Annotated[str | None, _column("Logged propensities. By default they come from popularity.")] = None,
    liked: Annotated[str | None, _column("How many items the user truly likes. Adds plain IPS.")] = None,
    interval: Annotated[str | None, _column("Release intervals, to take propensities from.")] = None,
    train: Annotated[str | None, typer.Option(metavar="FILE", help="Training rows, to count popularity in.")] = None,
    gamma: Annotated[float | None, typer.Option(help="The popularity exponent. By default it is fitted.")] = None,
    clip: Annotated[float, typer.Option(help="Lower weights above this quantile to it.")] = _DEFAULTS.clip,
    overrides: Annotated[list[str] | None, typer.Option("--set", help="How to read FILE, such as decimal=,.")] = None,
    as_json: Json = False,
) -> None:
    """Plain and unbiased metrics for any tool's scored table."""
    from ldri_tf.config_file import apply_overrides, validate
    from ldri_tf.evaluation.scored_file import TableSettings, table_metrics

    columns = {"user": user, "item": item, "label": label, "score": score, "propensity": propensity, "liked": liked}
    settings: dict[str, Any] = {**columns, "interval": interval, "train": train, "gamma": gamma, "clip": clip}
    settings["request"] = request
    settings["k"] = options.listed(k or [_DEFAULT_K])
    checked = validate(TableSettings, apply_overrides(settings, overrides or ()), "metrics")
    options.show(table_metrics(sources, checked), as_json, _describe_metrics)


def _describe_metrics(results: dict[str, Any]) -> list[Printable]:
    aoa, snips = results["aoa"], results["snips"]
    plain = {name: value for name, value in aoa.items() if name not in snips and "paper" not in name}
    plain |= {f"pooled {name}": value for name, value in results["pooled"].items()} | results["counts"]
    return [
        tables.estimator_table(results),
        f"{tables.weights_sentence(results)} Each request's rows are ranked among themselves: "
        "unless they are the whole catalogue, the ranks stay biased.",
        tables.nested_table("SNIPS, with", results["sensitivity"]),
        [[name, tables.cell(value)] for name, value in plain.items()],
    ]


class Protocol(StrEnum):
    ours = "ours"
    paper = "paper"


@app.command(context_settings=WITH_BEAM_FLAGS)
def compare(
    context: typer.Context,
    config: Config,
    output: Output,
    methods: Annotated[list[str] | None, typer.Option(help="A comma list. All by default.")] = None,
    backbones: Annotated[list[str] | None, typer.Option(help="A comma list: deepfm,nfm,afm by default.")] = None,
    seeds: Annotated[int, typer.Option(min=1, help="How many seeds to average.")] = 3,
    protocol: Annotated[
        Protocol, typer.Option(help="`paper` takes the paper's label, fields, split and settings.")
    ] = Protocol.ours,
    sweeps: Annotated[bool, typer.Option(help="Also vary alpha, beta and N.")] = True,
    overrides: Set = None,
    data: Data = None,
    as_json: Json = False,
) -> None:
    """Train methods by backbones by seeds, and write the paper's table and figures."""
    from ldri_tf.comparison import run
    from ldri_tf.io import files

    settings: dict[str, Any] = {"seeds": seeds, "protocol": protocol.value, "sweeps": sweeps, "data": data}
    settings |= {key: options.listed(names) for key, names in [("methods", methods), ("backbones", backbones)] if names}
    table = run.compare(config, output, overrides=overrides or (), beam_flags=context.args, **settings)
    root = files.absolute(output)
    text = files.read_bytes(f"{root}/table.md").decode()
    rows = json.loads(table.to_json(orient="records"))
    options.show(rows, as_json, lambda _: [text, f"With figures: {root}/table.html"])


@app.command()
def study(
    folder: Annotated[str, typer.Argument(metavar="DIR", help="Coat's .ascii files, or Yahoo! R3's ratings.")],
    seeds: Annotated[int, typer.Option(min=1, help="How many held-out draws to average.")] = 5,
    seed: Seed = 0,
    as_json: Json = False,
) -> None:
    """Measure AOA's and SNIPS's error against a random test, for four recommenders."""
    from ldri_tf.comparison.study import run_study

    study = run_study(folder, range(seed, seed + seeds))
    shown = [tables.nested_table(title, rows) for title, rows in study["tables"].items()]
    options.show(study, as_json, lambda _: [study["about"], *shown])
