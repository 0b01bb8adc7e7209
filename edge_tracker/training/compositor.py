"""Composes a training crop from a background image and segmented objects."""

from __future__ import annotations

import math
from typing import NamedTuple

import cv2
import numpy as np

from edge_tracker.geometry.box import Box
from edge_tracker.geometry.crop import warp_affine
from edge_tracker.training.dataset import Instance

# The polygon of an object without a mask. Unlike a rectangle's, its bounds barely grow on rotation.
_OCTAGON = np.array(
    [[0.2, 0], [0.8, 0], [1, 0.2], [1, 0.8], [0.8, 1], [0.2, 1], [0, 0.8], [0, 0.2]]
)
_SUBPIXEL_BITS = 4
NO_MARGINS = np.zeros((2, 2))


class Placement(NamedTuple):
    """An instance's polygons and box in a crop. `crop_to_image` is a 2×3 affine transform."""

    crop_to_image: np.ndarray
    polygons: list[np.ndarray]
    box: Box


def sample_pose(
    rng: np.random.Generator, rotation_std: float, stretch_std: float, shear_std: float
) -> np.ndarray:
    """Return a 2×2 transform. `rotation_std` is in radians, and `stretch_std` in log aspect."""
    angle, log_stretch, shear = rng.normal(0, (rotation_std, stretch_std / 2, shear_std))
    cosine, sine, x_scale = math.cos(angle), math.sin(angle), math.exp(log_stretch)
    rotation = np.array([[cosine, -sine], [sine, cosine]])
    return rotation @ np.array([[x_scale, shear], [0, 1 / x_scale]])


def compute_placement(
    instance: Instance,
    pose: np.ndarray,
    center: np.ndarray,
    reference_size: float,
    margins: np.ndarray = NO_MARGINS,
) -> Placement:
    """Transform `instance` by the 2×2 `pose`, and fit its box to `center` and `reference_size`.

    `margins` is [[left, top], [right, bottom]] padding of the box, as fractions of its size.
    """
    x, y, w, h = instance.box
    transformed_polygons = [
        points @ pose.T for points in instance.polygons or (_OCTAGON * (w, h) + (x, y),)
    ]
    points = np.concatenate(transformed_polygons)
    start, size = points.min(0), np.maximum(np.ptp(points, axis=0), 1)
    start, size = start - margins[0] * size, size * np.maximum(1 + margins.sum(0), 0.4)
    scale = reference_size / Box(0, 0, *size).reference_size
    shift = center - (start + size / 2) * scale
    crop_to_image = cv2.invertAffineTransform(np.column_stack([pose * scale, shift]))
    polygons = [points * scale + shift for points in transformed_polygons]
    return Placement(crop_to_image, polygons, Box.from_center(*center, *(size * scale)))


class Compositor:
    """A crop's color image and, optionally, its depth in multiples of the target's distance."""

    def __init__(
        self,
        size: int,
        image: np.ndarray,
        crop_to_image: np.ndarray,
        border: int = cv2.BORDER_REPLICATE,
    ) -> None:
        self.color = np.empty((size, size, 3), np.uint8)
        self.depth: np.ndarray | None = None
        warp_affine(image, crop_to_image, self.color, border=border)

    def paste(self, image: np.ndarray | None, placement: Placement, distance: float) -> None:
        """Blend a segmented object over the crop. If `image` is None, write only its depth."""
        size, (x, y, w, h) = len(self.color), placement.box
        left, top = max(int(x) - 1, 0), max(int(y) - 1, 0)
        right, bottom = min(int(x + w) + 2, size), min(int(y + h) + 2, size)
        if right <= left or bottom <= top:
            return
        mask = np.zeros((bottom - top, right - left), np.uint8)
        corner = (left + 0.5, top + 0.5)
        polygons = [
            ((points - corner) * (1 << _SUBPIXEL_BITS)).astype(np.int32)
            for points in placement.polygons
        ]
        cv2.fillPoly(mask, polygons, (255,), cv2.LINE_8, _SUBPIXEL_BITS)
        if image is not None:
            crop_to_image = placement.crop_to_image.copy()
            crop_to_image[:, 2] += crop_to_image[:, :2] @ (left, top)
            foreground = np.empty((*mask.shape, 3), np.uint8)
            warp_affine(image, crop_to_image, foreground)
            alpha = cv2.GaussianBlur(mask, (3, 3), 0.6).astype(np.float32) / 255
            background = self.color[top:bottom, left:right]
            background[:] = cv2.blendLinear(foreground, background, alpha, 1 - alpha)
        if self.depth is not None:
            convexity = cv2.blur(mask, (15, 15)).astype(np.float32) / 255
            surface = distance * (1.025 - 0.03 * convexity)
            np.copyto(self.depth[top:bottom, left:right], surface, where=mask > 0)

    def simulate_frame_edge(self, box: Box, side: int, inset: float) -> Box:
        """Simulate a frame edge `inset` box sizes inside `side` (0 to 3: left, top, right, bottom).

        Pixels beyond the edge are replicated, as in tracking. Returns the visible part of `box`.
        """
        axis, is_far_side = side % 2, side >= 2
        corners = [box.x, box.y, box.x + box.w, box.y + box.h]
        edge = corners[side] + (-inset if is_far_side else inset) * box[2 + axis]
        edge_index = int(edge)
        if not 0 < edge_index < len(self.color) - 1:
            return box
        for plane in (self.color, self.depth):
            if plane is not None:
                lines = plane.swapaxes(0, 1 - axis)
                outside = slice(edge_index, None) if is_far_side else slice(edge_index)
                lines[outside] = lines[edge_index]
        if inset > 0:
            corners[side] = edge
        left, top, right, bottom = corners
        return Box(left, top, right - left, bottom - top)
