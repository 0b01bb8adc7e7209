"""Receives the node's topics on ROS's threads, and keeps only the newest messages."""

from __future__ import annotations

import threading
import time
from collections import deque
from typing import Any, NamedTuple

from sensor_msgs.msg import CameraInfo, CompressedImage, Image, RegionOfInterest

from edge_tracker.links.ros.adapters import RosAdapter
from edge_tracker.sources import ros_messages

DEPTH_HISTORY_LENGTH = 8
# Depth is usually published just after the color image with the same stamp.
MAX_DEPTH_WAIT_SECONDS = 0.015


class Selection(NamedTuple):
    """`box` is None to stop. `image` was the newest at the request, unless it had timed out."""

    box: tuple[float, ...] | None
    image: Any | None


def _get_image_class(topic: str) -> Any:
    return CompressedImage if topic.endswith(("/compressed", "/compressedDepth")) else Image


class NodeInputs:
    def __init__(
        self,
        adapter: RosAdapter,
        image_topic: str,
        depth_topic: str | None,
        info_topic: str | None,
        timeout_seconds: float,
        initial_box: tuple[float, ...] | None = None,
    ) -> None:
        self.timeout_seconds = timeout_seconds
        self.camera_info: Any = None
        self._condition = threading.Condition()
        self._image: Any = None
        self._is_image_new = False
        self._depths: deque[Any] = deque(maxlen=DEPTH_HISTORY_LENGTH)
        self._selection = Selection(initial_box, None) if initial_box else None
        self._start_time = self._image_time = self._depth_time = time.monotonic()
        self.image_topic = adapter.subscribe_topic(
            image_topic, _get_image_class(image_topic), self._store_image
        )
        self.depth_topic = depth_topic and adapter.subscribe_topic(
            depth_topic, _get_image_class(depth_topic), self._store_depth
        )
        info_topic = info_topic or ros_messages.get_camera_info_topic(self.image_topic)
        self._info_topic = adapter.subscribe_topic(info_topic, CameraInfo, self._store_camera_info)
        adapter.subscribe_topic("~/roi", RegionOfInterest, self._store_roi, is_reliable=True)

    def take_image(self, timeout_seconds: float) -> tuple[Any | None, Selection | None]:
        """Return the newest unread image and any new selection, or two None on timeout."""
        with self._condition:
            if not self._condition.wait_for(lambda: self._is_image_new, timeout_seconds):
                return None, None
            selection, self._selection, self._is_image_new = self._selection, None, False
            return self._image, selection

    def find_depth(self, image: Any) -> Any | None:
        """The depth message whose stamp is nearest to `image`'s, if it is near enough."""
        stamp = ros_messages.get_stamp_seconds(image)

        def get_offset(depth: Any) -> float:
            return ros_messages.get_stamp_seconds(depth) - stamp

        with self._condition:
            if not self.depth_topic or self._has_timed_out(self._depth_time):
                return None
            self._condition.wait_for(
                lambda: self._depths and get_offset(self._depths[-1]) > -MAX_DEPTH_WAIT_SECONDS,
                MAX_DEPTH_WAIT_SECONDS,
            )
            depth = min(
                reversed(self._depths), key=lambda depth: abs(get_offset(depth)), default=None
            )
        is_near = depth and abs(get_offset(depth)) <= ros_messages.MAX_DEPTH_OFFSET_SECONDS
        return depth if is_near else None

    def list_silent_topics(self) -> list[str]:
        """Camera info counts only until its first message, since it may be latched."""
        last_times = {self.image_topic: self._image_time}
        if self.depth_topic:
            last_times[self.depth_topic] = self._depth_time
        if self.camera_info is None:
            last_times[self._info_topic] = self._start_time
        return [topic for topic, last_time in last_times.items() if self._has_timed_out(last_time)]

    def _has_timed_out(self, last_time: float) -> bool:
        return time.monotonic() - last_time > self.timeout_seconds

    def _store_image(self, message: Any) -> None:
        with self._condition:
            self._image, self._is_image_new, self._image_time = message, True, time.monotonic()
            self._condition.notify()

    def _store_depth(self, message: Any) -> None:
        with self._condition:
            self._depths.append(message)
            self._depth_time = time.monotonic()
            self._condition.notify()

    def _store_camera_info(self, message: Any) -> None:
        self.camera_info = message

    def _store_roi(self, roi: Any) -> None:
        box = roi.x_offset, roi.y_offset, roi.width, roi.height
        with self._condition:
            image = None if self._has_timed_out(self._image_time) else self._image
            self._selection = Selection(box if roi.width or roi.height else None, image)
