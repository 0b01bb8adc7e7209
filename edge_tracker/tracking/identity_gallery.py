"""Trusted views of the target, and the similarity thresholds that they imply."""

from __future__ import annotations

import math
from enum import Enum
from typing import NamedTuple

import numpy as np

from edge_tracker.geometry.box import Box
from edge_tracker.tracking.relative_motion import RelativeMotion

GALLERY_SIZE = 6
# The initial view's weight in the similarity. The gallery's mean has the rest.
INITIAL_WEIGHT = 0.15
# The layout's weight in a continuous track's similarity. The embedding has the rest.
LAYOUT_WEIGHT = 0.3
MIN_INITIAL_SIMILARITY = 0.2
# A target that has grown by this factor is exempt, since the initial view lacks its detail.
APPROACH_SIZE_RATIO = 1.5
# The thresholds follow the target's typical similarity: a rigid target gets stricter ones than a
# target whose appearance varies.
TYPICAL_SIMILARITY_LIMITS = (0.75, 0.9)
TYPICAL_SIMILARITY_RATE = 0.2
# After an interruption, the threshold falls with the detection's confidence, up to a limit.
CONFIDENCE_SLOPE = 0.5
NEUTRAL_CONFIDENCE = 0.7
MAX_CONFIDENCE = 0.77
# Log size ratios. One side that shrinks while the other is constant indicates an occlusion.
OCCLUDED_SIDE_CHANGE = 0.1
CONSTANT_SIDE_CHANGE = 0.08
# A side also counts as constant if it shrinks by less than this fraction of the other's change.
CONSTANT_SIDE_FRACTION = 0.4


class View(NamedTuple):
    """The verifier's embedding of a box, and its `BoxThumbnail.layout`."""

    embedding: np.ndarray
    layout: np.ndarray


class Continuity(Enum):
    """How a box relates to the last verified one."""

    VERIFIED = "verified"
    UNVERIFIED = "continuous, but failed a check"
    INTERRUPTED = "after a gap, a jump or another object"


# Each threshold is slope * typical similarity + offset.
_THRESHOLD_COEFFICIENTS = {
    Continuity.VERIFIED: (0.5, 0.04),
    Continuity.UNVERIFIED: (0.5, 0.13),
    Continuity.INTERRUPTED: (1.0, -0.13),
}
# A static object keeps its appearance, so a change indicates that the target has left the box.
_MOTION_OFFSETS = {
    RelativeMotion.STATIC: 0.27,
    RelativeMotion.UNKNOWN: 0.0,
    RelativeMotion.MOVING: -0.1,
}
# They raise a threshold to at most this much below the typical similarity.
MIN_THRESHOLD_MARGIN = 0.03


def is_partly_occluded(box: Box, earlier_box: Box) -> bool:
    smaller, larger = sorted((math.log(box.w / earlier_box.w), math.log(box.h / earlier_box.h)))
    min_change = min(-CONSTANT_SIDE_CHANGE, CONSTANT_SIDE_FRACTION * smaller)
    is_constant = min_change < larger < CONSTANT_SIDE_CHANGE
    return is_constant and smaller < min(larger, 0) - OCCLUDED_SIDE_CHANGE


def _compute_reference(vectors: tuple[np.ndarray, ...]) -> np.ndarray:
    return INITIAL_WEIGHT * vectors[0] + (1 - INITIAL_WEIGHT) * (sum(vectors) / len(vectors))


class IdentityGallery:
    """The initial view is permanent, and the oldest of the others is replaced."""

    def __init__(self, view: View, box: Box) -> None:
        self._views, self._last_box = [view], box
        self._reference, self._initial_size = view, box.reference_size
        self._typical_similarity = TYPICAL_SIMILARITY_LIMITS[1]

    def compute_similarity(self, embedding: np.ndarray) -> float:
        return float(self._reference.embedding @ embedding)

    def compute_track_similarity(
        self, view: View, continuity: Continuity, motion: RelativeMotion
    ) -> float:
        """The embedding tolerates so much change that it can miss a small target leaving the box.

        The layout detects that. It is ignored where a burned-in symbol or a new background may
        determine it, and a moving target may deform, so there it only raises the similarity.
        """
        similarity = self.compute_similarity(view.embedding)
        if continuity is Continuity.INTERRUPTED or motion is RelativeMotion.UNKNOWN:
            return similarity
        change = LAYOUT_WEIGHT * (float(self._reference.layout @ view.layout) - similarity)
        return similarity + (change if motion is RelativeMotion.STATIC else max(change, 0.0))

    def compute_threshold(
        self,
        continuity: Continuity,
        confidence: float = NEUTRAL_CONFIDENCE,
        motion: RelativeMotion = RelativeMotion.UNKNOWN,
    ) -> float:
        slope, offset = _THRESHOLD_COEFFICIENTS[continuity]
        if continuity is Continuity.INTERRUPTED:
            offset -= CONFIDENCE_SLOPE * (min(confidence, MAX_CONFIDENCE) - NEUTRAL_CONFIDENCE)
        lower, upper = TYPICAL_SIMILARITY_LIMITS
        typical_similarity = min(max(self._typical_similarity, lower), upper)
        threshold = slope * typical_similarity + offset
        strictest_threshold = max(threshold, typical_similarity - MIN_THRESHOLD_MARGIN)
        return min(threshold + _MOTION_OFFSETS[motion], strictest_threshold)

    def add_if_trusted(self, view: View, box: Box, similarity: float) -> None:
        """Add a view that passed with `similarity`, unless its box is occluded or has drifted."""
        initial, *recent = self._views
        has_drifted = (
            initial.embedding @ view.embedding < MIN_INITIAL_SIMILARITY
            and box.reference_size < APPROACH_SIZE_RATIO * self._initial_size
        )
        if has_drifted or is_partly_occluded(box, self._last_box):
            return
        change = similarity - self._typical_similarity
        self._typical_similarity += TYPICAL_SIMILARITY_RATE * change
        self._views, self._last_box = [initial, *recent[2 - GALLERY_SIZE :], view], box
        self._reference = View(*map(_compute_reference, zip(*self._views)))
