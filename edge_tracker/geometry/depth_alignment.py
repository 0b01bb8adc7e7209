"""Aligns a separate depth camera's image to the color image, only where it is sampled."""

from __future__ import annotations

import math
from dataclasses import dataclass

import cv2
import numpy as np

from edge_tracker.geometry.camera import Intrinsics
from edge_tracker.geometry.crop import CropRegion

MIN_DEPTH_METERS = 0.2
# The search along each pixel's ray moves this many depth pixels a step.
STEP_PIXELS = 1.5


@dataclass(frozen=True)
class StereoCalibration:
    """Two cameras. `rotation` and `translation` (meters) map the color frame to depth's."""

    color: Intrinsics
    depth: Intrinsics
    rotation: np.ndarray
    translation: np.ndarray
    color_size: tuple[int, int]
    # The color lens's Brown-Conrady coefficients: k1, k2, p1, p2 and k3.
    color_distortion: tuple[float, ...] = ()

    def undistort_pixels(self, pixels: np.ndarray) -> np.ndarray:
        """Map N×2 color pixels to those of a pinhole camera."""
        if not any(self.color_distortion):
            return pixels
        matrix = self.color.get_matrix()
        points = np.ascontiguousarray(pixels, float).reshape(-1, 1, 2)
        return cv2.undistortPoints(points, matrix, np.array(self.color_distortion), P=matrix)[:, 0]

    def compute_projection(self) -> tuple[np.ndarray, np.ndarray]:
        """Color pixel p at distance z maps to depth pixel `homography @ p + parallax / z`."""
        homography = (
            self.depth.get_matrix() @ self.rotation @ np.linalg.inv(self.color.get_matrix())
        )
        return homography, self.depth.get_matrix() @ self.translation


@dataclass(frozen=True)
class UnalignedDepth:
    """A 16-bit depth image in its own camera's pixels. `Tracker` takes it in place of an array."""

    image: np.ndarray
    meters_per_unit: float
    rig: StereoCalibration

    def sample_meters(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """What alignment would give on a grid of color pixels: each ray's nearest surface."""
        homography, parallax = self.rig.compute_projection()
        step_count = math.ceil(np.hypot(*parallax[:2]) / MIN_DEPTH_METERS / STEP_PIXELS) + 1
        inverse_depths, step = np.linspace(1 / MIN_DEPTH_METERS, 0, step_count + 1, retstep=True)
        pixels = np.stack(np.broadcast_arrays(columns, rows[:, None], 1.0)).reshape(3, -1)
        pixels[:2] = self.rig.undistort_pixels(pixels[:2].T).T
        x, y, w = (homography @ pixels)[:, None] + parallax[:, None, None] * inverse_depths[:, None]
        x, y = np.rint(x / w).astype(int), np.rint(y / w).astype(int)
        height, width = self.image.shape
        is_inside = (x >= 0) & (x < width) & (y >= 0) & (y < height)
        meters = self.image[y * is_inside, x * is_inside] * is_inside * self.meters_per_unit
        # A depth value is on the ray only if it matches the step that sampled it.
        is_on_ray = np.abs(1 - meters * inverse_depths[:, None]) <= -step * meters
        nearest = np.where(is_on_ray, meters, np.inf).min(axis=0)
        return np.where(np.isfinite(nearest), nearest, 0).reshape(len(rows), len(columns))

    def extract_crop(self, region: CropRegion, output: np.ndarray, distance: float) -> None:
        """One warp, exact at the crop's center and the target's distance. Other depths shift."""
        homography, parallax = self.rig.compute_projection()
        homography[:, 2] += parallax / distance
        left, top, scale = region
        shift = (scale - 1) / 2
        to_color = np.array([[scale, 0, left + shift], [0, scale, top + shift], [0, 0, 1]])
        center = to_color[:2] @ (len(output) / 2, len(output) / 2, 1)
        to_color[:2, 2] += self.rig.undistort_pixels(center[None])[0] - center
        flags = cv2.WARP_INVERSE_MAP | cv2.INTER_NEAREST
        cv2.warpPerspective(
            self.image, homography @ to_color, (len(output), len(output)), output, flags
        )
