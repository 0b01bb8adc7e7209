"""RealSense sources, tested with pyrealsense2 on a recording of a software device."""

import gc
import math
import subprocess
import sys
import time
from importlib.metadata import version
from types import SimpleNamespace

import numpy as np
import pytest
from helpers import ROOT, assert_one_line_error, compute_ious, read_rows, track_frames

from edge_tracker import Intrinsics, SourceError, Tracker
from edge_tracker.geometry.crop import CropRegion
from edge_tracker.geometry.depth_alignment import StereoCalibration, UnalignedDepth
from edge_tracker.sources import open_source
from edge_tracker.sources.synthetic import SyntheticSequence

rs = pytest.importorskip("pyrealsense2", exc_type=ImportError)

FRAME_COUNT, DEPTH_SCALE, BASELINE_METERS = 90, 0.00025, 0.059
COLOR_CAMERA = SimpleNamespace(width=640, height=360, focal_length=460.0)
DEPTH_CAMERA = SimpleNamespace(width=424, height=240, focal_length=250.0)
# The color camera's roll in radians. Nonzero, to distinguish the rotation from its inverse.
ROLL = 0.02
ROTATION = np.array(
    [[math.cos(ROLL), -math.sin(ROLL), 0], [math.sin(ROLL), math.cos(ROLL), 0], [0, 0, 1]]
)
SEQUENCE = SyntheticSequence(FRAME_COUNT)
BOXES = SEQUENCE.compute_boxes()


def compute_expected_position(box):
    x, y = box[:2] + box[2:] / 2 - (320, 180)
    return np.array([x / COLOR_CAMERA.focal_length, y / COLOR_CAMERA.focal_length, 1]) * 1.5


def render_depth(box):
    """The depth camera's image of a planar target at 1.5 m and a background at 4 m."""
    columns, rows = np.meshgrid(
        np.arange(DEPTH_CAMERA.width) - 211.5, np.arange(DEPTH_CAMERA.height) - 119.5
    )
    points = (
        np.stack(
            [
                columns / DEPTH_CAMERA.focal_length,
                rows / DEPTH_CAMERA.focal_length,
                np.ones_like(rows),
            ],
            -1,
        )
        * 1.5
    )
    color_camera_points = points @ ROTATION.T + (BASELINE_METERS, 0, 0)
    pixels = color_camera_points[..., :2] / 1.5 * COLOR_CAMERA.focal_length + (320, 180)
    is_target = ((pixels >= box[:2]) & (pixels <= box[:2] + box[2:])).all(-1)
    return (np.where(is_target, 1.5, 4) / DEPTH_SCALE).round().astype(np.uint16)


def add_stream(sensor, camera, stream_type, pixel_format, bytes_per_pixel, uid):
    intrinsics, stream = rs.intrinsics(), rs.video_stream()
    intrinsics.width, intrinsics.height = stream.width, stream.height = camera.width, camera.height
    intrinsics.fx = intrinsics.fy = camera.focal_length
    intrinsics.ppx, intrinsics.ppy = (camera.width - 1) / 2, (camera.height - 1) / 2
    stream.type, stream.fmt, stream.bpp, stream.uid = (
        stream_type,
        pixel_format,
        bytes_per_pixel,
        uid,
    )
    stream.fps, stream.index, stream.intrinsics = 30, 0, intrinsics
    return sensor.add_video_stream(stream, True)


def push_frame(sensor, profile, pixels, index):
    frame = rs.software_video_frame()
    frame.stride, frame.bpp = pixels.strides[:2]
    frame.pixels, frame.profile = pixels, profile.as_video_stream_profile()
    frame.timestamp, frame.frame_number = 1000 + index * 1000 / 30, index + 1
    frame.domain, frame.depth_units = rs.timestamp_domain.hardware_clock, DEPTH_SCALE
    sensor.on_video_frame(frame)


@pytest.fixture(scope="module")
def recording(tmp_path_factory):
    uses_db3 = tuple(map(int, version("pyrealsense2").split(".")[:2])) >= (2, 58)
    path = tmp_path_factory.mktemp("realsense") / ("recording.db3" if uses_db3 else "recording.bag")
    device = rs.software_device()
    depth, color = device.add_sensor("Depth"), device.add_sensor("Color")
    depth_profile = add_stream(depth, DEPTH_CAMERA, rs.stream.depth, rs.format.z16, 2, 0)
    color_profile = add_stream(color, COLOR_CAMERA, rs.stream.color, rs.format.rgb8, 3, 1)
    depth.add_read_only_option(rs.option.depth_units, DEPTH_SCALE)
    extrinsics = rs.extrinsics()
    extrinsics.rotation, extrinsics.translation = (
        ROTATION.T.ravel().tolist(),
        [BASELINE_METERS, 0, 0],
    )
    depth_profile.register_extrinsics_to(color_profile, extrinsics)
    recorder = rs.recorder(str(path), device)
    for sensor, profile in ((depth, depth_profile), (color, color_profile)):
        sensor.open(profile)
        sensor.start(lambda frame: None)
    for index, frame in enumerate(SEQUENCE):
        push_frame(depth, depth_profile, render_depth(BOXES[index]), index)
        push_frame(color, color_profile, frame.color[..., ::-1].copy(), index)
    for sensor in (depth, color):
        sensor.stop()
        sensor.close()
    del recorder, device, depth, color, sensor
    gc.collect()
    return path


@pytest.fixture(scope="module")
def playback(recording):
    frames = list(open_source(recording))
    return frames, [round((frame.timestamp - 1) * 30) for frame in frames]


def test_recording_yields_every_frame_unmodified(playback):
    frames, indices = playback
    assert indices == list(range(FRAME_COUNT))
    for index in (0, 40, FRAME_COUNT - 1):
        np.testing.assert_array_equal(frames[index].color, SEQUENCE.render_frame(index).color)
        np.testing.assert_array_equal(frames[index].depth.image, render_depth(BOXES[index]))


def test_recording_drops_no_frame_after_slow_start(recording, monkeypatch):
    class DelayedPipeline(rs.pipeline):
        def start(self, config):
            profile = super().start(config)
            time.sleep(0.3)
            return profile

    monkeypatch.setattr(rs, "pipeline", DelayedPipeline)
    source = open_source(recording)
    for _ in range(2):
        assert [round((frame.timestamp - 1) * 30) for frame in source] == list(range(FRAME_COUNT))


@pytest.mark.parametrize("model", ["lite", "emt"])
def test_position_uses_recorded_depth_scale(recording, playback, model):
    source = open_source(recording)
    assert source.depth_scale == pytest.approx(DEPTH_SCALE)
    with Tracker(model, intrinsics=source.intrinsics) as tracker:
        results = track_frames(tracker, playback[0][:20], BOXES[0])
    assert compute_ious(results, BOXES[:20]).mean() > 0.65
    for result, box in zip(results, BOXES):
        assert math.dist(result.position, compute_expected_position(box)) < 0.02 * 1.5


def test_region_alignment_matches_library_alignment(recording, playback):
    config, pipeline = rs.config(), rs.pipeline()
    config.enable_device_from_file(str(recording), repeat_playback=False)
    pipeline.start(config).get_device().as_playback().set_real_time(False)
    frameset = pipeline.wait_for_frames()
    index = frameset.get_depth_frame().get_frame_number() - 1
    aligned_depth = np.array(
        rs.align(rs.stream.color).process(frameset).get_depth_frame().get_data()
    )
    pipeline.stop()
    depth, (x, y, w, h) = playback[0][index].depth, BOXES[index].astype(int)
    rows, columns = np.arange(y - 10, y + h + 10), np.arange(x - 10, x + w + 10)
    actual, expected = (
        depth.sample_meters(rows, columns),
        aligned_depth[rows[:, None], columns] * DEPTH_SCALE,
    )
    assert np.isclose(actual, expected, rtol=1e-3).mean() > 0.88  # Edges differ by one pixel.
    assert np.allclose(actual[13:-13, 13:-13], 1.5, rtol=1e-3)
    crop, expected_crop = np.empty((64, 64), np.uint16), np.empty((64, 64), np.uint16)
    region = CropRegion(x - 15, y - 25, 1.4)
    depth.extract_crop(region, crop, 1.5)
    region.extract_crop(aligned_depth, expected_crop, nearest=True)
    assert np.mean((crop == 6000) == (expected_crop == 6000)) > 0.96


def test_track_and_example_report_position_in_meters(cli, recording, tmp_path):
    box = [f"{value:.1f}" for value in BOXES[0]]
    cli("track", recording, "--box", ",".join(box), "--out", tmp_path / "a.csv")
    row = read_rows(tmp_path / "a.csv")[-1]
    assert [float(row[f"camera_{axis}"]) for axis in "xyz"] == pytest.approx(
        compute_expected_position(BOXES[-1]), abs=0.03
    )
    example = ROOT / "examples" / "realsense_position.py"
    last_line = subprocess.check_output(
        [sys.executable, example, recording, *box], text=True
    ).splitlines()[-1]
    assert list(map(float, last_line.split()[1::2])) == pytest.approx(
        compute_expected_position(BOXES[-1]), abs=0.03
    )


def test_track_rejects_truncated_recording(cli, recording, tmp_path):
    truncated_path = tmp_path / recording.name
    truncated_path.write_bytes(recording.read_bytes()[:3000])
    assert_one_line_error(cli("track", truncated_path, "--box", "1,1,9,9"), "Cannot read")


def test_camera_limits_hardware_resets_after_timeout(recording, monkeypatch):
    from edge_tracker.sources import realsense

    config, reset_calls, real_pipeline = rs.config(), [], rs.pipeline
    config.enable_device_from_file(str(recording))

    class TimeoutPipeline(real_pipeline):
        def wait_for_frames(self, timeout):
            raise RuntimeError("Frame didn't arrive within 5000")

    monkeypatch.setattr(rs, "config", lambda: config)
    monkeypatch.setattr(type(config), "enable_stream", lambda *_: None)
    monkeypatch.setattr(rs.device, "hardware_reset", lambda _: reset_calls.append(1))
    camera = realsense.RealSenseCamera(max_reconnects=2, retry_delay_seconds=0)
    assert next(iter(camera)).color.shape == (360, 640, 3)
    monkeypatch.setattr(rs, "pipeline", TimeoutPipeline)
    with pytest.raises(SourceError, match=r"didn't arrive.*USB 3.*Reconnection failed after 2"):
        next(iter(camera))
    assert len(reset_calls) == 2


@pytest.mark.parametrize("model", ["inverse_brown_conrady", "brown_conrady"])
def test_color_distortion_matches_librealsense(model):
    from edge_tracker.sources.realsense import _get_distortion

    lens = rs.intrinsics()
    lens.width, lens.height, lens.fx, lens.fy, lens.ppx, lens.ppy = 640, 480, 385, 385, 320, 240
    lens.model, lens.coeffs = (
        getattr(rs.distortion, model),
        [-0.056, 0.066, -0.0005, 0.0007, -0.021],
    )
    pinhole = Intrinsics(385, 385, 320, 240)
    rig = StereoCalibration(
        pinhole, pinhole, np.eye(3), np.zeros(3), (640, 480), _get_distortion(lens)
    )
    depth_image = np.full((480, 640), 5000, np.uint16)
    depth_image[99:102, 99:102] = 2000
    x, y = np.rint(rs.rs2_project_point_to_pixel(lens, [-220 / 385, -140 / 385, 1]))
    assert x - 100 > 2
    depth, crop = UnalignedDepth(depth_image, 0.001, rig), np.empty((9, 9), np.uint16)
    assert depth.sample_meters(np.array([y]), np.array([x])) == 2
    depth.extract_crop(CropRegion(x - 4, y - 4, 1), crop, 2)
    assert crop[4, 4] == 2000


@pytest.mark.parametrize(
    ("name", "pixel_pair"), [("yuyv", [81, 90, 81, 240]), ("uyvy", [90, 81, 240, 81])]
)
def test_yuv_color_is_converted_to_bgr(tmp_path, name, pixel_pair):
    path, device = tmp_path / "yuv.db3", rs.software_device()
    sensors = [device.add_sensor(label) for label in ("Depth", "Color")]
    sensors[0].add_read_only_option(rs.option.depth_units, DEPTH_SCALE)
    profiles = [
        add_stream(sensors[0], COLOR_CAMERA, rs.stream.depth, rs.format.z16, 2, 0),
        add_stream(sensors[1], COLOR_CAMERA, rs.stream.color, getattr(rs.format, name), 2, 1),
    ]
    extrinsics = rs.extrinsics()
    extrinsics.rotation, extrinsics.translation = np.eye(3).ravel().tolist(), [0, 0, 0]
    profiles[0].register_extrinsics_to(profiles[1], extrinsics)
    recorder, red = (
        rs.recorder(str(path), device),
        np.tile(np.uint8(pixel_pair), (360, 320)).view(np.uint16),
    )
    for sensor, profile in zip(sensors, profiles):
        sensor.open(profile)
        sensor.start(lambda frame: None)
    for number in range(1, 6):
        for sensor, profile in zip(sensors, profiles):
            frame = rs.software_video_frame()
            frame.stride, frame.bpp, frame.pixels = 1280, 2, red
            frame.profile, frame.depth_units = profile.as_video_stream_profile(), DEPTH_SCALE
            frame.timestamp, frame.frame_number = number * 33, number
            frame.domain = rs.timestamp_domain.hardware_clock
            sensor.on_video_frame(frame)
    for sensor in sensors:
        sensor.stop()
        sensor.close()
    del recorder, device, sensors, sensor, profiles, profile, frame
    gc.collect()
    assert list(open_source(path))[-1].color[9, 9] == pytest.approx([0, 0, 255], abs=2)
