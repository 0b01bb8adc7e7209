"""Frame history, zoom, changes of resolution and gimbal rotation."""

import math

import cv2
import numpy as np
import pytest

from edge_tracker import Box, CameraPose, Intrinsics
from edge_tracker.links.frame_history import BufferedFrame, FrameHistory, copy_frame
from edge_tracker.links.frozen_video import is_same_frame
from edge_tracker.links.lens import Lens
from edge_tracker.links.mavlink import TrackingCamera
from edge_tracker.links.target_session import TargetSession
from edge_tracker.links.telemetry import TimeSeries
from edge_tracker.sources import Frame

INTRINSICS = Intrinsics(500, 500, 319.5, 179.5)


@pytest.fixture
def camera(tracker, peer, scene):
    tracker.intrinsics = INTRINSICS
    with TrackingCamera(tracker, peer.url, stall_seconds=30) as tracking_camera:
        tracking_camera.process(Frame(scene.color, 0))
        tracking_camera.start_tracking(scene.box)
        yield tracking_camera


def test_history_keeps_its_duration_within_byte_limit():
    history = FrameHistory(2, max_bytes=1000)
    for number in range(300):
        history.add_frame(
            BufferedFrame(
                number, Frame(np.zeros((10, 10), np.uint8), number / 30), number / 30, None
            )
        )
        assert len(history.frames) <= 10
    times = [item.capture_time for item in history.frames]
    assert times[-1] == 299 / 30 and times[-1] - times[0] >= 2 and np.diff(times).max() < 0.45


def test_frame_is_frozen_only_if_color_and_depth_repeat():
    frame = Frame(np.zeros((64, 64), np.uint8), 0, np.full((64, 64), np.nan))
    for name in ("color", "depth"):
        other = copy_frame(frame)
        assert is_same_frame(frame, other)
        getattr(other, name)[5, 7] = 1
        assert not is_same_frame(frame, other)


def test_history_is_unaffected_by_reused_buffer(camera, scene):
    buffer = scene.color.copy()
    camera.process(Frame(buffer, 0.1))
    buffer[:] = 0
    camera.start_tracking(scene.box, 0.1)
    assert camera.process(Frame(scene.color, 0.2)).confidence > 0.6


def test_track_continues_at_scaled_resolution(camera, scene):
    expected = INTRINSICS.compute_bearing(*Box(*scene.box).centre)
    for index in (1, 2):
        result = camera.process(Frame(cv2.resize(scene.color, (1280, 720)), index / 30))
        assert result.bearing == pytest.approx(expected, abs=0.01)


def test_other_aspect_ratio_ends_track_and_keeps_center(camera, peer, scene):
    assert camera.process(Frame(cv2.resize(scene.color, (320, 240)), 0.1)) is None
    assert "select the target again" in peer.wait_for_message("STATUSTEXT").text
    assert camera.start_tracking((150, 110, 20, 20)).bearing == pytest.approx((0, 0))


def test_field_of_view_changes_in_flight(camera, scene):
    camera.set_field_of_view(8)
    result = camera.process(Frame(scene.color, 0.1))
    expected = Intrinsics.from_field_of_view(640, 360, 8).compute_bearing(*result.box.centre)
    assert result.bearing == pytest.approx(expected)


@pytest.mark.parametrize(("has_pose", "expected"), [(True, "tracking"), (False, "coasting")])
def test_gimbal_attitude_moves_search_region(tracker, scene, has_pose, expected):
    tracker.intrinsics = INTRINSICS
    session = TargetSession(tracker, Lens(tracker, None), FrameHistory(1))
    x = Box(*scene.box).centre[0] - 320
    yaw = math.atan(x / 500) - math.atan((x - 200) / 500)
    poses = [CameraPose(0, 0, 0, 0, 0, angle) if has_pose else None for angle in (0, yaw)]
    session.process_frame(BufferedFrame(0, Frame(scene.color, 0), 0, poses[0]))
    session.start_track(0, scene.box)
    frame = Frame(np.roll(scene.color, -200, axis=1), 0.03)
    assert session.process_frame(BufferedFrame(1, frame, 0.03, poses[1])).state == expected


def test_telemetry_is_interpolated_across_wraparound_and_expires():
    series = TimeSeries((360, 0))
    for index, values in enumerate([(170, 0), (178, 1), (-174, 2), (math.nan, 3)]):
        series.add_sample(index * 100, 50 + index / 10, values)
    assert series.interpolate_values(50.05) == pytest.approx((174, 0.5))
    assert series.interpolate_values(50.15) == pytest.approx((182, 1.5))
    assert series.interpolate_values(50.3) == pytest.approx((194, 3))
    assert series.interpolate_values(53) is None
