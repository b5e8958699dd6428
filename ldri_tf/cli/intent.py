"""`ldri intent` and `ldri experiment`."""

from collections.abc import Iterable
from typing import Annotated, Any

import typer

from ldri_tf.cli import options
from ldri_tf.cli.options import Json, OutputFile, Seed
from ldri_tf.errors import InputError
from ldri_tf.report import trial

lists = typer.Typer(no_args_is_help=True, help="Lists informed by what users say they intend.")
experiment = typer.Typer(no_args_is_help=True, help="Assign users to a trial, and analyse it.")


def _table(columns: str) -> Any:
    return typer.Option(metavar="FILE", help=f"A table with {columns}.")


Size = Annotated[int, typer.Option(min=1, max=1000, help="Entries for each user.")]
Assignment = Annotated[str | None, _table("each user's arm; control users get the baseline")]
Factors = Annotated[list[str] | None, typer.Option("--factor", help="One or two columns: onboarding,feed by default.")]


def _write(output: str, frames: Iterable[Any], as_json: bool) -> None:
    import pyarrow as pa

    from ldri_tf.io import files
    from ldri_tf.io.writing import write_table

    rows = write_table(files.absolute(output), (pa.Table.from_pandas(frame, preserve_index=False) for frame in frames))
    options.show({"rows": rows, "file": output}, as_json, lambda _: [f"{rows:,} rows: {output}"])


@lists.command()
def onboard(
    users: Annotated[str, _table("user and topics")],
    channels: Annotated[str, _table("channel, topics and popularity")],
    output: OutputFile,
    size: Size = 10,
    assignment: Assignment = None,
    baseline: Annotated[bool, typer.Option("--baseline", help="Give everyone the trending chart.")] = False,
    as_json: Json = False,
) -> None:
    """Channels for new users, from the topics that they intend."""
    from ldri_tf import intent

    _write(output, [intent.onboard(users, channels, size=size, assignment=assignment, baseline=baseline)], as_json)


@lists.command()
def feed(
    users: Annotated[str, _table("user")],
    subscriptions: Annotated[str, _table("user and channel")],
    episodes: Annotated[str, _table("item, channel and released")],
    output: OutputFile,
    played: Annotated[str | None, _table("user and item, to leave out")] = None,
    size: Size = 20,
    share: Annotated[float, typer.Option(min=0, max=1, help="The part for unsubscribed channels.")] = 0.5,
    run: Annotated[str | None, typer.Option(metavar="DIR", help="A run whose scores order the episodes.")] = None,
    time: Annotated[str | None, typer.Option(help="The moment of the feed. Now by default.")] = None,
    model: Annotated[str, typer.Option(help="The recommender of channels: bpr, pmf, u-cml or a-cml.")] = "bpr",
    assignment: Assignment = None,
    baseline: Annotated[bool, typer.Option("--baseline", help="Give everyone their subscriptions alone.")] = False,
    seed: Seed = 0,
    as_json: Json = False,
) -> None:
    """Today's episodes, from subscribed channels and others like them."""
    from ldri_tf.intent.feed import Feed

    fitted = Feed(size, share, baseline, model, seed).fit(users, subscriptions, episodes, played, assignment, run, time)
    _write(output, fitted.parts(), as_json)


@experiment.command()
def assign(
    users: Annotated[str, typer.Argument(help="A table with a user column.")],
    output: OutputFile,
    factors: Factors = None,
    seed: Seed = 0,
    as_json: Json = False,
) -> None:
    """Assign users to cells. If the output exists, its users stay where they are."""
    from ldri_tf import intent
    from ldri_tf.intent.inputs import FACTORS
    from ldri_tf.io import files
    from ldri_tf.io.frames import columns_of

    names = options.listed(factors or FACTORS)
    earlier = output if files.is_file(files.absolute(output)) else None
    if earlier and columns_of(earlier) != ["user", *names]:
        raise InputError(f"{output} exists, with other columns than user, {', '.join(names)}. Give -o another name.")
    _write(output, [intent.assign(users, earlier=earlier, factors=names, seed=seed)], as_json)


@experiment.command()
def analyze(
    assignment: Annotated[str, typer.Argument(help="A table with user and each factor's arm.")],
    events: Annotated[str | None, _table("user, event, channel, time and value; or user and each --outcome")] = None,
    users: Annotated[str | None, _table("user and topics")] = None,
    channels: Annotated[str | None, _table("channel, topics and popularity")] = None,
    outcomes: Annotated[list[str] | None, typer.Option("--outcome", help="A numeric column to analyse.")] = None,
    factors: Factors = None,
    mean: Annotated[bool, typer.Option("--mean", help="Average a user's events, where the default sums them.")] = False,
    output: Annotated[str | None, typer.Option("--output", "-o", help="An .html page with interaction plots.")] = None,
    seed: Seed = 0,
    as_json: Json = False,
) -> None:
    """Main effects, interaction and lifts, with intervals."""
    from ldri_tf import intent
    from ldri_tf.intent.inputs import FACTORS
    from ldri_tf.io import files

    options.check_page_name(output)
    named: dict[str, Any] = {"outcomes": outcomes or (), "factors": options.listed(factors or FACTORS)}
    analysis = intent.analyze(assignment, events, users=users, channels=channels, mean=mean, seed=seed, **named)
    if output:
        files.write_text(files.absolute(output), trial.trial_page(analysis))
    tables = [trial.effect_table(name, outcome) for name, outcome in analysis["outcomes"].items()]
    options.show(analysis, as_json, lambda _: [trial.lead(analysis), *tables])
