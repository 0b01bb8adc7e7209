"""End-to-end `update` latency on a GPU, compared with the two baselines.

python benchmarks/gpu_speed.py lite:fp16 lite:plain-fp16 lite:eager --data val-aerial
"""

from __future__ import annotations

import warnings
from contextlib import ExitStack
from pathlib import Path

import click
import cv2
import numpy as np
from peers import create_eager_tracker
from plain_tensorrt import PlainTensorRtBackend
from timing import HostClock, time_updates

from edge_tracker import Tracker
from edge_tracker.backends.selection import open_backend
from edge_tracker.bundle.registry import open_bundle
from edge_tracker.cli import common
from edge_tracker.datasets.discovery import AnnotatedSequence, discover_sequences


def open_gpu_tracker(spec: str, torch_device: str) -> Tracker:
    model, _, variant = spec.rpartition(":")
    if variant == "eager":
        return create_eager_tracker(model, 1, torch_device)
    if variant.startswith("plain-"):
        precision = variant.partition("-")[2]
        return Tracker(PlainTensorRtBackend(open_bundle(model), precision), plain=True)
    return Tracker(model, "tensorrt", variant)


def measure_host_ms(spec: str, sequences: list[AnnotatedSequence], frame_count: int) -> float:
    """The mean time of an `update` outside its CUDA graphs."""
    model, _, precision = spec.rpartition(":")
    backend = open_backend(open_bundle(model), "tensorrt", precision)
    with Tracker(backend) as tracker:
        latencies = time_updates({spec: tracker}, sequences, frame_count, clock=HostClock(backend))
    return float(latencies[spec].mean())


@click.command(
    help="Time each of TRACKER_SPECS: MODEL:PRECISION, MODEL:plain-PRECISION or MODEL:eager."
)
@click.argument("tracker_specs", nargs=-1, required=True)
@common.create_data_option("Annotated sequences.")
@click.option("--frames", type=click.IntRange(1), default=60, help="Timed frames per sequence.")
@click.option("--torch-device", default="cuda", help="The device of MODEL:eager.")
@common.json_option
def main(
    tracker_specs: tuple[str, ...],
    data: tuple[Path, ...],
    frames: int,
    torch_device: str,
    json_path: Path | None,
) -> None:
    warnings.filterwarnings("ignore", message=".* got no depth")
    cv2.setNumThreads(1)
    sequences = discover_sequences(*data)
    with ExitStack() as stack:
        trackers = {
            spec: stack.enter_context(open_gpu_tracker(spec, torch_device))
            for spec in tracker_specs
        }
        latencies = time_updates(trackers, sequences, frames)
    report = {
        spec: {
            "mean_ms": float(table.mean()),
            "median_ms": float(np.median(table)),
            "p99_ms": float(np.percentile(table, 99)),
            "host_ms": None if trackers[spec].plain else measure_host_ms(spec, sequences, frames),
        }
        for spec, table in latencies.items()
    }
    header = ("", *report[tracker_specs[0]])
    common.print_table(header, [(spec, *row.values()) for spec, row in report.items()])
    common.write_json(json_path, report)


if __name__ == "__main__":
    main()
