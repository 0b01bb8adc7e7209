"""Decodes sensor_msgs from rospy, rclpy or rosbags. Invalid messages raise SourceError."""

from __future__ import annotations

import re
import struct
from typing import Any

import cv2
import numpy as np

from edge_tracker.errors import SourceError
from edge_tracker.geometry.camera import Intrinsics, has_same_aspect_ratio

DEPTH_ENCODINGS = ("16UC1", "32FC1")
# A depth image belongs to a color image whose stamp differs by at most this.
MAX_DEPTH_OFFSET_SECONDS = 0.07
# Each encoding's sample type, channel count and conversion to BGR. OpenCV names a Bayer pattern
# from its second row and column.
_ENCODINGS: dict[str, tuple[str, int, int | None]] = {
    **{
        f"{name}{bits}": (f"u{bits // 8}", channel_count, conversion)
        for bits in (8, 16)
        for name, channel_count, conversion in (
            ("mono", 1, None),
            ("bgr", 3, None),
            ("rgb", 3, cv2.COLOR_RGB2BGR),
            ("bgra", 4, cv2.COLOR_BGRA2BGR),
            ("rgba", 4, cv2.COLOR_RGBA2BGR),
            ("bayer_rggb", 1, cv2.COLOR_BayerBG2BGR),
            ("bayer_bggr", 1, cv2.COLOR_BayerRG2BGR),
            ("bayer_gbrg", 1, cv2.COLOR_BayerGR2BGR),
            ("bayer_grbg", 1, cv2.COLOR_BayerGB2BGR),
        )
    },
    **dict.fromkeys(("yuv422", "uyvy"), ("u1", 2, cv2.COLOR_YUV2BGR_UYVY)),
    **dict.fromkeys(("yuv422_yuy2", "yuyv"), ("u1", 2, cv2.COLOR_YUV2BGR_YUYV)),
    "8UC1": ("u1", 1, None),
    "8UC3": ("u1", 3, None),
    "16UC1": ("u2", 1, None),
    "32FC1": ("f4", 1, None),
}
# Before a compressedDepth PNG: the format, and two parameters of the inverse depth's quantization.
_DEPTH_HEADER = struct.Struct("<iff")


def get_stamp_seconds(message: Any) -> float:
    stamp = message.header.stamp
    if hasattr(stamp, "nsecs"):  # rospy
        return stamp.secs + stamp.nsecs / 1e9
    return stamp.sec + stamp.nanosec / 1e9


def get_encoding(message: Any) -> str:
    """A CompressedImage's is that of its source image, where its format states one."""
    return message.encoding if hasattr(message, "encoding") else message.format.split(";")[0]


def get_camera_info_topic(image_topic: str) -> str:
    """By ROS convention it is beside the image's base topic."""
    return re.sub(r"[^/]*(/compressed)?$", "camera_info", image_topic, count=1)


def is_aligned(depth_message: Any, color_message: Any) -> bool:
    """Aligned depth has the color camera's frame ID. An empty ID matches any."""
    frame_ids = {message.header.frame_id.lstrip("/") for message in (depth_message, color_message)}
    return len(frame_ids - {""}) <= 1


def decode_image(message: Any) -> np.ndarray:
    """Return the grayscale, BGR or depth pixels of an Image or a CompressedImage."""
    data, encoding = np.frombuffer(message.data, np.uint8), get_encoding(message)
    if not hasattr(message, "encoding"):
        return _decompress_image(data, message.format, encoding)
    if encoding not in _ENCODINGS:
        raise SourceError(
            f"The image encoding {encoding!r:.40} is unsupported. Publish bgr8 or mono8."
        )
    sample_type, channel_count, conversion = _ENCODINGS[encoding]
    dtype = np.dtype((">" if message.is_bigendian else "<") + sample_type)
    height, width, step = message.height, message.width, message.step
    row_bytes = width * channel_count * dtype.itemsize
    if not (height and 0 < row_bytes <= step and data.size >= height * step):
        raise SourceError(
            f"A {width}×{height} {encoding} image has a step of {step} and {data.size} bytes, "
            "which do not match. Check its publisher."
        )
    strides = step, channel_count * dtype.itemsize, dtype.itemsize
    pixels: np.ndarray = np.ndarray((height, width, channel_count), dtype, data.data, 0, strides)
    pixels = pixels.astype(sample_type, copy=False)
    return _convert_color(pixels[..., 0] if channel_count == 1 else pixels, conversion)


def decode_depth(message: Any, color: np.ndarray) -> np.ndarray:
    """Return uint16 millimeters or float32 meters."""
    depth = decode_image(message)
    if depth.ndim != 2 or depth.dtype == np.uint8:
        raise SourceError(f"The depth encoding is {get_encoding(message)}. Publish 16UC1 or 32FC1.")
    if depth.shape != color.shape[:2]:
        raise SourceError(
            f"Depth is {depth.shape[1]}×{len(depth)}, but color is {color.shape[1]}×{len(color)}. "
            "Use a depth topic that is aligned to color."
        )
    return depth


def read_intrinsics(info: Any, image_topic: str, size: tuple[int, int]) -> Intrinsics | None:
    """Fit a CameraInfo to images of `size`. None for an uncalibrated camera."""
    names = ("K", "P") if hasattr(info, "K") else ("k", "p")
    raw, rectified = (np.reshape(getattr(info, name), (3, -1)).tolist() for name in names)
    is_rectified = re.search(r"(^|[/_])rect", image_topic) and rectified[0][0] > 0
    (fx, _, cx, *_), (_, fy, cy, *_), _ = rectified if is_rectified else raw
    if not (fx > 0 and fy > 0):
        return None
    roi = info.roi
    info_size = roi.width or info.width or size[0], roi.height or info.height or size[1]
    if not has_same_aspect_ratio(info_size, size):
        raise SourceError(
            f"The camera info is for {info_size[0]}×{info_size[1]} images, but {image_topic} has "
            f"{size[0]}×{size[1]}. Calibrate the camera at this aspect ratio."
        )
    return Intrinsics(fx, fy, cx - roi.x_offset, cy - roi.y_offset).resize(info_size, size)


def _convert_color(pixels: np.ndarray, conversion: int | None) -> np.ndarray:
    try:
        return pixels if conversion is None else cv2.cvtColor(pixels, conversion)
    except cv2.error as error:
        raise SourceError(
            f"An image's shape {pixels.shape} is invalid for its encoding."
        ) from error


def _decompress_image(data: np.ndarray, image_format: str, encoding: str) -> np.ndarray:
    is_depth = "compressedDepth" in image_format
    payload = data[_DEPTH_HEADER.size :] if is_depth else data
    pixels = cv2.imdecode(payload, cv2.IMREAD_UNCHANGED) if payload.size else None
    if pixels is None:
        raise SourceError(f"A compressed image ({image_format!r:.60}) is not a valid JPEG or PNG.")
    if is_depth and encoding == "32FC1":
        _, numerator, offset = _DEPTH_HEADER.unpack_from(data.data)
        with np.errstate(divide="ignore", invalid="ignore"):
            return np.where(pixels, numerator / (pixels.astype(np.float32) - offset), np.float32(0))
    is_mosaic = pixels.ndim == 2 and encoding.startswith("bayer") and encoding in _ENCODINGS
    return _convert_color(pixels, _ENCODINGS[encoding][2] if is_mosaic else None)
