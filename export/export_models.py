"""Export models to bundles in export/out/.

python export/export_models.py                        every pretrained model
python export/export_models.py runs/x/model.safetensors
"""

from __future__ import annotations

from pathlib import Path

import click

from edge_tracker.cli.main import run_command
from edge_tracker.pretrained import MODEL_NAMES


@click.command(help="Export each of MODELS, or every pretrained model, to a separate bundle.")
@click.argument("models", nargs=-1)
@click.option(
    "--out",
    "output_directory",
    type=click.Path(path_type=Path),
    default=Path(__file__).parent / "out",
)
def main(models: tuple[str, ...], output_directory: Path) -> None:
    names = [Path(model).stem for model in models or MODEL_NAMES]
    if len(set(names)) < len(names):
        raise click.UsageError(
            "Two checkpoints have the same file name. Export each with a different --out."
        )
    for model, name in zip(models or MODEL_NAMES, names):
        if exit_status := run_command(["export", model, "--out", str(output_directory / name)]):
            raise SystemExit(exit_status)


if __name__ == "__main__":
    main()
