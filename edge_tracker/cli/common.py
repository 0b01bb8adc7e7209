"""Options and console output common to several commands."""

from __future__ import annotations

import json
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Callable, TypeVar

import click

from edge_tracker.backends.selection import BACKENDS, MAX_THREADS
from edge_tracker.bundle.manifest import PRECISIONS
from edge_tracker.pretrained import DEFAULT_MODEL
from edge_tracker.utils.files import write_file_atomically

Item = TypeVar("Item")
Command = TypeVar("Command", bound=Callable[..., Any])

PATH = click.Path(path_type=Path)


def add_runtime_options(command: Command) -> Command:
    """Add --backend, --precision and --threads."""
    for option in (
        click.option(
            "--threads",
            type=click.IntRange(1, MAX_THREADS),
            help="Number of CPU threads. Defaults to 1 or 2, depending on the model.",
        ),
        click.option("--precision", type=click.Choice(["auto", *PRECISIONS]), default="auto"),
        click.option("--backend", type=click.Choice(["auto", *BACKENDS]), default="auto"),
    ):
        command = option(command)
    return command


def create_data_option(help_text: str, *, required: bool = True) -> Callable[[Command], Command]:
    return click.option(
        "--data", type=PATH, multiple=True, required=required, help=f"{help_text} May be repeated."
    )


model_option = click.option(
    "--model", default=DEFAULT_MODEL, help="A pretrained model or a bundle directory."
)
fps_option = click.option(
    "--fps", type=float, help="A recording's real frame rate, in place of its own timing."
)
plain_option = click.option(
    "--plain",
    is_flag=True,
    help="Short-term tracking as in the papers, without template updates or re-detection.",
)
json_option = click.option(
    "--json", "json_path", type=PATH, help="Also write the results to this JSON file."
)


class NumberTuple(click.ParamType):
    """Numbers separated by commas or spaces, optionally in parentheses or brackets."""

    def __init__(self, metavar: str) -> None:
        self.name = metavar

    def convert(
        self, value: Any, param: click.Parameter | None, ctx: click.Context | None
    ) -> tuple[float, ...]:
        try:
            numbers = tuple(map(float, str(value).strip("()[] ").replace(",", " ").split()))
        except ValueError:
            numbers = ()
        if len(numbers) != len(self.name.split(",")):
            self.fail(f"expected the numbers {self.name}, got {value!r}.", param, ctx)
        return numbers


@contextmanager
def show_progress(description: str, total: int | None = None) -> Iterator[Callable[..., None]]:
    """Yield a callback (completed, total=None, note=""). The bar is drawn only on a terminal."""
    if not sys.stderr.isatty():
        yield lambda completed, total=None, note="": None
        return
    from rich import progress
    from rich.console import Console

    columns = (
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TimeRemainingColumn(),
        progress.TextColumn("{task.fields[note]}", markup=False),
    )
    with progress.Progress(
        *columns, console=Console(stderr=True), transient=True, redirect_stdout=False
    ) as progress_bar:
        task = progress_bar.add_task(description, total=total, note="")
        yield lambda completed, total=None, note="": progress_bar.update(
            task, completed=completed, total=total, note=note
        )


def iterate_with_progress(
    items: Iterable[Item], description: str, total: int | None
) -> Iterator[Item]:
    with show_progress(description, total) as update_progress:
        for completed, item in enumerate(items, 1):
            yield item
            update_progress(completed)


def print_table(
    header: Sequence[str], rows: Iterable[Sequence[object]], *, numeric: bool = True
) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Table

    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for index, name in enumerate(header):
        table.add_column(name, justify="right" if index and numeric else "left", overflow="fold")
    for row in rows:
        table.add_row(*(f"{cell:.3f}" if isinstance(cell, float) else str(cell) for cell in row))
    Console(
        markup=False, highlight=False, emoji=False, width=None if sys.stdout.isatty() else 200
    ).print(table)


def write_json(path: Path | None, content: object) -> None:
    if path:
        write_file_atomically(path, json.dumps(content, indent=2) + "\n")
