"""Recording and replay."""

import json
import subprocess
import sys
import time

import numpy as np
import pytest
from helpers import assert_one_line_error, get_row_boxes, read_rows, wait_until

from edge_tracker import DataError, Intrinsics
from edge_tracker.geometry.depth_alignment import StereoCalibration, UnalignedDepth
from edge_tracker.links.mavlink import TrackingCamera
from edge_tracker.links.replay import read_frame, read_records, replay_log
from edge_tracker.sources import Frame
from edge_tracker.writers import flight_log
from edge_tracker.writers.flight_log import FlightRecorder


@pytest.fixture(autouse=True)
def allow_slow_writer(monkeypatch):
    monkeypatch.setattr(flight_log, "MAX_QUEUE_SECONDS", 60)


@pytest.fixture
def record_flight(tracker, peer, synthetic_sequence, tmp_path):
    """Selects the target on frame 2 after frame 5, and returns the results from frame 5 on."""

    def record(**options):
        frames, box = synthetic_sequence.frames, synthetic_sequence.boxes[2]
        with TrackingCamera(
            tracker, peer.url, record=tmp_path / "log", stall_seconds=30, **options
        ) as camera:
            for frame in frames[:6]:
                camera.process(frame)
            return [
                camera.start_tracking(box, frames[2].timestamp),
                *map(camera.process, frames[6:]),
            ]

    return record


def list_frames(directory):
    return [read_frame(*item) for item in read_records(directory) if item[1]["type"] == "frame"]


def test_lossless_log_replays_to_same_results(record_flight, tracker, tmp_path, monkeypatch, cli):
    monkeypatch.setattr(flight_log, "SEGMENT_SECONDS", 0.02)
    tracker.intrinsics = 500, 500, 320, 180
    expected = record_flight(record_lossless=True)
    assert len(flight_log.list_segments(tmp_path / "log")) > 1
    results = [result for _, result in replay_log(tracker.spawn(), tmp_path / "log")]
    assert results[-len(expected) :] == expected
    assert results[-1].timestamp == expected[-1].timestamp
    outputs = "--out", tmp_path / "boxes.csv", "--video", tmp_path / "boxes.mp4"
    assert cli("replay", tmp_path / "log", "--backend", "onnxruntime", *outputs).status == 0
    np.testing.assert_allclose(
        get_row_boxes(read_rows(tmp_path / "boxes.csv"))[-1], expected[-1].box, atol=0.01
    )


def test_second_flight_adds_segments_and_replays_too(record_flight, tracker, tmp_path):
    expected = record_flight()[-1]
    content = (tmp_path / "log" / "000001.jsonl").read_bytes()
    record_flight()
    assert (tmp_path / "log" / "000001.jsonl").read_bytes() == content
    results = [result for _, result in replay_log(tracker, tmp_path / "log")]
    last_results = [result for result in results if result.timestamp == expected.timestamp]
    np.testing.assert_allclose([result.box for result in last_results], [expected.box] * 2, atol=3)
    for line in content.splitlines():
        json.loads(line, parse_constant=pytest.fail)


@pytest.mark.parametrize("suffix", ["jsonl", "mjpeg"])
@pytest.mark.parametrize("is_zero_filled", [False, True])
@pytest.mark.filterwarnings("ignore:.*unreadable frames")
def test_log_replays_up_to_a_power_cut(record_flight, tracker, tmp_path, suffix, is_zero_filled):
    record_flight()
    expected = [result for _, result in replay_log(tracker, tmp_path / "log")]
    path = tmp_path / "log" / f"000001.{suffix}"
    content = path.read_bytes()
    path.write_bytes(content[: len(content) * 2 // 3].ljust(len(content) * is_zero_filled, b"\0"))
    results = [result for _, result in replay_log(tracker, tmp_path / "log")]
    assert 5 < len(results) < len(expected) and results == expected[: len(results)]


@pytest.mark.parametrize("newline", ["\r", "\r\n"])
def test_log_with_other_line_endings_has_same_records(record_flight, tmp_path, newline):
    record_flight()
    expected, path = list(read_records(tmp_path / "log")), tmp_path / "log" / "000001.jsonl"
    path.write_bytes(path.read_text().replace("\n", newline).encode("utf-8-sig"))
    assert list(read_records(tmp_path / "log")) == expected


def test_record_with_invalid_byte_is_skipped_with_warning(tmp_path):
    (tmp_path / "000001.jsonl").write_bytes(b'{"type": "in\xfft"}\n{"type": "sent"}\n')
    with pytest.warns(UserWarning, match="line 1 is corrupt"):
        assert [record for _, record in read_records(tmp_path)] == [{"type": "sent"}]


def test_log_keeps_every_depth_format(tmp_path):
    rng, intrinsics = np.random.default_rng(0), Intrinsics(50, 50, 16, 12)
    color, depth = (
        rng.integers(0, 255, (24, 32), np.uint8),
        rng.integers(0, 65535, (24, 32), np.uint16),
    )
    rig = StereoCalibration(intrinsics, intrinsics, np.eye(3), np.array([0.05, 0, 0]), (32, 24))
    depths = [depth, np.float32(depth / 7), depth / 7, UnalignedDepth(depth, 0.001, rig)]
    recorder = FlightRecorder(tmp_path, True, pytest.fail)
    recorder.start_recording()
    for number, item in enumerate(depths):
        recorder.write_frame(number, Frame(color, number, item))
    recorder.close()
    *frames, unaligned = list_frames(tmp_path)
    for frame, expected in zip(frames, depths):
        np.testing.assert_array_equal(frame.depth, expected, strict=True)
        np.testing.assert_array_equal(frame.color, color)
    grid = np.arange(24), np.arange(32)
    np.testing.assert_array_equal(
        unaligned.depth.sample_meters(*grid), depths[3].sample_meters(*grid)
    )


def test_full_disk_stops_recording_but_not_tracking(
    start_camera, peer, scene, tmp_path, monkeypatch
):
    camera = start_camera(record=tmp_path)
    camera.start_tracking(scene.box)
    wait_until(lambda: (tmp_path / "000001.mjpeg").exists())
    monkeypatch.setattr(flight_log, "MIN_FREE_BYTES", 2**62)
    assert peer.wait_for_message("STATUSTEXT").text == "Recording stopped: the disk is full"
    frame_count = len(list_frames(tmp_path))
    peer.wait_for_message("HEARTBEAT")
    assert peer.wait_for_message("CAMERA_TRACKING_IMAGE_STATUS").tracking_status == 1
    assert len(list_frames(tmp_path)) == frame_count > 0


def test_killed_process_loses_at_most_two_seconds(tmp_path):
    program = """
import sys, time, numpy, pathlib
from edge_tracker.sources import Frame
from edge_tracker.writers.flight_log import FlightRecorder
recorder = FlightRecorder(pathlib.Path(sys.argv[1]), False, print)
recorder.start_recording()
for number in range(3000):
    recorder.write_frame(number, Frame(numpy.zeros((8, 8), "u1"), time.monotonic()))
    time.sleep(0.2)
"""
    with subprocess.Popen([sys.executable, "-c", program, tmp_path]) as process:
        try:
            wait_until(lambda: flight_log.list_segments(tmp_path))
            time.sleep(2.5)  # too few bytes to fill a buffer, so only the periodic sync saves them
        finally:
            kill_time = time.monotonic()
            process.kill()
    assert kill_time - list_frames(tmp_path)[-1].timestamp < 2


def test_replay_rejects_missing_newer_or_invalid_log(cli, tracker, tmp_path):
    assert_one_line_error(cli("replay", tmp_path), "no flight log")
    header, path = (
        {"type": "header", "format_version": 1, "recording": "a"},
        tmp_path / "000001.jsonl",
    )
    for record, cause in (
        (header, "no track"),
        ({**header, "format_version": 2}, "newer format"),
        ({"type": "frame"}, "invalid record"),
        ({"type": "init", "frame": 0, "state": "Tracking"}, "invalid state, 'Tracking'"),
    ):
        path.write_text(json.dumps(record) + "\n")
        with pytest.raises(DataError, match=cause):
            list(replay_log(tracker, tmp_path))
    assert_one_line_error(cli("replay", tmp_path, "--out", path), "is an input")
