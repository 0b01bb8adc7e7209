"""Schedules template updates."""

from __future__ import annotations

from edge_tracker.config import TrackerConfig
from edge_tracker.inference.localizer import Detection

# Below this color agreement, a distractor check runs before the template is updated.
MIN_COLOR_AGREEMENT = 0.35


class TemplateSchedule:
    """Counts the reference frames with a detection since the last template update."""

    def __init__(self, config: TrackerConfig) -> None:
        self._config = config
        self.restart()

    def restart(self) -> None:
        self._frame_count = 0.0
        self._had_distractor_check = False

    def count_frames(self, elapsed_frames: float) -> None:
        self._frame_count += elapsed_frames

    def mark_distractor_check(self) -> None:
        self._had_distractor_check = True

    def is_due(self, detection: Detection, elapsed_frames: float) -> bool:
        """For the current frame, before `count_frames` has counted it."""
        has_elapsed = self._frame_count + elapsed_frames >= self._config.refresh_frames
        return has_elapsed and detection.confidence >= self._config.resume_confidence

    def has_color_anomaly(self, detection: Detection) -> bool:
        """At most once between updates, so that a real change in color is learned afterwards."""
        return detection.color_agreement < MIN_COLOR_AGREEMENT and not self._had_distractor_check
