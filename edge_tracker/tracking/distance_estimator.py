"""Measures the target's distance, and detects occluders in front of it."""

from __future__ import annotations

import math
from collections import deque

from edge_tracker.geometry.box import Box
from edge_tracker.geometry.depth_sampling import estimate_surface_distance, sample_depths
from edge_tracker.inference.validation import ValidatedFrame

# The target's own distance may change by this log ratio at once, and by this much per second.
MAX_INSTANT_CHANGE = 0.18
MAX_CHANGE_PER_SECOND = 0.7
# A larger change is a depth outlier until it has lasted this long. A nearer surface must be
# recognized quickly, since it may be an occluder.
NEARER_OUTLIER_SECONDS = 0.03
FARTHER_OUTLIER_SECONDS = 0.3
BOX_HISTORY_LENGTH = 30


class DistanceEstimator:
    """`last_distance` is the latest accepted distance in meters, however old."""

    def __init__(self) -> None:
        self.last_distance: float | None = None
        self._last_distance_time = self._time = 0.0
        self._outlier_start_time: float | None = None
        self._box_history: deque[tuple[float, Box]] = deque(maxlen=BOX_HISTORY_LENGTH)

    def advance_time(self, elapsed_seconds: float, previous_box: Box) -> None:
        self._box_history.append((self._time, previous_box))
        self._time += elapsed_seconds

    def measure_distance(self, frame: ValidatedFrame, box: Box) -> float | None:
        if frame.depth is None:
            return None
        if frame.depth_age > 0:  # delayed depth shows the target at an earlier position
            depth_time = self._time - frame.depth_age
            history = [(self._time, box), *self._box_history]
            _, box = min(history, key=lambda entry: abs(entry[0] - depth_time))
        depths = sample_depths(frame.depth, box, frame.depth_scale)
        return estimate_surface_distance(depths, self.last_distance)

    def is_occluder(self, distance: float | None) -> bool:
        return self._compute_excess_change(distance) < 0

    def is_outlier(self, distance: float | None) -> bool:
        """Whether `distance` is an implausible change that has not persisted yet."""
        change = self._compute_excess_change(distance)
        seconds = 0.0 if self._outlier_start_time is None else self._time - self._outlier_start_time
        return change != 0 and seconds < (
            NEARER_OUTLIER_SECONDS if change < 0 else FARTHER_OUTLIER_SECONDS
        )

    def accept_distance(self, distance: float | None) -> None:
        if distance is not None:
            self.last_distance, self._last_distance_time = distance, self._time
            self._outlier_start_time = None

    def record_outlier(self) -> None:
        if self._outlier_start_time is None:
            self._outlier_start_time = self._time

    def _compute_excess_change(self, distance: float | None) -> float:
        """The log ratio to `last_distance` if the target cannot have moved that far, or else 0."""
        if distance is None or self.last_distance is None:
            return 0.0
        limit = MAX_INSTANT_CHANGE + MAX_CHANGE_PER_SECOND * (self._time - self._last_distance_time)
        change = math.log(distance / self.last_distance)
        return change if abs(change) > limit else 0.0
