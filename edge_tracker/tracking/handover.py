"""Selects a re-detection candidate among a detector's boxes."""

from __future__ import annotations

import math
from collections import deque

import numpy as np

from edge_tracker.geometry.box import Box
from edge_tracker.inference.validation import ValidatedFrame
from edge_tracker.tracking import gating
from edge_tracker.tracking.identity_check import IdentityCheck
from edge_tracker.tracking.result import State
from edge_tracker.tracking.target_state import TargetState

# Each box costs one run of the verifier. Longer lists are covered over several frames.
MAX_BOXES_PER_FRAME = 8
MAX_SIZE_RATIO = 3.0
# A selected box is skipped on this many later calls, so that a rejected one cannot block the rest.
RETRY_INTERVAL = 4


class DetectorHandover:
    """Reads `identity` and `target`, and modifies neither."""

    def __init__(self, identity: IdentityCheck, target: TargetState) -> None:
        self._identity, self._target = identity, target
        self._next_index = 0
        self._recent_selections: deque[Box | None] = deque(maxlen=RETRY_INTERVAL)

    def select_box(self, frame: ValidatedFrame, boxes: np.ndarray) -> Box | None:
        """Return the box that is most similar to the target, if it would pass verification."""
        scores = {
            box: score
            for box in self._take_next_boxes(boxes)
            if self._is_available(box)
            and (score := self._identity.score_redetection(frame, box)) is not None
        }
        selection = max(scores, key=scores.__getitem__, default=None)
        self._recent_selections.append(selection)
        return selection

    def _take_next_boxes(self, boxes: np.ndarray) -> list[Box]:
        """The next boxes of a plausible size, in order of distance from the last position."""
        last_box = self._target.box
        log_ratios = np.log(boxes[:, 2] * boxes[:, 3] / (last_box.w * last_box.h)) / 2
        boxes = boxes[np.abs(log_ratios) <= math.log(MAX_SIZE_RATIO)]
        distances = np.hypot(*(boxes[:, :2] + boxes[:, 2:] / 2 - last_box.centre).T)
        start = self._next_index if self._next_index < len(boxes) else 0
        self._next_index = start + MAX_BOXES_PER_FRAME
        return [Box(*row) for row in boxes[distances.argsort()[start : self._next_index]].tolist()]

    def _is_available(self, box: Box) -> bool:
        """False for another target, a recent selection, and the object that the box follows."""
        followed_box = self._target.box if self._target.state is State.TRACKING else None
        return not self._identity.is_claimed(box) and not any(
            gating.is_same_object(box, other_box)
            for other_box in (followed_box, *self._recent_selections)
            if other_box
        )
