"""The target's current estimate, and the TRACKING, COASTING and LOST transitions."""

from __future__ import annotations

from dataclasses import dataclass

from edge_tracker.geometry.box import Box
from edge_tracker.tracking.result import State

# Below this side in pixels a crop is mostly interpolation, and the box could shrink to nothing.
MIN_BOX_SIDE = 4.0
# A box closer to the frame's border than this fraction of its size may be truncated.
BORDER_MARGIN_RATIO = 0.08


@dataclass
class TargetState:
    """`state` tells whether the box follows detections, and `get_reported_state` adds verification.

    `missed_seconds` and `missed_frame_count` count from the last accepted detection, and
    `unverified_seconds` from the last frame that reported TRACKING.
    """

    box: Box
    frame_size: tuple[int, int]
    distance: float | None = None
    confidence: float = 1.0
    state: State = State.TRACKING
    missed_seconds: float = 0.0
    missed_frame_count: int = 0
    is_verified: bool = True
    unverified_seconds: float = 0.0

    @property
    def is_confirmed(self) -> bool:
        """Whether the reported state is TRACKING."""
        return self.state is State.TRACKING and self.is_verified

    def mark_detected(self, box: Box, distance: float | None) -> None:
        self.box, self.distance, self.state = box, distance, State.TRACKING
        self.missed_seconds, self.missed_frame_count = 0.0, 0

    def get_reported_state(self, lost_timeout_seconds: float) -> State:
        if self.is_confirmed:
            return State.TRACKING
        is_lost = self.state is State.LOST or self.unverified_seconds > lost_timeout_seconds
        return State.LOST if is_lost else State.COASTING

    def advance_verification_timeout(self, elapsed_seconds: float) -> None:
        self.unverified_seconds = (
            0.0 if self.is_confirmed else self.unverified_seconds + elapsed_seconds
        )

    def mark_missed(self, elapsed_seconds: float, lost_timeout_seconds: float) -> None:
        self.missed_frame_count += 1
        self.advance_timeout(elapsed_seconds, lost_timeout_seconds)

    def advance_timeout(self, elapsed_seconds: float, lost_timeout_seconds: float) -> None:
        self.missed_seconds += elapsed_seconds
        is_lost = self.missed_seconds > lost_timeout_seconds
        self.state, self.distance = State.LOST if is_lost else State.COASTING, None

    def clamp_box(self, box: Box) -> Box:
        """Move the center into the frame, and limit each side to the frame's."""
        (width, height), (x, y) = self.frame_size, box.centre
        return Box.from_center(
            min(max(x, 0.0), width),
            min(max(y, 0.0), height),
            max(min(box.w, width), MIN_BOX_SIDE),
            max(min(box.h, height), MIN_BOX_SIDE),
        )

    def is_near_border(self, box: Box) -> bool:
        width, height = self.frame_size
        margin = min(box.x, box.y, width - box.x - box.w, height - box.y - box.h)
        return margin < BORDER_MARGIN_RATIO * box.reference_size
