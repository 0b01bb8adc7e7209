"""Decides whether an accepted box shows the target. It changes the state, and never the box."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from edge_tracker.config import TrackerConfig
from edge_tracker.geometry.box import Box
from edge_tracker.inference.validation import ValidatedFrame
from edge_tracker.inference.verifier import Verifier
from edge_tracker.tracking import gating
from edge_tracker.tracking.box_thumbnail import sample_thumbnail
from edge_tracker.tracking.identity_gallery import Continuity, IdentityGallery, View
from edge_tracker.tracking.relative_motion import RelativeMotionEstimator
from edge_tracker.tracking.result import State
from edge_tracker.tracking.target_model import TargetModel
from edge_tracker.tracking.target_state import TargetState

# In reference frames. An unverified track is checked on every frame.
CHECK_INTERVAL = 5
MAX_CONTINUOUS_GAP_SECONDS = 0.11
# Below this similarity the box has left the target, even if it moved continuously.
MIN_CONTINUOUS_SIMILARITY = 0.1
# A box fails if it is more similar to a neighbor's gallery by this margin.
NEIGHBOR_MARGIN = 0.1
BETTER_MATCH_MARGIN = 0.15
# Below this size in pixels, appearance cannot identify a target, so its position must too.
TINY_TARGET_PIXELS = 14
# In target sizes, and target sizes per second since the last verified box.
TINY_TARGET_GATE_RADIUS = 6
TINY_TARGET_GATE_SPEED = 4


def is_plausible_position(box: Box, verified_box: Box, elapsed_seconds: float) -> bool:
    size = verified_box.reference_size
    radius = size * (TINY_TARGET_GATE_RADIUS + TINY_TARGET_GATE_SPEED * elapsed_seconds)
    return size >= TINY_TARGET_PIXELS or math.dist(box.centre, verified_box.centre) <= radius


class IdentityCheck:
    """Reads `model` and `target`, and modifies neither.

    `neighbors` are the checks of a group's other targets, which are known distractors.
    """

    def __init__(
        self,
        verifier: Verifier,
        model: TargetModel,
        target: TargetState,
        config: TrackerConfig,
        frame: ValidatedFrame,
    ) -> None:
        self._verifier, self._model, self._target = verifier, model, target
        self._strictness = config.verification_strictness
        self.neighbors: Sequence[IdentityCheck] = ()
        self._gallery: IdentityGallery | None = None
        self._continuity = Continuity.VERIFIED
        self._frames_since_check = 0.0
        self._verified_box, self._has_plausible_position = target.box, True
        self._displacement = 0j
        self._relative_motion = RelativeMotionEstimator()
        self._check_box(frame, target.box, target.confidence)

    def apply_camera_shift(self, dx: float, dy: float) -> None:
        self._verified_box = self._verified_box.translate(dx, dy)

    def mark_corrected(self, box: Box, is_same_object: bool) -> None:
        """The caller vouches for the position. The next accepted box is checked for identity."""
        self._verified_box, self._has_plausible_position = box, True
        self._frames_since_check = CHECK_INTERVAL
        self._relative_motion.reset()
        if not is_same_object:
            self._continuity = Continuity.INTERRUPTED

    def is_claimed(self, box: Box) -> bool:
        """Whether a neighbor is tracking the object in `box`."""
        return any(
            neighbor._target.is_confirmed and gating.is_same_object(box, neighbor._target.box)
            for neighbor in self.neighbors
        )

    def compute_similarity(self, frame: ValidatedFrame, box: Box) -> float:
        """The similarity of `box` to the gallery. It is 0 for every box without verification."""
        if self._gallery is None or self._model.is_depth_only(frame, box):
            return 0.0
        return self._gallery.compute_similarity(self._verifier.embed_box(frame, box))

    def score_redetection(self, frame: ValidatedFrame, box: Box) -> float | None:
        """Like `compute_similarity`, but None if a jump to `box` would be unverified."""
        if self._gallery is None or self._model.is_depth_only(frame, box):
            return 0.0
        if not is_plausible_position(box, self._verified_box, self._target.unverified_seconds):
            return None
        embedding = self._verifier.embed_box(frame, box)
        threshold = self._gallery.compute_threshold(Continuity.INTERRUPTED)
        similarity = self._gallery.compute_similarity(embedding)
        is_match = self._matches_gallery(self._gallery, embedding, similarity, threshold)
        return similarity if is_match else None

    def is_better_match(self, frame: ValidatedFrame, box: Box) -> bool:
        """Whether `box` resembles the target, and clearly more than the box that is followed."""
        if self._gallery is None:
            return False
        similarity = self.compute_similarity(frame, box)
        return (
            similarity >= self._strictness * self._gallery.compute_threshold(Continuity.UNVERIFIED)
            and similarity > self.compute_similarity(frame, self._target.box) + BETTER_MATCH_MARGIN
        )

    def verify_box(
        self, frame: ValidatedFrame, box: Box, confidence: float, elapsed_frames: float
    ) -> bool:
        """Call it for each accepted box, before `target` moves to that box."""
        target = self._target
        is_near = gating.is_near(box, target) or self._continues_displacement(box)
        self._displacement = 0j
        if target.state is State.TRACKING:
            self._displacement = complex(*box.centre) - complex(*target.box.centre)
        if target.missed_seconds > MAX_CONTINUOUS_GAP_SECONDS or not is_near:
            self._continuity = Continuity.INTERRUPTED
            self._relative_motion.reset()
            # An implausible track stays so until the box jumps to another object.
            self._has_plausible_position = (
                self._has_plausible_position or not is_near
            ) and is_plausible_position(box, self._verified_box, target.unverified_seconds)
        self._frames_since_check += elapsed_frames
        self._relative_motion.count_frames(elapsed_frames)
        if self._continuity is not Continuity.VERIFIED or self._is_check_due():
            self._continuity = self._check_box(frame, box, confidence)
        if self._continuity is Continuity.VERIFIED:
            self._verified_box = box
        return self._continuity is Continuity.VERIFIED

    def _is_check_due(self) -> bool:
        return self._frames_since_check >= CHECK_INTERVAL

    def _continues_displacement(self, box: Box) -> bool:
        """A fast target at a low frame rate moves far, but about as it did on the last frame."""
        shifted_box = box.translate(-self._displacement.real, -self._displacement.imag)
        return gating.is_continuous_motion(shifted_box, self._target)

    def _check_box(self, frame: ValidatedFrame, box: Box, confidence: float) -> Continuity:
        """Return the new continuity. In depth-only mode, the size checks replace the verifier."""
        is_due = self._is_check_due()
        if not self._strictness or self._model.is_depth_only(frame, box):
            self._frames_since_check = 0.0
            return Continuity.VERIFIED
        if not self._has_plausible_position:
            return Continuity.INTERRUPTED
        surroundings, layout = sample_thumbnail(frame, box)
        view = View(self._verifier.embed_box(frame, box), layout)
        gallery = self._gallery = self._gallery or IdentityGallery(view, box)
        motion = self._relative_motion.classify_motion(
            surroundings, box, use_hysteresis=self._continuity is not Continuity.VERIFIED
        )
        threshold = gallery.compute_threshold(self._continuity, confidence, motion)
        similarity = gallery.compute_track_similarity(view, self._continuity, motion)
        if not self._matches_gallery(gallery, view.embedding, similarity, threshold):
            is_continuous = (
                self._continuity is not Continuity.INTERRUPTED
                and similarity >= MIN_CONTINUOUS_SIMILARITY
            )
            return Continuity.UNVERIFIED if is_continuous else Continuity.INTERRUPTED
        if is_due:
            self._frames_since_check = 0.0
            if not self._target.is_near_border(box):
                gallery.add_if_trusted(view, box, similarity)
        return Continuity.VERIFIED

    def _matches_gallery(
        self, gallery: IdentityGallery, embedding: np.ndarray, similarity: float, threshold: float
    ) -> bool:
        """`similarity` may include the layout, but neighbors are compared by `embedding` alone."""
        return similarity >= self._strictness * threshold and not any(
            neighbor._gallery.compute_similarity(embedding)
            > gallery.compute_similarity(embedding) + NEIGHBOR_MARGIN
            for neighbor in self.neighbors
            if neighbor._gallery
        )
