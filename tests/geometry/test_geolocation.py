"""Geolocation on exact synthetic geometry. pymap3d and pymavlink provide the reference."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pymap3d import geodetic2ned, ned2geodetic
from pymavlink.quaternion import QuaternionBase

from edge_tracker import Box, CameraPose, InputError, Intrinsics, Result, State, geolocate_target
from edge_tracker.geometry.camera import Bearing, Vector
from edge_tracker.geometry.geolocation import (
    compute_rotation,
    convert_pitch_yaw_to_quaternion,
    convert_quaternion_to_euler,
)

INTRINSICS = Intrinsics(500, 500, 319.5, 179.5)
POSE = CameraPose(47, 8, 500, 0, -0.5, 0)
angles = st.floats(-math.pi, math.pi)
pitches = st.floats(-math.pi / 2, math.pi / 2)


def create_result(bearing=(0, 0), position=None, state=State.TRACKING):
    return Result(Box(0, 0, 1, 1), 1, state, None, bearing and Bearing(*bearing), position)


@given(
    latitude=st.floats(-89, 89),
    longitude=st.floats(-180, 180),
    height=st.floats(5, 3000),
    distance_ratio=st.floats(0, 10),
    heading=angles,
    attitude_offsets=st.tuples(angles, st.floats(-0.4, 0.4), st.floats(-0.4, 0.4)),
    has_depth=st.booleans(),
)
def test_geolocation_recovers_target(
    latitude, longitude, height, distance_ratio, heading, attitude_offsets, has_depth
):
    camera, distance = (latitude, longitude, 200 + height), height * distance_ratio
    target = (
        *ned2geodetic(distance * math.cos(heading), distance * math.sin(heading), 0, *camera)[:2],
        200,
    )
    offset = np.array(geodetic2ned(*target, *camera))
    attitude = np.add(attitude_offsets, (0, -math.atan2(height, distance), heading))
    forward, right, down = offset @ QuaternionBase(attitude).dcm
    bearing = INTRINSICS.compute_bearing(*INTRINSICS.project_point(right, down, forward))
    result = create_result(bearing, Vector(right, down, forward) if has_depth else None)
    position = geolocate_target(result, CameraPose(*camera, *attitude), None if has_depth else 200)
    assert np.linalg.norm(geodetic2ned(*position[:3], *target)) < 0.001 * np.linalg.norm(offset)


@pytest.mark.parametrize(
    ("result", "pitch", "ground_altitude"),
    [
        (create_result(), 0.1, 0),
        (create_result(), -0.01, 0),  # below the horizontal, but above the horizon
        (create_result((0, 0.6)), -0.5, 0),
        (create_result(), -0.5, 600),
        (create_result(), -0.5, None),
        (create_result(None, state=State.COASTING), -0.5, 0),
    ],
)
def test_geolocation_gives_no_position(result, pitch, ground_altitude):
    assert geolocate_target(result, POSE._replace(pitch=pitch), ground_altitude) is None


def test_error_estimate_covers_effect_of_attitude_error():
    for pitch in np.radians([-80, -45, -20]):
        position, tilted = (
            geolocate_target(create_result(), POSE._replace(pitch=pitch + error), 0)
            for error in np.radians([0, 2])
        )
        shift = np.linalg.norm(geodetic2ned(*tilted[:3], *position[:3]))
        assert 0.9 < position.horizontal_error / shift < 1.5


@pytest.mark.parametrize(
    ("result", "pose", "cause"),
    [
        (create_result(None), POSE, "intrinsics"),
        (create_result(), POSE._replace(pitch=-45), "radians"),
        (create_result(), POSE._replace(latitude=470000000), "degrees"),
        (create_result(), POSE._replace(altitude=math.nan), "finite"),
    ],
)
def test_geolocation_rejects_invalid_input(result, pose, cause):
    with pytest.raises(InputError, match=cause):
        geolocate_target(result, pose, 0)


@given(angles, pitches | st.sampled_from([-math.pi / 2, math.pi / 2]), angles)
def test_quaternion_conversions_preserve_rotation(roll, pitch, yaw):
    euler = convert_quaternion_to_euler(*QuaternionBase([roll, pitch, yaw]).q)
    np.testing.assert_allclose(
        compute_rotation(*euler), compute_rotation(roll, pitch, yaw), atol=0.005
    )
    np.testing.assert_allclose(
        convert_pitch_yaw_to_quaternion(pitch, yaw), QuaternionBase([0, pitch, yaw]).q, atol=1e-9
    )
