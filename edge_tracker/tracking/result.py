"""A tracker's output for one frame."""

from __future__ import annotations

from dataclasses import dataclass, field
from enum import Enum

from edge_tracker.geometry.box import Box
from edge_tracker.geometry.camera import Bearing, Vector


class State(str, Enum):
    """The box contains the target only in the `tracking` state."""

    TRACKING = "tracking"
    COASTING = "coasting"
    LOST = "lost"

    def __str__(self) -> str:
        return str(self.value)


@dataclass(frozen=True)
class Result:
    """`box` is the best estimate in every state, and `confidence` the network's own score.

    `timestamp` is the one passed with the frame. The rest are measured only while tracking.
    `distance` (meters along the optical axis) needs depth, `bearing` needs intrinsics, and
    `position` and `velocity` need both.
    """

    box: Box
    confidence: float
    state: State
    distance: float | None = None
    bearing: Bearing | None = None
    position: Vector | None = None
    velocity: Vector | None = None
    timestamp: float | None = field(default=None, compare=False)
