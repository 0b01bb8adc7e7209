"""The public tracker."""

from __future__ import annotations

import copy
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from edge_tracker.backends.base import Backend
from edge_tracker.bundle.storage import Bundle
from edge_tracker.errors import InputError, StateError
from edge_tracker.geometry.box import Box
from edge_tracker.geometry.depth_alignment import UnalignedDepth
from edge_tracker.inference.validation import ValidatedFrame, validate_box
from edge_tracker.pretrained import DEFAULT_MODEL
from edge_tracker.tracker_base import TrackerBase
from edge_tracker.tracking.long_term import LongTermTracker
from edge_tracker.tracking.result import Result
from edge_tracker.tracking.short_term import ShortTermTracker
from edge_tracker.tracking.track import Track


class Tracker(TrackerBase):
    """Tracks one target. Calls from several threads are serialized by a lock.

    Args:
        model: a pretrained model's name, or a bundle directory.
        backend: "auto", "tensorrt" or "onnxruntime".
        precision: "auto", "fp32", "fp16" or "int8".
        threads: ONNX Runtime's CPU threads. None means one for a small model, else at most two.
        plain: use the papers' short-term tracker: no template update, verification or re-detection.
        intrinsics: the color camera's fx, fy, cx, cy in pixels, or its 3×3 matrix.
        depth_scale: the meters in one unit of uint16 depth. The default is 0.001.
        tuning: overrides for the model's tracking settings.

    Raises:
        InputError: an argument is invalid.
        ModelError: the model is missing, corrupt or of a newer format.
        BackendError: the backend or precision cannot run on this machine.
    """

    _track: Track[LongTermTracker | ShortTermTracker] | None

    def __init__(
        self,
        model: str | Path | Bundle | Backend = DEFAULT_MODEL,
        backend: str = "auto",
        precision: str = "auto",
        threads: int | None = None,
        *,
        plain: bool = False,
        intrinsics: Iterable[Any] | None = None,
        depth_scale: float | None = None,
        tuning: Mapping[str, float] | None = None,
    ) -> None:
        self.plain = plain
        super().__init__(
            model,
            backend,
            precision,
            threads,
            intrinsics=intrinsics,
            depth_scale=depth_scale,
            tuning=tuning,
        )

    def init(
        self,
        frame: np.ndarray,
        box: Iterable[float] | None = None,
        depth: np.ndarray | UnalignedDepth | None = None,
        *,
        point: Iterable[float] | None = None,
        timestamp: float | None = None,
    ) -> Result:
        """Start tracking the target in `box` or at `point`, and discard any earlier target.

        Args:
            frame: grayscale, BGR or BGRA pixels. The contrast of uint16 is normalized.
            box: x, y, width and height in pixels. It is clipped to the frame.
            depth: aligned to `frame`, as uint16 units of `depth_scale` or float meters.
            point: x and y in pixels, in place of `box`. The object's box is estimated.
            timestamp: the frame's capture time in seconds.

        Raises:
            InputError: an argument is invalid.
            StateError: the tracker is closed.
        """
        with self._backend.lock:
            selection = self._validate_selection(frame, box, depth, point, timestamp)
            self._track = Track(self._create_state_machine, *selection)
            return self._create_result(self._track)

    def update(
        self,
        frame: np.ndarray,
        depth: np.ndarray | UnalignedDepth | None = None,
        *,
        timestamp: float | None = None,
        depth_age: float = 0.0,
        camera_shift: Iterable[float] | None = None,
        detections: Any = None,
    ) -> Result:
        """Locate the target in the next frame.

        Args:
            frame: as for `init`, and of the same size.
            depth: as for `init`. It may be missing on any frame.
            timestamp: the frame's capture time in seconds. Without it, 30 FPS is assumed.
            depth_age: the seconds by which `depth` is older than `frame`.
            camera_shift: the scene's x and y displacement in pixels due to camera motion.
            detections: a detector's boxes on `frame`, as rows of x, y, w, h. A lost target is
                searched for among them first.

        Raises:
            InputError: an argument is invalid. The track is left unchanged.
            StateError: `init` has not been called, or the tracker is closed.
        """
        with self._backend.lock:
            track = self._get_track("update")
            if self.plain and detections is not None:
                raise InputError("plain=True has no re-detection, so it cannot use detections.")
            arguments = self._validate_update(
                [track], frame, depth, timestamp, depth_age, camera_shift, detections
            )
            track.state_machine.update(
                *track.advance_to_frame(*arguments[:3]), arguments.detections
            )
            return self._create_result(track)

    def correct(self, box: Iterable[float]) -> None:
        """Move the track to `box` on the latest frame. Unlike `init`, it keeps the identity.

        The next `update` searches there, and reports `tracking` only if it finds the target.

        Raises:
            InputError: `box` is invalid.
            StateError: `init` has not been called, or the tracker is closed.
        """
        with self._backend.lock:
            track = self._get_track("correct")
            track.correct_box(validate_box(box, *track.frame_size))

    def spawn(self) -> Tracker:
        """Return a tracker for another target, with the same settings and loaded model."""
        with self._backend.lock:
            self._check_open()
            tracker = copy.copy(self)
            tracker._attach_to_backend()
        return tracker

    def _clear_targets(self) -> None:
        self._track = None

    def _get_track(self, method_name: str) -> Track[LongTermTracker | ShortTermTracker]:
        self._check_open()
        if self._track is None:
            raise StateError(f"{method_name} was called before init. Call init(frame, box) first.")
        return self._track

    def _create_state_machine(
        self, frame: ValidatedFrame, box: Box
    ) -> LongTermTracker | ShortTermTracker:
        if self.plain:
            return ShortTermTracker(self._localizer, self.tuning, frame, box)
        return self._create_long_term_tracker(frame, box)
