"""What several commands take, and how they print."""

import json
import sys
from collections.abc import Callable, Sequence
from typing import Annotated, Any

import typer

from ldri_tf.errors import InputError

Config = Annotated[
    str, typer.Argument(help="A YAML file, or a preset: demo, kuairand-pure, kuairand-1k, kuairand-27k.")
]
Output = Annotated[str, typer.Option("--output", "-o", help="The folder to write to.")]
OutputFile = Annotated[str, typer.Option("--output", "-o", help="The table to write: .csv, .tsv, .jsonl or .parquet.")]
Set = Annotated[list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Change a setting. May be repeated.")]
Data = Annotated[str | None, typer.Option(help="The folder with a preset's files, in place of a download.")]
Json = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]
Seed = Annotated[int, typer.Option(min=0, max=2**31 - 1, help="The same seed gives the same result.")]
WITH_BEAM_FLAGS = {"allow_extra_args": True, "ignore_unknown_options": True}

Printable = str | Sequence[Sequence[str]]


def config_and_flags(config: str, context: typer.Context) -> tuple[str, list[str]]:
    """Without a config, the first of Beam's flags lands in its place."""
    return ("demo", [config, *context.args]) if config.startswith("-") else (config, context.args)


def files_and_flags(context: typer.Context) -> tuple[list[str], list[str]]:
    """The further files that a shell's glob gave, and Beam's flags after them."""
    first_flag = next((n for n, argument in enumerate(context.args) if argument.startswith("-")), len(context.args))
    return context.args[:first_flag], context.args[first_flag:]


def listed(values: Sequence[str]) -> list[str]:
    """An option that may be repeated, or given as a comma list."""
    return [part.strip() for value in values for part in value.split(",")]


def show(result: Any, as_json: bool, describe: Callable[[Any], Sequence[Printable]]) -> None:
    """Print the result as JSON, or as the sentences and tables that `describe` makes of it."""
    if as_json:
        print(json.dumps(result, indent=2))
        return
    text = "\n\n".join(part if isinstance(part, str) else _aligned(part) for part in describe(result) if part)
    text = "".join(c if c.isprintable() or c == "\n" else "?" for c in text)
    print(text.encode(sys.stdout.encoding or "utf-8", "replace").decode(sys.stdout.encoding or "utf-8"))


def _aligned(rows: Sequence[Sequence[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = ("  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]).rstrip() for row in rows)
    return "\n".join(lines)


def check_page_name(output: str | None) -> None:
    if output and not output.lower().endswith(".html"):
        raise InputError(f"Cannot write a page to {output}. Name a file that ends in .html.")
