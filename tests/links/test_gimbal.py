"""Gimbal control and geolocation, against fake PX4 and ArduPilot autopilots."""

import math
import signal
import subprocess
import sys
import time
from contextlib import ExitStack, closing

import numpy as np
import pytest
from fake_autopilot import (
    CAMERA,
    HEADING,
    HEIGHT,
    HOME_ALTITUDE,
    LATITUDE,
    LONGITUDE,
    ArduPilot,
    Px4,
)
from helpers import ROOT, add_noise, wait_until, write_video
from pymap3d import geodetic2ned
from pymavlink.dialects.v20 import common as mav

from edge_tracker import Box, Intrinsics
from edge_tracker.links.mavlink import Gimbal
from edge_tracker.sources import Frame

SETPOINT = "GIMBAL_MANAGER_SET_ATTITUDE"
FOCAL_LENGTH = Intrinsics.from_field_of_view(640, 360, 70).fx
SLOW_GIMBAL = Gimbal(max_degrees_per_second=5)
both_autopilots = pytest.mark.parametrize("autopilot_class", [Px4, ArduPilot])


@pytest.fixture
def start_autopilot():
    with ExitStack() as stack:
        yield lambda autopilot_class, **options: stack.enter_context(
            closing(autopilot_class(**options))
        )


@pytest.fixture
def start_steering(start_autopilot, feed_camera, scene):
    """The image does not follow the gimbal, so the gimbal keeps turning."""

    def start(autopilot_class, gimbal=SLOW_GIMBAL, **options):
        autopilot = start_autopilot(autopilot_class, **options)
        camera = feed_camera(autopilot.url, gimbal=gimbal)
        wait_for_heartbeats(autopilot, 1)
        time.sleep(0.2)
        camera.start_tracking(scene.box)
        wait_until_turning(autopilot)
        return autopilot, camera

    return start


def wait_for_heartbeats(autopilot, count):
    wait_until(lambda: len(autopilot.list_messages("HEARTBEAT")) >= count)


def wait_until_turning(autopilot):
    """Up and to the right, where the target is."""
    start = autopilot.angles
    wait_until(lambda: (autopilot.angles - start > math.radians(0.3)).all())


def assert_gimbal_is_still(autopilot, after_seconds=0.5):
    time.sleep(after_seconds)
    angles = autopilot.angles
    time.sleep(0.3)
    assert autopilot.angles == pytest.approx(angles, abs=1e-6)


def list_texts(autopilot):
    return [message.text for message in autopilot.list_messages("STATUSTEXT")]


@both_autopilots
@pytest.mark.parametrize("sends_attitude", [True, False], ids=["angles", "rates"])
def test_gimbal_centers_target(
    start_autopilot, feed_camera, scene, autopilot_class, sends_attitude
):
    autopilot = start_autopilot(autopilot_class, sends_attitude=sends_attitude)
    scale = FOCAL_LENGTH * np.array([1, -math.cos(autopilot.angles[0])])

    def get_shift():
        return np.rint((autopilot.angles - autopilot.initial_angles) * scale).astype(int)

    scene.render = lambda color, index: add_noise(np.roll(color, get_shift(), axis=(0, 1)), index)
    camera = feed_camera(autopilot.url, gimbal=Gimbal(latency_seconds=0.05))
    time.sleep(0.3)
    camera.start_tracking(scene.box)
    wait_until(lambda: math.dist(Box(*scene.box).centre + get_shift()[::-1], (320, 180)) < 5)
    assert np.isnan(autopilot.list_messages(SETPOINT)[-1].q).all() != sends_attitude
    assert autopilot.controller == CAMERA


@both_autopilots
@pytest.mark.parametrize("event", ["loss", "stall", "freeze", "stop", "exit"])
def test_gimbal_stops_and_camera_falls_silent(start_steering, scene, autopilot_class, event):
    autopilot, camera = start_steering(autopilot_class, sends_attitude=autopilot_class is Px4)
    if event == "freeze":
        scene.render = lambda color, index: color
    elif event in ("loss", "stall"):
        scene.color = np.zeros_like(scene.color) if event == "loss" else None
    else:
        (camera.stop_tracking if event == "stop" else scene.close_camera)()
    assert_gimbal_is_still(autopilot)
    autopilot.messages.clear()
    time.sleep(0.2)
    assert not autopilot.list_messages(SETPOINT)
    assert autopilot.controller == ((0, 0) if event in ("stop", "exit") else CAMERA)


def test_gimbal_stops_if_noisy_image_does_not_move(start_steering):
    autopilot, _ = start_steering(ArduPilot, Gimbal(max_degrees_per_second=90))
    wait_until(lambda: "Gimbal stopped: the image does not move" in list_texts(autopilot))
    assert_gimbal_is_still(autopilot)


def test_steering_continues_across_change_of_resolution(start_steering, scene):
    autopilot, _ = start_steering(Px4)
    scene.color = scene.color.repeat(2, 0).repeat(2, 1)
    time.sleep(0.6)
    wait_until_turning(autopilot)


def test_second_idle_gimbal_does_not_end_steering(start_steering):
    autopilot, _ = start_steering(ArduPilot)
    time.sleep(0.8)
    wait_until_turning(autopilot)


@both_autopilots
def test_camera_yields_to_another_controller(start_steering, autopilot_class):
    autopilot, _ = start_steering(autopilot_class)
    autopilot.controller = 255, 190
    wait_until(lambda: "Gimbal control taken by 255/190" in list_texts(autopilot))
    assert_gimbal_is_still(autopilot, 0.2)


@pytest.mark.parametrize(
    ("channel", "expected_mode"),
    [
        (ArduPilot.PITCH_CHANNEL, mav.MAV_MOUNT_MODE_RC_TARGETING),
        (ArduPilot.RETRACT_CHANNEL, mav.MAV_MOUNT_MODE_RETRACT),
    ],
)
def test_pilot_takes_gimbal_back_on_ardupilot(start_steering, scene, channel, expected_mode):
    autopilot, camera = start_steering(ArduPilot, sends_attitude=False)
    autopilot.channels[0] = 1900  # flying does not end the track
    wait_until_turning(autopilot)
    autopilot.channels[channel - 1] = 1900
    assert_gimbal_is_still(autopilot)
    assert (autopilot.mount_mode, autopilot.controller) == (expected_mode, (0, 0))
    autopilot.channels[channel - 1] = 1500
    time.sleep(0.2)
    camera.start_tracking(scene.box)
    wait_until_turning(autopilot)


def test_override_channel_ends_control_on_px4(start_steering):
    autopilot, _ = start_steering(Px4, Gimbal(max_degrees_per_second=5, override_channel=12))
    autopilot.channels[11] = 2000
    assert_gimbal_is_still(autopilot)
    assert autopilot.controller == (0, 0)


@pytest.mark.parametrize(
    ("result", "text"),
    [(mav.MAV_RESULT_DENIED, "MAV_RESULT 2"), (mav.MAV_RESULT_UNSUPPORTED, "ArduPilot 4.5")],
)
def test_refused_claim_is_reported(start_autopilot, feed_camera, scene, caplog, result, text):
    autopilot = start_autopilot(ArduPilot)
    autopilot.claim_result = result
    feed_camera(autopilot.url, gimbal=Gimbal()).start_tracking(scene.box)
    assert text in wait_until(lambda: list_texts(autopilot))[0]
    assert text in caplog.text and not autopilot.list_messages(SETPOINT)


@pytest.mark.parametrize(
    ("program", "signal_name", "autopilot_class", "sends_attitude"),
    [
        ("command", "SIGHUP", Px4, False),
        ("command", "SIGHUP", ArduPilot, False),
        ("command", "SIGTERM", ArduPilot, False),
        ("command", "SIGKILL", ArduPilot, True),
        ("example", "SIGHUP", ArduPilot, False),
    ],
)
def test_gimbal_stops_when_process_is_terminated(
    start_autopilot, scene, tmp_path, program, signal_name, autopilot_class, sends_attitude
):
    frames = [Frame(np.roll(scene.color, index % 2, axis=1), 0) for index in range(2)]
    # The example reads a file as fast as it can.
    video = write_video(tmp_path / "video.mp4", frames * (1500 if program == "example" else 300))
    autopilot = start_autopilot(autopilot_class, sends_attitude=sends_attitude)
    arguments = ["-m", "edge_tracker", "mavlink", video, "--connect", autopilot.url, "--gimbal"]
    if program == "example":
        arguments = [ROOT / "examples" / "gimbal_follow.py", video, autopilot.url]

    def select_target():
        command = mav.MAV_CMD_CAMERA_TRACK_RECTANGLE
        autopilot.station.command_long_send(*CAMERA, command, 0, *scene.corners, 0, 0, 0)
        time.sleep(0.05)
        return autopilot.controller == CAMERA

    def restore_default_sighup():
        signal.signal(signal.SIGHUP, signal.SIG_DFL)  # the tests may run under nohup

    with subprocess.Popen(
        [sys.executable, *arguments], preexec_fn=restore_default_sighup
    ) as process:
        try:
            wait_until(select_target)
            wait_until_turning(autopilot)
        finally:
            process.send_signal(getattr(signal, signal_name))
        assert_gimbal_is_still(autopilot)


@both_autopilots
def test_camera_sends_position_of_tracked_target(
    start_autopilot, feed_camera, scene, autopilot_class
):
    box = Box.from_center(320, 180, *scene.box[2:])
    scene.color = np.roll(scene.color, np.rint(box[:2] - scene.box[:2]).astype(int), axis=(1, 0))
    autopilot = start_autopilot(autopilot_class)
    camera = feed_camera(autopilot.url, follow_target=True, field_of_view=70)
    camera.start_tracking(box)
    status = wait_until(lambda: autopilot.list_messages("CAMERA_TRACKING_GEO_STATUS"))[0]
    follow = wait_until(
        lambda: [message for message in autopilot.follow_targets if message.est_capabilities == 3]
    )[0]
    expected = HEIGHT * math.cos(HEADING), HEIGHT * math.sin(HEADING), 0
    for message in (status, follow):
        offset = geodetic2ned(
            message.lat / 1e7, message.lon / 1e7, message.alt, LATITUDE, LONGITUDE, HOME_ALTITUDE
        )
        assert offset == pytest.approx(expected, abs=0.7)
    assert status.dist == pytest.approx(HEIGHT * math.sqrt(2), rel=0.01)
    assert follow.vel == pytest.approx([0, 0, 0], abs=1)

    # Near the horizon the error is too large to follow, and a lost target has no position.
    autopilot.setpoint = np.array([math.radians(-8), HEADING])
    wait_until(lambda: autopilot.list_messages("CAMERA_TRACKING_GEO_STATUS")[-1].h_acc > 50)
    autopilot.follow_targets.clear()
    time.sleep(0.3)
    scene.color = np.zeros_like(scene.color)
    wait_until(
        lambda: autopilot.list_messages("CAMERA_TRACKING_GEO_STATUS")[-1].tracking_status == 2
    )
    assert not autopilot.follow_targets


def test_camera_sends_no_follow_target_or_command_by_default(start_autopilot, feed_camera, scene):
    autopilot = start_autopilot(Px4)
    feed_camera(autopilot.url).start_tracking(scene.box)
    wait_until(lambda: len(autopilot.list_messages("CAMERA_TRACKING_GEO_STATUS")) > 2)
    assert not autopilot.follow_targets and not autopilot.list_messages("COMMAND_LONG")
