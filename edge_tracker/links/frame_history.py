"""Recent frames, so that a track can start on the frame that an operator saw."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from edge_tracker.geometry.depth_alignment import UnalignedDepth
from edge_tracker.geometry.geolocation import CameraPose
from edge_tracker.sources.base import Frame

MAX_HISTORY_BYTES = 128 * 2**20
MAX_HISTORY_FRAMES = 256


class BufferedFrame(NamedTuple):
    """`capture_time` is on the `time.monotonic` clock, whatever the frame's own timestamp."""

    number: int
    frame: Frame
    capture_time: float
    pose: CameraPose | None

    @property
    def size(self) -> tuple[int, int]:
        return self.frame.color.shape[1], self.frame.color.shape[0]


def copy_frame(frame: Frame) -> Frame:
    """Callers may reuse their buffers, and a RealSense has only a few."""
    depth = frame.depth
    if isinstance(depth, UnalignedDepth):
        depth = replace(depth, image=depth.image.copy())
    elif depth is not None:
        depth = depth.copy()
    return Frame(frame.color.copy(), frame.timestamp, depth)


def list_frame_images(frame: Frame) -> list[np.ndarray]:
    depth = frame.depth.image if isinstance(frame.depth, UnalignedDepth) else frame.depth
    return [frame.color] if depth is None else [frame.color, depth]


class FrameHistory:
    """Spans `duration_seconds`. Beyond `max_bytes`, it lowers its frame rate instead."""

    def __init__(self, duration_seconds: float, max_bytes: int = MAX_HISTORY_BYTES) -> None:
        self._duration_seconds, self._max_bytes = duration_seconds, max_bytes
        self.frames: list[BufferedFrame] = []

    def add_frame(self, item: BufferedFrame) -> None:
        frames = self.frames
        if frames and (
            item.size != frames[-1].size or item.frame.timestamp < frames[-1].frame.timestamp
        ):
            frames.clear()  # a track cannot continue across either change
        frames.append(item)
        while (
            len(frames) > 1 and frames[1].capture_time <= item.capture_time - self._duration_seconds
        ):
            del frames[0]
        frame_bytes = sum(image.nbytes for image in list_frame_images(item.frame))
        capacity = min(max(self._max_bytes // frame_bytes, 2), MAX_HISTORY_FRAMES)
        while len(frames) > capacity:
            times = np.array([frame.capture_time for frame in frames])
            del frames[1 + int((times[2:] - times[:-2]).argmin())]

    def get_frames_from(self, timestamp: float) -> list[BufferedFrame]:
        """The frame nearest to `timestamp`, on the frames' own clock, and all later ones."""
        distances = [abs(item.frame.timestamp - timestamp) for item in self.frames]
        return self.frames[distances.index(min(distances)) :]
