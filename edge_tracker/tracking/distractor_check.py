"""Keeps searching after a track resumes, since a distractor often appears before the target."""

from __future__ import annotations

import math
from collections.abc import Iterator

from edge_tracker.config import TrackerConfig
from edge_tracker.geometry.box import Box
from edge_tracker.inference.localizer import Detection
from edge_tracker.inference.validation import ValidatedFrame
from edge_tracker.tracking.search_tiles import generate_search_tiles
from edge_tracker.tracking.target_model import TargetModel

CHECK_FRAME_COUNT = 15
# An occluded target often reappears at its last position, which gets one search in this many.
LAST_POSITION_INTERVAL = 4
SAME_OBJECT_IOU = 0.3
MAX_LOG_SIZE_RATIO = 0.5


def is_alternative(
    detection: Detection, tracked_box: Box, expected_box: Box, min_confidence: float
) -> bool:
    """Whether `detection` is a confident one of the expected size, on another object."""
    return (
        detection.confidence >= min_confidence
        and abs(math.log(detection.box.reference_size / expected_box.reference_size))
        <= MAX_LOG_SIZE_RATIO
        and detection.box.compute_iou(tracked_box) <= SAME_OBJECT_IOU
    )


class DistractorCheck:
    """Runs one extra search per frame, for CHECK_FRAME_COUNT reference frames after `start`."""

    def __init__(self, model: TargetModel, config: TrackerConfig) -> None:
        self._model, self._config = model, config
        self.is_active = False

    def start(self, last_box: Box, frame_size: tuple[int, int]) -> None:
        self.is_active = True
        self._last_box, self._search_count, self._frame_count = last_box, 0, 0.0
        self._tiles: Iterator[Box] = generate_search_tiles(
            last_box, frame_size, self._model.search_factor
        )
        self._tentative_box: Box | None = None

    def stop(self) -> None:
        self.is_active = False

    def apply_camera_shift(self, dx: float, dy: float) -> None:
        if self.is_active:
            self._last_box = self._last_box.translate(dx, dy)
            self._tentative_box = self._tentative_box and self._tentative_box.translate(dx, dy)

    def find_alternative(
        self, frame: ValidatedFrame, tracked_box: Box, elapsed_frames: float
    ) -> Detection | None:
        """Return another object's detection once it has appeared on two consecutive frames."""
        is_confirming = self._tentative_box is not None
        is_revisit = self._search_count % LAST_POSITION_INTERVAL == 0
        box = self._tentative_box or (self._last_box if is_revisit else next(self._tiles))
        detection = self._model.search_region(frame, box, use_window=is_confirming)
        is_found = is_alternative(
            detection, tracked_box, self._last_box, self._config.resume_confidence
        )
        self._record_search(
            detection.box if is_found and not is_confirming else None, elapsed_frames
        )
        return detection if is_found and is_confirming else None

    def skip_search(self, elapsed_frames: float) -> None:
        """The check also times out where the frame has no search for it."""
        if self.is_active:
            self._record_search(None, elapsed_frames)

    def _record_search(self, tentative_box: Box | None, elapsed_frames: float) -> None:
        self._frame_count += elapsed_frames
        self._search_count += 1
        self._tentative_box = tentative_box
        self.is_active = self._frame_count < CHECK_FRAME_COUNT or tentative_box is not None
