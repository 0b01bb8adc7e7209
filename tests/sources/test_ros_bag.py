"""Bags that rosbags wrote. tests/links/test_ros_node.py reads one that ROS itself wrote."""

import sqlite3
from contextlib import closing

import cv2
import numpy as np
import pytest
from helpers import assert_one_line_error, get_row_boxes, read_rows
from rosbags import rosbag1, rosbag2
from rosbags.typesys import Stores, get_typestore

from edge_tracker import SourceError
from edge_tracker.geometry.box import compute_iou
from edge_tracker.sources import open_source
from edge_tracker.sources.ros_bag import is_realsense_recording

START_SECONDS = 1_700_000_000
COLOR_TOPIC, DEPTH_TOPIC = "/camera/color/image_raw", "/camera/aligned/image_raw"
GRAY, COLOR = np.zeros((4, 6), np.uint8), np.zeros((4, 6, 3), np.uint8)


class BagWriter:
    def __init__(self, directory, storage="bag"):
        self._is_ros1 = storage == "bag"
        self.path = directory / ("flight.bag" if self._is_ros1 else "flight")
        self._store = get_typestore(Stores.ROS1_NOETIC if self._is_ros1 else Stores.ROS2_HUMBLE)
        if self._is_ros1:
            self._writer = rosbag1.Writer(self.path)
            self._writer.set_compression(rosbag1.Writer.CompressionFormat.LZ4)
        else:
            plugin = rosbag2.StoragePlugin[storage.upper()]
            self._writer = rosbag2.Writer(self.path, version=9, storage_plugin=plugin)
        self._connections = {}

    def __enter__(self):
        self._writer.open()
        return self

    def __exit__(self, *_):
        self._writer.close()

    def write_image(self, topic, pixels, encoding, seconds=0.0, **options):
        height, width = pixels.shape[:2]
        data = np.frombuffer(pixels.tobytes(), np.uint8)
        self.write_message(
            topic,
            "Image",
            seconds,
            height,
            width,
            encoding,
            0,
            len(data) // height,
            data,
            **options,
        )

    def write_info(self, topic):
        roi = self._store.types["sensor_msgs/msg/RegionOfInterest"](0, 0, 0, 0, False)
        matrix = np.array([460.0, 0, 320, 0, 460, 180, 0, 0, 1])
        self.write_message(
            topic,
            "CameraInfo",
            0,
            360,
            640,
            "",
            np.zeros(5),
            matrix,
            np.zeros(9),
            np.zeros(12),
            0,
            0,
            roi,
        )

    def write_message(
        self, topic, name, seconds, *fields, frame_id="color", delay=0.0, has_stamp=True
    ):
        types, message_type = self._store.types, f"sensor_msgs/msg/{name}"
        nanoseconds = START_SECONDS * 10**9 + round(seconds * 1e9)
        stamp = types["builtin_interfaces/msg/Time"](*divmod(nanoseconds * has_stamp, 10**9))
        header = types["std_msgs/msg/Header"](*[0] * self._is_ros1, stamp, frame_id)
        if topic not in self._connections:
            self._connections[topic] = self._writer.add_connection(
                topic, message_type, typestore=self._store
            )
        serialize = self._store.serialize_ros1 if self._is_ros1 else self._store.serialize_cdr
        data = serialize(types[message_type](header, *fields), message_type)
        self._writer.write(self._connections[topic], nanoseconds + round(delay * 1e9), data)


def write_flight(directory, synthetic_sequence, storage="bag", encoding="16UC1"):
    """Depth is recorded three frames after its stamp."""
    with BagWriter(directory, storage) as writer:
        writer.write_info("/camera/color/camera_info")
        for frame in synthetic_sequence.frames:
            depth = frame.depth if encoding == "16UC1" else frame.depth.astype(np.float32) / 1000
            writer.write_image(COLOR_TOPIC, frame.color[..., ::-1], "rgb8", frame.timestamp)
            writer.write_image(DEPTH_TOPIC, depth, encoding, frame.timestamp, delay=0.1)
    return writer.path


@pytest.mark.parametrize(
    ("storage", "encoding"), [("bag", "16UC1"), ("sqlite3", "32FC1"), ("mcap", "16UC1")]
)
def test_bag_gives_color_depth_intrinsics_and_stamps(
    synthetic_sequence, tmp_path, storage, encoding
):
    source = open_source(write_flight(tmp_path, synthetic_sequence, storage, encoding))
    assert (source.fps, source.frame_count, source.intrinsics) == (30, 24, (460, 460, 320, 180))
    for frame, expected in zip(source, synthetic_sequence.frames, strict=True):
        np.testing.assert_array_equal(frame.color, expected.color)
        np.testing.assert_allclose(
            frame.depth * (1000 if encoding == "32FC1" else 1), expected.depth, 1e-6
        )
        assert frame.timestamp - START_SECONDS == pytest.approx(expected.timestamp, abs=1e-6)


@pytest.mark.parametrize("storage", ["bag", "sqlite3", "mcap"])
def test_track_reads_bag_file_and_never_overwrites_it(cli, synthetic_sequence, tmp_path, storage):
    bag_path = write_flight(tmp_path, synthetic_sequence, storage)
    file_path = bag_path if storage == "bag" else next(bag_path.glob("flight*"))
    box = ",".join(map(str, synthetic_sequence.boxes[0]))
    assert_one_line_error(cli("track", bag_path, "--box", box, "--out", file_path), "is an input")
    assert cli("track", file_path, "--box", box, "--out", tmp_path / "a.csv").status == 0
    rows = read_rows(tmp_path / "a.csv")
    assert compute_iou(get_row_boxes(rows), synthetic_sequence.boxes).mean() > 0.65
    x, y, w, h = synthetic_sequence.boxes[-1]
    expected = synthetic_sequence.frames[-1].depth[int(y + h / 2), int(x + w / 2)] / 1000
    assert float(rows[-1]["camera_z"]) == pytest.approx(expected, rel=0.02)


def test_bag_without_message_definitions_is_read(synthetic_sequence, tmp_path):
    path = write_flight(tmp_path, synthetic_sequence, "sqlite3")
    with closing(sqlite3.connect(next(path.glob("*.db3")))) as database, database:
        database.execute("DELETE FROM message_definitions")
    assert len(list(open_source(path))) == 24


def test_depth_gap_gives_frames_without_depth(tmp_path):
    with BagWriter(tmp_path) as writer:
        for seconds in range(4):
            writer.write_image(COLOR_TOPIC, COLOR, "bgr8", seconds, has_stamp=False)
        for seconds in (0.99, 1.03, 2.5):
            writer.write_image(DEPTH_TOPIC, GRAY + np.uint16(seconds * 100), "16UC1", seconds)
    frames = list(open_source(writer.path))
    assert [frame.timestamp - START_SECONDS for frame in frames] == [0, 1, 2, 3]
    assert [None if frame.depth is None else frame.depth[0, 0] for frame in frames] == [
        None,
        99,
        None,
        None,
    ]


def test_unaligned_depth_is_used_only_by_name(tmp_path):
    with BagWriter(tmp_path) as writer:
        writer.write_image(COLOR_TOPIC, COLOR, "bgr8")
        writer.write_image("/depth/raw", GRAY.astype(np.uint16), "16UC1", frame_id="depth")
        writer.write_image("/depth/small", GRAY[:2].astype(np.uint16), "16UC1")
    with pytest.warns(UserWarning, match="/depth/raw, /depth/small is not used"):
        assert next(iter(open_source(writer.path))).depth is None
    assert next(iter(open_source(writer.path, depth_topic="depth/raw"))).depth.shape == (4, 6)
    with pytest.raises(SourceError, match="Depth is 6×2, but color is 6×4"):
        list(open_source(writer.path, depth_topic="/depth/small"))


@pytest.mark.parametrize(
    ("encodings", "expected"),
    [
        ({"/infrared": "mono8", "/rgb": "rgb8"}, "/rgb"),
        ({"/a": "bgr8", "/a/compressed": "jpeg"}, "/a"),
        ({"/a/compressed": "jpeg"}, "/a/compressed"),
        ({"/thermal": "16UC1"}, "/thermal"),
    ],
)
def test_color_topic_is_selected(tmp_path, encodings, expected):
    images = {"mono8": GRAY, "16UC1": GRAY.astype(np.uint16)}
    with BagWriter(tmp_path) as writer:
        for topic, encoding in encodings.items():
            if encoding == "jpeg":
                writer.write_message(
                    topic, "CompressedImage", 0, "jpeg", cv2.imencode(".jpg", COLOR)[1]
                )
            else:
                writer.write_image(topic, images.get(encoding, COLOR), encoding)
    source = open_source(writer.path)
    (frame,) = source
    assert (source.topic, frame.color.shape, frame.color.dtype) == (expected, (4, 6, 3), np.uint8)


def test_ambiguous_or_missing_topic_lists_topics(cli, tmp_path):
    with BagWriter(tmp_path) as writer:
        for topic in ("/left", "/right"):
            writer.write_image(topic, COLOR, "bgr8")
    command = "track", writer.path, "--box", "1,1,3,2"
    assert_one_line_error(cli(*command), "/left, /right", "--topic")
    assert_one_line_error(cli(*command, "--topic", "/up"), "no images on /up", "/left, /right")
    assert cli(*command, "--topic", "/right").status == 0


def test_bag_without_images_raises(tmp_path):
    with BagWriter(tmp_path) as writer:
        writer.write_info("/camera_info")
    with pytest.raises(SourceError, match="no sensor_msgs/Image"):
        open_source(writer.path)


@pytest.mark.parametrize("storage", ["bag", "sqlite3", "mcap"])
@pytest.mark.parametrize("fraction", [0, 0.5])
def test_truncated_bag_raises(cli, synthetic_sequence, tmp_path, storage, fraction):
    path = write_flight(tmp_path, synthetic_sequence, storage)
    path = path if storage == "bag" else next(path.glob("flight*"))
    path.write_bytes(path.read_bytes()[: int(fraction * path.stat().st_size)])
    assert_one_line_error(cli("track", path, "--box", "1,1,9,9"), "Cannot read", "reindex")


@pytest.mark.parametrize(
    ("topic", "expected"), [("/file_version", True), ("/device_0/image", False)]
)
def test_realsense_bag_is_recognized_by_topic(tmp_path, topic, expected):
    with BagWriter(tmp_path) as writer:
        writer.write_image(topic, COLOR, "bgr8")
    assert is_realsense_recording(writer.path) is expected
