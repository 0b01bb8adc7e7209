"""Accuracy over six starts and four conditions, with bootstrap intervals over sequences.

python benchmarks/robustness.py lite:fp32 TrackerNano --data val-aerial --data val-sky

To evaluate a change, write --json before it, and pass that file as --baseline after it.
"""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, Dict, List

import click
import cv2
import numpy as np
from peers import open_tracker, opencv_models_option

from edge_tracker.cli import common
from edge_tracker.datasets.discovery import discover_sequences
from edge_tracker.evaluation.metrics import compute_metrics
from edge_tracker.evaluation.runner import evaluate_frames
from edge_tracker.evaluation.starts import STARTS, generate_starts
from edge_tracker.sources.base import Frame
from edge_tracker.utils.files import check_output_paths

CONDITIONS = ("as recorded", "grayscale", "every third frame", "10-pixel target")
METRICS = {
    "AUC": "success",
    "false positives": "false_lock_rate",
    "state recall": "claimed_when_right",
}
SMALL_TARGET_PIXELS = 10
RESAMPLE_COUNT = 10_000

# For each sequence, a row of METRICS for each of CONDITIONS.
Scores = Dict[str, List[List[float]]]


def generate_conditions(
    frames: list[Frame], boxes: np.ndarray
) -> Iterator[tuple[list[Frame], np.ndarray]]:
    """Yield the frames and boxes of each of CONDITIONS. Depth is dropped."""
    frames = [frame._replace(depth=None) for frame in frames]
    yield frames, boxes
    grays = (cv2.cvtColor(frame.color, cv2.COLOR_BGR2GRAY) for frame in frames)
    yield [frame._replace(color=cv2.merge([gray] * 3)) for frame, gray in zip(frames, grays)], boxes
    yield frames[::3], boxes[::3]
    scale = min(SMALL_TARGET_PIXELS / np.nanmedian(np.sqrt(boxes[:, 2] * boxes[:, 3])), 1)
    colors = (cv2.resize(frame.color, None, None, scale, scale, cv2.INTER_AREA) for frame in frames)
    yield [frame._replace(color=color) for frame, color in zip(frames, colors)], boxes * scale


def score_condition(tracker: Any, frames: list[Frame], boxes: np.ndarray) -> list[float]:
    starts = generate_starts(frames, boxes, len(STARTS))
    metrics = compute_metrics([evaluate_frames(tracker, "", *start) for start in starts])
    return [getattr(metrics, field) for field in METRICS.values()]


def format_interval(values: np.ndarray, sign: str = "") -> str:
    """The mean of one value per sequence, and its 95% bootstrap interval."""
    indices = np.random.default_rng(0).integers(len(values), size=(RESAMPLE_COUNT, len(values)))
    low, high = np.percentile(values[indices].mean(axis=1), (2.5, 97.5))
    return f"{values.mean():{sign}.3f} ({low:{sign}.3f} to {high:{sign}.3f})"


def print_scores(scores: dict[str, Scores], sequence_names: Sequence[str]) -> None:
    """Differences are paired by sequence, against the last tracker."""
    tables = {
        spec: np.array([rows[name] for name in sequence_names]) for spec, rows in scores.items()
    }
    rows = [
        (spec, *table[..., 0].mean(axis=0), *map(format_interval, table.mean(axis=1).T))
        for spec, table in tables.items()
    ]
    common.print_table(("", *CONDITIONS, *METRICS), rows)
    *specs, baseline_spec = tables
    differences = {spec: (tables[spec] - tables[baseline_spec]).mean(axis=1).T for spec in specs}
    rows = [
        (spec, *(format_interval(values, "+") for values in columns))
        for spec, columns in differences.items()
    ]
    if rows:
        common.print_table((f"minus {baseline_spec}", *METRICS), rows)


@click.command(help="Score each of TRACKER_SPECS, and compare it with the last or the baseline.")
@click.argument("tracker_specs", nargs=-1, required=True)
@common.create_data_option("Annotated sequences. Each is held in memory.")
@opencv_models_option
@click.option(
    "--baseline",
    "baseline_path",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="An earlier --json file on the same sequences.",
)
@common.json_option
def main(
    tracker_specs: tuple[str, ...],
    data: tuple[Path, ...],
    opencv_model_directory: Path,
    baseline_path: Path | None,
    json_path: Path | None,
) -> None:
    sequences = discover_sequences(*data)
    names = [sequence.name for sequence in sequences]
    if len(set(names)) < len(names):
        raise click.UsageError("Two sequences have the same name. Rename one of them.")
    input_paths = [path for sequence in sequences for path in sequence.list_files()]
    check_output_paths([json_path], [*input_paths, *filter(None, [baseline_path])])
    baselines = json.loads(baseline_path.read_bytes()) if baseline_path else {}
    if any(rows.keys() != set(names) for rows in baselines.values()):
        raise click.UsageError(f"{baseline_path} has other sequences than --data.")
    trackers = {spec: open_tracker(spec, opencv_model_directory) for spec in tracker_specs}
    scores: dict[str, Scores] = {spec: {name: [] for name in names} for spec in trackers}
    for sequence in common.iterate_with_progress(sequences, "Scoring", len(sequences)):
        for frames, boxes in generate_conditions(list(sequence.source), sequence.boxes):
            for spec, tracker in trackers.items():
                scores[spec][sequence.name].append(score_condition(tracker, frames, boxes))
    common.write_json(json_path, scores)
    print_scores(
        {**scores, **{f"baseline {spec}": rows for spec, rows in baselines.items()}}, names
    )


if __name__ == "__main__":
    main()
