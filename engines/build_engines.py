"""Build FP16 and INT8 engines on the Jetson, and verify their tracking against FP32.

python engines/build_engines.py lite bundles/emt
"""

from __future__ import annotations

import click

from edge_tracker.cli.main import run_command


@click.command(help="Build and verify the engines of each of BUNDLES.")
@click.argument("bundles", nargs=-1, required=True)
@click.option("--data", multiple=True, help="Sequences to verify on, instead of synthetic ones.")
def main(bundles: tuple[str, ...], data: tuple[str, ...]) -> None:
    data_options = [f"--data={directory}" for directory in data]
    statuses = [
        run_command(["build", bundle])
        or run_command(["verify", bundle, "--backend", "tensorrt", *data_options])
        for bundle in bundles
    ]
    raise SystemExit(max(statuses))


if __name__ == "__main__":
    main()
