"""Reads a live source without ever giving up, as a service must."""

from __future__ import annotations

import time
from collections.abc import Iterator
from contextlib import closing
from typing import Callable

from edge_tracker.errors import SourceError
from edge_tracker.sources.base import Frame, FrameGenerator, Source
from edge_tracker.sources.factory import is_realsense_name, open_source
from edge_tracker.sources.live import LiveSource
from edge_tracker.sources.prefetch import prefetch_frames

RETRY_INTERVAL_SECONDS = 1.0


class ServiceSource:
    """A camera is retried without limit, and a recording plays in real time.

    Raises SourceError if `name` is invalid. `source` is None while a RealSense is absent.
    """

    def __init__(self, name: str) -> None:
        self._name = name
        # Only a RealSense connects when it is created.
        self.source: Source | None = None if is_realsense_name(name) else open_source(name)

    def iterate_frames(self, report_error: Callable[[str], None]) -> FrameGenerator:
        if self.source and not self.source.is_live:
            with prefetch_frames(self.source) as frames:
                yield from _iterate_in_real_time(frames)
            return
        while True:
            try:
                source = self.source = self.source or open_source(self._name)
                if isinstance(source, LiveSource):
                    source.max_reconnects = 1  # so that a failure is reported soon
                with closing(iter(source)) as live_frames:
                    yield from live_frames
            except SourceError as error:
                report_error(str(error))
            time.sleep(RETRY_INTERVAL_SECONDS)


def _iterate_in_real_time(frames: Iterator[Frame]) -> Iterator[Frame]:
    """Delay each frame of a recording until its timestamp."""
    offset = None
    for frame in frames:
        offset = time.monotonic() - frame.timestamp if offset is None else offset
        time.sleep(max(frame.timestamp + offset - time.monotonic(), 0))
        yield frame
