"""Base class of live sources: latest-frame delivery, capture timestamps and reconnection."""

from __future__ import annotations

import math
import threading
import time
from abc import abstractmethod
from collections import deque
from contextlib import closing

from edge_tracker.errors import SourceError
from edge_tracker.sources.base import Frame, FrameGenerator, Source

# The failure count is reset once a connection has delivered frames for this long.
STABLE_CONNECTION_SECONDS = 10.0
# The clock offset is the lowest latency within this time, so a device's clock may drift.
CLOCK_WINDOW_SECONDS = 1.0
# A stream without timestamps, such as MJPEG, gets nominal ones from the decoder. They are discarded
# after this many consecutive intervals that are shorter than the real ones by this ratio.
MAX_SLOW_INTERVALS, SLOW_INTERVAL_RATIO = 4, 0.9
# A larger step between device timestamps is a discontinuity, and resets the clock offset.
MAX_CLOCK_GAP_SECONDS = 5.0
THREAD_JOIN_TIMEOUT_SECONDS = 6.0


class CaptureClock:
    """Maps device timestamps to `time.monotonic`, assuming that the minimum latency is zero."""

    def __init__(self) -> None:
        self._offsets: deque[tuple[float, float]] = deque()
        self._last_device_time = self._last_arrival_time = math.inf
        self._last_capture_time = -math.inf
        self._slow_interval_count = 0

    def convert_timestamp(self, device_time: float, arrival_time: float) -> float:
        """Return a capture time in seconds that never decreases or exceeds `arrival_time`."""
        interval = device_time - self._last_device_time
        is_slow = interval < SLOW_INTERVAL_RATIO * (arrival_time - self._last_arrival_time)
        self._slow_interval_count = self._slow_interval_count + 1 if is_slow else 0
        if (
            not 0 < interval < MAX_CLOCK_GAP_SECONDS
            or self._slow_interval_count >= MAX_SLOW_INTERVALS
        ):
            self._offsets.clear()
        self._last_device_time, self._last_arrival_time = device_time, arrival_time
        self._offsets.append((arrival_time, arrival_time - device_time))
        while self._offsets[0][0] < arrival_time - CLOCK_WINDOW_SECONDS:
            self._offsets.popleft()
        offset = min(offset for _, offset in self._offsets)
        self._last_capture_time = (
            max(self._last_capture_time, device_time + offset)
            if math.isfinite(device_time)
            else arrival_time
        )
        return self._last_capture_time


class LiveSource(Source):
    """A capture thread reads the device, so a slow consumer drops frames and gains no latency.

    Args:
        label: Identifies the device in error messages.
        max_reconnects: Consecutive reconnection attempts before iteration raises `SourceError`.
        retry_delay_seconds: Delay before each reconnection attempt.
        frame_timeout_seconds: Iteration raises `SourceError` after this long without a frame.

    Attributes:
        dropped: Number of frames overwritten before the consumer read them.
        reconnect_count: Total number of reconnection attempts.
    """

    is_live = True

    def __init__(
        self,
        label: str,
        *,
        max_reconnects: int = 5,
        retry_delay_seconds: float = 1.0,
        frame_timeout_seconds: float = 30.0,
    ) -> None:
        self.label = label
        self.max_reconnects = max_reconnects
        self.retry_delay_seconds = retry_delay_seconds
        self.frame_timeout_seconds = frame_timeout_seconds
        self.dropped = self.reconnect_count = 0

    @abstractmethod
    def read_device(self) -> FrameGenerator:
        """Connect, and yield frames with device timestamps. Raises `SourceError` on failure."""

    def prepare_reconnect(self, has_streamed: bool) -> bool:
        """Return whether to reconnect after a failure.

        By default a source that never delivered a frame fails immediately, since its address
        is probably invalid.
        """
        return has_streamed

    def __iter__(self) -> FrameGenerator:
        buffer = LatestFrameBuffer()
        capture_thread = threading.Thread(
            target=self._run_capture_thread, args=[buffer], name="edge-tracker-camera", daemon=True
        )
        capture_thread.start()
        try:
            while frame := buffer.get_frame(self.frame_timeout_seconds):
                yield frame
            raise SourceError(
                f"Timed out after {self.frame_timeout_seconds:g} s without a frame from "
                f"{self.label}. Check its cable or network connection."
            )
        finally:
            buffer.closed.set()
            capture_thread.join(min(THREAD_JOIN_TIMEOUT_SECONDS, self.frame_timeout_seconds))

    def _run_capture_thread(self, buffer: LatestFrameBuffer) -> None:
        try:
            self._capture_frames(buffer)
        except Exception as error:
            buffer.set_error(error)

    def _capture_frames(self, buffer: LatestFrameBuffer) -> None:
        clock, failure_count, first_frame_time = CaptureClock(), 0, None
        has_streamed = False
        while not buffer.closed.is_set():
            try:
                with closing(self.read_device()) as frames:
                    for frame in frames:
                        now, has_streamed = time.monotonic(), True
                        first_frame_time = first_frame_time or now
                        if now - first_frame_time > STABLE_CONNECTION_SECONDS:
                            failure_count = 0
                        timestamp = clock.convert_timestamp(frame.timestamp, now)
                        self.dropped += buffer.put_frame(frame._replace(timestamp=timestamp))
                        if buffer.closed.is_set():
                            return
                raise SourceError(f"End of stream from {self.label}. Check that it is running.")
            except SourceError as error:
                if failure_count >= self.max_reconnects:
                    raise SourceError(
                        f"{error} Reconnection failed after {failure_count} attempts."
                    ) from error
                if not self.prepare_reconnect(has_streamed):
                    raise
            failure_count, first_frame_time = failure_count + 1, None
            self.reconnect_count += 1
            buffer.closed.wait(self.retry_delay_seconds)


class LatestFrameBuffer:
    """A thread-safe buffer of one frame, which each new frame overwrites."""

    def __init__(self) -> None:
        self.closed = threading.Event()
        self._condition = threading.Condition()
        self._frame: Frame | None = None
        self._error: Exception | None = None

    def put_frame(self, frame: Frame) -> bool:
        """Return whether an unread frame was overwritten."""
        with self._condition:
            unread_frame, self._frame = self._frame, frame
            self._condition.notify()
        return unread_frame is not None

    def set_error(self, error: Exception) -> None:
        with self._condition:
            self._error = error
            self._condition.notify()

    def get_frame(self, timeout_seconds: float) -> Frame | None:
        """Return None on timeout. A stored error is raised after the last frame has been read."""
        with self._condition:
            self._condition.wait_for(lambda: self._frame or self._error, timeout_seconds)
            frame, self._frame = self._frame, None
            if frame is None and self._error:
                raise self._error
        return frame
