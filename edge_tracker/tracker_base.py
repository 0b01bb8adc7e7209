"""What `Tracker` and `TrackerGroup` share: the loaded model, the camera and argument checks."""

from __future__ import annotations

import warnings
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np

from edge_tracker.backends.base import Backend
from edge_tracker.backends.selection import open_backend
from edge_tracker.bundle.registry import open_bundle
from edge_tracker.bundle.storage import Bundle
from edge_tracker.errors import InputError, StateError
from edge_tracker.geometry.box import Box
from edge_tracker.geometry.camera import Intrinsics, has_same_aspect_ratio
from edge_tracker.geometry.depth_alignment import UnalignedDepth
from edge_tracker.geometry.tone_mapping import ToneMapper
from edge_tracker.inference.extent import ExtentEstimator
from edge_tracker.inference.localizer import TargetLocalizer
from edge_tracker.inference.validation import (
    ValidatedFrame,
    validate_box,
    validate_detections,
    validate_frame,
    validate_numbers,
    validate_point,
)
from edge_tracker.inference.verifier import NetworkVerifier
from edge_tracker.pretrained import DEFAULT_MODEL, VERIFIER_PATH
from edge_tracker.tracking.long_term import LongTermTracker
from edge_tracker.tracking.result import Result
from edge_tracker.tracking.track import Track, map_to_bytes

Self = TypeVar("Self", bound="TrackerBase")


class UpdateArguments(NamedTuple):
    frame: ValidatedFrame
    timestamp: float | None
    camera_shift: list[float] | None
    detections: np.ndarray | None


class TrackerBase:
    """Subclasses call the protected methods while they hold the backend's lock."""

    def __init__(
        self,
        model: str | Path | Bundle | Backend = DEFAULT_MODEL,
        backend: str = "auto",
        precision: str = "auto",
        threads: int | None = None,
        *,
        intrinsics: Iterable[Any] | None = None,
        depth_scale: float | None = None,
        tuning: Mapping[str, float] | None = None,
    ) -> None:
        self.intrinsics = intrinsics
        self.depth_scale = None if depth_scale is None else _validate_depth_scale(depth_scale)
        verifier_path = VERIFIER_PATH
        if not isinstance(model, Backend):
            bundle = open_bundle(model)
            verifier_path = bundle.get_verifier_path()
            model = open_backend(bundle, backend, precision, threads)
        self._verifier = NetworkVerifier(verifier_path, use_onnxruntime=model.name == "onnxruntime")
        self._backend = model
        self._localizer = TargetLocalizer(model)
        self._extent_estimator: ExtentEstimator | None = None
        self._has_warned_about_depth = False
        self._attach_to_backend()
        try:
            self.tuning = model.manifest.tuning.apply_overrides(tuning or {})
        except ValueError as error:
            self.close()
            raise InputError(f"In tuning, {error}. See docs/runtime.md.") from error

    def _attach_to_backend(self) -> None:
        """Take a reference to the backend, with no target."""
        self._is_closed = False
        self._clear_targets()
        with self._backend.lock:
            self._backend.reference_count += 1

    def _clear_targets(self) -> None:
        raise NotImplementedError

    @property
    def intrinsics(self) -> Intrinsics | None:
        """They describe the next frame's size, and follow a later `init` at another size."""
        return self._intrinsics

    @intrinsics.setter
    def intrinsics(self, values: Iterable[Any] | None) -> None:
        self._intrinsics = None if values is None else _validate_intrinsics(values)
        self._intrinsics_size: tuple[int, int] | None = None

    @property
    def backend(self) -> str:
        """Either "tensorrt" or "onnxruntime"."""
        return self._backend.name

    @property
    def precision(self) -> str:
        """One of "fp32", "fp16" and "int8"."""
        return self._backend.precision

    @property
    def device(self) -> str:
        """Either "cpu" or "cuda"."""
        return self._backend.device

    def close(self) -> None:
        """Release the model. It is freed when the last tracker that uses it closes."""
        with self._backend.lock:
            if self._is_closed:
                return
            self._is_closed = True
            self._clear_targets()
            self._backend.reference_count -= 1
            if self._backend.reference_count == 0:
                self._backend.close()

    def __enter__(self: Self) -> Self:
        return self

    def __exit__(self, *_exception: object) -> None:
        self.close()

    def _check_open(self) -> None:
        if self._is_closed:
            raise StateError(f"This tracker is closed. Create a new {type(self).__name__}.")

    def _fit_intrinsics(self, size: tuple[int, int]) -> None:
        old_size = self._intrinsics_size or size
        if self._intrinsics and size != old_size:
            if not has_same_aspect_ratio(old_size, size):
                raise InputError(
                    f"The intrinsics are for {old_size[0]}×{old_size[1]} frames, and this one has "
                    f"another aspect ratio: {size[0]}×{size[1]}. Set tracker.intrinsics first."
                )
            self._intrinsics = self._intrinsics.resize(old_size, size)
        self._intrinsics_size = size

    def _warn_without_depth(self, frame: ValidatedFrame) -> None:
        manifest = self._backend.manifest
        if manifest.uses_depth and frame.depth is None and not self._has_warned_about_depth:
            self._has_warned_about_depth = True
            warnings.warn(
                f"{manifest.name} got no depth, and uses only color on frames without it.",
                stacklevel=4,
            )

    def _validate_selection(
        self,
        frame: np.ndarray,
        box: Iterable[float] | None,
        depth: np.ndarray | UnalignedDepth | None,
        point: Iterable[float] | None,
        timestamp: float | None,
        other_tracks: Iterable[Track] = (),
    ) -> tuple[ValidatedFrame, Box, float | None]:
        """Return a new track's frame, box and timestamp."""
        self._check_open()
        validated_frame = validate_frame(frame, depth, self.depth_scale)
        if (box is None) == (point is None):
            raise InputError("Pass either box=(x, y, w, h) or point=(x, y).")
        timestamp = _validate_timestamp(timestamp)
        for track in other_tracks:
            track.check_frame(validated_frame, None)
        if point is not None:
            x, y = validate_point(point, *validated_frame.size)
            self._extent_estimator = self._extent_estimator or ExtentEstimator()
            box = self._extent_estimator.estimate_box(
                map_to_bytes(validated_frame, ToneMapper(), 0.0, None), x, y
            )
        initial_box = validate_box(box, *validated_frame.size)
        self._fit_intrinsics(validated_frame.size)
        self._warn_without_depth(validated_frame)
        return validated_frame, initial_box, timestamp

    def _validate_update(
        self,
        tracks: Iterable[Track],
        frame: np.ndarray,
        depth: np.ndarray | UnalignedDepth | None,
        timestamp: float | None,
        depth_age: float,
        camera_shift: Iterable[float] | None,
        detections: Any,
    ) -> UpdateArguments:
        """It leaves `tracks` unchanged."""
        self._check_open()
        validated_frame = validate_frame(frame, depth, self.depth_scale)
        if depth_age:
            (depth_age,) = validate_numbers([depth_age], 1, "depth_age")
            validated_frame = validated_frame._replace(depth_age=depth_age)
        arguments = UpdateArguments(
            validated_frame,
            _validate_timestamp(timestamp),
            None
            if camera_shift is None
            else validate_numbers(camera_shift, 2, "camera_shift: x, y"),
            None if detections is None else validate_detections(detections, *validated_frame.size),
        )
        for track in tracks:
            track.check_frame(validated_frame, arguments.timestamp)
        self._fit_intrinsics(validated_frame.size)
        self._warn_without_depth(validated_frame)
        return arguments

    def _create_long_term_tracker(self, frame: ValidatedFrame, box: Box) -> LongTermTracker:
        return LongTermTracker(self._verifier, self._localizer, self.tuning, frame, box)

    def _create_result(self, track: Track) -> Result:
        return track.create_result(self.intrinsics, self.tuning.coast_seconds)


def _validate_timestamp(timestamp: float | None) -> float | None:
    return None if timestamp is None else validate_numbers([timestamp], 1, "the timestamp")[0]


def _validate_depth_scale(depth_scale: float) -> float:
    (scale,) = validate_numbers([depth_scale], 1, "depth_scale")
    if not 0 < scale <= 1:
        raise InputError(f"depth_scale is {scale:g}. Pass the meters in one unit, such as 0.001.")
    return scale


def _validate_intrinsics(values: Any) -> Intrinsics:
    if np.asarray(values, object).shape == (3, 3):
        values = values[0][0], values[1][1], values[0][2], values[1][2]
    intrinsics = Intrinsics(*validate_numbers(values, 4, "intrinsics: fx, fy, cx, cy"))
    if min(intrinsics.fx, intrinsics.fy) <= 0:
        raise InputError("A focal length is zero or less. Pass intrinsics as fx, fy, cx, cy.")
    return intrinsics
