"""The camera protocol, tested against a pymavlink ground station on loopback."""

import math
import time

import numpy as np
import pytest
from fake_ground_station import STATUS, STATUS_ID, STOP_TRACKING, TRACK_RECTANGLE
from helpers import assert_one_line_error, wait_until
from pymavlink.dialects.v20 import common as mav

from edge_tracker import InputError, StateError
from edge_tracker.links.mavlink import TrackingCamera
from edge_tracker.links.replay import read_records
from edge_tracker.sources import Frame

SIGNING_KEY = bytes(range(32))


def test_camera_serves_information_track_status_and_stop(start_camera, peer, scene):
    start_camera()
    request = mav.MAV_CMD_REQUEST_MESSAGE, mav.MAVLINK_MSG_ID_CAMERA_INFORMATION
    assert peer.execute_command(*request, target=(0, 0)) == 0
    information = peer.wait_for_message("CAMERA_INFORMATION")
    assert (information.resolution_h, information.resolution_v) == (640, 360)
    assert information.flags == 1 + 512 + 1024 + 2048
    peer.start_tracking(scene.corners)
    scene.color = np.roll(scene.color, -32, axis=1)
    status = peer.wait_for_message(
        STATUS, lambda status: status.rec_top_x < scene.corners[0] - 0.03
    )
    corners = status.rec_top_x, status.rec_top_y, status.rec_bottom_x, status.rec_bottom_y
    assert corners == pytest.approx(scene.corners - (0.05, 0, 0.05, 0), abs=0.02)
    assert (status.tracking_status, status.tracking_mode) == (1, mav.CAMERA_TRACKING_MODE_RECTANGLE)
    assert (
        peer.execute_command(mav.MAV_CMD_CAMERA_TRACK_POINT, status.point_x, status.point_y, 0.04)
        == 0
    )
    assert peer.wait_for_message(STATUS).tracking_mode == mav.CAMERA_TRACKING_MODE_POINT
    scene.color = np.zeros_like(scene.color)
    assert math.isnan(
        peer.wait_for_message(STATUS, lambda status: status.tracking_status == 2).point_x
    )
    assert peer.execute_command(STOP_TRACKING) == 0
    assert peer.wait_for_message(STATUS).tracking_status == 0
    assert peer.get_received_types() == {"HEARTBEAT", "COMMAND_ACK", "CAMERA_INFORMATION", STATUS}


def test_camera_sends_status_at_requested_interval(start_camera, peer):
    def count_messages_between_heartbeats(interval_microseconds):
        assert (
            peer.execute_command(mav.MAV_CMD_SET_MESSAGE_INTERVAL, STATUS_ID, interval_microseconds)
            == 0
        )
        peer.wait_for_message("HEARTBEAT")
        peer.received_messages.clear()
        peer.wait_for_message("HEARTBEAT")
        return len(peer.received_messages) - 1

    start_camera()
    assert 10 < count_messages_between_heartbeats(50_000) <= 25
    assert count_messages_between_heartbeats(-1) == 0


def test_camera_rejects_invalid_and_misaddressed_commands(start_camera, peer, scene):
    start_camera()
    for target in ((2, 100), (1, 101), (1, 1), (0, 0), (1, 0)):
        peer.send_command(TRACK_RECTANGLE, *scene.corners, target=target)
    peer.send_command(TRACK_RECTANGLE, *scene.corners, 101)
    peer.write(b"\xfd\x01\x00 not a message")
    assert peer.execute_command(mav.MAV_CMD_NAV_TAKEOFF) == mav.MAV_RESULT_UNSUPPORTED
    for corners in ((0.2, 0.2, 0.2, 0.4), (0.2, 0.2, 1.5, 0.4), (math.nan, 0.2, 0.3, 0.4)):
        assert peer.execute_command(TRACK_RECTANGLE, *corners) == mav.MAV_RESULT_DENIED
    assert (
        peer.execute_command(mav.MAV_CMD_SET_MESSAGE_INTERVAL, STATUS_ID, math.nan)
        == mav.MAV_RESULT_DENIED
    )
    assert peer.wait_for_message(STATUS).tracking_status == 0


def test_camera_signs_messages_and_requires_valid_signatures(start_camera, peer, scene):
    start_camera(signing_key=SIGNING_KEY)
    signing, now = peer.station.signing, int((time.time() - 1420070400) * 1e5)
    peer.send_command(TRACK_RECTANGLE, *scene.corners)
    signing.secret_key, signing.sign_outgoing, signing.timestamp = bytes(32), True, now * 2
    peer.send_command(TRACK_RECTANGLE, *scene.corners)
    signing.secret_key, signing.timestamp = SIGNING_KEY, now
    assert peer.execute_command(mav.MAV_CMD_REQUEST_MESSAGE, STATUS_ID) == 0
    assert peer.wait_for_message(STATUS).tracking_status == 0
    assert signing.goodsig_count >= 2


def test_camera_reports_invalid_key(tracker, peer, cli, sequence_directory, tmp_path):
    with pytest.raises(InputError, match="32 bytes"):
        TrackingCamera(tracker, peer.url, signing_key=b"short")
    (tmp_path / "key").write_text("hunter2")
    assert_one_line_error(
        cli(
            "mavlink",
            sequence_directory,
            "--connect",
            peer.url,
            "--signing-key-file",
            tmp_path / "key",
        ),
        "64 hex",
    )


def test_status_resumes_when_a_track_starts(start_camera, peer, scene):
    start_camera()
    assert peer.execute_command(mav.MAV_CMD_SET_MESSAGE_INTERVAL, STATUS_ID, -1) == 0
    peer.start_tracking(scene.corners)
    assert peer.wait_for_message(STATUS).tracking_status == 1


@pytest.mark.parametrize("text", ["Video is frozen", "Video has stalled"])
def test_frozen_or_stalled_video_is_an_error(start_camera, peer, scene, text):
    start_camera()
    peer.start_tracking(scene.corners)
    if "frozen" in text:
        scene.render = lambda color, index: color
    else:
        scene.color = None
    peer.wait_for_message("STATUSTEXT", lambda message: message.text == text)
    assert peer.wait_for_message(STATUS).tracking_status == mav.CAMERA_TRACKING_STATUS_FLAGS_ERROR
    if "stalled" in text:
        result = peer.execute_command(TRACK_RECTANGLE, *scene.corners)
        assert result == mav.MAV_RESULT_TEMPORARILY_REJECTED


def test_long_status_text_is_sent_in_chunks(start_camera, peer):
    start_camera().report_error("x" * 100)
    chunks = [peer.wait_for_message("STATUSTEXT") for _ in range(3)]
    assert [(len(chunk.text), chunk.chunk_seq) for chunk in chunks] == [(50, 0), (50, 1), (0, 2)]
    assert len({chunk.id for chunk in chunks} - {0}) == 1


def test_operator_starts_and_stops_recording(start_camera, peer, monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))
    start_camera()
    assert not list(tmp_path.iterdir())
    for command, expected in (
        (mav.MAV_CMD_VIDEO_START_CAPTURE, 1),
        (mav.MAV_CMD_VIDEO_STOP_CAPTURE, 0),
    ):
        assert peer.execute_command(command) == 0
        assert peer.wait_for_message("CAMERA_CAPTURE_STATUS").video_status == expected
        peer.wait_for_message("HEARTBEAT")
    directory = tmp_path / "edge-tracker" / "flights"
    wait_until(
        lambda: (
            {"frame", "sent", "received"}
            <= {record["type"] for _, record in read_records(directory)}
        )
    )


def test_camera_announces_existing_stream(start_camera, peer):
    start_camera(stream_uri="udp://0.0.0.0:5600", field_of_view=62)
    assert peer.execute_command(mav.MAV_CMD_REQUEST_VIDEO_STREAM_INFORMATION) == 0
    stream = peer.wait_for_message("VIDEO_STREAM_INFORMATION")
    assert (stream.uri, stream.type, stream.hfov) == (
        "udp://0.0.0.0:5600",
        mav.VIDEO_STREAM_TYPE_RTPUDP,
        62,
    )


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--component", 106], "100<=x<=105"),
        (["--stream", "http://127.0.0.1/video"], "rtsp://HOST"),
        (["--stream", "rtsp://0.0.0.0:8554/video"], "--stream-uri"),
        (["--stream-uri", "ftp://host"], "schemes"),
        (["--video-latency", 500], "seconds"),
        (["--record", __file__], "is a file"),
    ],
)
def test_command_rejects_invalid_option(cli, sequence_directory, peer, options, cause):
    assert_one_line_error(
        cli("mavlink", sequence_directory, "--connect", peer.url, *options), cause
    )


def test_onboard_code_starts_and_stops_tracking(tracker, peer, synthetic_sequence):
    frames, boxes = synthetic_sequence.frames, synthetic_sequence.boxes
    with TrackingCamera(tracker, peer.url, stall_seconds=30) as camera:
        with pytest.raises(StateError, match="no recent frame"):
            camera.start_tracking(boxes[0])
        assert [camera.process(frame) for frame in frames[:-1]] == [None] * 23
        with pytest.raises(InputError, match="not within"):
            camera.start_tracking(boxes[0], timestamp=-60)
        result = camera.start_tracking(boxes[3], timestamp=frames[3].timestamp)
        assert result.timestamp == frames[-2].timestamp
        assert result.box == pytest.approx(boxes[-2], abs=6)
        assert camera.process(frames[-1]).state == "tracking"
        camera.stop_tracking()
        assert camera.process(frames[-1]) is None


def test_track_command_starts_on_frame_that_operator_saw(tracker, peer, scene):
    x, y, w, h = scene.box
    with TrackingCamera(tracker, peer.url, video_latency=8, stall_seconds=30) as camera:
        for index in range(12):
            camera.process(Frame(np.roll(scene.color, -20 * index, axis=1), index))
        peer.wait_for_message("HEARTBEAT")
        peer.start_tracking(np.array([x - 60, y, x - 60 + w, y + h]) / (640, 360, 640, 360))
        status = peer.wait_for_message(STATUS, lambda status: status.tracking_status)
    assert status.rec_top_x * 640 == pytest.approx(x - 220, abs=5)
