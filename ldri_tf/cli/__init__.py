"""The `ldri` command. It parses, calls and prints; the libraries load only inside a command."""

import errno
import gc
import os
import sys
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from typing import NoReturn

import typer

from ldri_tf import __version__, progress
from ldri_tf.cli import audio, data, evaluation, intent, release, stages
from ldri_tf.cli.quiet import silence_libraries
from ldri_tf.errors import InputError, LdriError

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
for group in stages, data, evaluation, release:
    app.add_typer(group.app)
app.add_typer(audio.app, name="audio")
app.add_typer(intent.lists, name="intent")
app.add_typer(intent.experiment, name="experiment")


def _print_version(wanted: bool) -> None:
    if wanted:
        print(__version__)
        raise typer.Exit


@app.callback()
def _options(
    version: bool = typer.Option(False, "--version", callback=_print_version, help="Print the version."),
) -> None:
    """Train, evaluate and serve a ranker without release-interval bias. Start with `ldri run`."""


def dispatch(arguments: Sequence[str]) -> int:
    """Run one command, and return its exit status."""
    try:
        app(list(arguments), prog_name="ldri")
    except SystemExit as stop:
        return stop.code if isinstance(stop.code, int) else 1
    except LdriError as error:
        progress.say(f"error: {error}")
        return error.exit_status
    except OSError as error:
        full = error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
        remedy = "Free some disk space" if full else "Check the path and its permissions"
        progress.say(f"error: {error}. {remedy}, and run again. Earlier results are unharmed.")
        return (
            InputError.exit_status if isinstance(error, PermissionError | NotADirectoryError | FileExistsError) else 1
        )
    return 0


def main(arguments: Sequence[str] | None = None) -> NoReturn:
    silence_libraries()
    # The libraries make millions of lasting objects. Searching them for cycles, and taking them apart at the end,
    # would cost about two seconds of every command.
    gc.set_threshold(200_000, 10, 10)
    # No finaliser runs at the end, so temporary files go into one folder that is removed here.
    with tempfile.TemporaryDirectory(prefix="ldri-", ignore_cleanup_errors=True) as tempfile.tempdir:
        status = dispatch(sys.argv[1:] if arguments is None else arguments)
    with suppress(BrokenPipeError):
        sys.stdout.flush()
    sys.stderr.flush()
    os._exit(status)
