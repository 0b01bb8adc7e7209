"""Times end-to-end `update` calls, shared by the CPU and GPU benchmarks."""

from __future__ import annotations

import time
from collections.abc import Mapping, Sequence
from itertools import islice
from typing import Any, Callable

import click
import numpy as np

from edge_tracker.backends.base import Backend
from edge_tracker.cli.common import iterate_with_progress
from edge_tracker.datasets.discovery import AnnotatedSequence

WARM_UP_FRAME_COUNT = 2


def time_updates(
    trackers: Mapping[str, Any],
    sequences: Sequence[AnnotatedSequence],
    frame_count: int,
    pause_seconds: float = 0.0,
    clock: Callable[[], float] = time.perf_counter,
) -> dict[str, np.ndarray]:
    """Return each tracker's latencies in milliseconds, indexed by sequence and frame."""
    latencies = {
        name: np.empty((len(sequences), WARM_UP_FRAME_COUNT + frame_count)) for name in trackers
    }
    # Trackers alternate on every sequence, so that drift in machine speed affects all equally.
    for row, sequence in enumerate(iterate_with_progress(sequences, "Timing", len(sequences))):
        initial_frame, *frames = islice(sequence.source, 1 + WARM_UP_FRAME_COUNT + frame_count)
        if len(frames) < WARM_UP_FRAME_COUNT + frame_count:
            raise click.UsageError(f"{sequence.name} is too short. Lower --frames.")
        for name, tracker in trackers.items():
            time.sleep(pause_seconds)
            tracker.init(initial_frame.color, sequence.boxes[0], initial_frame.depth)
            for column, frame in enumerate(frames):
                start = clock()
                tracker.update(frame.color, frame.depth)
                latencies[name][row, column] = (clock() - start) * 1e3
    return {name: table[:, WARM_UP_FRAME_COUNT:] for name, table in latencies.items()}


class HostClock:
    """A clock that is stopped while one of `backends` runs a graph."""

    def __init__(self, *backends: Backend) -> None:
        self.graph_seconds = 0.0
        for backend in backends:
            backend.encode = self._exclude_calls(backend.encode)
            backend.search = self._exclude_calls(backend.search)

    def __call__(self) -> float:
        return time.perf_counter() - self.graph_seconds

    def _exclude_calls(self, function: Callable[..., Any]) -> Callable[..., Any]:
        def call_function(*arguments: Any) -> Any:
            start = time.perf_counter()
            result = function(*arguments)
            self.graph_seconds += time.perf_counter() - start
            return result

        return call_function
