"""Calibrate a copy of a bundle on your sequences, into calib/out/.

python calib/calibrate_bundle.py export/out/lite --data my-sequences
"""

from __future__ import annotations

from pathlib import Path

import click

from edge_tracker.cli.main import run_command


@click.command(
    help="Calibrate a copy of BUNDLE. Other options go to `edge-tracker calibrate`.",
    context_settings={"ignore_unknown_options": True},
)
@click.argument("bundle")
@click.argument("options", nargs=-1, type=click.UNPROCESSED)
@click.option(
    "--out",
    "output_directory",
    type=click.Path(path_type=Path),
    default=Path(__file__).parent / "out",
)
def main(bundle: str, options: tuple[str, ...], output_directory: Path) -> None:
    bundle_directory = output_directory / Path(bundle).resolve().name
    raise SystemExit(run_command(["calibrate", bundle, "--out", str(bundle_directory), *options]))


if __name__ == "__main__":
    main()
