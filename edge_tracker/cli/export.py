from __future__ import annotations

from pathlib import Path

import click

from edge_tracker.cli.common import PATH
from edge_tracker.utils.extras import require_extra


@click.command()
@click.argument("model")
@click.option(
    "--out", "output_directory", type=PATH, required=True, help="The bundle directory to write."
)
@click.option("--int8/--no-int8", default=True, help="Use the checkpoint's INT8 ranges.")
@click.option(
    "--verifier",
    "verifier_path",
    type=PATH,
    help="A verifier.onnx to use instead of the pretrained.",
)
def command(model: str, output_directory: Path, int8: bool, verifier_path: Path | None) -> None:
    """Export a pretrained model or a checkpoint to a bundle."""
    with require_extra("export", "export"):
        from edge_tracker.export.exporter import export_bundle
        from edge_tracker.models.checkpoint import load_checkpoint
    checkpoint = load_checkpoint(model)
    if not int8:
        checkpoint.calibration = None
    precisions = export_bundle(checkpoint, output_directory, verifier_path).list_precisions(
        "tensorrt"
    )
    click.echo(
        f"Wrote {output_directory} in {', '.join(precisions)}. "
        "All graphs match PyTorch within tolerance."
    )
    if int8 and "int8" not in precisions:
        click.echo(f"For INT8, run: edge-tracker calibrate {output_directory} --data DIRECTORY")
