from __future__ import annotations

from pathlib import Path

import click

from edge_tracker import pretrained
from edge_tracker.bundle.registry import open_bundle
from edge_tracker.cli.common import PATH, create_data_option, show_progress
from edge_tracker.datasets.discovery import discover_sequences
from edge_tracker.utils.extras import require_extra


@click.command()
@click.argument("bundle_name", metavar="BUNDLE")
@create_data_option("Sequences with at least an initial box.")
@click.option(
    "--out",
    "output_directory",
    type=PATH,
    help="Write a new bundle to this directory instead of modifying BUNDLE.",
)
@click.option(
    "--crops",
    "crop_count",
    type=click.IntRange(4, 4096),
    default=128,
    help="Number of calibration crops.",
)
def command(
    bundle_name: str, data: tuple[Path, ...], output_directory: Path | None, crop_count: int
) -> None:
    """Calibrate a bundle's INT8 graphs on your own sequences."""
    with require_extra("export", "calibrate"):
        from edge_tracker.export.calibration import calibrate_bundle
    if output_directory is None and pretrained.is_pretrained_name(bundle_name):
        raise click.UsageError(f"{bundle_name} is a pretrained model, so --out is required.")
    bundle, sequences = open_bundle(bundle_name), discover_sequences(*data)
    with show_progress("Measuring layer sensitivity") as update_progress:
        report = calibrate_bundle(
            bundle, sequences, output_directory or bundle.directory, crop_count, update_progress
        )
    click.echo(
        f"Calibrated {report.bundle.directory} on {report.crop_count} crops. "
        f"{report.int8_fraction:.0%} of the weighted layers' multiply-accumulates are INT8, "
        f"and the output error is {report.error:.3f}."
    )
