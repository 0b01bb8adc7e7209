"""Classifies detections. Every function here is pure."""

from __future__ import annotations

import math
from enum import Enum

from edge_tracker.config import TrackerConfig
from edge_tracker.geometry.box import Box
from edge_tracker.inference.localizer import Detection
from edge_tracker.tracking.appearance_model import (
    AppearanceModel,
    AppearanceSample,
    compute_distance_scaled_size,
)
from edge_tracker.tracking.result import State
from edge_tracker.tracking.target_model import Observation
from edge_tracker.tracking.target_state import TargetState

# A larger displacement in one frame, in target sizes, may be a jump to another object.
MAX_DISPLACEMENT_RATIO = 0.8
# A low-confidence detection moves a coasting box only within this radius, in target sizes.
LOW_CONFIDENCE_GATE_RADIUS = 0.5
# A target that rotated while absent has high confidence but low similarity, so re-detection
# lowers its similarity threshold by this much per unit of excess confidence.
SIMILARITY_CONFIDENCE_SLOPE = 0.6
# Blur and haze change saturation but rarely hue, so hue gets this fraction of max_color_change.
HUE_LIMIT_FRACTION = 0.5
# The margin in confidence plus similarity by which an alternative must beat the tracked box.
SWITCH_MARGIN = 0.1
# Two boxes with a higher IoU contain one object.
MAX_DISTINCT_IOU = 0.5


class DetectionClass(Enum):
    """An UNCERTAIN detection is accepted only if it passes `matches_appearance`."""

    ACCEPTED = "accepted"
    UNCERTAIN = "uncertain"
    OCCLUDED = "occluded"
    NOT_FOUND = "not found"


def is_near(box: Box, target: TargetState) -> bool:
    displacement = math.dist(box.centre, target.box.centre)
    return displacement < MAX_DISPLACEMENT_RATIO * target.box.reference_size


def is_same_object(box: Box, other_box: Box) -> bool:
    return box.compute_iou(other_box) > MAX_DISTINCT_IOU


def is_continuous_motion(box: Box, target: TargetState) -> bool:
    return target.state is State.TRACKING and is_near(box, target)


def get_depth_only_threshold(config: TrackerConfig) -> float:
    """Confidence is lower without color, and the size check compensates."""
    return min(config.sure_confidence, config.regain_confidence)


def get_similarity_threshold(target: TargetState, config: TrackerConfig) -> float:
    return config.keep_similarity if target.state is State.TRACKING else config.resume_similarity


def is_detected(detection: Detection, config: TrackerConfig) -> bool:
    """The short-term tracker's only test, and the first test of a re-detection candidate."""
    return detection.confidence >= config.keep_confidence


def classify_detection(
    observation: Observation,
    target: TargetState,
    appearance: AppearanceModel,
    config: TrackerConfig,
) -> DetectionClass:
    """Classify the detection in the predicted search region."""
    detection, is_tracking = observation.detection, target.state is State.TRACKING
    if detection.confidence < (config.keep_confidence if is_tracking else config.resume_confidence):
        return DetectionClass.NOT_FOUND
    if observation.is_occluded:
        return DetectionClass.OCCLUDED
    if not is_continuous_motion(observation.box, target):
        if appearance.is_depth_only and detection.confidence < get_depth_only_threshold(config):
            return DetectionClass.NOT_FOUND
        return DetectionClass.UNCERTAIN
    if detection.confidence < config.sure_confidence:
        return DetectionClass.UNCERTAIN
    if appearance.is_depth_only:
        # The unsmoothed box, since smoothing would hide a move to an object of another size.
        size = compute_distance_scaled_size(detection.box, observation.distance)
        if not appearance.matches_size(size):
            return DetectionClass.UNCERTAIN
    return DetectionClass.ACCEPTED


def classify_redetection(
    observation: Observation, appearance: AppearanceModel, config: TrackerConfig
) -> DetectionClass:
    """Classify a re-detection candidate. Confidence alone never accepts one."""
    threshold = (
        get_depth_only_threshold(config) if appearance.is_depth_only else config.regain_confidence
    )
    if observation.detection.confidence < threshold:
        return DetectionClass.NOT_FOUND
    return DetectionClass.OCCLUDED if observation.is_occluded else DetectionClass.UNCERTAIN


def compute_redetection_similarity_threshold(confidence: float, config: TrackerConfig) -> float:
    return config.regain_similarity - SIMILARITY_CONFIDENCE_SLOPE * (
        confidence - config.regain_confidence
    )


def matches_appearance(
    sample: AppearanceSample,
    similarity_threshold: float,
    target: TargetState,
    appearance: AppearanceModel,
    config: TrackerConfig,
    *,
    check_hue: bool = True,
) -> bool:
    """Whether `sample` has the target's color and features."""
    color_change = appearance.compute_color_change(sample, target.missed_seconds)
    if check_hue:
        color_change = max(color_change, appearance.compute_hue_change(sample) / HUE_LIMIT_FRACTION)
    return color_change <= config.max_color_change and appearance.matches_features(
        sample, similarity_threshold
    )


def supports_coasting_position(
    detection: Detection, target: TargetState, config: TrackerConfig
) -> bool:
    """Whether a detection that was not accepted is still the best estimate of the position."""
    displacement = math.dist(detection.box.centre, target.box.centre)
    is_near = displacement <= LOW_CONFIDENCE_GATE_RADIUS * target.box.reference_size
    return detection.confidence >= (
        config.follow_confidence if is_near else config.resume_confidence
    )


def is_better_detection(
    alternative: Detection, current: Detection, similarity_difference: float
) -> bool:
    """`similarity_difference` is the alternative's similarity minus the current detection's."""
    margin = alternative.confidence - current.confidence
    margin += (alternative.color_agreement - current.color_agreement) / 2
    return margin + similarity_difference > SWITCH_MARGIN
