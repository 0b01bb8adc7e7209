"""Runs a tracker on a camera's frames, for targets that are selected on delayed video."""

from __future__ import annotations

import logging
import time
from collections.abc import Iterable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from edge_tracker.geometry.box import Box
from edge_tracker.geometry.camera import Bearing, Intrinsics, has_same_aspect_ratio
from edge_tracker.links.camera_motion import CameraMotion
from edge_tracker.links.frame_history import BufferedFrame, FrameHistory
from edge_tracker.links.lens import Lens
from edge_tracker.tracker import Tracker
from edge_tracker.tracking.result import Result, State
from edge_tracker.writers.flight_log import FlightRecorder

# A slow model skips buffered frames to catch up within this time.
CATCH_UP_SECONDS = 0.15
_logger = logging.getLogger(__name__)


class TargetEstimate(NamedTuple):
    """`result` has a bearing while tracking, even if the tracker has no intrinsics."""

    frame: BufferedFrame
    result: Result
    bearing: Bearing
    field_of_view: float


class TargetSession:
    """Its methods are not thread-safe, but any thread may read `estimate`.

    Attributes:
        estimate: The target on the latest frame, or None while no target is selected.
    """

    def __init__(
        self,
        tracker: Tracker,
        lens: Lens,
        history: FrameHistory,
        recorder: FlightRecorder | None = None,
    ) -> None:
        self._tracker, self._lens, self._history, self._recorder = tracker, lens, history, recorder
        self._motion = CameraMotion()
        self.estimate: TargetEstimate | None = None

    def process_frame(self, item: BufferedFrame) -> Result | None:
        """A change of resolution ends the track, unless it only scales a tracked target's frame."""
        estimate = self.estimate
        intrinsics, result = self._lens.fit_intrinsics(item.size), None
        if estimate and item.size == estimate.frame.size:
            result = self._update_track(item, intrinsics)
        elif estimate:
            old_size = estimate.frame.size
            if estimate.result.state is State.TRACKING and has_same_aspect_ratio(
                old_size, item.size
            ):
                box = Box(*np.multiply(estimate.result.box, item.size[0] / old_size[0]).tolist())
                result = self._init_track(item, intrinsics, box=box)
            else:
                self.stop_track()
        self._history.add_frame(item)
        if result:
            self._publish_result(item, intrinsics, result)
        return result

    def start_track(
        self,
        timestamp: float,
        box: Iterable[float] | None = None,
        point: Iterable[float] | None = None,
    ) -> Result:
        """Start on the buffered frame nearest to `timestamp`, and catch up to the latest one."""
        item, *pending = self._history.get_frames_from(timestamp)
        intrinsics = self._lens.fit_intrinsics(item.size)
        result = self._init_track(item, intrinsics, box=box, point=point)
        start_time, update_count, stride = time.perf_counter(), 0, 1
        while pending:
            item, pending = pending[:stride][-1], pending[stride:]
            result = self._update_track(item, intrinsics)
            update_count, elapsed_seconds = update_count + 1, time.perf_counter() - start_time
            affordable_count = update_count * (CATCH_UP_SECONDS / elapsed_seconds - 1)
            stride = 1 + int(len(pending) / max(affordable_count, 1))
        self._publish_result(item, intrinsics, result)
        return result

    def stop_track(self) -> None:
        if self.estimate:
            _logger.info("Tracking stopped.")
        self.estimate = None

    def _init_track(self, item: BufferedFrame, intrinsics: Intrinsics, **selection: Any) -> Result:
        color, timestamp, depth = item.frame
        result = self._tracker.init(color, depth=depth, timestamp=timestamp, **selection)
        _logger.info(
            "Tracking started on frame %d, at %.0f,%.0f,%.0f,%.0f.", item.number, *result.box
        )
        self._motion = CameraMotion()
        self._record_result("init", item, intrinsics, result, None)
        return result

    def _update_track(self, item: BufferedFrame, intrinsics: Intrinsics) -> Result:
        (color, timestamp, depth), shift = item.frame, self._motion.predict_shift(item, intrinsics)
        result = self._tracker.update(color, depth, timestamp=timestamp, camera_shift=shift)
        self._record_result("update", item, intrinsics, result, shift)
        return result

    def _record_result(
        self, call: str, item: BufferedFrame, intrinsics: Intrinsics, result: Result, shift: object
    ) -> None:
        self._motion.add_result(item, intrinsics, result)
        if self._recorder:
            self._recorder.write_record(
                call,
                frame=item.number,
                camera_shift=shift,
                intrinsics=self._tracker.intrinsics,
                depth_scale=self._tracker.depth_scale,
                **vars(result),
            )

    def _publish_result(self, item: BufferedFrame, intrinsics: Intrinsics, result: Result) -> None:
        if self.estimate and result.state is not self.estimate.result.state:
            _logger.info("The state is %s from frame %d.", result.state, item.number)
        bearing = intrinsics.compute_bearing(*result.box.centre)
        if result.state is State.TRACKING:
            result = replace(result, bearing=bearing)
        self.estimate = TargetEstimate(item, result, bearing, self._lens.fitted_field_of_view)
