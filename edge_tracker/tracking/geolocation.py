"""Estimates a tracked target's geographic position."""

from __future__ import annotations

import math

from edge_tracker.errors import InputError
from edge_tracker.geometry.geolocation import (
    CameraPose,
    GeoPosition,
    compute_direction,
    intersect_ground,
)
from edge_tracker.inference.validation import validate_numbers
from edge_tracker.tracking.result import Result, State

# Assumed standard deviations, typical of a GNSS receiver without RTK and a magnetic heading.
POSITION_ERROR_METERS = 2.5
ATTITUDE_ERROR = math.radians(2)
HEIGHT_ERROR_METERS = 3.0
DEPTH_ERROR_RATIO = 0.05


def geolocate_target(
    result: Result,
    camera_pose: CameraPose,
    ground_altitude: float | None = None,
    *,
    attitude_error: float = ATTITUDE_ERROR,
) -> GeoPosition | None:
    """Locate the target by its depth, or else on level ground at `ground_altitude`.

    Args:
        result: from a tracker with intrinsics.
        camera_pose: at the frame's capture time.
        ground_altitude: meters above mean sea level.
        attitude_error: the deviation of the pose's angles in radians, for the error estimate.

    Returns:
        None if the state is not `tracking`, or if there is no depth and the ray meets no ground.

    Raises:
        InputError: an argument is invalid, or the tracker has no intrinsics.
    """
    from pymap3d import ned2geodetic  # Imported lazily, to keep the package's import fast.

    pose = CameraPose(*validate_numbers(camera_pose, 6, "camera_pose"))
    if abs(pose.latitude) > 90 or max(map(abs, pose[3:])) > 4 * math.pi:
        raise InputError(f"{pose} is out of range. Pass a position in degrees, angles in radians.")
    if result.state is not State.TRACKING:
        return None
    if result.bearing is None:
        raise InputError("The result has no bearing. Create the Tracker with intrinsics.")
    direction = compute_direction(result.bearing, pose)
    if result.position:
        slant_range: float | None = math.hypot(*result.position)
    elif ground_altitude is None:
        return None
    else:
        (ground_altitude,) = validate_numbers([ground_altitude], 1, "ground_altitude")
        slant_range = intersect_ground(direction[2], pose.altitude - ground_altitude)
    if slant_range is None:
        return None
    horizontal, angular_error = math.hypot(*direction[:2]), slant_range * attitude_error
    if result.position:
        range_error = DEPTH_ERROR_RATIO * slant_range * horizontal
    else:
        range_error = math.hypot(angular_error, HEIGHT_ERROR_METERS * horizontal) / direction[2]
    error = math.hypot(POSITION_ERROR_METERS, angular_error, range_error)
    latitude, longitude, altitude = map(float, ned2geodetic(*direction * slant_range, *pose[:3]))
    return GeoPosition(latitude, longitude, altitude, error)
