"""run, prepare, train, evaluate, export, score and recommend."""

from typing import Annotated, Any

import typer

from ldri_tf.cli import options, release
from ldri_tf.cli.options import WITH_BEAM_FLAGS, Config, Data, Json, OutputFile, Printable, Set
from ldri_tf.errors import InputError, Refused, quote
from ldri_tf.report import tables, verdict

app = typer.Typer()
RunOutput = Annotated[
    str | None, typer.Option("--output", "-o", help="The run folder. For a preset, runs/NAME by default.")
]


Force = Annotated[bool, typer.Option("--force", help="Run every stage again, also those that are up to date.")]


def _run(
    context: typer.Context,
    last: Any,
    name: str,
    output: str | None,
    overrides: list[str] | None,
    data: str | None,
    force: bool,
    base: str | None = None,
) -> Any:
    from ldri_tf.config_file import load_config
    from ldri_tf.datasets import presets

    name, flags = options.config_and_flags(name, context)
    config = load_config(name, overrides or (), data)
    if output is None and name not in presets.NAMES:
        raise InputError("Say where the run should go, with -o DIR.")

    from ldri_tf.release.registry import check_base
    from ldri_tf.workflow.api import run_stages

    output = output or f"runs/{name}"
    summary = run_stages(config, output, last, flags, force=force, base=base and check_base(base, output))
    return summary, lambda found: _describe(found, config.timezone, max(config.evaluation.k))


def _describe(summary: dict[str, Any], timezone: str, k: int) -> list[Printable]:
    if (data := summary.get("data")) is None:
        return [f"The chief has finished: {summary['files']['run']}"]
    parts: list[Printable] = [tables.count_table(data["counts"]), tables.split_table(data["splits"], timezone)]
    if "method" in summary:
        splits = tuple(
            split for split in tables.HELD_OUT if split in summary and (split != "validation" or "test" not in summary)
        )
        corrected = [] if summary["positives_only"] else ["weighted_gauc"]
        names = ["gauc", *corrected, "mrr", "log_loss", f"recall@{k}", f"ndcg@{k}"]
        parts += [tables.metric_table(summary, names, splits) if splits else "", verdict(summary)]
    parts.append("\n".join(f"{name}: {uri}" for name, uri in summary["files"].items()))
    return parts + (release.describe_verdict(summary["push"]) if "push" in summary else [])


@app.command(context_settings=WITH_BEAM_FLAGS)
def run(
    context: typer.Context,
    config: Config = "demo",
    output: RunOutput = None,
    overrides: Set = None,
    data: Data = None,
    push: Annotated[str | None, typer.Option(metavar="BASE", help="Then gate the export, and release it here.")] = None,
    force: Force = False,
    as_json: Json = False,
) -> None:
    """Prepare, train, evaluate and export. Other flags go to Beam."""
    summary, describe = _run(context, "export", config, output, overrides, data, force, push)
    try:
        if push and "data" in summary:  # Of several machines, only the chief has it.
            from ldri_tf.release.push import push as release_run

            summary["push"] = release_run(summary["files"]["run"], push)
    except Refused as refusal:
        options.show(summary | {"push": refusal.verdict}, as_json, describe)
        raise
    options.show(summary, as_json, describe)


def _add_stage(stage: str, purpose: str) -> None:
    @app.command(stage, context_settings=WITH_BEAM_FLAGS, help=purpose)
    def command(
        context: typer.Context,
        config: Config = "demo",
        output: RunOutput = None,
        overrides: Set = None,
        data: Data = None,
        force: Force = False,
        as_json: Json = False,
    ) -> None:
        summary, describe = _run(context, stage, config, output, overrides, data, force)
        options.show(summary, as_json, describe)


_add_stage("prepare", "Turn the logs into TFRecords with Beam.")
_add_stage("train", "Train, after any earlier stage that is out of date.")
_add_stage("evaluate", "Write metrics.json and report.html.")
_add_stage("export", "Write the SavedModel.")


@app.command(context_settings=WITH_BEAM_FLAGS)
def score(
    context: typer.Context,
    folder: Annotated[str, typer.Argument(metavar="DIR", help="A run folder.")],
    rows: Annotated[
        str, typer.Argument(metavar="INPUT", help="Rows with user, item, time and context: a file or a glob.")
    ],
    output: OutputFile,
    overrides: Annotated[
        list[str] | None, typer.Option("--set", help="How to read INPUT, such as time_format=%d/%m/%Y.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Add scores to rows, in their order. With Beam's flags, it runs on Beam."""
    from ldri_tf.workflow.score import score_files

    more, flags = options.files_and_flags(context)
    count = score_files(folder, [rows, *more], output, overrides or (), flags)
    options.show({"rows": count, "file": output}, as_json, lambda _: [f"{count:,} rows scored: {output}"])


@app.command(context_settings=WITH_BEAM_FLAGS)
def recommend(
    context: typer.Context,
    folder: Annotated[str, typer.Argument(metavar="DIR", help="A run folder.")],
    output: OutputFile,
    k: Annotated[int, typer.Option(help="The length of each list.")] = 10,
    time: Annotated[str | None, typer.Option(help="An ISO time or Unix seconds. Now by default.")] = None,
    users: Annotated[
        list[str] | None, typer.Option(metavar="FILE", help="User ids, with any context. By default, all users.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Each user's best live items that they have not liked yet. With Beam's flags, it runs on Beam."""
    from ldri_tf.workflow.score import recommend_to_file

    more, flags = options.files_and_flags(context)
    if more and not users:
        raise InputError(f"{quote(more[0])} is no option. Give a file of users with --users.")
    count = recommend_to_file(folder, output, k, time, [*(users or []), *more], flags)
    options.show({"rows": count, "file": output}, as_json, lambda _: [f"{count:,} recommendations: {output}"])
