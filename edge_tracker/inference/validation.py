"""Validates the arguments of a tracker's methods."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from edge_tracker.errors import InputError
from edge_tracker.geometry.box import Box, clip_boxes_to_frame
from edge_tracker.geometry.depth_alignment import UnalignedDepth

MILLIMETER = 0.001
# No depth camera measures this far, and hardly any measures as few millimeters.
MAX_PLAUSIBLE_METERS = 200
MAX_FRAME_SIDE = 32766  # OpenCV's warp indexes with 16 bits


class ValidatedFrame(NamedTuple):
    """H×W or H×W×3 bytes, and H×W depth in units of `depth_scale` meters."""

    color: np.ndarray
    depth: np.ndarray | UnalignedDepth | None = None
    depth_scale: float = 1.0
    depth_age: float = 0.0  # seconds by which depth is older than color

    @property
    def size(self) -> tuple[int, int]:
        return self.color.shape[1], self.color.shape[0]


def get_meters_per_unit(depth: np.ndarray, depth_scale: float | None = None) -> float:
    """Integers are millimeters by default. Floats are meters, unless that is implausible.

    Raises InputError for such floats without a `depth_scale`.
    """
    if depth.dtype.kind != "f":
        return depth_scale or MILLIMETER
    samples = depth[:: len(depth) // 12 + 1, :: depth.shape[1] // 12 + 1]
    samples = np.sort(samples[(samples > 0) & (samples < np.inf)])
    if not samples.size or samples[len(samples) // 10] <= MAX_PLAUSIBLE_METERS:
        return 1.0
    if depth_scale is None:
        raise InputError(
            f"Float depth is in meters, but nearly all of it exceeds {MAX_PLAUSIBLE_METERS}. For "
            "millimeters set depth_scale (--depth-scale) to 0.001, or to 1 if these are meters."
        )
    return depth_scale


def validate_frame(frame: Any, depth: Any, depth_scale: float | None) -> ValidatedFrame:
    color = _validate_color(frame)
    if depth is None:
        return ValidatedFrame(color)
    if isinstance(depth, UnalignedDepth):
        if depth.rig.color_size != color.shape[1::-1]:
            raise InputError(
                f"The frame size {color.shape[1::-1]} differs from the calibrated color_size "
                f"{depth.rig.color_size} of its depth. Pass the frame unscaled."
            )
        return ValidatedFrame(color, depth, depth.meters_per_unit)
    if not isinstance(depth, np.ndarray) or depth.dtype not in (np.uint16, np.float32, np.float64):
        depth_type = getattr(depth, "dtype", type(depth).__name__)
        raise InputError(
            f"Depth is {depth_type}. Pass a uint16 array of millimeters or float32 of meters."
        )
    if depth.ndim == 3 and depth.shape[2] == 1:
        depth = depth[:, :, 0]
    if depth.shape != color.shape[:2]:
        raise InputError(
            f"Depth has shape {depth.shape} but the frame has {color.shape[:2]}. "
            "Align depth to the color camera, so that their pixels correspond."
        )
    return ValidatedFrame(color, depth, get_meters_per_unit(depth, depth_scale))


def _validate_color(frame: Any) -> np.ndarray:
    if frame is None:
        raise InputError("The frame is None. Check that the camera or file read succeeded.")
    if not isinstance(frame, np.ndarray):
        raise InputError(f"The frame is a {type(frame).__name__}. Pass a numpy array of BGR bytes.")
    if frame.size == 0:
        raise InputError(f"The frame is empty (shape {frame.shape}). Check the camera or file.")
    if frame.ndim == 3 and frame.shape[2] not in (1, 3, 4) and frame.shape[0] in (1, 3):
        raise InputError(
            f"The frame has shape {frame.shape}, channels first. Pass frame.transpose(1, 2, 0)."
        )
    if frame.ndim != 2 and frame.shape[2:] not in ((1,), (3,), (4,)):
        raise InputError(f"The frame has shape {frame.shape}. Pass H×W, H×W×3 or H×W×4.")
    if frame.dtype not in (np.uint8, np.uint16):
        raise InputError(f"The frame is {frame.dtype}. Convert it to uint8 or uint16.")
    if max(frame.shape) > MAX_FRAME_SIDE:
        raise InputError(f"The frame has a side over {MAX_FRAME_SIDE} pixels. Scale it down.")
    if frame.shape[2:] == (4,):
        return frame[:, :, :3]
    return frame[:, :, 0] if frame.shape[2:] == (1,) else frame


def validate_numbers(values: Any, count: int, description: str) -> list[float]:
    try:
        numbers = [] if isinstance(values, (str, bytes)) else [float(value) for value in values]
    except (TypeError, ValueError, OverflowError):
        numbers = []
    if len(numbers) != count or not all(map(math.isfinite, numbers)):
        raise InputError(f"Got {values!r:.80}. Pass finite numbers for {description}.")
    return numbers


def validate_point(values: Any, width: int, height: int) -> tuple[float, float]:
    x, y = validate_numbers(values, 2, "the point: x, y")
    if not (0 <= x <= width and 0 <= y <= height):
        raise InputError(
            f"The point ({x:g}, {y:g}) is outside the {width}×{height} frame. "
            "Pass pixels of this frame."
        )
    return x, y


def validate_box(values: Any, width: int, height: int) -> Box:
    """Return the box clipped to the frame. Raises InputError if it is invalid or outside."""
    x, y, w, h = validate_numbers(values, 4, "the box: x, y, w, h")
    description = f"The box ({x:g}, {y:g}, {w:g}, {h:g})"
    if w <= 0 or h <= 0:
        raise InputError(f"{description} has a side of zero or less. Pass x, y, width, height.")
    if x >= width or y >= height or x + w <= 0 or y + h <= 0:
        raise InputError(
            f"{description} is wholly outside the {width}×{height} frame. "
            "Pass pixels of this frame."
        )
    if max(w, h) < 1:
        raise InputError(f"{description} is under a pixel. Pass pixels, not frame fractions.")
    return Box(x, y, w, h).clip_to_frame(width, height)


def validate_detections(values: Any, width: int, height: int) -> np.ndarray:
    """Return N×4 boxes, clipped to the frame. Those with no area in it are dropped."""
    hint = "Pass detections as N×4 rows of x, y, w, h in pixels, without scores or classes."
    try:
        boxes = np.asarray(values, float)
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(f"Got {values!r:.80}. {hint}") from error
    if boxes.shape[:1] == (0,):
        return np.empty((0, 4))
    if boxes.shape[1:] != (4,):
        raise InputError(f"The detections have shape {boxes.shape}. {hint}")
    is_valid = np.isfinite(boxes).all(axis=1) & (boxes[:, 2:] >= 0).all(axis=1)
    if not is_valid.all():
        index = int(is_valid.argmin())
        raise InputError(f"Detection {index} is {boxes[index].tolist()}. {hint}")
    if 0 < np.abs(boxes).max() <= 1:
        raise InputError(f"The detections are frame fractions. {hint}")
    boxes = clip_boxes_to_frame(boxes, width, height)
    return boxes[(boxes[:, 2:] > 0).all(axis=1)]
