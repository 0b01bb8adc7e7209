"""The state that the frame thread and the message thread share."""

from __future__ import annotations

import math
import threading
import time
from collections.abc import Iterable
from typing import Callable

import numpy as np

from edge_tracker.errors import InputError, StateError
from edge_tracker.geometry.geolocation import CameraPose
from edge_tracker.geometry.tone_mapping import ToneMapper
from edge_tracker.inference.validation import validate_frame, validate_numbers
from edge_tracker.links.frame_history import BufferedFrame, FrameHistory, copy_frame
from edge_tracker.links.frozen_video import is_same_frame
from edge_tracker.links.lens import Lens
from edge_tracker.links.target_session import TargetEstimate, TargetSession
from edge_tracker.sources.base import Frame
from edge_tracker.sources.live import CaptureClock
from edge_tracker.tracker import Tracker
from edge_tracker.tracking.result import Result
from edge_tracker.writers.flight_log import FlightRecorder

# The history extends this far beyond the video latency, for an onboard detector's results.
EXTRA_HISTORY_SECONDS = 2.0
# A timestamp this close to `time.monotonic` is taken to be on that clock.
MAX_CAPTURE_AGE_SECONDS = 2.0


class Payload:
    """Any thread may call.

    Attributes:
        last_frame: None before the first frame.
        selection_count: The number of tracks that have been started.
    """

    def __init__(
        self,
        tracker: Tracker,
        lens: Lens,
        recorder: FlightRecorder,
        get_pose: Callable[[float], CameraPose | None],
        frame_timeout_seconds: float,
        video_latency: float,
    ) -> None:
        self._get_pose, self._recorder, self._lens = get_pose, recorder, lens
        self.frame_timeout_seconds, self._video_latency = frame_timeout_seconds, video_latency
        self._history_seconds = video_latency + EXTRA_HISTORY_SECONDS
        self._history = FrameHistory(self._history_seconds)
        self._session = TargetSession(tracker, lens, self._history, recorder)
        self._lock, self._clock = threading.Lock(), CaptureClock()
        self._arrival_time = self._change_time = -math.inf
        self._is_stop_requested, self._tone_mapper = False, ToneMapper()
        self.last_frame: BufferedFrame | None = None
        self.selection_count = 0

    @property
    def field_of_view(self) -> float:
        return self._lens.fitted_field_of_view

    @property
    def has_target(self) -> bool:
        return self._session.estimate is not None and not self._is_stop_requested

    @property
    def frame_size(self) -> tuple[int, int]:
        return self.last_frame.size if self.last_frame else (0, 0)

    def is_receiving_frames(self) -> bool:
        return time.monotonic() - self._arrival_time < self.frame_timeout_seconds

    def is_responsive(self, timeout_seconds: float) -> bool:
        """False if one frame occupies the tracker for `timeout_seconds`."""
        if is_free := self._lock.acquire(timeout=timeout_seconds):
            self._lock.release()
        return is_free

    def get_estimate(self, timeout_fraction: float = 1.0) -> TargetEstimate | None:
        """None without a target, or if the image has not changed for that part of the timeout."""
        is_recent = (
            time.monotonic() - self._change_time < self.frame_timeout_seconds * timeout_fraction
        )
        return self._session.estimate if is_recent and not self._is_stop_requested else None

    def process_frame(self, frame: Frame) -> tuple[Frame, Result | None]:
        """Return an immutable copy of `frame`, and its result."""
        now = time.monotonic()
        color = validate_frame(frame.color, None, None).color
        (capture_time,) = validate_numbers([frame.timestamp], 1, "the timestamp")
        with self._lock:
            if color.dtype != np.uint8:
                color = self._tone_mapper.map_image(color, now - self._arrival_time)[:]
            frame = copy_frame(frame._replace(color=color))
            if not 0 <= now - capture_time < MAX_CAPTURE_AGE_SECONDS:
                capture_time = self._clock.convert_timestamp(capture_time, now)
            last = self.last_frame
            item = BufferedFrame(
                last.number + 1 if last else 0, frame, capture_time, self._get_pose(capture_time)
            )
            self.last_frame = item
            self._recorder.write_frame(item.number, frame, pose=item.pose)
            if self._is_stop_requested:
                self._session.stop_track()
            result = self._session.process_frame(item)
            # Timeouts count from the end of a slow update, and its latency is compensated.
            self._arrival_time = time.monotonic()
            if not (last and is_same_frame(frame, last.frame)):
                self._change_time = self._arrival_time
        return frame, result

    def get_displayed_timestamp(self) -> float | None:
        """The timestamp of the frame that an operator sees now."""
        if self.last_frame is None:
            return None
        age = time.monotonic() - self._arrival_time
        return self.last_frame.frame.timestamp + min(age - self._video_latency, 0)

    def start_track(
        self, timestamp: float | None, box: Iterable[float] | None, point: Iterable[float] | None
    ) -> Result:
        """Raises StateError without a recent frame, and InputError for an invalid selection."""
        # The lock has a timeout because the message thread must remain able to stop the gimbal.
        if not (
            self.is_receiving_frames() and self._lock.acquire(timeout=self.frame_timeout_seconds)
        ):
            raise StateError("There is no recent frame to start tracking on. Call process first.")
        try:
            latest = self._history.frames[-1].frame.timestamp
            (timestamp,) = validate_numbers(
                [latest if timestamp is None else timestamp], 1, "the timestamp"
            )
            if abs(timestamp - latest) > self._history_seconds:
                raise InputError(
                    f"The timestamp {timestamp} is not within {self._history_seconds:g} s of the "
                    f"latest frame's, {latest}. Pass a recent frame's timestamp."
                )
            result = self._session.start_track(timestamp, box, point)
            self._is_stop_requested, self._change_time = False, time.monotonic()
            self.selection_count += 1
            return result
        finally:
            self._lock.release()

    def stop_track(self) -> None:
        """It takes effect at once, even while a frame is being tracked."""
        self._is_stop_requested = True

    def set_field_of_view(self, degrees: float) -> None:
        with self._lock:
            self._lens.set_field_of_view(degrees)
