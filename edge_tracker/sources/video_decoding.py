"""Decodes a video file with PyAV, which reports its streams, timestamps and errors."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Generator

import numpy as np

from edge_tracker.errors import SourceError

_MATROSKA_SEGMENT_ID = bytes.fromhex("18538067")
# A recorder that could not seek back leaves a RIFF size of at least this.
_UNKNOWN_RIFF_SIZE = 2**32 - 1


@contextmanager
def open_video_stream(path: Path) -> Iterator[Any]:
    """Yield the main video stream, which is not a cover image or a thumbnail."""
    import av  # Imported lazily, since a program that has its own frames never needs it.

    error = SourceError(
        f"Cannot open {path}: the file is corrupt, truncated or not a video. "
        "Check that it plays, or re-encode it as H.264."
    )
    # A playlist must not make FFmpeg open a network connection.
    arguments: dict[str, Any] = {"options": {"protocol_whitelist": "file"}}
    if "metadata_errors" in (av.open.__doc__ or ""):  # PyAV 12 rejects tags that are not UTF-8
        arguments["metadata_errors"] = "replace"
    try:
        container = av.open(str(path.resolve()), **arguments)
    except av.FFmpegError as cause:
        raise error from cause
    with container:
        streams = [stream for stream in container.streams.video if stream.codec_context]
        streams = [stream for stream in streams if stream.codec_context.format]
        if not streams or container.format.name == "tty":  # FFmpeg renders text files as video
            raise error
        yield max(streams, key=_rank_stream)


def _rank_stream(stream: Any) -> tuple[bool, bool, int]:
    """Matroska counts no frames, so there a cover is known only by its codec."""
    codec = stream.codec_context
    is_sequence = bool(stream.average_rate) and stream.frames != 1
    return is_sequence, codec.name not in ("mjpeg", "png"), codec.width * codec.height


def has_high_bit_depth(stream: Any) -> bool:
    """Only monochrome counts: color video of 10 bits has display levels already."""
    components = stream.codec_context.format.components
    return len(components) == 1 and components[0].bits > 8


def get_quarter_turns(stream: Any, frame: Any) -> int:
    """The counterclockwise rotation that displays `frame` upright."""
    if hasattr(frame, "rotation"):
        return round(frame.rotation / 90) % 4
    return round(stream.side_data.get("DISPLAYMATRIX", 0) / 90) % 4  # PyAV 12, on Python 3.8


def has_truncated_header_size(path: Path) -> bool:
    """Whether an AVI or Matroska file is shorter than it declares. A streamed one declares none."""
    with path.open("rb") as file:
        start = file.read(128)
    if start.startswith(b"RIFF"):
        size = int.from_bytes(start[4:8], "little")
        return size < _UNKNOWN_RIFF_SIZE and path.stat().st_size < size + 8
    header, segment_id, segment = start.partition(_MATROSKA_SEGMENT_ID)
    if not segment_id or not segment:
        return False
    # The size is an EBML variable-length integer. All value bits set means "unknown".
    field_width = 9 - segment[0].bit_length()
    value_mask = (1 << 7 * field_width) - 1
    segment_size = int.from_bytes(segment[:field_width], "big") & value_mask
    expected_size = len(header + segment_id) + field_width + segment_size
    return segment_size != value_mask and path.stat().st_size < expected_size


class CorruptVideoError(Exception):
    """Raised after the last decodable frame."""


def decode_images(path: Path) -> Generator[tuple[np.ndarray, float | None], None, None]:
    """Yield each BGR or 16-bit gray image, upright, with its time in seconds if it has one."""
    import av
    from av.video.reformatter import VideoReformatter

    with open_video_stream(path) as stream:
        stream.codec_context.thread_type, reformatter = "AUTO", VideoReformatter()
        pixel_format = "gray16le" if has_high_bit_depth(stream) else "bgr24"
        # AVI counts the frames that a recorder dropped, and they have no packet.
        is_avi = stream.container.format.name == "avi"
        packet_count, is_corrupt = 0, False
        try:
            for packet in stream.container.demux(stream):
                is_corrupt = is_corrupt or packet.is_corrupt
                if packet.is_corrupt:
                    continue
                if packet.size:
                    packet_count = (packet.dts or 0) + 1 if is_avi else packet_count + 1
                for frame in packet.decode():
                    image = reformatter.reformat(frame, format=pixel_format).to_ndarray()
                    yield (
                        np.ascontiguousarray(np.rot90(image, get_quarter_turns(stream, frame))),
                        frame.time,
                    )
        except av.FFmpegError as error:
            raise CorruptVideoError from error
        # The last second of an AVI may consist of dropped frames.
        tolerance = float(stream.average_rate or 0) if is_avi else 0
        if (
            is_corrupt
            or packet_count + tolerance < stream.frames
            or has_truncated_header_size(path)
        ):
            raise CorruptVideoError
