"""init, check and simulate."""

import math
from typing import TYPE_CHECKING, Annotated, Any

import typer

from ldri_tf.cli import options
from ldri_tf.cli.options import Config, Data, Json, Output, Printable, Set
from ldri_tf.report import tables

if TYPE_CHECKING:
    from ldri_tf.data.check import CheckReport

app = typer.Typer()


@app.command()
def init(
    sources: Annotated[list[str], typer.Argument(metavar="FILES", help="The log, and any item and user tables.")],
    output: Annotated[
        str | None, typer.Option("--output", "-o", help="Write the config here, and not to standard output.")
    ] = None,
) -> None:
    """Draft a commented config from your files."""
    from ldri_tf import progress
    from ldri_tf.data import draft
    from ldri_tf.io import files

    text = draft.write_draft(sources, output) if output else draft.draft_config(sources, files.absolute("."))
    print(text, end="")
    if draft.BLANK in text:
        progress.say(f"init: some columns could not be guessed. Replace each {draft.BLANK}.")


@app.command()
def check(
    config: Config,
    against: Annotated[
        str | None, typer.Option(metavar="RUN", help="Also show drift from a run or a base path.")
    ] = None,
    overrides: Set = None,
    data: Data = None,
    as_json: Json = False,
) -> None:
    """Look at a sample of the data before a long job."""
    from ldri_tf.config_file import load_config

    settings = load_config(config, overrides or (), data)

    from ldri_tf.workflow.api import check as check_data

    options.show(check_data(settings, against=against), as_json, _describe_check)


def _describe_check(report: "CheckReport") -> list[Printable]:
    sampled, estimated = report["rows"]["sampled"], report["rows"]["estimated"]
    extent = "the whole log."
    if sampled != estimated:
        whole = f"about {estimated:,}" if estimated else "a longer log"
        extent = f"of {whole}. A sample overstates the share of unknown ids."
    shares: dict[str, float | None] = {"label rate": report["label_rate"]}
    shares |= {f"rows that find their {side}": value for side, value in report["joined"].items()}
    shares |= {f"held-out rows with an unknown {side}": value for side, value in report["unknown_ids"].items()}
    tallest = max(report["intervals"].values())
    bars = [
        [age, f"{rows:,}", ("#" * math.ceil(40 * rows / tallest)).ljust(40)]
        for age, rows in report["intervals"].items()
        if rows
    ]
    return [
        f"Read {sampled:,} rows, {extent}",
        tables.count_table(report["counts"]),
        [[name, "-" if value is None else f"{value:.1%}"] for name, value in shares.items()],
        [["Split", "rows"], *([name, f"{rows:,}"] for name, rows in report["splits"].items())],
        [["Interval", "rows", ""], *bars],
        *(describe_drift(report["drift"]) if "drift" in report else []),
        *([f"warning: {warning}" for warning in report["warnings"]] or ["No problems found."]),
    ]


def describe_drift(drift: dict[str, Any]) -> list[Printable]:
    rates = {"label rate": drift["label_rate"]} | {f"unknown {side}s": v for side, v in drift["unknown_ids"].items()}
    farthest = sorted(drift["distance"].items(), key=lambda pair: -pair[1])[:8]
    return [
        f"The newest row is {drift['model_age_days']:g} days later than the model's training rows.",
        tables.nested_table("Drift", rates),
        [["Distribution", "distance (0 to 1)"], *([name, tables.cell(value)] for name, value in farthest)],
    ]


@app.command()
def simulate(
    output: Output,
    rows: Annotated[int | None, typer.Option(help="Rows in the log: 300,000 by default.")] = None,
    users: int | None = None,
    items: int | None = None,
    days: int | None = None,
    seed: int | None = None,
    overrides: Annotated[
        list[str] | None, typer.Option("--set", help="Another setting of the world, such as decay=cliff.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Write simulated logs with known truth, and their config."""
    from ldri_tf.config_file import apply_overrides
    from ldri_tf.workflow.api import simulate as simulate_logs

    given = {"rows": rows, "users": users, "items": items, "days": days, "seed": seed}
    config = simulate_logs(
        output, **apply_overrides({k: v for k, v in given.items() if v is not None}, overrides or ())
    )
    options.show({"config": config}, as_json, lambda _: [f"Simulated logs, with their config: {config}"])
