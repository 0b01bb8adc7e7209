"""Reads a flight log, and repeats its tracker calls with any model."""

from __future__ import annotations

import json
import warnings
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from edge_tracker.errors import DataError
from edge_tracker.geometry.camera import Intrinsics
from edge_tracker.geometry.depth_alignment import StereoCalibration, UnalignedDepth
from edge_tracker.sources.base import Frame
from edge_tracker.tracker import Tracker
from edge_tracker.tracking.result import Result, State
from edge_tracker.writers.flight_log import ENCODERS, FORMAT_VERSION, list_segments

# A track can start this many frames in the past.
MAX_INDEXED_FRAMES = 4096
MAX_RECORD_LENGTH = 2**16


def read_records(directory: Path) -> Iterator[tuple[Path, dict[str, Any]]]:
    """Yield each record with its segment. An incomplete last line, as a crash leaves, is skipped.

    Raises DataError if `directory` has no log, or one of a newer format.
    """
    paths = list_segments(directory)
    if not paths:
        raise DataError(f"{directory} has no flight log. Pass the directory given to --record.")
    for path in paths:
        with path.open(encoding="utf-8-sig", errors="surrogateescape") as file:
            for number, line in enumerate(iter(lambda: file.readline(MAX_RECORD_LENGTH), ""), 1):
                try:
                    record = json.loads(line.encode())  # encoding rejects the escaped bytes
                    is_header = record["type"] == "header"
                except (ValueError, KeyError, TypeError):
                    if line.endswith("\n") and line.strip():
                        warnings.warn(
                            f"{path}, line {number} is corrupt, and was skipped.", stacklevel=2
                        )
                    continue
                if is_header and record["format_version"] > FORMAT_VERSION:
                    raise DataError(f"{path} has a newer format. Upgrade edge-tracker.")
                yield path, record


def _read_image(
    segment_path: Path, suffix: str, offset: int, size: int, checksum: int
) -> np.ndarray:
    path = segment_path.with_suffix(f".{suffix}")
    data = b""
    if (
        suffix in ENCODERS
        and path.is_file()
        and 0 <= offset <= offset + size <= path.stat().st_size
    ):
        data = np.fromfile(path, np.uint8, size, offset=offset).tobytes()
    if not data or zlib.crc32(data) != checksum:
        raise DataError(f"{path} is missing, truncated or corrupt.")
    return np.asarray(cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_UNCHANGED))


def read_frame(segment_path: Path, record: dict[str, Any]) -> Frame:
    """Raises DataError if an image did not reach the disk."""
    depth: Any = _read_image(segment_path, *record["depth"]) if "depth" in record else None
    if rig := record.get("rig"):
        calibration = StereoCalibration(
            Intrinsics(*rig["color"]),
            Intrinsics(*rig["depth"]),
            np.array(rig["rotation"]),
            np.array(rig["translation"]),
            tuple(rig["color_size"]),
            tuple(rig["color_distortion"]),
        )
        depth = UnalignedDepth(depth, record["meters_per_unit"], calibration)
    return Frame(_read_image(segment_path, *record["color"]), record["timestamp"], depth)


def _iterate_calls(directory: Path) -> Iterator[tuple[Frame, dict[str, Any], bool]]:
    """Yield each tracker call whose frame is readable, and whether it starts a track."""
    frames: dict[int, tuple[Path, dict[str, Any]]] = {}
    recording_id, is_start = None, True
    for path, record in read_records(directory):
        if record["type"] == "header" and record["recording"] != recording_id:
            recording_id, is_start, frames = record["recording"], True, {}
        elif record["type"] == "frame":
            frames[record["frame"]] = path, record
            if len(frames) > MAX_INDEXED_FRAMES:
                del frames[next(iter(frames))]
        elif record["type"] in ("init", "update"):
            is_start = is_start or record["type"] == "init"
            if record["state"] not in list(State):
                raise DataError(
                    f"{path} has an invalid state, {record['state']!r}. Restore the log."
                )
            # If the initial frame was not recorded, the first tracked box starts the track.
            if record["frame"] not in frames or (is_start and record["state"] != "tracking"):
                continue
            try:
                frame = read_frame(*frames[record["frame"]])
            except DataError as error:
                warnings.warn(f"{error} Its unreadable frames were skipped.", stacklevel=2)
                continue
            yield frame, record, is_start
            is_start = False


def replay_log(tracker: Tracker, directory: Path) -> Iterator[tuple[Frame, Result]]:
    """Yield every tracked frame with its new result. Raises DataError if there is none."""
    result = None
    try:
        for frame, record, is_start in _iterate_calls(directory):
            color, timestamp, depth = frame
            tracker.intrinsics, tracker.depth_scale = record["intrinsics"], record["depth_scale"]
            if is_start:
                result = tracker.init(color, record["box"], depth, timestamp=timestamp)
            else:
                result = tracker.update(
                    color, depth, timestamp=timestamp, camera_shift=record["camera_shift"]
                )
            yield frame, result
    except (KeyError, TypeError) as error:
        raise DataError(
            f"{directory} has an invalid record ({error!r}). Restore the log."
        ) from error
    if result is None:
        raise DataError(
            f"The log in {directory} has no track. "
            "To select a target now, pass one of its .mjpeg files to `edge-tracker track`."
        )
