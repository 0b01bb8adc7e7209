"""Tracks the selected target in a ROS image topic."""

from __future__ import annotations

import time
from typing import Any

import numpy as np

from edge_tracker.config import REFERENCE_FPS
from edge_tracker.errors import InputError, SourceError
from edge_tracker.geometry.tone_mapping import ToneMapper
from edge_tracker.links.ros.adapters import RosAdapter
from edge_tracker.links.ros.inputs import NodeInputs, Selection
from edge_tracker.links.ros.outputs import NodeOutputs
from edge_tracker.sources import ros_messages
from edge_tracker.tracker import Tracker
from edge_tracker.tracking.result import Result
from edge_tracker.writers.video import annotate_frame

POLL_SECONDS = 0.1


class TrackerNode:
    """A bad message is reported, and never stops the node."""

    def __init__(
        self,
        adapter: RosAdapter,
        inputs: NodeInputs,
        tracker: Tracker,
        *,
        annotate: bool = False,
        is_depth_aligned: bool = False,
    ) -> None:
        self._adapter, self._inputs, self._tracker = adapter, inputs, tracker
        self._outputs = NodeOutputs(adapter, annotate)
        self._annotate, self._is_depth_aligned = annotate, is_depth_aligned
        self._tone_mapper = ToneMapper()
        self._has_track = False
        self._last_header: Any = None
        self._last_stamp = self._track_seconds = 0.0
        self._problems: list[str] = []
        self._last_problems: list[str] = []
        self._selection_problems: list[str] = []

    def run(self) -> None:
        """Return when ROS shuts down."""
        while self._adapter.is_running():
            image, selection = self._inputs.take_image(POLL_SECONDS)
            silent_topics = self._inputs.list_silent_topics()
            self._problems = [
                f"No message on {topic} for {self._inputs.timeout_seconds:g} s."
                for topic in silent_topics
            ]
            if image is not None:
                self._process_image(image, selection)
            elif self._inputs.image_topic in silent_topics:
                self._publish_result("stale", None)

    def _process_image(self, image: Any, selection: Selection | None) -> None:
        self._last_header = image.header
        try:
            start_image = selection and (selection.image or image)
            result = self._start_track(selection.box, start_image) if selection else None
            color = ros_messages.decode_image(image)
            if self._has_track and image is not start_image:
                result = self._update_track(image, color)
        except (InputError, SourceError) as error:
            self._problems.append(str(error))
            self._publish_result("error", None)
            return
        self._publish_result(str(result.state) if result else "idle", result)
        if self._annotate:
            color = self._tone_mapper.convert_to_bgr(color, 1 / REFERENCE_FPS)
            self._outputs.publish_image(image.header, annotate_frame(color, result or {}))

    def _start_track(self, box: tuple[float, ...] | None, image: Any) -> Result | None:
        """Any selection ends the current track, even an invalid one."""
        self._has_track, self._selection_problems = False, []
        if box is None:
            return None
        try:
            color = ros_messages.decode_image(image)
            depth = self._read_camera(image, color)
            result = self._tracker.init(color, box, depth, timestamp=self._advance_clock(image))
        except (InputError, SourceError) as error:
            self._selection_problems = [str(error)]
            return None
        self._has_track = True
        return result

    def _update_track(self, image: Any, color: np.ndarray) -> Result:
        depth = self._read_camera(image, color)
        return self._tracker.update(color, depth, timestamp=self._advance_clock(image))

    def _advance_clock(self, image: Any) -> float:
        """It never decreases, although a stamp does when a bag loops or a simulation restarts."""
        stamp = ros_messages.get_stamp_seconds(image) or time.monotonic()
        elapsed_seconds, self._last_stamp = stamp - self._last_stamp, stamp
        self._track_seconds += elapsed_seconds if elapsed_seconds >= 0 else 1 / REFERENCE_FPS
        return self._track_seconds

    def _read_camera(self, image: Any, color: np.ndarray) -> np.ndarray | None:
        """Set the tracker's intrinsics, and return the depth. Tracking goes on without either."""
        inputs, intrinsics, depth = self._inputs, None, None
        try:
            if inputs.camera_info:
                size = color.shape[1], len(color)
                intrinsics = ros_messages.read_intrinsics(
                    inputs.camera_info, inputs.image_topic, size
                )
            if message := inputs.find_depth(image):
                self._check_alignment(message, image)
                depth = ros_messages.decode_depth(message, color)
        except SourceError as error:
            self._problems.append(str(error))
        self._tracker.intrinsics = intrinsics
        return depth

    def _check_alignment(self, depth_message: Any, image: Any) -> None:
        if not (self._is_depth_aligned or ros_messages.is_aligned(depth_message, image)):
            raise SourceError(
                f"{self._inputs.depth_topic} is not used, since its frame ID differs from the "
                "image's. Use depth that is aligned to color, or pass --aligned-depth if it is."
            )

    def _publish_result(self, state: str, result: Result | None) -> None:
        problems = list(dict.fromkeys([*self._selection_problems, *self._problems]))
        for problem in problems:
            if problem not in self._last_problems:
                self._adapter.log_warning(problem)
        self._last_problems = problems
        self._outputs.publish_result(self._last_header, state, result, problems)
