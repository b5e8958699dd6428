"""Progress on standard error: bars on a terminal, plain lines in a log."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

console = Console(stderr=True, markup=False, emoji=False, highlight=False, soft_wrap=True)


def say(message: str) -> None:
    console.print(message)


def is_live() -> bool:
    """Whether anyone can see a bar move."""
    return console.is_terminal or console.is_jupyter


@contextmanager
def bar(title: str, total: float | None = None) -> Iterator[Callable[[float], None]]:
    """Show a bar while the block runs. Yields a function that advances it."""
    columns = TextColumn("{task.description}"), BarColumn(), TaskProgressColumn(), TimeElapsedColumn()
    with Progress(*columns, console=console, transient=True, disable=not is_live()) as progress:
        task = progress.add_task(title, total=total)
        yield lambda amount: progress.advance(task, amount)
