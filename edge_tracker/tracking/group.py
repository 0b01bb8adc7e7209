"""Updates several long-term trackers together, with at most one search for each."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import combinations

import numpy as np

from edge_tracker.inference.localizer import Detection, Localizer
from edge_tracker.inference.validation import ValidatedFrame
from edge_tracker.tracking.assignment import TargetSearch, assign_peaks
from edge_tracker.tracking.gating import is_same_object
from edge_tracker.tracking.long_term import FrameStep, LongTermTracker
from edge_tracker.tracking.result import State

# The searches per frame that all LOST targets share.
REDETECTION_BUDGET = 4


class GroupCoordinator:
    def __init__(self, localizer: Localizer) -> None:
        self._localizer = localizer
        # In the order of their last turn in the re-detection budget.
        self._trackers: list[LongTermTracker] = []

    def add_tracker(self, tracker: LongTermTracker) -> None:
        self._trackers.append(tracker)
        self._link_neighbors()

    def remove_tracker(self, tracker: LongTermTracker) -> None:
        self._trackers.remove(tracker)
        self._link_neighbors()

    def update(
        self, frames: dict[LongTermTracker, tuple[ValidatedFrame, float]], boxes: np.ndarray | None
    ) -> None:
        """`frames` has each tracker's frame and elapsed seconds. `boxes` are a detector's."""
        if len(frames) == 1:
            ((tracker, (frame, elapsed_seconds)),) = frames.items()
            tracker.update(frame, elapsed_seconds, boxes)
            return
        steps = {
            tracker: step for tracker in frames if (step := tracker.begin_frame(*frames[tracker]))
        }
        self._run_searches(steps, *self._schedule_searches(steps, boxes))
        self._unverify_duplicates()
        for tracker, (_, elapsed_seconds) in frames.items():
            tracker.end_frame(steps.get(tracker), elapsed_seconds)

    def _link_neighbors(self) -> None:
        for tracker in self._trackers:
            tracker.identity.neighbors = [
                other.identity for other in self._trackers if other is not tracker
            ]

    def _schedule_searches(
        self, steps: dict[LongTermTracker, FrameStep], boxes: np.ndarray | None
    ) -> tuple[list[LongTermTracker], list[LongTermTracker]]:
        """Return the trackers that search locally, and those that re-detect."""
        lost = [tracker for tracker in self._trackers if tracker in steps and tracker.is_lost]
        lost.sort(key=lambda tracker: not tracker.redetector.has_candidate)
        scheduled = lost[:REDETECTION_BUDGET]
        self._trackers.sort(key=scheduled.__contains__)
        local, redetecting = [], []
        for tracker, step in steps.items():
            is_scheduled = tracker in scheduled
            if is_scheduled and (
                tracker.propose_boxes(step, boxes) or not tracker.is_local_search_due(1)
            ):
                tracker.mark_missed(step)
                redetecting.append(tracker)
            elif is_scheduled or tracker.target.state is not State.LOST:
                local.append(tracker)
            else:
                tracker.mark_missed(step)
        return local, redetecting

    def _run_searches(
        self,
        steps: dict[LongTermTracker, FrameStep],
        local: Sequence[LongTermTracker],
        redetecting: Sequence[LongTermTracker],
    ) -> None:
        requests = {tracker: tracker.plan_local_search(steps[tracker]) for tracker in local}
        for tracker in redetecting:
            requests[tracker] = tracker.redetector.plan_search(steps[tracker].frame)
        detections = {
            tracker: tracker.correct_size(detection)
            for tracker, detection in zip(
                requests, self._localizer.search_batch(list(requests.values()))
            )
        }
        peaks = assign_peaks(
            [
                TargetSearch(
                    steps[tracker].frame,
                    tracker.identity,
                    detections[tracker],
                    tracker.target.is_confirmed,
                )
                for tracker in local
            ]
        )
        for tracker, peak in zip(local, peaks):
            step = steps[tracker]
            if tracker.apply_local_search(step, peak or Detection(requests[tracker].box, 0.0)):
                tracker.skip_distractor_search(step)
        for tracker in redetecting:
            tracker.apply_redetection(steps[tracker], detections[tracker])

    def _unverify_duplicates(self) -> None:
        """Smoothing can bring the boxes of two distinct peaks together."""
        targets = [tracker.target for tracker in self._trackers if tracker.target.is_confirmed]
        targets.sort(key=lambda target: -target.confidence)
        for target, weaker_target in combinations(targets, 2):
            if target.is_verified and is_same_object(target.box, weaker_target.box):
                weaker_target.is_verified = False
