"""Accuracy on whole sequences, from one or more starts, compared with OpenCV's trackers.

python benchmarks/accuracy.py --data val-aerial --data val-ground --peers peers
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from itertools import compress
from pathlib import Path

import click
import numpy as np
from peers import (
    OPENCV_NETWORK_TRACKERS,
    PRETRAINED_SPECS,
    backend_option,
    open_tracker,
    opencv_models_option,
)

from edge_tracker.cli import common
from edge_tracker.datasets.discovery import discover_sequences
from edge_tracker.evaluation.metrics import SequenceResult, compute_metrics
from edge_tracker.evaluation.runner import evaluate_frames
from edge_tracker.evaluation.starts import STARTS, generate_starts

# The table's column label for each JSON key that is not a standard term.
COLUMN_LABELS = {"false locks": "false positives", "claims if right": "state recall"}


def measure_accuracy(
    tracker_specs: Sequence[str],
    data_directories: Sequence[Path],
    opencv_model_directory: Path,
    start_count: int = 1,
    drop_probability: float = 0.0,
    backend: str = "onnxruntime",
) -> dict[str, dict[str, float]]:
    """Return each tracker's metrics. Only the last uses more than the first start."""
    trackers = {
        spec: open_tracker(spec, opencv_model_directory, backend=backend) for spec in tracker_specs
    }
    sequences = [
        (directory, sequence)
        for directory in data_directories
        for sequence in discover_sequences(directory)
    ]
    results: dict[str, list[SequenceResult]] = defaultdict(list)
    for _, sequence in common.iterate_with_progress(sequences, "Evaluating", len(sequences)):
        is_kept = np.random.default_rng(0).random(len(sequence.boxes)) >= drop_probability
        kept_frames, kept_boxes = list(compress(sequence.source, is_kept)), sequence.boxes[is_kept]
        for frames, ground_truth in generate_starts(kept_frames, kept_boxes, start_count):
            for spec, tracker in trackers.items():
                results[spec].append(evaluate_frames(tracker, sequence.name, frames, ground_truth))
    report = {}
    for spec in tracker_specs:
        one_pass_results = results[spec][::start_count]
        results_by_directory = defaultdict(list)
        for (directory, _), result in zip(sequences, one_pass_results):
            results_by_directory[directory].append(result)
        metrics = compute_metrics(one_pass_results)
        report[spec] = {
            **{
                directory.name: compute_metrics(directory_results).success
                for directory, directory_results in results_by_directory.items()
            },
            "AUC": metrics.success,
            "long-term F": metrics.long_term_f,
            "false locks": metrics.false_lock_rate,
            "claims if right": metrics.claimed_when_right,
            f"AUC of {start_count} starts": compute_metrics(results[spec]).success,
        }
    return report


@click.command(help="Evaluate TRACKER_SPECS, or the pretrained models and OpenCV's two networks.")
@click.argument("tracker_specs", nargs=-1)
@common.create_data_option("Annotated sequences. Each is loaded into memory, to run it in reverse.")
@opencv_models_option
@click.option(
    "--starts",
    "start_count",
    type=click.IntRange(1, len(STARTS)),
    default=2,
    help="Runs per sequence: forward and reverse, from 0%, 30% and 60% of its length.",
)
@click.option(
    "--drop",
    "drop_probability",
    type=click.FloatRange(0, 0.9),
    default=0.0,
    help="The probability of dropping each frame.",
)
@backend_option
@common.json_option
def main(
    tracker_specs: tuple[str, ...],
    data: tuple[Path, ...],
    opencv_model_directory: Path,
    start_count: int,
    drop_probability: float,
    backend: str,
    json_path: Path | None,
) -> None:
    tracker_specs = tracker_specs or (*PRETRAINED_SPECS, *OPENCV_NETWORK_TRACKERS)
    report = measure_accuracy(
        tracker_specs, data, opencv_model_directory, start_count, drop_probability, backend
    )
    header = ("", *(COLUMN_LABELS.get(key, key) for key in report[tracker_specs[0]]))
    common.print_table(header, [(spec, *row.values()) for spec, row in report.items()])
    common.write_json(json_path, report)


if __name__ == "__main__":
    main()
