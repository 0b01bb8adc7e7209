"""Converts a direction from the camera to a position on the WGS84 ellipsoid."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from edge_tracker.geometry.camera import Bearing

EARTH_RADIUS_METERS = 6_371_000


class CameraPose(NamedTuple):
    """WGS84 degrees, meters above mean sea level, and radians against north-east-down.

    With all angles zero the camera is level and faces north. A positive pitch is upward.
    """

    latitude: float
    longitude: float
    altitude: float
    roll: float
    pitch: float
    yaw: float


class GeoPosition(NamedTuple):
    """WGS84 degrees, meters above mean sea level, and an estimated deviation in meters."""

    latitude: float
    longitude: float
    altitude: float
    horizontal_error: float


def compute_rotation(roll: float, pitch: float, yaw: float) -> np.ndarray:
    """The matrix from the optical frame (right, down, forward) to north-east-down."""
    (sr, sp, sy), (cr, cp, cy) = np.sin((roll, pitch, yaw)), np.cos((roll, pitch, yaw))
    forward = np.array([cp * cy, cp * sy, -sp])
    level_right, level_down = np.array([-sy, cy, 0]), np.array([sp * cy, sp * sy, cp])
    right, down = cr * level_right + sr * level_down, cr * level_down - sr * level_right
    return np.column_stack([right, down, forward])


def convert_quaternion_to_euler(
    w: float, x: float, y: float, z: float
) -> tuple[float, float, float]:
    """Return roll, pitch and yaw. At a pitch of ±90°, where they are coupled, roll is 0."""
    sine_pitch = 2 * (w * y - z * x) / (w * w + x * x + y * y + z * z)
    if abs(sine_pitch) > 1 - 1e-6:
        return 0.0, math.copysign(math.pi / 2, sine_pitch), 2 * math.atan2(z, w)
    roll = math.atan2(2 * (w * x + y * z), w * w - x * x - y * y + z * z)
    yaw = math.atan2(2 * (w * z + x * y), w * w + x * x - y * y - z * z)
    return roll, math.asin(sine_pitch), yaw


def convert_pitch_yaw_to_quaternion(pitch: float, yaw: float) -> list[float]:
    """Return w, x, y and z, for a roll of 0."""
    sp, cp, sy, cy = (f(angle / 2) for angle in (pitch, yaw) for f in (math.sin, math.cos))
    return [cp * cy, -sp * sy, sp * cy, cp * sy]


def compute_direction(bearing: Bearing, pose: CameraPose) -> np.ndarray:
    """The unit vector of `bearing` in north-east-down."""
    azimuth, elevation = bearing
    ray = np.array([math.sin(azimuth), -math.tan(elevation), math.cos(azimuth)])
    return compute_rotation(*pose[3:]) @ ray * math.cos(elevation)


def intersect_ground(down: float, height: float) -> float | None:
    """The range along a unit ray to a sphere `height` meters below, or None if the ray misses."""
    center_distance = EARTH_RADIUS_METERS + height
    squared_horizon_range = center_distance**2 - EARTH_RADIUS_METERS**2
    discriminant = (center_distance * down) ** 2 - squared_horizon_range
    if height <= 0 or down <= 0 or discriminant <= 0:
        return None
    return squared_horizon_range / (center_distance * down + math.sqrt(discriminant))
