"""Selects a bag's color, depth and camera info topics, from each topic's first message."""

from __future__ import annotations

import warnings
from collections.abc import Collection, Mapping
from typing import Any

from edge_tracker.errors import SourceError
from edge_tracker.sources import ros_messages


def _is_depth(topic: str, message: Any) -> bool:
    encoding = ros_messages.get_encoding(message)
    return encoding in ros_messages.DEPTH_ENCODINGS or (encoding == "mono16" and "depth" in topic)


def _drop_compressed_copies(topics: Collection[str]) -> list[str]:
    return [
        topic
        for topic in topics
        if not ("/compressed" in topic and topic.rpartition("/compressed")[0] in topics)
    ]


def _find_topic(name: str, images: Mapping[str, Any]) -> str:
    for topic in images:
        if topic.strip("/") == name.strip("/"):
            return topic
    raise SourceError(f"It has no images on {name}. Its image topics are {', '.join(images)}.")


def select_color_topic(images: Mapping[str, Any], name: str | None) -> str:
    """Color is preferred to grayscale, and that to 16UC1, which may also be a thermal camera's."""
    if not images:
        raise SourceError("It has no sensor_msgs/Image or CompressedImage messages.")
    if name:
        return _find_topic(name, images)
    ranks = {
        topic: (
            _is_depth(topic, images[topic]),
            ros_messages.get_encoding(images[topic]).startswith(("mono", "8UC1")),
        )
        for topic in _drop_compressed_copies(images)
    }
    topics = [topic for topic, rank in ranks.items() if rank == min(ranks.values())]
    if len(topics) > 1:
        raise SourceError(f"It has several cameras: {', '.join(topics)}. Select one with --topic.")
    return topics[0]


def select_depth_topic(images: Mapping[str, Any], color_topic: str, name: str | None) -> str | None:
    """Without `name`, only depth that is aligned to `color_topic` is used."""
    if name:
        return _find_topic(name, images)
    color_message = images[color_topic]
    depth_topics = [
        topic
        for topic in _drop_compressed_copies(images)
        if topic != color_topic and _is_depth(topic, images[topic])
    ]
    topics = [
        topic
        for topic in depth_topics
        if ros_messages.is_aligned(images[topic], color_message)
        and ros_messages.decode_image(images[topic]).shape[:2]
        == ros_messages.decode_image(color_message).shape[:2]
    ]
    if len(topics) > 1:
        raise SourceError(
            f"It has several depth topics: {', '.join(topics)}. Select one with --depth-topic."
        )
    if depth_topics and not topics:
        warnings.warn(
            f"{', '.join(depth_topics)} is not used, since its frame ID or size differs from "
            f"{color_topic}'s. If it is aligned to color, select it with --depth-topic.",
            stacklevel=2,
        )
    return topics[0] if topics else None


def find_camera_info(infos: Mapping[str, Any], color_topic: str, color_message: Any) -> Any | None:
    """The CameraInfo beside `color_topic`, or else the only one with its frame ID."""
    matches = [
        info for info in infos.values() if info.header.frame_id == color_message.header.frame_id
    ]
    fallback = matches[0] if len(matches) == 1 else None
    return infos.get(ros_messages.get_camera_info_topic(color_topic), fallback)
