"""Long-term tracker: a TRACKING, COASTING and LOST state machine with global re-detection."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from edge_tracker.config import TrackerConfig, count_reference_frames
from edge_tracker.geometry.box import Box
from edge_tracker.inference.localizer import Detection, Localizer, SearchRequest
from edge_tracker.inference.validation import ValidatedFrame
from edge_tracker.inference.verifier import Verifier
from edge_tracker.tracking import gating
from edge_tracker.tracking.appearance_model import AppearanceSample, compute_distance_scaled_size
from edge_tracker.tracking.assignment import select_peak
from edge_tracker.tracking.distractor_check import SAME_OBJECT_IOU, DistractorCheck
from edge_tracker.tracking.duplicate_frames import DuplicateFrameDetector
from edge_tracker.tracking.gating import DetectionClass
from edge_tracker.tracking.handover import DetectorHandover
from edge_tracker.tracking.identity_check import IdentityCheck
from edge_tracker.tracking.motion_model import MotionModel
from edge_tracker.tracking.redetection import Redetector
from edge_tracker.tracking.result import State
from edge_tracker.tracking.scene_shift import SceneShiftEstimator
from edge_tracker.tracking.target_model import Observation, TargetModel
from edge_tracker.tracking.target_state import TargetState
from edge_tracker.tracking.template_schedule import TemplateSchedule

MAX_SEARCHES_PER_FRAME = 2
# While LOST, the last position is searched once in this many frames.
LOST_REVISIT_INTERVAL = 3
# A track that resumes after this many missed frames starts a distractor check.
DISTRACTOR_CHECK_MIN_MISSED_FRAMES = 2


class Classification(NamedTuple):
    """The decisions about a frame's local search. The template learns `update_sample`."""

    observation: Observation
    detection_class: DetectionClass
    is_accepted: bool = False
    is_update_due: bool = False
    has_color_anomaly: bool = False
    update_sample: AppearanceSample | None = None
    is_depth_only: bool = False


class FrameStep(NamedTuple):
    """A frame that is no duplicate. The motion times count from the last such frame."""

    frame: ValidatedFrame
    elapsed_seconds: float
    motion_seconds: float
    motion_frames: float


class LongTermTracker:
    """`update` processes a frame. A group calls its steps instead, to batch the searches.

    `_classify_*` methods only read state, and the other methods only act on their results.
    """

    def __init__(
        self,
        verifier: Verifier,
        localizer: Localizer,
        config: TrackerConfig,
        frame: ValidatedFrame,
        box: Box,
    ) -> None:
        self._config = config
        self._model = TargetModel(localizer, config, frame, box)
        self.target = TargetState(box, frame.size, self._model.distances.last_distance)
        self._motion = MotionModel(config)
        self._schedule = TemplateSchedule(config)
        self._distractor_check = DistractorCheck(self._model, config)
        self.identity = IdentityCheck(verifier, self._model, self.target, config, frame)
        self.redetector = Redetector(self._model, self.target, self.identity, config, frame)
        self._handover = DetectorHandover(self.identity, self.target)
        self._scene = SceneShiftEstimator(frame)
        self._duplicates = DuplicateFrameDetector(frame, box)
        self._skipped_seconds = 0.0
        # The last box that was accepted on confidence alone, away from the border.
        self._last_reliable_box = box
        # True while every frame since the last accepted detection has supported the position.
        self._has_continuous_detections = True

    @property
    def is_lost(self) -> bool:
        return self.target.get_reported_state(self._config.coast_seconds) is State.LOST

    def apply_camera_shift(self, dx: float, dy: float) -> None:
        """The caller's shift replaces the estimated one on the next frame."""
        self._scene.reset()
        self._translate_boxes(dx, dy)

    def correct_box(self, box: Box) -> None:
        """Move the track without learning. Another object gets the checks that follow a gap."""
        target = self.target
        is_same_object = box.compute_iou(target.box) > SAME_OBJECT_IOU
        self.identity.mark_corrected(box, is_same_object)
        target.box = self._last_reliable_box = target.clamp_box(box)
        if not is_same_object or target.state is State.LOST:
            target.state = State.COASTING
        self._has_continuous_detections = True
        self._motion.reset_velocity()
        self._duplicates.forget_frame()
        self._distractor_check.stop()
        self.redetector.reset()

    def update(
        self, frame: ValidatedFrame, elapsed_seconds: float, boxes: np.ndarray | None = None
    ) -> None:
        """Predict, localize, classify, transition and update. `boxes` are a detector's."""
        step = self.begin_frame(frame, elapsed_seconds)
        if step:
            has_handover = self.propose_boxes(step, boxes)
            if not has_handover and self.is_local_search_due(MAX_SEARCHES_PER_FRAME):
                detection = self._model.run_search(self.plan_local_search(step))
                detection = select_peak(frame, self.identity, detection)
                is_accepted = self.apply_local_search(step, detection)
                if is_accepted and self._distractor_check.is_active:
                    self._run_distractor_check(frame, detection, step.motion_frames)
                elif not is_accepted or self.is_lost:  # it may be following another object
                    self._run_redetection(step, MAX_SEARCHES_PER_FRAME - 1)
            else:
                self.mark_missed(step)
                self._run_redetection(step, MAX_SEARCHES_PER_FRAME)
        self.end_frame(step, elapsed_seconds)

    def begin_frame(self, frame: ValidatedFrame, elapsed_seconds: float) -> FrameStep | None:
        """Return None for a duplicate frame, which is no evidence and only advances the timeout."""
        target = self.target
        self._model.distances.advance_time(elapsed_seconds, target.box)
        motion_seconds = self._skipped_seconds + elapsed_seconds
        if self._duplicates.count_repeat(frame, elapsed_seconds):
            self._skipped_seconds = motion_seconds
            if target.state is not State.TRACKING:
                target.advance_timeout(elapsed_seconds, self._config.coast_seconds)
            return None
        self._skipped_seconds, motion_frames = 0.0, count_reference_frames(motion_seconds)
        self.redetector.count_frames(motion_frames)
        if shift := self._motion.weight_scene_shift(
            self._scene.measure_shift(frame, motion_frames)
        ):
            self._translate_boxes(shift.real, shift.imag)
        return FrameStep(frame, elapsed_seconds, motion_seconds, motion_frames)

    def end_frame(self, step: FrameStep | None, elapsed_seconds: float) -> None:
        if step:
            self._duplicates.store_frame(step.frame, self.target.box)
        self.target.advance_verification_timeout(elapsed_seconds)

    def propose_boxes(self, step: FrameStep, boxes: np.ndarray | None) -> bool:
        """Return whether a detector's box is being confirmed, in place of the local search."""
        redetector = self.redetector
        if redetector.has_detector_candidate or boxes is None or not self.is_lost:
            return redetector.has_detector_candidate
        if box := self._handover.select_box(step.frame, boxes):
            redetector.set_candidate(box, is_from_detector=True)
        return redetector.has_detector_candidate

    def is_local_search_due(self, search_count: int) -> bool:
        """With a `search_count` of 1, a LOST track leaves most searches to re-detection."""
        if self.target.state is not State.LOST:
            return True
        is_revisit = self.target.missed_frame_count % LOST_REVISIT_INTERVAL == 0
        if search_count == 1:
            return is_revisit and not self.redetector.has_candidate
        return is_revisit or self._has_continuous_detections

    def plan_local_search(self, step: FrameStep) -> SearchRequest:
        box = self._motion.predict_box(self.target.box, step.motion_seconds)
        return self._model.create_request(step.frame, self.target.clamp_box(box))

    def correct_size(self, detection: Detection) -> Detection:
        return self._model.correct_size(detection)

    def apply_local_search(self, step: FrameStep, detection: Detection) -> bool:
        """Return whether `detection` is accepted."""
        can_resume = self.target.state is not State.LOST or self._has_continuous_detections
        classification = self._classify_detection(
            step.frame, detection, can_resume, step.motion_frames
        )
        self.target.confidence = detection.confidence
        self._advance_schedule(classification, step.motion_frames)
        if classification.is_accepted:
            self._accept_detection(step.frame, classification, step.motion_seconds)
        else:
            self._update_coasting_position(detection)
            self.mark_missed(step)
        return classification.is_accepted

    def apply_redetection(self, step: FrameStep, detection: Detection) -> None:
        """Take the result of `redetector.plan_search`."""
        if observation := self.redetector.apply_detection(
            step.frame, detection, step.motion_frames
        ):
            self._accept_redetection(step, observation)

    def skip_distractor_search(self, step: FrameStep) -> None:
        self._distractor_check.skip_search(step.motion_frames)

    def mark_missed(self, step: FrameStep) -> None:
        self.target.mark_missed(step.elapsed_seconds, self._config.coast_seconds)
        self._motion.reset_velocity()

    def _translate_boxes(self, dx: float, dy: float) -> None:
        self.target.box = self.target.clamp_box(self.target.box.translate(dx, dy))
        self._last_reliable_box = self._last_reliable_box.translate(dx, dy)
        self._distractor_check.apply_camera_shift(dx, dy)
        self.redetector.apply_camera_shift(dx, dy)
        self.identity.apply_camera_shift(dx, dy)

    def _classify_detection(
        self, frame: ValidatedFrame, detection: Detection, can_resume: bool, elapsed_frames: float
    ) -> Classification:
        """The template graph runs only for an uncertain detection or a template update."""
        target, config, appearance = self.target, self._config, self._model.appearance
        is_depth_only = self._model.is_depth_only(frame, target.box)
        box = target.clamp_box(
            self._motion.smooth_box(
                target.box, detection.box, elapsed_frames, is_depth_only=is_depth_only
            )
        )
        observation = self._model.observe_box(
            frame, detection, box, reject_outlier=target.state is State.TRACKING
        )
        detection_class = DetectionClass.NOT_FOUND
        if can_resume:
            detection_class = gating.classify_detection(observation, target, appearance, config)
        if detection_class in (DetectionClass.NOT_FOUND, DetectionClass.OCCLUDED):
            return Classification(observation, detection_class)

        is_due = (
            self._schedule.is_due(detection, elapsed_frames)
            and gating.is_continuous_motion(box, target)
            and self._is_unambiguous(box)
        )
        has_color_anomaly = is_due and self._schedule.has_color_anomaly(detection)
        is_due = is_due and not has_color_anomaly
        is_accepted = detection_class is DetectionClass.ACCEPTED
        if is_accepted and not is_due:
            return Classification(
                observation,
                detection_class,
                True,
                False,
                has_color_anomaly,
                is_depth_only=is_depth_only,
            )

        size = compute_distance_scaled_size(detection.box, observation.distance)
        crop_box = self.target.clamp_box(self._motion.apply_crop_size(box))
        sample = self._model.extract_appearance(frame, crop_box, observation.distance)._replace(
            scaled_size=size
        )
        is_continuous = gating.is_continuous_motion(box, target)
        threshold = gating.get_similarity_threshold(target, config)
        is_accepted = is_accepted or gating.matches_appearance(
            sample, threshold, target, appearance, config, check_hue=not is_continuous
        )
        # A color template fails within a few frames of losing color, so it is updated at once.
        is_due = is_due or (is_continuous and sample.is_depth_only and not appearance.is_depth_only)
        is_learned = is_due and appearance.matches_features(sample, config.keep_similarity)
        return Classification(
            observation,
            detection_class,
            is_accepted,
            is_due,
            has_color_anomaly,
            sample if is_learned else None,
            is_depth_only,
        )

    def _classify_alternative(
        self, frame: ValidatedFrame, alternative: Detection, current: Detection
    ) -> Observation | None:
        """The alternative's observation if the track should switch to it."""
        model, target, config = self._model, self.target, self._config
        observation = model.observe_box(frame, alternative, target.clamp_box(alternative.box))
        sample = model.extract_appearance(frame, observation.box, observation.distance)
        current_sample = model.extract_appearance(frame, target.box, target.distance)
        similarity, current_similarity = map(
            model.appearance.compute_similarity, (sample, current_sample)
        )
        is_accepted = gating.is_better_detection(
            alternative, current, similarity - current_similarity
        ) and gating.matches_appearance(
            sample, config.resume_similarity, target, model.appearance, config
        )
        return observation if is_accepted else None

    def _is_unambiguous(self, box: Box) -> bool:
        return not (self._distractor_check.is_active or self.target.is_near_border(box))

    def _advance_schedule(self, classification: Classification, elapsed_frames: float) -> None:
        if classification.detection_class in (DetectionClass.ACCEPTED, DetectionClass.UNCERTAIN):
            self._schedule.count_frames(elapsed_frames)
        if classification.has_color_anomaly:  # the lighting changed, or the box has drifted
            self._start_distractor_check(classification.observation.box)

    def _accept_detection(
        self, frame: ValidatedFrame, classification: Classification, elapsed_seconds: float
    ) -> None:
        box = classification.observation.box
        if classification.is_update_due:
            self._schedule.restart()
        if classification.update_sample:
            self._model.update_appearance(frame, box, classification.update_sample)
        if self.target.state is State.TRACKING and elapsed_seconds > 0:
            self._motion.update_velocity(self.target.box, box, elapsed_seconds)
        elapsed_frames = count_reference_frames(elapsed_seconds)
        detected_box = classification.observation.detection.box
        self._motion.update_crop_size(
            self.target.box,
            detected_box,
            elapsed_frames,
            is_depth_only=classification.is_depth_only,
        )
        self._transition_to_tracking(frame, classification.observation, elapsed_frames)
        if classification.update_sample and self.target.is_verified:
            self.redetector.add_template(frame, box)
        if classification.detection_class is DetectionClass.ACCEPTED and self._is_unambiguous(box):
            self._last_reliable_box = box

    def _transition_to_tracking(
        self, frame: ValidatedFrame, observation: Observation, elapsed_frames: float
    ) -> None:
        if self.target.missed_frame_count >= DISTRACTOR_CHECK_MIN_MISSED_FRAMES:
            self._start_distractor_check(self._last_reliable_box)
        confidence = self.target.confidence = observation.detection.confidence
        self.target.is_verified = self.identity.verify_box(
            frame, observation.box, confidence, elapsed_frames
        )
        if self.target.is_verified or self.target.state is not State.TRACKING:
            self.redetector.reset()
        self.target.mark_detected(observation.box, observation.distance)
        self._model.update_distance(observation)
        self._has_continuous_detections = True

    def _update_coasting_position(self, detection: Detection) -> None:
        """A rejected detection may move the box, but never resizes it."""
        target = self.target
        if target.state is State.TRACKING and target.is_near_border(target.box):
            # The border truncated the box, so re-detection needs the earlier size.
            target.box = Box.from_center(*target.box.centre, *self._last_reliable_box[2:])
        if gating.supports_coasting_position(detection, target, self._config):
            target.box = target.clamp_box(Box.from_center(*detection.box.centre, *target.box[2:]))
        else:
            self._has_continuous_detections = False
        if target.state is State.LOST:
            self.redetector.propose_candidate(detection)

    def _start_distractor_check(self, box: Box) -> None:
        self._distractor_check.start(box, self.target.frame_size)
        self._schedule.mark_distractor_check()

    def _run_distractor_check(
        self, frame: ValidatedFrame, current: Detection, elapsed_frames: float
    ) -> None:
        alternative = self._distractor_check.find_alternative(
            frame, self.target.box, elapsed_frames
        )
        if alternative and (observation := self._classify_alternative(frame, alternative, current)):
            self._motion.reset_velocity()
            self._transition_to_tracking(frame, observation, 0.0)

    def _run_redetection(self, step: FrameStep, search_count: int) -> None:
        if observation := self.redetector.search_frame(
            step.frame, search_count, step.motion_frames
        ):
            self._accept_redetection(step, observation)

    def _accept_redetection(self, step: FrameStep, observation: Observation) -> None:
        self._motion.reset_velocity()
        self.redetector.reset()
        self._transition_to_tracking(step.frame, observation, step.motion_frames)
