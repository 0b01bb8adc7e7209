"""The public tracker of several targets."""

from __future__ import annotations

from collections.abc import Iterable
from itertools import count
from typing import Any

import numpy as np

from edge_tracker.errors import InputError
from edge_tracker.geometry.depth_alignment import UnalignedDepth
from edge_tracker.inference.validation import validate_box
from edge_tracker.tracker_base import TrackerBase
from edge_tracker.tracking.group import GroupCoordinator
from edge_tracker.tracking.long_term import LongTermTracker
from edge_tracker.tracking.result import Result
from edge_tracker.tracking.track import Track

MAX_TARGET_COUNT = 256


class TrackerGroup(TrackerBase):
    """Tracks several targets, of which no two are `tracking` on one object.

    It takes the arguments of `Tracker`, except `plain`, and raises the same errors.
    """

    _tracks: dict[int, Track[LongTermTracker]]
    _results: dict[int, Result]
    _coordinator: GroupCoordinator

    @property
    def results(self) -> dict[int, Result]:
        """Each target's latest result by track ID, from `add_target` or `update`."""
        with self._backend.lock:
            return dict(self._results)

    def add_target(
        self,
        frame: np.ndarray,
        box: Iterable[float] | None = None,
        depth: np.ndarray | UnalignedDepth | None = None,
        *,
        point: Iterable[float] | None = None,
        timestamp: float | None = None,
    ) -> int:
        """Start a track as `Tracker.init` does, and return its ID. IDs count from 1."""
        with self._backend.lock:
            if len(self._tracks) >= MAX_TARGET_COUNT:
                raise InputError(
                    f"A group is limited to {MAX_TARGET_COUNT} targets. Call remove_target first."
                )
            selection = self._validate_selection(
                frame, box, depth, point, timestamp, self._tracks.values()
            )
            track = Track(self._create_long_term_tracker, *selection)
            track_id = next(self._track_ids)
            self._tracks[track_id], self._results[track_id] = track, self._create_result(track)
            self._coordinator.add_tracker(track.state_machine)
            return track_id

    def remove_target(self, track_id: int) -> None:
        """A lost target is searched for until it is removed. Its ID is not used again."""
        with self._backend.lock:
            self._coordinator.remove_tracker(self._get_track(track_id).state_machine)
            del self._tracks[track_id], self._results[track_id]

    def update(
        self,
        frame: np.ndarray,
        depth: np.ndarray | UnalignedDepth | None = None,
        *,
        timestamp: float | None = None,
        depth_age: float = 0.0,
        camera_shift: Iterable[float] | None = None,
        detections: Any = None,
    ) -> dict[int, Result]:
        """Locate every target as `Tracker.update` does, and return the results by track ID."""
        with self._backend.lock:
            tracks = self._tracks.values()
            arguments = self._validate_update(
                tracks, frame, depth, timestamp, depth_age, camera_shift, detections
            )
            self._coordinator.update(
                {track.state_machine: track.advance_to_frame(*arguments[:3]) for track in tracks},
                arguments.detections,
            )
            self._results = dict(zip(self._tracks, map(self._create_result, tracks)))
            return self.results

    def correct(self, track_id: int, box: Iterable[float]) -> None:
        """Move one track, as `Tracker.correct` does."""
        with self._backend.lock:
            track = self._get_track(track_id)
            track.correct_box(validate_box(box, *track.frame_size))

    def _clear_targets(self) -> None:
        self._tracks, self._results = {}, {}
        self._track_ids = count(1)
        self._coordinator = GroupCoordinator(self._localizer)

    def _get_track(self, track_id: int) -> Track[LongTermTracker]:
        self._check_open()
        if track_id not in self._tracks:
            raise InputError(
                f"The group has no track ID {track_id!r}. It has {list(self._tracks)}."
            )
        return self._tracks[track_id]
