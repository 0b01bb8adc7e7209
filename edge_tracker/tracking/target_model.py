"""Everything learned about one target, and the searches and measurements that use it."""

from __future__ import annotations

from typing import NamedTuple

from edge_tracker.config import TrackerConfig
from edge_tracker.geometry.box import Box
from edge_tracker.inference.decoding import create_penalty_window
from edge_tracker.inference.localizer import Detection, Localizer, SearchRequest
from edge_tracker.inference.validation import ValidatedFrame
from edge_tracker.tracking.appearance_model import (
    AppearanceModel,
    AppearanceSample,
    extract_appearance,
    is_depth_only,
)
from edge_tracker.tracking.color_filter import create_color_filter
from edge_tracker.tracking.distance_estimator import DistanceEstimator
from edge_tracker.tracking.motion_model import estimate_size_bias


class Observation(NamedTuple):
    """A detection with the box that accepting it would give, and the depth measured there."""

    detection: Detection
    box: Box
    distance: float | None
    is_occluded: bool
    has_depth_outlier: bool = False


class TargetModel:
    """Only the `update_*` methods and the distance estimator's own methods modify it."""

    def __init__(
        self, localizer: Localizer, config: TrackerConfig, frame: ValidatedFrame, box: Box
    ) -> None:
        self._localizer, self._config = localizer, config
        self._window = create_penalty_window(localizer.manifest, config.window_sigma)
        self.search_factor = localizer.manifest.search.factor
        self.distances = DistanceEstimator()
        self.distances.accept_distance(self.distances.measure_distance(frame, box))
        self.appearance = AppearanceModel(self.extract_appearance(frame, box), localizer.manifest)
        self._color_filter = create_color_filter(
            localizer.manifest, config.color_weight, frame, box
        )
        self._size_bias: tuple[float, float] | None = None
        if config.first_fit_rate:
            predicted_box = self.search_region(frame, box).box
            self._size_bias = estimate_size_bias(box, predicted_box, config.first_fit_rate)

    def create_request(
        self,
        frame: ValidatedFrame,
        box: Box,
        *,
        use_window: bool = True,
        distance: float | None = None,
    ) -> SearchRequest:
        """A search around `box`. Depth is encoded relative to `distance`, or else the last one."""
        return SearchRequest(
            frame,
            box,
            self.appearance.template,
            distance or self.distances.last_distance,
            self._window if use_window else None,
            self._color_filter,
        )

    def run_search(self, request: SearchRequest) -> Detection:
        return self.correct_size(self._localizer.search(request))

    def search_region(
        self, frame: ValidatedFrame, box: Box, *, use_window: bool = True
    ) -> Detection:
        return self.run_search(self.create_request(frame, box, use_window=use_window))

    def correct_size(self, detection: Detection) -> Detection:
        """Remove the network's size bias from a localizer's detection."""
        if self._size_bias is None:
            return detection
        box, (width_factor, height_factor) = detection.box, self._size_bias
        return detection._replace(
            box=Box.from_center(*box.centre, box.w * width_factor, box.h * height_factor),
            other_peaks=tuple(map(self.correct_size, detection.other_peaks)),
        )

    def observe_box(
        self, frame: ValidatedFrame, detection: Detection, box: Box, *, reject_outlier: bool = False
    ) -> Observation:
        """With `reject_outlier`, the last distance replaces a depth outlier."""
        distance = self.distances.measure_distance(frame, box)
        if reject_outlier and self.distances.is_outlier(distance):
            return Observation(detection, box, self.distances.last_distance, False, True)
        return Observation(detection, box, distance, self.distances.is_occluder(distance))

    def update_distance(self, observation: Observation) -> None:
        if observation.has_depth_outlier:
            self.distances.record_outlier()
        else:
            self.distances.accept_distance(observation.distance)

    def extract_appearance(
        self, frame: ValidatedFrame, box: Box, distance: float | None = None
    ) -> AppearanceSample:
        return extract_appearance(
            self._localizer, frame, box, distance or self.distances.last_distance
        )

    def is_depth_only(self, frame: ValidatedFrame, box: Box) -> bool:
        return is_depth_only(self._localizer.manifest, frame, box)

    def update_appearance(self, frame: ValidatedFrame, box: Box, sample: AppearanceSample) -> None:
        self.appearance.update(sample, self._config.refresh_rate)
        self._color_filter.update(frame, box, self._config.refresh_rate)
