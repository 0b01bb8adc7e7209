"""Short-term tracker, as in the papers: one template and a penalty window."""

from __future__ import annotations

from dataclasses import replace

from edge_tracker.config import TrackerConfig
from edge_tracker.geometry.box import Box
from edge_tracker.inference.localizer import Localizer
from edge_tracker.inference.validation import ValidatedFrame
from edge_tracker.tracking.gating import is_detected
from edge_tracker.tracking.target_model import TargetModel
from edge_tracker.tracking.target_state import TargetState


class ShortTermTracker:
    """The box follows every detection. The state only reports the detection's confidence."""

    def __init__(
        self, localizer: Localizer, config: TrackerConfig, frame: ValidatedFrame, box: Box
    ) -> None:
        self._config = replace(config, color_weight=0.0, first_fit_rate=0.0)
        self._model = TargetModel(localizer, self._config, frame, box)
        self.target = TargetState(box, frame.size, self._model.distances.last_distance)

    def apply_camera_shift(self, dx: float, dy: float) -> None:
        self.target.box = self.target.clamp_box(self.target.box.translate(dx, dy))

    def correct_box(self, box: Box) -> None:
        self.target.box = self.target.clamp_box(box)

    def update(self, frame: ValidatedFrame, elapsed_seconds: float, boxes: object = None) -> None:
        """A detector's `boxes` are ignored, since it has no re-detection."""
        target = self.target
        self._model.distances.advance_time(elapsed_seconds, target.box)
        detection = self._model.search_region(frame, target.box)
        target.box, target.confidence = target.clamp_box(detection.box), detection.confidence
        if is_detected(detection, self._config):
            observation = self._model.observe_box(frame, detection, target.box, reject_outlier=True)
            target.mark_detected(target.box, observation.distance)
            self._model.update_distance(observation)
        else:
            target.mark_missed(elapsed_seconds, self._config.coast_seconds)
