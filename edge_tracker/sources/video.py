"""Video files."""

from __future__ import annotations

import math
from collections.abc import Sequence
from contextlib import closing, suppress
from itertools import islice
from pathlib import Path

from edge_tracker.errors import SourceError
from edge_tracker.geometry.tone_mapping import ToneMapper
from edge_tracker.sources.base import DEFAULT_FPS, Frame, FrameGenerator, Source
from edge_tracker.sources.gstreamer import create_file_pipeline, has_hardware_decoder, read_pipeline
from edge_tracker.sources.images import check_depth_count, read_depth
from edge_tracker.sources.video_decoding import (
    CorruptVideoError,
    decode_images,
    get_quarter_turns,
    has_high_bit_depth,
    open_video_stream,
)

VIDEO_SUFFIXES = {".mp4", ".mov", ".m4v", ".avi", ".mkv", ".webm", ".mpg", ".mpeg", ".ts", ".wmv"}
HARDWARE_TIMEOUT_SECONDS = 10.0
# If this frame's timestamp does not match the average frame rate, the rate is variable.
PROBED_FRAME_INDEX = 6
# OpenCV reports GStreamer's position, which runs up to two frames ahead of the frame it returns.
MAX_POSITION_ERROR_FRAMES = 3


class VideoFile(Source):
    """A video file, with one optional depth image per frame.

    Iteration raises `SourceError` after the last decodable frame of a truncated or corrupt file.
    """

    def __init__(self, path: Path, depth_paths: Sequence[Path] = ()) -> None:
        self.path = path
        self.depth_paths = depth_paths
        with open_video_stream(path) as stream:
            fps = float(stream.average_rate or stream.guessed_rate or 0)
            # Without a stored count, the duration gives an estimate.
            frame_count = stream.frames or round((stream.container.duration or 0) / 1e6 * fps)
        self.fps = fps if 0 < fps < 1000 else DEFAULT_FPS
        self.frame_count = frame_count if frame_count > 0 else None

    def __iter__(self) -> FrameGenerator:
        decoded_count = 0
        with closing(self._decode_frames()) as frames:
            for frame in frames:
                if decoded_count == len(self.depth_paths):
                    check_depth_count(
                        self.depth_paths, max(self.frame_count or 0, decoded_count + 1)
                    )
                depth = read_depth(self.depth_paths[decoded_count]) if self.depth_paths else None
                yield frame._replace(depth=depth)
                decoded_count += 1
        check_depth_count(self.depth_paths, decoded_count)

    def _decode_frames(self) -> FrameGenerator:
        """If hardware decoding stops early, FFmpeg resumes and reports any corruption."""
        decoded_count = 0
        if has_hardware_decoder() and self._supports_hardware_decoding():
            pipeline = create_file_pipeline(self.path)
            with closing(read_pipeline(pipeline, HARDWARE_TIMEOUT_SECONDS)) as frames:
                for frame, _ in frames:
                    if abs(frame.timestamp * self.fps - decoded_count) > MAX_POSITION_ERROR_FRAMES:
                        break  # Only FFmpeg provides timestamps for a variable frame rate.
                    yield frame._replace(timestamp=decoded_count / self.fps)
                    decoded_count += 1
                else:
                    if decoded_count == self.frame_count:
                        return
        yield from self._decode_with_ffmpeg(decoded_count)

    def _supports_hardware_decoding(self) -> bool:
        """OpenCV's GStreamer backend provides neither rotation metadata nor exact timestamps."""
        with open_video_stream(self.path) as stream:
            if not self.frame_count or has_high_bit_depth(stream):
                return False
            with suppress(Exception):  # `_decode_with_ffmpeg` reports a corrupt or short file
                first, *_, last = islice(stream.container.decode(stream), PROBED_FRAME_INDEX + 1)
                is_constant_rate = math.isclose(
                    (last.time - first.time) * self.fps, PROBED_FRAME_INDEX, rel_tol=0.01
                )
                return is_constant_rate and not get_quarter_turns(stream, first)
        return False

    def _decode_with_ffmpeg(self, first_index: int) -> FrameGenerator:
        decoded_count, timestamp, start_time = 0, -1 / self.fps, 0.0
        tone_mapper, is_complete = ToneMapper(), False
        with suppress(CorruptVideoError), closing(decode_images(self.path)) as images:
            for image, time in images:
                start_time = start_time if decoded_count else time or 0.0
                is_valid_time = time is not None and time - start_time > timestamp
                timestamp = (
                    (time or 0.0) - start_time if is_valid_time else timestamp + 1 / self.fps
                )
                decoded_count += 1
                if decoded_count > first_index:
                    yield Frame(tone_mapper.convert_to_bgr(image, 1 / self.fps), timestamp)
            is_complete = decoded_count > 0
        if not is_complete:
            raise SourceError(
                f"{self.path} ends after {decoded_count} of {self.frame_count or 'its'} frames: "
                "the file is truncated or corrupt. Copy it again, or re-encode it."
            )

    def list_files(self) -> list[Path]:
        return [self.path, *self.depth_paths]
