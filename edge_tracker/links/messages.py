"""Camera protocol messages, whose image coordinates are normalized to [0, 1]."""

from __future__ import annotations

import math
import re
import shutil
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from edge_tracker.errors import InputError
from edge_tracker.geometry.box import Box
from edge_tracker.links.connection import dialect
from edge_tracker.links.rtsp_output import BITRATE, compute_stream_size, parse_stream_url
from edge_tracker.sources.base import DEFAULT_FPS
from edge_tracker.tracking.result import Result, State
from edge_tracker.version import __version__

MAX_URI_BYTES = 159
STATUS_TEXT_BYTES, MAX_STATUS_TEXT_CHUNKS = 50, 4
_STREAM_TYPE_BY_SCHEME = {
    "rtsp": dialect.VIDEO_STREAM_TYPE_RTSP,
    "udp": dialect.VIDEO_STREAM_TYPE_RTPUDP,
    "tcp": dialect.VIDEO_STREAM_TYPE_TCP_MPEG,
    "mpegts": 3,  # VIDEO_STREAM_TYPE_MPEG_TS, which older pymavlink versions name differently
}
_COASTING_FLAG = 8  # CAMERA_TRACKING_STATUS_FLAGS_COASTING, absent from older pymavlink versions.
_STATUS_FLAGS_BY_STATE = {
    State.TRACKING: dialect.CAMERA_TRACKING_STATUS_FLAGS_ACTIVE,
    State.COASTING: dialect.CAMERA_TRACKING_STATUS_FLAGS_ACTIVE | _COASTING_FLAG,
    State.LOST: dialect.CAMERA_TRACKING_STATUS_FLAGS_ERROR,
}


class StreamDescription(NamedTuple):
    """`is_own` means that this process encodes the stream."""

    uri: str
    stream_type: int
    is_own: bool


def describe_stream(stream: str | None, stream_uri: str | None) -> StreamDescription | None:
    """Raises InputError unless a ground station could open the URI."""
    if stream:
        host, port, path = parse_stream_url(stream)
        if host == "0.0.0.0" and not stream_uri:
            raise InputError(
                "A ground station cannot connect to 0.0.0.0. In --stream, give this computer's "
                "address, or add --stream-uri with the URL to announce."
            )
        stream_uri = stream_uri or f"rtsp://{host}:{port}{path}"
    if not stream_uri:
        return None
    match = re.fullmatch(r"(\w+)://[!-~]+", stream_uri)
    if not match or match[1] not in _STREAM_TYPE_BY_SCHEME or len(stream_uri) > MAX_URI_BYTES:
        raise InputError(
            f"stream_uri must be an ASCII URL of at most {MAX_URI_BYTES} characters, with one of "
            f"the schemes {', '.join(_STREAM_TYPE_BY_SCHEME)}."
        )
    return StreamDescription(stream_uri, _STREAM_TYPE_BY_SCHEME[match[1]], bool(stream))


def get_enum_name(enum: str, value: int) -> str:
    entry = dialect.enums[enum].get(value)
    return entry.name if entry else f"{enum} {value}"


def create_status_texts(text: str, number: int) -> list[Any]:
    """A long text has several chunks with one ID. The last one is shorter than the limit."""
    data = text.encode("ascii", "replace")[: STATUS_TEXT_BYTES * MAX_STATUS_TEXT_CHUNKS - 1]
    text_id = number % 65535 + 1 if len(data) > STATUS_TEXT_BYTES else 0
    return [
        dialect.MAVLink_statustext_message(
            dialect.MAV_SEVERITY_WARNING, data[start : start + STATUS_TEXT_BYTES], text_id, index
        )
        for index, start in enumerate(range(0, len(data) + bool(text_id), STATUS_TEXT_BYTES))
    ]


def create_heartbeat() -> Any:
    return dialect.MAVLink_heartbeat_message(
        dialect.MAV_TYPE_CAMERA, dialect.MAV_AUTOPILOT_INVALID, 0, 0, dialect.MAV_STATE_ACTIVE, 3
    )


def create_camera_information(uptime_ms: int, frame_size: tuple[int, int], has_stream: bool) -> Any:
    vendor, model = (list(name.ljust(32, b"\0")) for name in (b"edge-tracker", b"Tracking camera"))
    firmware = int.from_bytes(bytes(map(int, __version__.split(".")[:3])), "little")
    flags = (
        dialect.CAMERA_CAP_FLAGS_HAS_TRACKING_POINT
        | dialect.CAMERA_CAP_FLAGS_HAS_TRACKING_RECTANGLE
        | dialect.CAMERA_CAP_FLAGS_HAS_TRACKING_GEO_STATUS
        | dialect.CAMERA_CAP_FLAGS_CAPTURE_VIDEO
        | (dialect.CAMERA_CAP_FLAGS_HAS_VIDEO_STREAM if has_stream else 0)
    )
    return dialect.MAVLink_camera_information_message(
        uptime_ms,
        vendor,
        model,
        firmware,
        math.nan,
        math.nan,
        math.nan,
        *frame_size,
        0,
        flags,
        0,
        b"",
    )


def create_camera_settings(uptime_ms: int) -> Any:
    return dialect.MAVLink_camera_settings_message(
        uptime_ms, dialect.CAMERA_MODE_VIDEO, math.nan, math.nan
    )


def _measure_disk_mebibytes(directory: Path) -> list[float]:
    """The total, used and free space of the disk that `directory` is or will be on."""
    for path in (directory, *directory.absolute().parents):
        with suppress(OSError):
            return [size / 2**20 for size in shutil.disk_usage(path)]
    return [0.0] * 3


def create_storage_information(uptime_ms: int, directory: Path) -> Any:
    return dialect.MAVLink_storage_information_message(
        uptime_ms, 1, 1, dialect.STORAGE_STATUS_READY, *_measure_disk_mebibytes(directory), 0, 0
    )


def create_capture_status(uptime_ms: int, recording_seconds: float | None, directory: Path) -> Any:
    recording_ms, free_space = (
        int((recording_seconds or 0) * 1000) % 2**32,
        _measure_disk_mebibytes(directory)[2],
    )
    return dialect.MAVLink_camera_capture_status_message(
        uptime_ms, 0, int(recording_seconds is not None), 0, recording_ms, free_space
    )


def create_stream_message(
    message_id: int, stream: StreamDescription, frame_size: tuple[int, int], field_of_view: float
) -> Any:
    """VIDEO_STREAM_INFORMATION or VIDEO_STREAM_STATUS. The frame rate is nominal."""
    size = compute_stream_size(frame_size) if stream.is_own and all(frame_size) else frame_size
    flags, bitrate = dialect.VIDEO_STREAM_STATUS_FLAGS_RUNNING, BITRATE if stream.is_own else 0
    values = flags, DEFAULT_FPS, *size, bitrate, 0, round(field_of_view)
    if message_id == dialect.MAVLINK_MSG_ID_VIDEO_STREAM_STATUS:
        return dialect.MAVLink_video_stream_status_message(1, *values)
    return dialect.MAVLink_video_stream_information_message(
        1, 1, stream.stream_type, *values, b"edge-tracker", stream.uri.encode()
    )


def parse_selection(
    command: Any, frame_size: tuple[int, int]
) -> tuple[Box | None, tuple[float, float] | None]:
    """Return a track command's box or point in pixels. Raises InputError outside [0, 1]."""
    is_point = command.command == dialect.MAV_CMD_CAMERA_TRACK_POINT
    values = [command.param1, command.param2, command.param3, command.param4][
        : 2 if is_point else 4
    ]
    if not all(0 <= value <= 1 for value in values):
        raise InputError(f"The coordinates {values} are not normalized to [0, 1].")
    x, y, *corner = (value * side for value, side in zip(values, frame_size * 2))
    if is_point:
        return None, (x, y)
    # The operator may drag from any corner.
    return Box(min(x, corner[0]), min(y, corner[1]), abs(corner[0] - x), abs(corner[1] - y)), None


def create_tracking_status(mode: int, result: Result | None, frame_size: tuple[int, int]) -> Any:
    """An active `mode` with no `result` is a frame timeout, and is reported as a lost target."""
    status_flags = _STATUS_FLAGS_BY_STATE[result.state if result else State.LOST]
    if mode == dialect.CAMERA_TRACKING_MODE_NONE:
        status_flags = dialect.CAMERA_TRACKING_STATUS_FLAGS_IDLE
    coordinates, target_data = [math.nan] * 7, 0
    if result and result.state is not State.LOST:
        (width, height), (x, y, w, h) = frame_size, result.box
        point = [(x + w / 2) / width, (y + h / 2) / height, max(w, h) / 2 / width]
        coordinates = [*point, x / width, y / height, (x + w) / width, (y + h) / height]
        target_data = dialect.CAMERA_TRACKING_TARGET_DATA_IN_STATUS
    return dialect.MAVLink_camera_tracking_image_status_message(
        status_flags, mode, target_data, *coordinates
    )
