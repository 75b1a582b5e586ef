"""Terminal output in which names from a dataset stay plain text."""

from collections.abc import Iterable, Iterator, Sequence
from typing import TypeVar

import typer
from rich.console import Console
from rich.progress import track
from rich.table import Table
from rich.text import Text

T = TypeVar("T")


def printable(text: object) -> str:
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in str(text))


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print a name and then figures on each row, and a blank line."""
    table = Table(box=None, pad_edge=False)
    for i, title in enumerate(header):
        table.add_column(title, justify="right" if i else "left", overflow="fold")
    for row in rows:
        table.add_row(*(Text(_cell(value)) for value in row))
    console = Console()
    with console.capture() as capture:
        console.print(table)
    typer.echo(capture.get())  # which, unlike rich, copes with an ASCII locale


def progress(items: Iterable[T], total: int, description: str) -> Iterator[T]:
    """A bar on standard error, if that is a terminal."""
    console = Console(stderr=True)
    hidden = not console.is_terminal
    yield from track(items, description, total, console=console, transient=True, disable=hidden)


def _cell(value: object) -> str:
    if isinstance(value, float):
        return f"{value:.3f}"
    return f"{value:,}" if isinstance(value, int) else printable(value)
