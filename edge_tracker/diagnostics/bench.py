"""Measures per-stage latency, frame rate, memory and, on a Jetson, power."""

from __future__ import annotations

import statistics
import sys
import threading
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import cycle, islice

import numpy as np

from edge_tracker.backends.base import Backend
from edge_tracker.geometry.box import Box
from edge_tracker.inference.decoding import create_penalty_window, decode_peaks
from edge_tracker.inference.localizer import TargetLocalizer
from edge_tracker.inference.validation import validate_frame
from edge_tracker.sources.base import Frame
from edge_tracker.sources.synthetic import SyntheticSequence
from edge_tracker.tracker import Tracker
from edge_tracker.utils import system_info

PAPER_FPS = {"EMT on a Xavier NX": 25.0, "BFTrans on an AGX Xavier": 30.5}
DISTINCT_FRAME_COUNT = 6  # looped forward and in reverse; more would inflate the peak memory
STAGE_RUN_COUNT = 50
SENSOR_INTERVAL_SECONDS = 0.1


@dataclass(frozen=True)
class PowerMetrics:
    """Mean sensor readings, or None if unreadable. Field names are the keys of `bench --json`."""

    mode: str | None
    cpu_mhz: float | None
    gpu_mhz: float | None
    celsius: float | None
    watts: float | None
    joules_per_frame: float | None


@dataclass(frozen=True)
class BenchmarkResult:
    """Field names are the keys of `bench --json`."""

    machine: str
    backend: str
    precision: str
    device: str
    cuda_graph: bool
    frame_size: tuple[int, int]
    frames: int
    stage_ms: dict[str, float]
    median_ms: float
    p99_ms: float
    fps: float
    peak_memory_mb: float | None
    power: PowerMetrics | None


def run_benchmark(
    backend: Backend, size: tuple[int, int], frame_count: int, warm_up_count: int, plain: bool
) -> BenchmarkResult:
    """Time `update` on a synthetic sequence, and then each stage separately. Closes `backend`."""
    sequence = SyntheticSequence(DISTINCT_FRAME_COUNT, size, depth=backend.manifest.uses_depth)
    frames, box = list(sequence), Box(*sequence.compute_boxes()[0])
    looped_frames = cycle(frames[1:] + frames[-2::-1])
    with Tracker(backend, plain=plain) as tracker:
        distance = tracker.init(frames[0].color, box, frames[0].depth).distance
        _time_updates(tracker, looped_frames, warm_up_count)
        with _sample_sensors() as readings:
            seconds = _time_updates(tracker, looped_frames, frame_count)
        stage_ms = _time_stages(
            backend, frames[0], box, distance, min(frame_count, STAGE_RUN_COUNT)
        )
        cuda_graph = getattr(backend, "uses_cuda_graph", False)
    fps = len(seconds) / sum(seconds)
    return BenchmarkResult(
        machine=system_info.get_device_name(),
        backend=backend.name,
        precision=backend.precision,
        device=backend.device,
        cuda_graph=cuda_graph,
        frame_size=size,
        frames=frame_count,
        stage_ms=stage_ms,
        median_ms=statistics.median(seconds) * 1e3,
        p99_ms=float(np.percentile(seconds, 99)) * 1e3,
        fps=fps,
        peak_memory_mb=read_peak_memory_mb(),
        power=_compute_power_metrics(readings, fps) if readings else None,
    )


def _time_updates(tracker: Tracker, frames: Iterator[Frame], count: int) -> list[float]:
    seconds = []
    for frame in islice(frames, count):
        start = time.perf_counter()
        tracker.update(frame.color, frame.depth)
        seconds.append(time.perf_counter() - start)
    return seconds


def _time_stages(
    backend: Backend, frame: Frame, box: Box, distance: float | None, run_count: int
) -> dict[str, float]:
    localizer = TargetLocalizer(backend)
    validated_frame = validate_frame(frame.color, frame.depth, None)
    region = backend.manifest.search.get_pixel_aligned_region(box)
    window = create_penalty_window(backend.manifest, backend.manifest.tuning.window_sigma)
    seconds = defaultdict(list)

    @contextmanager
    def time_stage(stage: str) -> Iterator[None]:
        start = time.perf_counter()
        yield
        seconds[stage].append(time.perf_counter() - start)

    template = localizer.encode(validated_frame, box, distance)
    for _ in range(run_count):
        with time_stage("crop"):
            localizer.preprocess_crop(backend.search_inputs, validated_frame, region, distance)
        outputs = backend.search(template)
        for stage, duration in backend.time_search(template).items():
            seconds[stage].append(duration)
        with time_stage("window"):
            decode_peaks(*outputs, window)
        with time_stage("template"):
            localizer.encode(validated_frame, box, distance)
    return {stage: statistics.median(durations) * 1e3 for stage, durations in seconds.items()}


def read_peak_memory_mb() -> float | None:
    """Return the process's peak resident memory, which excludes CUDA's device allocations."""
    if sys.platform == "win32":
        return None
    import resource

    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak / (2**20 if sys.platform == "darwin" else 2**10)


@contextmanager
def _sample_sensors() -> Iterator[list[Sequence[float | None]]]:
    readings: list[Sequence[float | None]] = []
    stop_event = threading.Event()

    def run_sampler() -> None:
        while system_info.is_jetson():
            readings.append(
                (
                    system_info.read_cpu_megahertz(),
                    system_info.read_gpu_megahertz(),
                    system_info.read_temperature_celsius(),
                    system_info.read_power_watts(),
                )
            )
            if stop_event.wait(SENSOR_INTERVAL_SECONDS):
                return

    sampler = threading.Thread(target=run_sampler, name="edge-tracker-sensors")
    sampler.start()
    try:
        yield readings
    finally:
        stop_event.set()
        sampler.join()


def _compute_power_metrics(readings: Sequence[Sequence[float | None]], fps: float) -> PowerMetrics:
    valid_columns = ([value for value in column if value is not None] for column in zip(*readings))
    cpu_mhz, gpu_mhz, celsius, watts = (
        statistics.fmean(column) if column else None for column in valid_columns
    )
    return PowerMetrics(
        system_info.get_power_mode(), cpu_mhz, gpu_mhz, celsius, watts, watts and watts / fps
    )
