"""Color augmentation, synthetic depth, and simulated sensor failures."""

from __future__ import annotations

import math
from typing import NamedTuple

import cv2
import numpy as np

from edge_tracker.geometry.box import Box

# A mean color whose channels differ by less than this, out of 255, has no distinctive hue.
MIN_CHROMA = 45


class CameraProfile(NamedTuple):
    """Common to all crops of a pair: a 3×3 color matrix, and a resolution reduction factor."""

    color_matrix: np.ndarray
    downsampling_factor: float


def sample_camera_profile(rng: np.random.Generator, target_pixels: float) -> CameraProfile:
    """`target_pixels` is the target's size in its source image. Small ones are not downsampled."""
    color_matrix = np.eye(3)[rng.permutation(3)] if rng.random() < 0.4 else np.eye(3)
    gray_weight = 1.0 if rng.random() < 0.17 else rng.uniform(-0.2, 0.4)
    is_downsampled = target_pixels > 20 and rng.random() < 0.45
    downsampling_factor = math.exp(rng.uniform(0.3, 1.8)) if is_downsampled else 1.0
    return CameraProfile(
        (color_matrix * (1 - gray_weight) + gray_weight / 3) * math.exp(rng.normal(-0.05, 0.18)),
        downsampling_factor,
    )


def apply_photometric_augmentation(
    rng: np.random.Generator, color: np.ndarray, camera: CameraProfile
) -> np.ndarray:
    """Apply random motion blur, downsampling, and color gain and offset to a square crop."""
    size = len(color)
    if rng.random() < 0.12:
        motion_kernel = np.zeros((9, 9), np.float32)
        dx, dy = rng.integers(-4, 5, 2).tolist()
        cv2.line(motion_kernel, (4 - dx, 4 - dy), (4 + dx, 4 + dy), (1,))
        color = cv2.filter2D(color, -1, motion_kernel / motion_kernel.sum())
    if camera.downsampling_factor > 1 or rng.random() < 0.1:
        reduced_size = max(
            8, round(size / max(camera.downsampling_factor * math.exp(rng.normal(0, 0.25)), 1))
        )
        blur_size = max(round(size / reduced_size) | 1, 3)
        color = cv2.resize(cv2.blur(color, (blur_size, blur_size)), (reduced_size, reduced_size))
        color = cv2.resize(color, (size, size))
    # Usually small, because large gains make objects of different brightness indistinguishable.
    jitter_scale = 1.0 if rng.random() < 0.25 else 0.3
    gains = np.exp(rng.normal(0, 0.2 * jitter_scale) + rng.normal(0, 0.035 * jitter_scale, (3, 1)))
    offsets = [rng.normal(0, 9 * jitter_scale)] * 3
    return cv2.transform(color, np.column_stack([camera.color_matrix * gains, offsets]))


def sample_texture(rng: np.random.Generator, image: np.ndarray, size: int) -> np.ndarray:
    """Return a random square of `image`, resized to `size` pixels."""
    side = max(int(min(image.shape[:2]) * rng.uniform(0.08, 0.6)), 1)
    top, left = (int(rng.integers(length - side + 1)) for length in image.shape[:2])
    return cv2.resize(image[top : top + side, left : left + side], (size, size))


def simulate_exposure_failure(rng: np.random.Generator, color: np.ndarray) -> np.ndarray:
    """Return a severely under- or overexposed copy of `color`, with sensor noise."""
    base_level = rng.uniform(0, 10) if rng.random() < 0.75 else rng.uniform(240, 255)
    noise = rng.standard_normal(color.shape, np.float32) * rng.uniform(0, 4)
    gain = np.float32(rng.uniform(0, 0.04))
    return np.clip(color * gain + base_level + noise, 0, 255).astype(np.uint8)


def _generate_smooth_noise(rng: np.random.Generator, grid_size: int, size: int) -> np.ndarray:
    return cv2.resize(rng.standard_normal((grid_size, grid_size), np.float32), (size, size))


def synthesize_background_depth(rng: np.random.Generator, size: int, target: Box) -> np.ndarray:
    """Return the depth of a wall, usually a floor, and objects, in multiples of the target's."""
    coordinates = np.arange(size, dtype=np.float32) / target.reference_size
    y_offsets = coordinates[:, None] - (target.y + target.h) / target.reference_size
    x_offsets = coordinates - target.centre[0] / target.reference_size
    wall_distance = 1.08 + rng.exponential(0.7)
    depth = wall_distance * np.exp(_generate_smooth_noise(rng, 4, size) * rng.uniform(0, 0.15))
    if rng.random() < 0.75:
        floor_gradient = (y_offsets + x_offsets * rng.normal(0, 0.2)) * rng.uniform(0.05, 0.35)
        depth = np.minimum(depth, 1 / np.maximum(1 + floor_gradient, 0.05))
    base_depth = depth.copy()
    for _ in range(rng.integers(7)):
        x, y = rng.integers(0, size, 2).tolist()
        w, h = target.reference_size * np.exp(rng.normal(0, 0.45, 2))
        rotated_rectangle = (x, y - h / 2), (w, h), rng.normal(0, 15)
        mask = np.zeros((size, size), np.uint8)
        if rng.random() < 0.5:
            cv2.ellipse(mask, rotated_rectangle, (1,), -1)
        else:
            cv2.fillConvexPoly(mask, cv2.boxPoints(rotated_rectangle).astype(np.int32), (1,))
        x_slope, y_slope = rng.normal(0, 0.06, 2)
        x_tilt = x_slope * (coordinates - coordinates[x])
        log_tilt = x_tilt + y_slope * (coordinates[:, None] - coordinates[y])
        surface = base_depth[y, x] * rng.uniform(0.85, 1) * np.exp(log_tilt)
        # Move an object in the target's columns behind it, so that their depths do not merge.
        if abs(x_offsets[x]) * target.reference_size < (w + target.w) / 2:
            surface = np.maximum(surface, 1.15)
        np.minimum(depth, surface, out=depth, where=mask > 0, casting="same_kind")
    return depth.astype(np.float32)


def simulate_depth_sensor(rng: np.random.Generator, depth: np.ndarray) -> np.ndarray:
    """Apply low resolution, distance-dependent noise, edge shadows, dropouts and a range limit."""
    size = len(depth)
    reduced_size = size // int(rng.integers(2, 5))
    depth = cv2.resize(depth, (reduced_size, reduced_size), interpolation=cv2.INTER_NEAREST_EXACT)
    pixel_noise = _generate_smooth_noise(rng, reduced_size // 2, reduced_size)
    depth *= 1 + np.minimum(depth, 4) * pixel_noise * rng.uniform(0, 0.01)
    surface_noise = _generate_smooth_noise(rng, 10, reduced_size)
    depth *= 1 + surface_noise * rng.uniform(0, 0.02)
    shifted_depth = np.roll(depth, rng.integers(-2, 3, 2), axis=(0, 1))
    is_invalid = shifted_depth < depth * rng.uniform(0.8, 0.92)
    dropout_noise = _generate_smooth_noise(rng, int(rng.integers(5, 24)), reduced_size)
    is_invalid |= dropout_noise > rng.uniform(0.6, 3)
    is_invalid |= depth > 1.2 + rng.exponential(3)
    depth[is_invalid] = 0
    return cv2.resize(depth, (size, size), interpolation=cv2.INTER_NEAREST_EXACT)


def simulate_depth_failure(rng: np.random.Generator, depth: np.ndarray) -> np.ndarray:
    """Return a copy of `depth` in which most pixels are invalid."""
    return np.where(_generate_smooth_noise(rng, 12, len(depth)) > rng.uniform(0.8, 2), depth, 0)


def recolor_object(rng: np.random.Generator, image: np.ndarray, box: Box) -> np.ndarray:
    """Return a copy of `image` with all or half of `box` recolored, for use as a distractor."""
    x, y, w, h = map(math.floor, box.clip_to_frame(*image.shape[1::-1]))
    is_saturated = np.ptp(cv2.mean(image[y : y + h, x : x + w])[:3]) > MIN_CHROMA
    if is_saturated and rng.random() < 0.5:  # a small hue rotation, such as orange to yellow
        hue_angle = rng.choice((-1, 1)) * rng.uniform(0.4, 1.0)
        color_matrix = cv2.Rodrigues(np.full(3, hue_angle / math.sqrt(3)))[0]
    else:
        gains = np.exp(rng.choice((-0.55, 0.45)) + rng.normal(0, 0.25, (3, 1)))
        color_matrix = np.column_stack(
            [np.eye(3)[rng.permutation(3)] * gains, rng.uniform(0, 30, 3)]
        )
    top, middle, bottom = (max(int(box.y + fraction * box.h), 0) for fraction in (0, 0.55, 1))
    rows = (slice(top, bottom + 1), slice(top, middle), slice(middle, bottom + 1))
    recolored = image.copy()
    region = recolored[rows[rng.choice(3, p=(0.6, 0.3, 0.1))]]
    if region.size:
        cv2.transform(region, color_matrix, region)
    return recolored
