from __future__ import annotations

import warnings
from dataclasses import asdict, astuple
from pathlib import Path

import click

from edge_tracker.bundle.registry import open_bundle
from edge_tracker.cli import common
from edge_tracker.datasets.discovery import discover_sequences
from edge_tracker.diagnostics import verify
from edge_tracker.evaluation.agreement import (
    DEFAULT_FRAME_COUNT,
    MAX_CONFIDENCE_CHANGE,
    MIN_IOU,
    MIN_STATE_AGREEMENT,
    create_verification_sequences,
)
from edge_tracker.utils.files import check_output_paths

_HEADER = (
    "Backend",
    "Precision",
    "Reference\nerror",
    "IoU",
    "Confidence\nchange",
    "State\nagreement",
    "Search,\nms",
    "Result",
)


@click.command()
@click.argument("model", metavar="BUNDLE")
@common.create_data_option("Sequences to track, instead of synthetic ones.", required=False)
@click.option(
    "--frames",
    type=click.IntRange(8, 10_000),
    default=DEFAULT_FRAME_COUNT,
    help="The length of each synthetic sequence.",
)
@common.json_option
@common.add_runtime_options
def command(
    model: str,
    data: tuple[Path, ...],
    frames: int,
    json_path: Path | None,
    backend: str,
    precision: str,
    threads: int | None,
) -> int:
    """Check that each precision tracks like FP32. Exits with 1 if not."""
    bundle, sequences = open_bundle(model), discover_sequences(*data)
    check_output_paths(
        [json_path],
        [*bundle.list_files(), *(path for sequence in sequences for path in sequence.list_files())],
    )
    variants = verify.list_verifiable_variants(bundle, backend, precision)
    if not data:  # one synthetic sequence intentionally has no depth
        warnings.filterwarnings("ignore", message=".* got no depth")
    result_iterator = verify.verify_bundle(
        bundle, variants, create_verification_sequences(sequences, frames), threads
    )
    results = list(common.iterate_with_progress(result_iterator, "Verifying", len(variants)))
    rows = [(*astuple(result)[:-1], "pass" if result.passed else "FAIL") for result in results]
    limits = (
        f">= {MIN_IOU}",
        f"<= {MAX_CONFIDENCE_CHANGE}",
        f">= {MIN_STATE_AGREEMENT}",
    )
    common.print_table(_HEADER, [*rows, ("required", "", "", *limits, "", "")])
    common.write_json(json_path, [asdict(result) for result in results])
    failed_precisions = [result.precision for result in results if not result.passed]
    if failed_precisions:
        click.echo(
            f"Error: {', '.join(failed_precisions)} does not track like FP32, "
            "and auto will not select it. Use another precision, or calibrate on your own data.",
            err=True,
        )
    return int(bool(failed_precisions))
