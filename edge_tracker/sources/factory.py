"""Creates a source from its name."""

from __future__ import annotations

import os
import re
from pathlib import Path

from edge_tracker.errors import InputError
from edge_tracker.sources import cameras
from edge_tracker.sources.base import Source
from edge_tracker.sources.recorded import RetimedSource, open_recording
from edge_tracker.sources.ros_bag import RosBag, is_bag, is_realsense_recording
from edge_tracker.utils.extras import require_extra


def is_realsense_name(name: str) -> bool:
    return bool(re.fullmatch(r"realsense(:\w+)?", name)) and not os.path.exists(name)


def open_source(
    name: str | Path | int,
    fps: float | None = None,
    *,
    topic: str | None = None,
    depth_topic: str | None = None,
) -> Source:
    """Create the source that `name` identifies.

    Args:
        name: A video file, a directory of images, a ROS bag, a RealSense recording, a camera
            index or device path, `csi[:N]`, `realsense[:SERIAL]`, a stream URL or a GStreamer
            pipeline.
        fps: Replaces a recording's own timing.
        topic: A ROS bag's color topic.
        depth_topic: A ROS bag's depth topic, which must be aligned to color.

    Raises:
        InputError: `fps` is out of range, or an option does not apply to the source.
        SourceError: The source does not exist or cannot be read. Except for a RealSense, a live
            source connects on iteration, and raises connection errors then.
        MissingExtraError: A RealSense source was requested without the `realsense` extra.
    """
    if fps is not None:
        return RetimedSource(open_source(name, topic=topic, depth_topic=depth_topic), fps)
    text = str(name)
    is_path = not isinstance(name, int) and (os.path.isfile(text) or os.path.isdir(text))
    has_bag_format = is_path and is_bag(Path(text))
    if has_bag_format and not is_realsense_recording(Path(text)):
        return RosBag(Path(text), topic, depth_topic)
    if topic or depth_topic:
        raise InputError("topic and depth_topic apply to a ROS bag, and the source is not one.")
    if has_bag_format:
        return _open_realsense(recording_path=Path(text))
    if is_path:
        return open_recording(Path(text))
    if re.fullmatch(r"\d+|/dev/(video\d+|v4l/.+)", text):
        return cameras.create_usb_camera(int(text) if text.isdigit() else text)
    if match := re.fullmatch(r"csi(?::(\d+))?", text):
        return cameras.create_csi_camera(int(match[1] or 0))
    if is_realsense_name(text):
        return _open_realsense(serial=text.partition(":")[2] or None)
    if re.match(r"[a-zA-Z][\w+]+:(//|.*[@=])", text):
        return cameras.create_network_stream(text)
    if re.search(r"\s!|!\s", text):
        return cameras.create_gstreamer_source(text)
    return open_recording(Path(text))


def _open_realsense(recording_path: Path | None = None, serial: str | None = None) -> Source:
    with require_extra("realsense", "A RealSense camera or recording"):
        from edge_tracker.sources.realsense import RealSenseCamera, RealSenseRecording
    return RealSenseRecording(recording_path) if recording_path else RealSenseCamera(serial)
