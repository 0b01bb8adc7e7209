from __future__ import annotations

import time
from pathlib import Path

import click

from edge_tracker.bundle.registry import open_bundle
from edge_tracker.bundle.storage import Bundle
from edge_tracker.cli.common import PATH, print_table
from edge_tracker.errors import MissingExtraError
from edge_tracker.evaluation.metrics import compute_metrics
from edge_tracker.evaluation.runner import evaluate_frames, track_sequence
from edge_tracker.pretrained import DEFAULT_MODEL, MODEL_NAMES
from edge_tracker.sources.synthetic import SyntheticSequence
from edge_tracker.tracker import Tracker
from edge_tracker.utils.extras import require_extra
from edge_tracker.writers.results import write_results

_TABLE_HEADER = ("Precision", "Device", "Success AUC", "False positive rate", "ms/frame", "FPS")


@click.command()
@click.option("--model", type=click.Choice(MODEL_NAMES), default=DEFAULT_MODEL)
@click.option(
    "--out",
    "output_directory",
    type=PATH,
    default="runs/demo",
    help="The output directory for the bundle, video and CSV file.",
)
def command(model: str, output_directory: Path) -> None:
    """Export a model, and track a car in a synthetic sequence."""
    bundle = _export_or_open_bundle(model, output_directory / "bundle")
    sequence = SyntheticSequence(240, depth=True, absent_frame_range=range(120, 150))
    frames, ground_truth, rows = list(sequence), sequence.compute_boxes(), []
    for precision in ("fp32", "int8"):
        with Tracker(bundle, "onnxruntime", precision) as tracker:
            start_time = time.perf_counter()
            sequence_result = evaluate_frames(tracker, "synthetic", frames, ground_truth)
            seconds_per_frame = (time.perf_counter() - start_time) / len(frames)
            metrics = compute_metrics([sequence_result])
            rows.append(
                (
                    precision,
                    tracker.device,
                    metrics.success,
                    metrics.false_lock_rate,
                    f"{seconds_per_frame * 1e3:.1f}",
                    f"{1 / seconds_per_frame:.0f}",
                )
            )
    csv_path, video_path = output_directory / "demo.csv", output_directory / "demo.mp4"
    with Tracker(bundle, "onnxruntime") as tracker:
        tracked_frames = track_sequence(tracker, frames, ground_truth[0])
        write_results(tracked_frames, csv_path, video_path, sequence.fps)
    click.echo(f"{model} on {len(frames)} synthetic frames. The target is absent for 1 s.")
    print_table(_TABLE_HEADER, rows)
    click.echo(f"Wrote the annotated video to {video_path}")


def _export_or_open_bundle(model: str, bundle_directory: Path) -> Bundle:
    try:
        with require_extra("export", "demo"):
            from edge_tracker.export.exporter import export_bundle
    except MissingExtraError:
        click.echo("Without the 'export' extra, the demo uses a pre-exported bundle.")
        return open_bundle(model)
    click.echo(f"Exporting {model} to {bundle_directory} and validating it against PyTorch...")
    return export_bundle(model, bundle_directory)
