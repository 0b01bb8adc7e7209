"""Memory and latency over a long synthetic sequence, in which the target is repeatedly absent.

python benchmarks/soak.py lite --frames 100000
"""

from __future__ import annotations

import time
from itertools import cycle, islice

import click
import numpy as np

from edge_tracker import State, Tracker
from edge_tracker.cli.common import add_runtime_options, print_table
from edge_tracker.diagnostics.bench import read_peak_memory_mb
from edge_tracker.sources.synthetic import SyntheticSequence

SEGMENT_COUNT = 5


@click.command(help="Report each fifth of a long run of MODEL.")
@click.argument("model", default="lite")
@click.option("--frames", "frame_count", type=click.IntRange(SEGMENT_COUNT), default=100_000)
@add_runtime_options
def main(model: str, frame_count: int, backend: str, precision: str, threads: int | None) -> None:
    sequence = SyntheticSequence(50, depth=True)
    frames = list(sequence)
    black_frame = frames[0]._replace(color=np.zeros_like(frames[0].color), depth=None)
    looped_frames = cycle((frames + frames[::-1]) * 2 + [black_frame] * 50)
    seconds, rows = np.zeros(frame_count // SEGMENT_COUNT), []
    with Tracker(model, backend, precision, threads) as tracker:
        tracker.init(frames[0].color, sequence.compute_boxes()[0], frames[0].depth)
        for segment in range(1, SEGMENT_COUNT + 1):
            tracking_frame_count = 0
            for index, frame in enumerate(islice(looped_frames, len(seconds))):
                start = time.perf_counter()
                tracking_frame_count += (
                    tracker.update(frame.color, frame.depth).state is State.TRACKING
                )
                seconds[index] = time.perf_counter() - start
            median_ms, p99_ms = np.percentile(seconds, (50, 99)) * 1e3
            rows.append(
                (
                    segment * len(seconds),
                    tracking_frame_count / len(seconds),
                    median_ms,
                    p99_ms,
                    read_peak_memory_mb(),
                )
            )
    print_table(("Frames", "Tracking", "Median ms", "99th percentile ms", "Peak MB"), rows)


if __name__ == "__main__":
    main()
