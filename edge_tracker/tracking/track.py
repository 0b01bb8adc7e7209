"""One target's state machine, with its clock, its tone mapping and its results."""

from __future__ import annotations

from typing import Callable, Generic, TypeVar, cast

import numpy as np

from edge_tracker.config import REFERENCE_FPS
from edge_tracker.errors import InputError
from edge_tracker.geometry.box import Box
from edge_tracker.geometry.camera import Intrinsics, VelocityEstimator
from edge_tracker.geometry.tone_mapping import ToneMapper
from edge_tracker.inference.validation import ValidatedFrame
from edge_tracker.tracking.long_term import LongTermTracker
from edge_tracker.tracking.result import Result, State
from edge_tracker.tracking.short_term import ShortTermTracker

StateMachine = TypeVar("StateMachine", bound="LongTermTracker | ShortTermTracker")


def map_to_bytes(
    frame: ValidatedFrame, mapper: ToneMapper, elapsed_seconds: float, box: Box | None
) -> ValidatedFrame:
    if frame.color.dtype == np.uint8:
        return frame
    return frame._replace(
        color=cast(np.ndarray, mapper.map_image(frame.color, elapsed_seconds, box))
    )


class Track(Generic[StateMachine]):
    def __init__(
        self,
        create_state_machine: Callable[[ValidatedFrame, Box], StateMachine],
        frame: ValidatedFrame,
        box: Box,
        timestamp: float | None,
    ) -> None:
        self._tone_mapper, self._velocity = ToneMapper(), VelocityEstimator()
        self._timestamp, self._total_seconds = timestamp, 0.0
        self.frame_size = frame.size
        self.state_machine = create_state_machine(
            map_to_bytes(frame, self._tone_mapper, 0.0, box), box
        )

    def check_frame(self, frame: ValidatedFrame, timestamp: float | None) -> None:
        """Raise InputError unless `frame` can follow the previous one."""
        size, expected = frame.size, self.frame_size
        if size != expected:
            raise InputError(
                f"The frame size changed from {expected[0]}×{expected[1]} to {size[0]}×{size[1]}. "
                "Keep one size, or start again with a box in the new frame."
            )
        if timestamp is not None and self._timestamp is not None and timestamp < self._timestamp:
            raise InputError(
                f"The timestamp went back, from {self._timestamp} to {timestamp}. "
                "Use a monotonic clock, in seconds."
            )

    def advance_to_frame(
        self, frame: ValidatedFrame, timestamp: float | None, camera_shift: list[float] | None
    ) -> tuple[ValidatedFrame, float]:
        """Return the 8-bit frame for the state machine, and the seconds since the previous one."""
        elapsed_seconds = 1 / REFERENCE_FPS
        if timestamp is not None and self._timestamp is not None:
            elapsed_seconds = timestamp - self._timestamp
        self._timestamp = timestamp
        self._total_seconds += elapsed_seconds
        if camera_shift is not None:
            self.state_machine.apply_camera_shift(*camera_shift)
        box = self.state_machine.target.box
        return map_to_bytes(frame, self._tone_mapper, elapsed_seconds, box), elapsed_seconds

    def correct_box(self, box: Box) -> None:
        self.state_machine.correct_box(box)
        self._velocity.clear()

    def create_result(self, intrinsics: Intrinsics | None, coast_seconds: float) -> Result:
        """Call it once per frame, since it also updates the velocity."""
        target = self.state_machine.target
        box = target.box.clip_to_frame(*target.frame_size)
        state = target.get_reported_state(coast_seconds)
        distance = target.distance if state is State.TRACKING else None
        bearing = position = velocity = None
        if state is not State.TRACKING:
            self._velocity.clear()
        elif intrinsics is not None:
            bearing = intrinsics.compute_bearing(*box.centre)
            if distance is not None:
                position = intrinsics.deproject_pixel(*box.centre, distance)
                velocity = self._velocity.add_position(self._total_seconds, position)
        return Result(
            box, target.confidence, state, distance, bearing, position, velocity, self._timestamp
        )
