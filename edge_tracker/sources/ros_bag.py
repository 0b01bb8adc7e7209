"""Reads ROS 1 and ROS 2 bags, without ROS."""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from itertools import islice
from pathlib import Path
from typing import Any, Tuple

import numpy as np

from edge_tracker.errors import SourceError
from edge_tracker.geometry.tone_mapping import ToneMapper
from edge_tracker.sources import ros_messages, ros_topics
from edge_tracker.sources.base import DEFAULT_FPS, Frame, FrameGenerator, Source
from edge_tracker.sources.recorded import MAX_FPS, MIN_FPS

BAG_SUFFIXES = (".bag", ".db3", ".mcap")
# librealsense writes this topic to each of its recordings.
REALSENSE_TOPIC = "/file_version"
FPS_SAMPLE_COUNT = 16
_IMAGE_TYPES = ("sensor_msgs/msg/Image", "sensor_msgs/msg/CompressedImage")
_INFO_TYPE = "sensor_msgs/msg/CameraInfo"

StampedMessage = Tuple[float, Any]


def is_bag(path: Path) -> bool:
    """True for a RealSense recording too, which has the same formats."""
    if path.is_dir():
        return (path / "metadata.yaml").is_file() and any(
            suffix in BAG_SUFFIXES for file in path.iterdir() for suffix in file.suffixes
        )
    return path.suffix.lower() in BAG_SUFFIXES


@contextmanager
def _wrap_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except SourceError as error:
        raise SourceError(f"Cannot read {path}. {error}") from error
    except Exception as error:  # corrupt data raises the errors of rosbags' decompressors too
        raise SourceError(
            f"Cannot read {path}: {str(error).rstrip('.') or type(error).__name__}. After an "
            "interrupted recording, run `rosbag reindex` or `ros2 bag reindex`. Before "
            "Python 3.10, a ROS 2 bag must be a directory, of format 8 or older."
        ) from error


def is_realsense_recording(path: Path) -> bool:
    if path.is_dir() or path.suffix.lower() == ".mcap":
        return False
    with _wrap_errors(path):
        if path.suffix.lower() == ".db3":
            import sqlite3

            uri = f"{path.resolve().as_uri()}?immutable=1"
            with closing(sqlite3.connect(uri, uri=True)) as database:
                return (REALSENSE_TOPIC,) in database.execute("SELECT name FROM topics").fetchall()
        from rosbags.rosbag1 import Reader

        with Reader(path) as reader:
            return REALSENSE_TOPIC in reader.topics


def _open_reader(path: Path) -> Any:
    from rosbags.highlevel import AnyReader
    from rosbags.typesys import Stores, get_typestore

    # Bags before ROS 2 Iron store no message definitions.
    return AnyReader([path], default_typestore=get_typestore(Stores.ROS2_HUMBLE))


def _read_messages(reader: Any, topic: str) -> Iterator[StampedMessage]:
    """A message without a stamp gets the time at which it was recorded."""
    for connection, nanoseconds, data in reader.messages(reader.topics[topic].connections):
        message = reader.deserialize(data, connection.msgtype)
        yield ros_messages.get_stamp_seconds(message) or nanoseconds / 1e9, message


def _read_first_messages(reader: Any, message_types: tuple[str, ...]) -> dict[str, Any]:
    return {
        topic: message
        for topic, info in reader.topics.items()
        if info.msgtype in message_types
        for _, message in islice(_read_messages(reader, topic), 1)
    }


class _DepthMatcher:
    """Holds two messages, since queries and messages are both in order of time."""

    def __init__(self, messages: Iterator[StampedMessage]) -> None:
        self._messages = messages
        self._earlier = self._later = (-math.inf, None)

    def find_message(self, timestamp: float) -> Any | None:
        while self._later[0] < timestamp:
            self._earlier, self._later = self._later, next(self._messages, (math.inf, None))
        stamp, message = min(self._earlier, self._later, key=lambda item: abs(item[0] - timestamp))
        return message if abs(stamp - timestamp) <= ros_messages.MAX_DEPTH_OFFSET_SECONDS else None


class RosBag(Source):
    """Each color image, with the depth image whose stamp is nearest."""

    def __init__(self, path: Path, topic: str | None, depth_topic: str | None) -> None:
        self.path = path
        with _wrap_errors(path), _open_reader(path) as reader:
            images = _read_first_messages(reader, _IMAGE_TYPES)
            self.topic = ros_topics.select_color_topic(images, topic)
            self.depth_topic = ros_topics.select_depth_topic(images, self.topic, depth_topic)
            self.frame_count = reader.topics[self.topic].msgcount
            infos = _read_first_messages(reader, (_INFO_TYPE,))
            if info := ros_topics.find_camera_info(infos, self.topic, images[self.topic]):
                height, width = ros_messages.decode_image(images[self.topic]).shape[:2]
                self.intrinsics = ros_messages.read_intrinsics(info, self.topic, (width, height))
            messages = islice(_read_messages(reader, self.topic), FPS_SAMPLE_COUNT)
            intervals = np.diff([stamp for stamp, _ in messages])
        interval = float(np.median(intervals)) if intervals.size else 0.0
        self.fps = round(1 / interval, 2) if 1 / MAX_FPS <= interval <= 1 / MIN_FPS else DEFAULT_FPS

    def __iter__(self) -> FrameGenerator:
        with _wrap_errors(self.path), ExitStack() as stack:
            # One reader for each topic, since a reader caches only one decompressed chunk.
            color_messages, depth_messages = (
                _read_messages(stack.enter_context(_open_reader(self.path)), topic)
                if topic
                else iter(())
                for topic in (self.topic, self.depth_topic)
            )
            matcher, tone_mapper, last_timestamp = _DepthMatcher(depth_messages), ToneMapper(), None
            for timestamp, message in color_messages:
                elapsed_seconds = max(timestamp - (last_timestamp or timestamp), 0.0)
                color = tone_mapper.convert_to_bgr(
                    ros_messages.decode_image(message), elapsed_seconds
                )
                depth_message, last_timestamp = matcher.find_message(timestamp), timestamp
                depth = depth_message and ros_messages.decode_depth(depth_message, color)
                yield Frame(np.require(color, requirements=("C", "W")), timestamp, depth)

    def list_files(self) -> list[Path]:
        return list(self.path.iterdir()) if self.path.is_dir() else [self.path]
