"""End-to-end `update` latency of several trackers, interleaved in one run, with their accuracy.

make bench DATA="val-aerial val-ground" PEERS=peers
"""

from __future__ import annotations

import json
from collections.abc import Sequence
from pathlib import Path

import accuracy
import click
import cv2
import numpy as np
from chart import draw_chart
from peers import OPENCV_NETWORK_TRACKERS, PRETRAINED_SPECS, open_tracker, opencv_models_option
from timing import time_updates

from edge_tracker.cli.common import PATH, create_data_option, print_table
from edge_tracker.datasets.discovery import discover_sequences
from edge_tracker.pretrained import MODEL_NAMES
from edge_tracker.utils import system_info

BASELINE_SPECS = tuple(
    f"{model}:{variant}" for model in MODEL_NAMES for variant in ("stock", "eager")
)


def _format_speedup(latencies: dict[str, np.ndarray], spec: str, baselines: Sequence[str]) -> str:
    """Format the mean speedup over the fastest of `baselines`, and its range over sequences."""
    baselines = [baseline for baseline in baselines if baseline in latencies]
    if not baselines or spec in baselines:
        return ""
    baseline_latencies = min((latencies[baseline] for baseline in baselines), key=np.mean)
    mean_speedup = baseline_latencies.mean() / latencies[spec].mean()
    speedups = baseline_latencies.mean(axis=1) / latencies[spec].mean(axis=1)
    return f"{mean_speedup:.2f} ({speedups.min():.2f} to {speedups.max():.2f})"


def _collect_aucs(
    tracker_specs: Sequence[str],
    data: Sequence[Path],
    opencv_model_directory: Path,
    report_paths: Sequence[Path],
) -> dict[str, float]:
    """Read each tracker's AUC from `report_paths`, and measure those that are missing."""
    # Both baselines compute the same results as FP32 with plain=True, which is faster to evaluate.
    equivalent_specs = {
        spec: f"{spec.split(':')[0]}:fp32:plain" if spec.endswith((":stock", ":eager")) else spec
        for spec in tracker_specs
    }
    report = {
        spec: row for path in report_paths for spec, row in json.loads(path.read_bytes()).items()
    }
    if missing_specs := sorted(set(equivalent_specs.values()) - report.keys()):
        report.update(accuracy.measure_accuracy(missing_specs, data, opencv_model_directory))
    return {spec: report[equivalent_specs[spec]]["AUC"] for spec in tracker_specs}


def _print_latencies(latencies: dict[str, np.ndarray], aucs: dict[str, float]) -> None:
    rows = [
        (
            spec,
            aucs[spec],
            *(f"{ms:.2f}" for ms in (table.mean(), np.median(table), np.percentile(table, 99))),
            _format_speedup(latencies, spec, OPENCV_NETWORK_TRACKERS),
            *(
                _format_speedup(latencies, spec, [f"{spec.split(':')[0]}:{variant}"])
                for variant in ("eager", "stock")
            ),
        )
        for spec, table in latencies.items()
    ]
    speedup_labels = ("speedup over OpenCV", "over eager", "over unoptimized ONNX")
    print_table(("", "AUC", "mean ms", "median", "99th", *speedup_labels), rows)


@click.command(help="Time TRACKER_SPECS, or the pretrained models, their baselines and OpenCV.")
@click.argument("tracker_specs", nargs=-1)
@create_data_option("Annotated sequences.")
@opencv_models_option
@click.option("--frames", type=click.IntRange(1), default=20, help="Timed frames per sequence.")
@click.option("--threads", type=click.IntRange(1), multiple=True, default=(1, 2))
@click.option(
    "--scores",
    "report_paths",
    type=click.Path(exists=True, path_type=Path),
    multiple=True,
    help="A --json file of accuracy.py on the same sequences. Its trackers are not re-evaluated.",
)
@click.option(
    "--chart",
    "chart_path",
    type=PATH,
    help="Plot accuracy against latency, at the first thread count.",
)
def main(
    tracker_specs: tuple[str, ...],
    data: tuple[Path, ...],
    opencv_model_directory: Path,
    frames: int,
    threads: tuple[int, ...],
    report_paths: tuple[Path, ...],
    chart_path: Path | None,
) -> None:
    tracker_specs = tracker_specs or (
        *PRETRAINED_SPECS,
        *BASELINE_SPECS,
        *OPENCV_NETWORK_TRACKERS,
        "TrackerCSRT",
    )
    sequences = discover_sequences(*data)
    latencies_by_thread_count = {}
    for thread_count in threads:
        trackers = {
            spec: open_tracker(spec, opencv_model_directory, thread_count) for spec in tracker_specs
        }
        # The previous tracker's idle threads may still be busy-waiting.
        latencies_by_thread_count[thread_count] = time_updates(
            trackers, sequences, frames, pause_seconds=0.05 * (thread_count > 1)
        )
    aucs = _collect_aucs(tracker_specs, data, opencv_model_directory, report_paths)
    for thread_count, latencies in latencies_by_thread_count.items():
        machine = (
            f"{system_info.get_device_name()}, {thread_count} thread{'s' * (thread_count > 1)}"
        )
        click.echo(f"{machine}, OpenCV {cv2.__version__}")
        _print_latencies(latencies, aucs)
        if chart_path and thread_count == threads[0]:
            points = {spec: (latencies[spec].mean(), aucs[spec]) for spec in tracker_specs}
            draw_chart(chart_path, f"{len(sequences)} sequences; {machine}", points)


if __name__ == "__main__":
    main()
