"""Startup and end-to-end latency, through the API and the command line.

python benchmarks/waits.py --clip val-aerial/uav123_car14
"""

from __future__ import annotations

import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections import deque
from collections.abc import Iterator
from functools import partial
from itertools import cycle, islice
from pathlib import Path
from typing import Callable

import click
import cv2
import numpy as np
from timing import HostClock

from edge_tracker import State, Tracker
from edge_tracker.backends.selection import open_backend
from edge_tracker.bundle.registry import open_bundle
from edge_tracker.cli.bench import SIZES
from edge_tracker.cli.common import PATH, print_table
from edge_tracker.datasets.discovery import AnnotatedSequence, discover_sequences
from edge_tracker.pretrained import DEFAULT_MODEL
from edge_tracker.sources.synthetic import SyntheticSequence
from edge_tracker.sources.video import VideoFile
from edge_tracker.utils import system_info

DISTINCT_FRAME_COUNT = 20  # looped forward and in reverse
SEED = 11
ROUND_COUNT = 3
COMMAND = ("-m", "edge_tracker")
FIRST_UPDATE_SCRIPT = """import numpy, edge_tracker
frame, tracker = numpy.zeros((720, 1280, 3), "uint8"), edge_tracker.Tracker({!r})
tracker.init(frame, (600, 300, 60, 30))
tracker.update(frame)"""


def _measure_seconds(function: Callable[[], object]) -> float:
    start = time.perf_counter()
    function()
    return time.perf_counter() - start


def _measure_median_ms(function: Callable[[], object], run_count: int) -> float:
    return statistics.median(_measure_seconds(function) for _ in range(run_count)) * 1e3


def _run_interleaved(jobs: dict[str, Callable[[], tuple[float, ...]]]) -> list[tuple[object, ...]]:
    """Return a row of medians per job. Jobs are interleaved, since machine speed drifts."""
    rounds = [[job() for job in jobs.values()] for _ in range(ROUND_COUNT)]
    return [(name, *row) for name, row in zip(jobs, np.median(rounds, axis=0).tolist())]


def _measure_process(*arguments: object, run_count: int = 1) -> tuple[float, float]:
    """Return a new Python process's median wall time in seconds and peak memory in MB."""
    measurements = []
    for _ in range(run_count):
        # A process inherits its parent's peak memory, so a small intermediate process starts it.
        output = subprocess.check_output(
            [sys.executable, Path(__file__).with_name("usage.py"), *map(str, arguments)]
        )
        measurements.append([float(value) for value in output.split()])
    return tuple(np.median(measurements, axis=0).tolist())


def _generate_looped_frames(
    size: tuple[int, int], frame_count: int
) -> tuple[Iterator[np.ndarray], np.ndarray]:
    sequence = SyntheticSequence(DISTINCT_FRAME_COUNT, size, seed=SEED)
    frames = [frame.color for frame in sequence]
    period = [*range(len(frames)), *range(len(frames) - 2, 0, -1)]
    indices = list(islice(cycle(period), frame_count))
    return (frames[index] for index in indices), sequence.compute_boxes()[indices]


def _write_sequence(directory: Path, size: tuple[int, int], frame_count: int) -> AnnotatedSequence:
    frames, boxes = _generate_looped_frames(size, frame_count)
    directory.mkdir()
    writer = cv2.VideoWriter(
        str(directory / "color.mp4"), cv2.VideoWriter.fourcc(*"mp4v"), 30, size
    )
    for frame in frames:
        writer.write(frame)
    writer.release()
    np.savetxt(directory / "groundtruth.txt", boxes, "%.2f", ",")
    return discover_sequences(directory)[0]


def _print_startup_times(model: str) -> None:
    programs = {
        "import cv2, onnxruntime": ("-c", "import cv2, onnxruntime"),
        "import edge_tracker": ("-c", "import edge_tracker"),
        "start to first box": ("-c", FIRST_UPDATE_SCRIPT.format(model)),
        "edge-tracker --help": (*COMMAND, "--help"),
    }
    rows = [(name, *_measure_process(*program, run_count=7)) for name, program in programs.items()]
    print_table(("New process", "seconds", "peak MB"), rows)


def _measure_api_calls(model: str, size: tuple[int, int]) -> tuple[float, ...]:
    frame_iterator, boxes = _generate_looped_frames(size, 400)
    frames, backend = list(frame_iterator), open_backend(open_bundle(model), threads=1)
    host_clock = HostClock(backend)
    with Tracker(backend) as tracker:
        init_ms = _measure_median_ms(lambda: tracker.init(frames[0], boxes[0]), 9)
        graph_seconds = host_clock.graph_seconds
        tracking_seconds = [
            _measure_seconds(partial(tracker.update, frame)) for frame in frames[1:]
        ]
        host_fraction = 1 - (host_clock.graph_seconds - graph_seconds) / sum(tracking_seconds)
        # Consecutive frames differ, since the tracker skips duplicates.
        empty_sequence, states = SyntheticSequence(2, size, SEED, absent_frame_range=range(2)), []
        empty_frames = cycle([frame.color for frame in empty_sequence])
        lost_seconds = [
            _measure_seconds(lambda: states.append(tracker.update(next(empty_frames)).state))
            for _ in range(100)
        ]
        if State.TRACKING in states:
            raise click.ClickException(f"{model} reported a false positive on an empty frame.")
        targets = [tracker.spawn() for _ in range(10)]
        for target in targets:
            target.init(frames[0], boxes[0])
        ten_target_seconds = [
            _measure_seconds(lambda frame=frame: [target.update(frame) for target in targets])
            for frame in frames[1:10]
        ]
    all_seconds = tracking_seconds + lost_seconds
    tail_ratio = np.percentile(all_seconds, 99) / np.median(all_seconds)
    return (
        init_ms,
        np.mean(tracking_seconds) * 1e3,
        host_fraction,
        np.median(lost_seconds) * 1e3,
        tail_ratio,
        np.median(ten_target_seconds) * 1e3,
    )


def _decode_on_one_thread(sequence: AnnotatedSequence) -> None:
    capture = cv2.VideoCapture(
        str(sequence.source.list_files()[0]), cv2.CAP_FFMPEG, [cv2.CAP_PROP_N_THREADS, 1]
    )
    while capture.read()[0]:
        pass


def _measure_track_command(
    model: str, sequence: AnnotatedSequence, output_directory: Path
) -> tuple[float, ...]:
    decoding_seconds = single_thread_seconds = _measure_seconds(
        lambda: deque(sequence.source, maxlen=0)
    )
    if isinstance(sequence.source, VideoFile):
        single_thread_seconds = _measure_seconds(lambda: _decode_on_one_thread(sequence))
    tracking_seconds = 0.0
    with Tracker(model) as tracker:
        for index, frame in enumerate(sequence.source):
            if index == 0:
                tracker.init(frame.color, sequence.boxes[0])
            else:
                tracking_seconds += _measure_seconds(partial(tracker.update, frame.color))
    directory, csv_path = sequence.annotation_path.parent, output_directory / "a.csv"
    command = (*COMMAND, "track", directory, "--model", model, "--out", csv_path)
    csv_seconds, peak_memory_mb = _measure_process(*command)
    startup_seconds = _measure_process("-c", FIRST_UPDATE_SCRIPT.format(model), run_count=3)[0]
    ratios = [
        (csv_seconds - startup_seconds) / max(seconds, tracking_seconds)
        for seconds in (single_thread_seconds, decoding_seconds)
    ]
    is_short = len(sequence.boxes) <= 1000
    video_seconds = (
        _measure_process(*command, "--video", output_directory / "a.mp4")[0] if is_short else np.nan
    )
    return (
        single_thread_seconds,
        decoding_seconds,
        tracking_seconds,
        csv_seconds,
        *ratios,
        peak_memory_mb,
        video_seconds,
    )


def _print_command_times(
    model: str, sequences: list[AnnotatedSequence], output_directory: Path
) -> None:
    from edge_tracker.evaluation.runner import evaluate_sequence
    from edge_tracker.export.calibration import calibrate_bundle
    from edge_tracker.export.exporter import export_bundle

    data_options = [f"--data={sequence.annotation_path.parent}" for sequence in sequences]
    bundle_directory = output_directory / "bundle"
    with Tracker(model) as tracker:
        jobs = {
            f"eval, {sum(len(sequence.boxes) for sequence in sequences)} frames": (
                lambda: [evaluate_sequence(tracker, sequence) for sequence in sequences],
                ("eval", model, *data_options),
            ),
            "export": (
                lambda: export_bundle(model, bundle_directory),
                ("export", model, "--out", bundle_directory),
            ),
            "calibrate": (
                lambda: calibrate_bundle(
                    open_bundle(bundle_directory), sequences, bundle_directory
                ),
                ("calibrate", bundle_directory, *data_options),
            ),
        }
        rows = [
            (name, _measure_seconds(call), *_measure_process(*COMMAND, *command))
            for name, (call, command) in jobs.items()
        ]
    print_table(("Seconds", "API", "command", "peak MB"), rows)


@click.command(help="Time a pretrained MODEL on synthetic sequences of each size and length.")
@click.argument("model", default=DEFAULT_MODEL)
@click.option(
    "--clip",
    "sequence_paths",
    type=PATH,
    multiple=True,
    help="Real sequences to also track and evaluate.",
)
@click.option(
    "--longest",
    "max_frame_count",
    type=click.IntRange(100),
    default=10_000,
    help="The longest sequence, in frames.",
)
def main(model: str, sequence_paths: tuple[Path, ...], max_frame_count: int) -> None:
    cv2.setNumThreads(1)
    click.echo(f"{system_info.get_device_name()}, {os.cpu_count()} cores")
    _print_startup_times(model)
    click.echo(f"Opening a tracker: {_measure_median_ms(lambda: Tracker(model).close(), 5):.0f} ms")
    rows = _run_interleaved(
        {name: partial(_measure_api_calls, model, SIZES[name]) for name in ("240p", "720p", "4k")}
    )
    print_table(
        ("ms", "init", "update", "host fraction", "lost", "99th/median", "10 targets"), rows
    )
    with tempfile.TemporaryDirectory() as temporary_directory:
        output_directory = Path(temporary_directory)
        shapes = [("240p", max_frame_count), ("720p", 100), ("720p", max_frame_count), ("4k", 100)]
        sequences = [
            _write_sequence(output_directory / f"{name}-{frame_count}", SIZES[name], frame_count)
            for name, frame_count in dict.fromkeys(shapes)
        ]
        real_sequences = discover_sequences(*sequence_paths) if sequence_paths else []
        rows = _run_interleaved(
            {
                sequence.name: partial(_measure_track_command, model, sequence, output_directory)
                for sequence in sequences + real_sequences[:2]
            }
        )
        stage_labels = ("decoding, 1 thread", "all threads", "tracking")
        command_labels = (
            "to CSV",
            "ratio after startup",
            "to all threads",
            "peak MB",
            "with video",
        )
        print_table(("track, seconds", *stage_labels, *command_labels), rows)
        _print_command_times(model, real_sequences or sequences[1:2], output_directory)


if __name__ == "__main__":
    main()
