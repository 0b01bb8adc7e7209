"""Converts the gimbal's rotation to a tracker's `camera_shift`."""

from __future__ import annotations

import math

import numpy as np

from edge_tracker.geometry.camera import Intrinsics
from edge_tracker.geometry.geolocation import compute_rotation
from edge_tracker.links.frame_history import BufferedFrame
from edge_tracker.tracking.result import Result, State

VELOCITY_TIME_CONSTANT_SECONDS = 0.15
# In target sizes. A smaller shift is within the search region, and may be telemetry jitter.
MIN_SHIFT_RATIO = 0.5
MIN_FORWARD_COMPONENT = 0.1


class CameraMotion:
    """The shift is the camera's rotation less the target's own angular motion.

    A gimbal that follows its target rotates the scene but not the target, so the rotation alone
    would move the search away from it.
    """

    def __init__(self) -> None:
        self._last: tuple[Result, float, np.ndarray] | None = None
        self._velocity = np.zeros(3)

    def predict_shift(
        self, item: BufferedFrame, intrinsics: Intrinsics
    ) -> tuple[float, float] | None:
        if not (self._last and item.pose):
            return None
        result, capture_time, direction = self._last
        direction = direction + self._velocity * (item.capture_time - capture_time)
        ray = direction @ compute_rotation(*item.pose[3:])
        if ray[2] < MIN_FORWARD_COMPONENT:
            return None
        dx, dy = np.subtract(intrinsics.project_point(*ray), result.box.centre).tolist()
        is_small = math.hypot(dx, dy) < MIN_SHIFT_RATIO * result.box.reference_size
        return None if is_small and result.state is State.TRACKING else (dx, dy)

    def add_result(self, item: BufferedFrame, intrinsics: Intrinsics, result: Result) -> None:
        last, self._last = self._last, None
        if item.pose is None:
            return
        direction = compute_rotation(*item.pose[3:]) @ intrinsics.deproject_pixel(
            *result.box.centre
        )
        direction /= np.linalg.norm(direction)
        self._last = result, item.capture_time, direction
        if last and last[0].state is result.state is State.TRACKING:
            change = direction - last[2] + self._velocity * VELOCITY_TIME_CONSTANT_SECONDS
            self._velocity = change / (item.capture_time - last[1] + VELOCITY_TIME_CONSTANT_SECONDS)
        else:
            self._velocity = np.zeros(3)
