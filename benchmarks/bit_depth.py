"""Accuracy and time on synthetic 16-bit versions of 8-bit sequences, over six starts.

python benchmarks/bit_depth.py lite:fp32 --data val-sky/halmstad_IR_DRONE_045

Gray levels become centikelvins, from 20 to 26 °C, and 0.1% of the pixels are stuck at the maximum.
"""

from __future__ import annotations

import time
from collections import defaultdict
from pathlib import Path

import click
import cv2
import numpy as np
from peers import open_tracker

from edge_tracker.cli import common
from edge_tracker.datasets.discovery import discover_sequences
from edge_tracker.evaluation.metrics import compute_metrics
from edge_tracker.evaluation.runner import evaluate_frames
from edge_tracker.evaluation.starts import STARTS, generate_starts

OFFSET, GAIN, HOT_PIXEL_FRACTION = 29315, 600 / 255, 0.001


@click.command(help="Compare TRACKER_SPEC on 8-bit and 16-bit grayscale.")
@click.argument("tracker_spec")
@common.create_data_option("Annotated sequences.")
def main(tracker_spec: str, data: tuple[Path, ...]) -> None:
    tracker, rng = open_tracker(tracker_spec, Path()), np.random.default_rng(0)
    results, seconds = defaultdict(list), defaultdict(float)
    for sequence in discover_sequences(*data):
        grays = [
            frame._replace(color=cv2.cvtColor(frame.color, cv2.COLOR_BGR2GRAY))
            for frame in sequence.source
        ]
        is_hot = rng.random(grays[0].color.shape) < HOT_PIXEL_FRACTION
        wide = [
            frame._replace(
                color=np.where(is_hot, 65535, OFFSET + GAIN * frame.color).round().astype(np.uint16)
            )
            for frame in grays
        ]
        for starts in zip(
            *(generate_starts(frames, sequence.boxes, len(STARTS)) for frames in (grays, wide))
        ):
            for name, start in zip(("8-bit", "16-bit"), starts):
                start_time = time.process_time()
                results[name].append(evaluate_frames(tracker, "", *start))
                seconds[name] += time.process_time() - start_time
    rows = [
        (
            name,
            compute_metrics(runs).success,
            1000 * seconds[name] / sum(len(run.boxes) for run in runs),
        )
        for name, runs in results.items()
    ]
    common.print_table(("Frames", "AUC", "CPU ms/frame"), rows)


if __name__ == "__main__":
    main()
