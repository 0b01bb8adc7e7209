"""The target's geographic position and velocity, as MAVLink messages."""

from __future__ import annotations

import math
from typing import Any

from pymap3d import geodetic2ned

from edge_tracker.geometry.camera import Vector, VelocityEstimator
from edge_tracker.geometry.geolocation import GeoPosition
from edge_tracker.links.connection import dialect
from edge_tracker.links.lens import Lens
from edge_tracker.links.target_session import TargetEstimate
from edge_tracker.tracking.geolocation import ATTITUDE_ERROR, geolocate_target

MAX_FOLLOW_ERROR_METERS = 15.0
VELOCITY_WINDOW_SECONDS, MIN_VELOCITY_SECONDS = 1.5, 0.5
# With an assumed field of view, a bearing may be wrong by this fraction of itself.
ASSUMED_LENS_ERROR_RATIO = 0.5
_UNKNOWN_COORDINATE = 2**31 - 1
_UNKNOWN_VELOCITY = Vector(math.nan, math.nan, math.nan)
_HAS_POSITION, _HAS_VELOCITY = 1, 2


class GeoReporter:
    """`position` is None unless the target is tracked and can be located."""

    def __init__(self, lens: Lens) -> None:
        self._lens = lens
        self._estimator = VelocityEstimator(VELOCITY_WINDOW_SECONDS)
        self._origin, self._origin_time = (0.0, 0.0, 0.0), 0.0
        self._distance = math.nan
        self.clear_target()

    def clear_target(self) -> None:
        self._last_target: TargetEstimate | None = None
        self._velocity: Vector | None = None
        self.position: GeoPosition | None = None
        self.has_located_target = False

    def update_target(self, target: TargetEstimate | None, ground_altitude: float | None) -> None:
        if target is self._last_target:
            return
        pose, was_located = target.frame.pose if target else None, self.position is not None
        self._last_target, self.position, self._velocity = target, None, None
        if not (target and pose and math.isfinite(pose.latitude)):
            return
        lens_error = ASSUMED_LENS_ERROR_RATIO * math.hypot(*target.bearing) * self._lens.is_assumed
        position = geolocate_target(
            target.result, pose, ground_altitude, attitude_error=ATTITUDE_ERROR + lens_error
        )
        if position is None:
            return
        time, self.has_located_target = target.frame.capture_time, True
        if not was_located:
            self._estimator.clear()
            self._origin, self._origin_time = position[:3], time
        velocity = self._estimator.add_position(
            time, Vector(*geodetic2ned(*position[:3], *self._origin))
        )
        self._velocity = velocity if time - self._origin_time >= MIN_VELOCITY_SECONDS else None
        self.position, self._distance = (
            position,
            math.hypot(*geodetic2ned(*position[:3], *pose[:3])),
        )

    def create_geo_status(self, has_target: bool) -> Any:
        flags = (
            dialect.CAMERA_TRACKING_STATUS_FLAGS_ERROR
            if has_target
            else dialect.CAMERA_TRACKING_STATUS_FLAGS_IDLE
        )
        values = [_UNKNOWN_COORDINATE, _UNKNOWN_COORDINATE, *[math.nan] * 10]
        if position := self.position:
            flags = dialect.CAMERA_TRACKING_STATUS_FLAGS_ACTIVE
            values[:4] = *_encode_position(position), position.horizontal_error
            values[5:8], values[9] = self._velocity or _UNKNOWN_VELOCITY, self._distance
        return dialect.MAVLink_camera_tracking_geo_status_message(flags, *values)

    def create_follow_target(self) -> Any:
        """None unless the position's error is within MAX_FOLLOW_ERROR_METERS."""
        position, target = self.position, self._last_target
        if not (position and target and position.horizontal_error <= MAX_FOLLOW_ERROR_METERS):
            return None
        return dialect.MAVLink_follow_target_message(
            max(int(target.frame.capture_time * 1000), 0),
            _HAS_POSITION | (_HAS_VELOCITY if self._velocity else 0),
            *_encode_position(position),
            list(self._velocity or _UNKNOWN_VELOCITY),
            [0.0] * 3,
            [1.0, 0.0, 0.0, 0.0],
            [0.0] * 3,
            [position.horizontal_error] * 3,
            0,
        )


def _encode_position(position: GeoPosition) -> tuple[int, int, float]:
    return round(position.latitude * 1e7), round(position.longitude * 1e7), position.altitude
