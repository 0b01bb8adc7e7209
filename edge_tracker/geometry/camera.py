"""The pinhole camera model, in the optical frame: x right, y down, z forward."""

from __future__ import annotations

import math
from collections import deque
from typing import NamedTuple

import numpy as np

VELOCITY_WINDOW_SECONDS = 0.4
MAX_VELOCITY_SAMPLES = 64


class Vector(NamedTuple):
    x: float
    y: float
    z: float


class Bearing(NamedTuple):
    """Radians from the optical axis: azimuth to the right, then elevation upwards."""

    azimuth: float
    elevation: float


class Intrinsics(NamedTuple):
    """A pinhole camera, in pixels, as OpenCV and RealSense give it."""

    fx: float
    fy: float
    cx: float
    cy: float

    @classmethod
    def from_field_of_view(cls, width: int, height: int, horizontal_degrees: float) -> Intrinsics:
        focal_length = width / 2 / math.tan(math.radians(horizontal_degrees) / 2)
        return cls(focal_length, focal_length, (width - 1) / 2, (height - 1) / 2)

    def resize(self, old_size: tuple[int, int], size: tuple[int, int]) -> Intrinsics:
        """Scale to another frame size, with the same horizontal field of view."""
        scale = size[0] / old_size[0]
        cx, cy = (
            (center - (old_side - 1) / 2) * scale + (side - 1) / 2
            for center, old_side, side in zip((self.cx, self.cy), old_size, size)
        )
        return Intrinsics(self.fx * scale, self.fy * scale, cx, cy)

    def compute_field_of_view(self, width: int) -> float:
        """Horizontal, in degrees."""
        return math.degrees(2 * math.atan(width / 2 / self.fx))

    def project_point(self, x: float, y: float, z: float) -> tuple[float, float]:
        """The inverse of `deproject_pixel`."""
        return x / z * self.fx + self.cx + 0.5, y / z * self.fy + self.cy + 0.5

    def get_matrix(self) -> np.ndarray:
        return np.array([[self.fx, 0, self.cx], [0, self.fy, self.cy], [0, 0, 1]])

    def deproject_pixel(self, x: float, y: float, z: float = 1.0) -> Vector:
        """The 3D point at depth `z`. `x` and `y` are box coordinates: pixel 0's center is 0.5."""
        return Vector((x - 0.5 - self.cx) / self.fx * z, (y - 0.5 - self.cy) / self.fy * z, z)

    def compute_bearing(self, x: float, y: float) -> Bearing:
        right, down, _ = self.deproject_pixel(x, y)
        return Bearing(math.atan(right), math.atan2(-down, math.hypot(right, 1)))


def has_same_aspect_ratio(size: tuple[int, int], other_size: tuple[int, int]) -> bool:
    return math.isclose(size[0] * other_size[1], size[1] * other_size[0], rel_tol=0.01)


class VelocityEstimator:
    """A least-squares fit to recent positions, which suppresses depth noise."""

    def __init__(self, window_seconds: float = VELOCITY_WINDOW_SECONDS) -> None:
        self._window_seconds = window_seconds
        self._samples: deque[tuple[float, ...]] = deque(maxlen=MAX_VELOCITY_SAMPLES)

    def clear(self) -> None:
        self._samples.clear()

    def add_position(self, seconds: float, position: Vector) -> Vector | None:
        self._samples.append((seconds, *position))
        while len(self._samples) > 2 and seconds - self._samples[0][0] > self._window_seconds:
            self._samples.popleft()
        if seconds == self._samples[0][0]:
            return None
        samples = np.array(self._samples)
        samples -= samples.mean(axis=0)
        times = samples[:, 0]
        return Vector(*(times @ samples[:, 1:] / (times @ times)).tolist())
