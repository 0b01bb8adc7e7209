"""Detects repeated frames, as in a capture that runs faster than its video feed."""

from __future__ import annotations

from edge_tracker.geometry.box import Box
from edge_tracker.inference.validation import ValidatedFrame

# An image that stays the same for longer is a static scene, and is processed again.
MAX_REPEAT_SECONDS = 0.25
# Whole rows are compared, since they are contiguous in memory.
MAX_BOX_ROW_COUNT = 48
FRAME_SAMPLES_PER_SIDE = 4


def _get_box_grid(box: Box) -> tuple[slice, slice]:
    x, y, w, h = box
    rows = slice(max(int(y), 0), int(y + h) + 1, int(h / MAX_BOX_ROW_COUNT) + 1)
    return rows, slice(max(int(x), 0), int(x + w) + 1)


def _get_frame_grid(width: int, height: int) -> tuple[slice, slice]:
    rows, columns = (slice(0, side, side // FRAME_SAMPLES_PER_SIDE + 1) for side in (height, width))
    return rows, columns


class DuplicateFrameDetector:
    """Compares the target's box, and sparse pixels of the whole frame, with the last frame's.

    Frames with depth are never duplicates, since their depth may differ.
    """

    def __init__(self, frame: ValidatedFrame, box: Box) -> None:
        self._frame_grid = _get_frame_grid(*frame.size)
        self._repeat_seconds = 0.0
        self.store_frame(frame, box)

    def store_frame(self, frame: ValidatedFrame, box: Box) -> None:
        grids = _get_box_grid(box), self._frame_grid
        self._samples = [(grid, frame.color[grid].copy().tobytes()) for grid in grids]
        self._is_comparable = frame.depth is None

    def forget_frame(self) -> None:
        """The next frame is processed, even if it repeats the stored one."""
        self._is_comparable = False

    def count_repeat(self, frame: ValidatedFrame, elapsed_seconds: float) -> bool:
        """Return whether `frame` repeats the stored one, within MAX_REPEAT_SECONDS of its first."""
        is_repeat = (
            frame.depth is None
            and self._is_comparable
            and all(frame.color[grid].copy().tobytes() == pixels for grid, pixels in self._samples)
        )
        self._repeat_seconds = self._repeat_seconds + elapsed_seconds if is_repeat else 0.0
        return is_repeat and self._repeat_seconds <= MAX_REPEAT_SECONDS
