"""Global re-detection: searches the frame for a candidate, and confirms it over several frames."""

from __future__ import annotations

from collections.abc import Iterator

from edge_tracker.config import TrackerConfig
from edge_tracker.geometry.box import Box
from edge_tracker.inference.localizer import Detection, SearchRequest
from edge_tracker.inference.validation import ValidatedFrame
from edge_tracker.tracking import gating
from edge_tracker.tracking.identity_check import IdentityCheck
from edge_tracker.tracking.region_proposals import RegionProposer
from edge_tracker.tracking.result import State
from edge_tracker.tracking.search_tiles import generate_search_tiles
from edge_tracker.tracking.target_model import Observation, TargetModel
from edge_tracker.tracking.target_state import TargetState

# In depth-only mode the network responds only near the reference distance, so several are tried.
DEPTH_ONLY_DISTANCE_FACTORS = (1.0, 1.15, 0.88)
# While LOST, a tile of the scan follows at most this many proposals. It covers other scales.
MAX_CONSECUTIVE_PROPOSALS = 2
# A peak with a higher IoU is on the object that the box already follows.
FOLLOWED_OBJECT_IOU = 0.1


class Redetector:
    """Reads `model`, `target` and `identity`, and modifies none of them."""

    def __init__(
        self,
        model: TargetModel,
        target: TargetState,
        identity: IdentityCheck,
        config: TrackerConfig,
        frame: ValidatedFrame,
    ) -> None:
        self._model, self._target, self._identity, self._config = model, target, identity, config
        self._proposer = RegionProposer(frame, target.box)
        self._candidate: Box | None
        self.reset()

    @property
    def has_candidate(self) -> bool:
        return self._candidate is not None

    def reset(self) -> None:
        self._tiles: Iterator[Box] | None = None
        self._frames_since_proposal, self._proposal_count = 1.0, 0
        self._proposer.reset()
        self._discard_candidate()

    def count_frames(self, elapsed_frames: float) -> None:
        self._frames_since_proposal += elapsed_frames

    def add_template(self, frame: ValidatedFrame, box: Box) -> None:
        """Store a verified view of the target, for later proposals."""
        self._proposer.add_template(frame, box)

    def apply_camera_shift(self, dx: float, dy: float) -> None:
        if self._candidate:
            self._candidate = self._target.clamp_box(self._candidate.translate(dx, dy))

    def set_candidate(self, box: Box, *, is_from_detector: bool = False) -> None:
        self._candidate, self._confirmed_frames = self._target.clamp_box(box), 0.0
        self.has_detector_candidate = is_from_detector

    def propose_candidate(self, detection: Detection) -> None:
        detection = self._skip_claimed_peaks(detection)
        if self._candidate is None and gating.is_detected(detection, self._config):
            self.set_candidate(detection.box)

    def plan_search(self, frame: ValidatedFrame) -> SearchRequest:
        """A search around the candidate, or else on a proposal or the scan's next tile."""
        model = self._model
        if self._candidate:
            # Depth is encoded relative to the target's distance, which may have changed meanwhile.
            distance = model.distances.measure_distance(frame, self._candidate)
            return model.create_request(frame, self._candidate, distance=distance)
        return model.create_request(
            frame,
            self._select_region(frame),
            use_window=False,
            distance=self._get_search_distance(),
        )

    def apply_detection(
        self, frame: ValidatedFrame, detection: Detection, elapsed_frames: float
    ) -> Observation | None:
        """Take the result of `plan_search`. Returns a candidate once it is fully confirmed."""
        observation = self._classify_candidate(frame, detection)
        if observation is None:
            had_candidate = self.has_candidate
            self._discard_candidate()
            if not had_candidate:  # it may pass once a search is centered on it
                self.propose_candidate(detection)
            return None
        self._candidate = observation.box
        # The first confirmation spans no time, so it counts as one frame at any rate.
        self._confirmed_frames += elapsed_frames if self._confirmed_frames else 1
        return observation if self._confirmed_frames >= self._config.regain_frames else None

    def search_frame(
        self, frame: ValidatedFrame, search_count: int, elapsed_frames: float
    ) -> Observation | None:
        """Run up to `search_count` searches. A candidate is confirmed at most once per frame."""
        for _ in range(search_count):
            detection = self._model.run_search(self.plan_search(frame))
            observation = self.apply_detection(frame, detection, elapsed_frames)
            if self._confirmed_frames:
                return observation
        return None

    def _discard_candidate(self) -> None:
        self._candidate = None
        self._confirmed_frames, self.has_detector_candidate = 0.0, False

    def _select_region(self, frame: ValidatedFrame) -> Box:
        """At most one proposal per frame, and none in depth-only mode, since they need color."""
        model, target = self._model, self._target
        is_tile_due = (
            self._proposal_count >= MAX_CONSECUTIVE_PROPOSALS and target.state is not State.COASTING
        )
        if self._frames_since_proposal and not (is_tile_due or model.appearance.is_depth_only):
            box = self._proposer.propose_box(frame, target.box, self._frames_since_proposal)
            self._frames_since_proposal, self._proposal_count = 0.0, self._proposal_count + 1
            return box
        self._proposal_count = 0
        self._tiles = self._tiles or generate_search_tiles(
            target.box, target.frame_size, model.search_factor
        )
        return next(self._tiles)

    def _skip_claimed_peaks(self, detection: Detection) -> Detection:
        """The best peak that no track follows, or else a detection with no confidence."""
        target = self._target
        for peak in (detection, *detection.other_peaks):
            is_followed = (
                target.state is State.TRACKING
                and peak.box.compute_iou(target.box) > FOLLOWED_OBJECT_IOU
            )
            if not (is_followed or self._identity.is_claimed(peak.box)):
                return peak
        return Detection(detection.box, 0.0)

    def _get_search_distance(self) -> float | None:
        distance = self._model.distances.last_distance
        if distance and self._model.appearance.is_depth_only:
            index = self._target.missed_frame_count // 2 % len(DEPTH_ONLY_DISTANCE_FACTORS)
            return distance * DEPTH_ONLY_DISTANCE_FACTORS[index]
        return distance

    def _classify_candidate(
        self, frame: ValidatedFrame, detection: Detection
    ) -> Observation | None:
        """Return the detection's observation if it passes every check."""
        model, target, config = self._model, self._target, self._config
        detection = self._skip_claimed_peaks(detection)
        observation = model.observe_box(frame, detection, target.clamp_box(detection.box))
        detection_class = gating.classify_redetection(observation, model.appearance, config)
        if detection_class is not gating.DetectionClass.UNCERTAIN:
            return None
        if target.state is State.TRACKING:  # the template may have learned the followed object
            return observation if self._identity.is_better_match(frame, observation.box) else None
        sample = model.extract_appearance(frame, observation.box, observation.distance)
        threshold = gating.compute_redetection_similarity_threshold(detection.confidence, config)
        is_match = gating.matches_appearance(sample, threshold, target, model.appearance, config)
        return observation if is_match else None
