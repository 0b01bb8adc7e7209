"""Frame rate on this device, for every precision that runs on it.

python benchmarks/fps.py lite bundles/emt --out runs/fps
"""

from __future__ import annotations

import subprocess
import sys
from pathlib import Path

import click

from edge_tracker.bundle.registry import open_bundle
from edge_tracker.diagnostics.verify import list_verifiable_variants
from edge_tracker.errors import EdgeTrackerError


@click.command(help="Run `edge-tracker bench` on each of MODELS in each precision.")
@click.argument("models", nargs=-1, required=True)
@click.option("--backend", type=click.Choice(["auto", "tensorrt", "onnxruntime"]), default="auto")
@click.option("--frames", type=click.IntRange(1), default=1000)
@click.option(
    "--out",
    "output_directory",
    type=click.Path(path_type=Path),
    default="runs/fps",
    help="The directory for the JSON reports.",
)
def main(models: tuple[str, ...], backend: str, frames: int, output_directory: Path) -> None:
    try:
        runs = [
            (model, *variant)
            for model in models
            for variant in list_verifiable_variants(open_bundle(model), backend, "auto")
        ]
    except EdgeTrackerError as error:
        raise click.ClickException(str(error)) from error
    for model, name, precision in runs:
        json_path = output_directory / f"{Path(model).resolve().name}-{name}-{precision}.json"
        options = ["--backend", name, "--precision", precision, "--frames", str(frames)]
        # One process per run, so that each peak memory is measured independently.
        command = [
            sys.executable,
            "-m",
            "edge_tracker",
            "bench",
            model,
            *options,
            "--json",
            json_path,
        ]
        if status := subprocess.run(command).returncode:
            raise SystemExit(status)


if __name__ == "__main__":
    main()
