"""The `train` command."""

from __future__ import annotations

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import click

from edge_tracker.cli.common import PATH, create_data_option, show_progress
from edge_tracker.utils.extras import require_extra

if TYPE_CHECKING:
    from edge_tracker.training.trainer import StepReport

LOG_INTERVAL_SECONDS = 30
MIN_SMOOTHING_WEIGHT = 0.02


@click.command()
@click.argument("recipe_name", metavar="RECIPE")
@create_data_option("Sequences, COCO-format images, or a dataset directory.")
@click.option(
    "--out", "output_directory", type=PATH, help="The output directory; runs/RECIPE by default."
)
@click.option("--from", "start", help="Start from this pretrained model or checkpoint.")
@click.option("--teacher", help="The lite checkpoint that a distil stage learns from.")
@click.option("--steps", type=click.IntRange(1), help="Scale the recipe to this many steps.")
@click.option("--seed", type=click.IntRange(0), help="Replace the recipe's seed.")
@click.option("--device", default="auto", help="A PyTorch device; auto uses a GPU if there is one.")
@click.option(
    "--precision",
    type=click.Choice(["auto", "fp32", "bf16", "fp16"]),
    default="auto",
    help="Training precision; auto is mixed precision on a GPU, and fp32 on a CPU.",
)
@click.option("--workers", type=click.IntRange(0), default=0, help="Data loader processes.")
@click.option(
    "--cache-gb",
    type=click.FloatRange(0),
    default=4.0,
    help="Memory for decoded images per training process, in GiB.",
)
@click.option("--int8/--no-int8", default=True, help="Calibrate INT8 on the training sequences.")
def command(
    recipe_name: str,
    data: tuple[Path, ...],
    output_directory: Path | None,
    start: str | None,
    teacher: str | None,
    steps: int | None,
    seed: int | None,
    device: str,
    precision: Literal["auto", "fp32", "bf16", "fp16"],
    workers: int,
    cache_gb: float,
    int8: bool,
) -> None:
    """Train or fine-tune. Run the same command again to resume."""
    with require_extra("export", "train"):
        from edge_tracker.training.pipeline import OutputExistsError, run_training
        from edge_tracker.training.recipe import load_recipe
        from edge_tracker.training.trainer import TrainerOptions
    recipe = load_recipe(recipe_name)
    recipe = replace(
        recipe.scale_steps(steps or recipe.steps),
        start=start or recipe.start,
        teacher=teacher or recipe.teacher,
        seed=recipe.seed if seed is None else seed,
    )
    output_directory = output_directory or Path("runs", Path(recipe_name).stem)
    options = TrainerOptions(device, workers, int(cache_gb * 2**30), precision=precision)
    try:
        run_training(
            recipe, data, output_directory, options, ConsoleReporter(), calibrate_int8=int8
        )
    except OutputExistsError as error:
        raise click.UsageError(str(error)) from error


class ConsoleReporter:
    """Shows a progress bar on a terminal, and otherwise logs every LOG_INTERVAL_SECONDS."""

    def report_training(
        self, reports: Iterator[StepReport], completed_steps: int, total_steps: int
    ) -> None:
        if completed_steps:
            click.echo(f"Resuming at step {completed_steps} of {total_steps}.", err=True)
        mean_loss = mean_metric = 0.0
        last_log_time = -float("inf")
        with show_progress("Training", total_steps) as advance:
            for report_count, report in enumerate(reports, 1):
                weight = max(1 / report_count, MIN_SMOOTHING_WEIGHT)
                mean_loss += weight * (report.loss - mean_loss)
                mean_metric += weight * (report.metric - mean_metric)
                note = f"loss {mean_loss:.3f}, {report.metric_name} {mean_metric:.3f}"
                advance(report.step, note=note)
                is_due = time.monotonic() - last_log_time > LOG_INTERVAL_SECONDS
                if (is_due or report.step == total_steps) and not sys.stderr.isatty():
                    click.echo(f"step {report.step}/{total_steps}: {note}", err=True)
                    last_log_time = time.monotonic()

    def report_checkpoint(self, path: Path) -> None:
        click.echo(f"Wrote {path}.")

    @contextmanager
    def report_calibration(self) -> Iterator[Callable[[int, int], None]]:
        with show_progress("Calibrating") as advance:
            yield advance
        click.echo("Added its INT8 ranges.")
