"""Writes flight logs: append-only segments that stay readable after a power cut.

A segment is NUMBER.jsonl, with one record per line. A frame's record gives the offset, size and
checksum of its images in NUMBER.mjpeg, .pngs or .tiffs. docs/flight-logs.md has more.
"""

from __future__ import annotations

import json
import math
import os
import shutil
import threading
import time
import uuid
import zlib
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import Any, BinaryIO, Callable

import cv2
import numpy as np

from edge_tracker.errors import InputError
from edge_tracker.geometry.depth_alignment import UnalignedDepth
from edge_tracker.sources.base import Frame
from edge_tracker.version import __version__

FORMAT_VERSION = 1
SEGMENT_SECONDS = 60.0
SYNC_INTERVAL_SECONDS = 0.5
# The operating system and other programs keep this much of the disk.
MIN_FREE_BYTES = 256 * 2**20
# A frame that would wait longer for the disk or the encoder is dropped.
MAX_QUEUE_SECONDS = 1.0
MAX_QUEUE_LENGTH = 5000
# The suffix of each file of concatenated images, and the arguments of its encoder.
ENCODERS: dict[str, tuple[str, list[int]]] = {
    "mjpeg": (".jpg", [cv2.IMWRITE_JPEG_QUALITY, 90]),
    "pngs": (".png", []),
    "tiffs": (".tiff", []),
}


def list_segments(directory: Path) -> list[Path]:
    paths = (path for path in directory.glob("*.jsonl") if path.stem.isdecimal())
    return sorted(paths, key=lambda path: int(path.stem))


def _convert_to_json(value: Any) -> Any:
    """JSON has no NaN, which MAVLink uses for an unknown value."""
    if isinstance(value, (np.ndarray, np.generic)):
        value = value.tolist()
    if isinstance(value, dict):
        return {key: _convert_to_json(item) for key, item in value.items()}
    if isinstance(value, (list, tuple, bytes, bytearray)):
        return [_convert_to_json(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


class _Segment:
    def __init__(self, directory: Path, recording_id: str) -> None:
        directory.mkdir(parents=True, exist_ok=True)
        numbers = (int(path.stem) for path in directory.iterdir() if path.stem.isdecimal())
        self._stem = directory / f"{max(numbers, default=0) + 1:06d}"
        self._files: dict[str, BinaryIO] = {}
        self.recording_id, self.start_time = recording_id, time.monotonic()
        self._check_free_space()
        self.write_record(
            {
                "type": "header",
                "format_version": FORMAT_VERSION,
                "version": __version__,
                "recording": recording_id,
                "unix_time": time.time(),
            }
        )

    def write_record(self, record: dict[str, Any]) -> None:
        self._get_file("jsonl").write(json.dumps(_convert_to_json(record)).encode() + b"\n")

    def write_image(self, suffix: str, image: np.ndarray) -> list[Any]:
        extension, parameters = ENCODERS[suffix]
        data, file = cv2.imencode(extension, image, parameters)[1].tobytes(), self._get_file(suffix)
        offset = file.tell()
        file.write(data)
        return [suffix, offset, len(data), zlib.crc32(data)]

    def sync_files(self) -> None:
        for file in reversed(list(self._files.values())):  # the records last
            file.flush()
            os.fsync(file.fileno())
        self._check_free_space()

    def close(self) -> None:
        for file in self._files.values():
            with suppress(OSError):
                file.close()

    def _check_free_space(self) -> None:
        if shutil.disk_usage(self._stem.parent).free < MIN_FREE_BYTES:
            raise OSError("the disk is full")

    def _get_file(self, suffix: str) -> BinaryIO:
        if suffix not in self._files:
            self._files[suffix] = self._stem.with_suffix(f".{suffix}").open("xb")
            if os.name == "posix":  # the new directory entry must survive a power cut too
                descriptor = os.open(self._stem.parent, os.O_RDONLY)
                with suppress(OSError):
                    os.fsync(descriptor)
                os.close(descriptor)
        return self._files[suffix]


class FlightRecorder:
    """A background thread encodes and writes, so that no method but `close` waits for the disk.

    After a write error, recording stops and `report` receives the cause.

    Attributes:
        start_time: The recording's start on the `time.monotonic` clock.
        dropped_frame_count: Frames that were not recorded because the writer was behind.
    """

    def __init__(self, directory: Path, is_lossless: bool, report: Callable[[str], None]) -> None:
        if directory.exists() and not directory.is_dir():
            raise InputError(f"{directory} is a file. Specify a directory for the flight log.")
        self.directory, self._report = directory, report
        self._color_suffix = "pngs" if is_lossless else "mjpeg"
        self._recording_id: str | None = None
        self.start_time, self.dropped_frame_count = 0.0, 0
        self._queue: SimpleQueue[tuple[str, dict[str, Any], Frame | None] | None] = SimpleQueue()
        self._segment: _Segment | None = None
        self._failed_id: str | None = None
        self._current_item_time = math.inf
        self._thread = threading.Thread(
            target=self._run_writer, name="edge-tracker-record", daemon=True
        )
        self._thread.start()

    @property
    def is_recording(self) -> bool:
        return self._recording_id not in (None, self._failed_id)

    def start_recording(self) -> None:
        if not self.is_recording:
            self._recording_id, self.start_time = uuid.uuid4().hex, time.monotonic()

    def stop_recording(self) -> None:
        self._recording_id = None

    def write_record(self, record_type: str, **fields: Any) -> None:
        self._enqueue({"type": record_type, **fields}, None)

    def write_frame(self, number: int, frame: Frame, **fields: Any) -> None:
        """The frame's arrays must not change afterwards."""
        if time.monotonic() - self._current_item_time > MAX_QUEUE_SECONDS:
            self.dropped_frame_count += self.is_recording
        else:
            self._enqueue(
                {"type": "frame", "frame": number, "timestamp": frame.timestamp, **fields}, frame
            )

    def close(self) -> None:
        self._queue.put(None)
        self._thread.join()

    def _enqueue(self, record: dict[str, Any], frame: Frame | None) -> None:
        recording_id = self._recording_id
        if (
            recording_id
            and recording_id != self._failed_id
            and self._queue.qsize() < MAX_QUEUE_LENGTH
        ):
            self._queue.put((recording_id, {**record, "time": time.monotonic()}, frame))

    def _run_writer(self) -> None:
        next_sync_time, recording_id = 0.0, None
        while True:
            try:
                with suppress(Empty):
                    if (item := self._queue.get(timeout=SYNC_INTERVAL_SECONDS / 2)) is None:
                        break
                    recording_id, self._current_item_time = item[0], item[1]["time"]
                    if recording_id != self._failed_id:
                        self._write_item(*item)
                if self._segment and time.monotonic() >= next_sync_time:
                    next_sync_time = time.monotonic() + SYNC_INTERVAL_SECONDS
                    self._segment.sync_files()
                    if self._recording_id is None and self._queue.empty():
                        self._close_segment()
            except (OSError, cv2.error) as error:
                self._failed_id = recording_id
                self._close_segment()
                self._report(f"Recording stopped: {getattr(error, 'strerror', None) or error}")
            if self._queue.empty():
                self._current_item_time = math.inf
        self._close_segment()

    def _close_segment(self) -> None:
        segment, self._segment = self._segment, None
        if segment:
            with suppress(OSError):
                segment.sync_files()
            segment.close()

    def _write_item(self, recording_id: str, record: dict[str, Any], frame: Frame | None) -> None:
        if frame and time.monotonic() - record["time"] > MAX_QUEUE_SECONDS:
            self.dropped_frame_count += 1
            return
        segment = self._segment
        if (
            not segment
            or segment.recording_id != recording_id
            or time.monotonic() - segment.start_time > SEGMENT_SECONDS
        ):
            self._close_segment()
            segment = self._segment = _Segment(self.directory, recording_id)
        if frame:
            record["color"], depth = (
                segment.write_image(self._color_suffix, frame.color),
                frame.depth,
            )
            if isinstance(depth, UnalignedDepth):
                record.update(meters_per_unit=depth.meters_per_unit, rig=asdict(depth.rig))
                depth = depth.image
            if depth is not None:
                record["depth"] = segment.write_image(
                    "tiffs" if depth.dtype.kind == "f" else "pngs", depth
                )
        segment.write_record(record)
