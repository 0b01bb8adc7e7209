"""Crop geometry and extraction, used by training, calibration and the runtime."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from edge_tracker.geometry.box import Box

CACHE_LINE_BYTES = 64
# Above this scale a bilinear crop skips rows of its region, so prefetching them wastes time.
MAX_DENSE_SCALE = 2.5
# From this scale the nearest pixel is within a third of a crop pixel, so it replaces bilinear.
COARSE_SCALE = 1.5
# Before OpenCV 5, as in every JetPack, a bilinear warp takes two to four times as long as a resize.
HAS_FAST_WARP = int(cv2.__version__.split(".")[0]) >= 5
# The verifier's input: a box enlarged by PATCH_CONTEXT, stretched to a square of PATCH_SIZE pixels.
PATCH_SIZE, PATCH_CONTEXT = 48, 1.4
EXTENT_PATCH_SIZE, EXTENT_PATCH_UNITS = 64, 5.0
PATCH_NOISE_LEVEL = 8  # gray levels; it limits the gain on a patch without contrast


@dataclass(frozen=True)
class CropConfig:
    """A square of `factor` target sizes, resampled to `size` pixels, edges replicated."""

    size: int
    factor: float

    @property
    def target_pixels(self) -> float:
        return self.size / self.factor

    def get_region(self, box: Box) -> CropRegion:
        scale = box.reference_size / self.target_pixels
        x, y = box.centre
        half_side = scale * self.size / 2
        return CropRegion(x - half_side, y - half_side, scale)

    def get_pixel_aligned_region(self, box: Box) -> CropRegion:
        """From COARSE_SCALE up, round the region to whole pixels, which halves the crop time."""
        (x, y), side = box.centre, round(box.reference_size * self.factor)
        if side < COARSE_SCALE * self.size:
            return self.get_region(box)
        return CropRegion(round(x - side / 2), round(y - side / 2), side / self.size)


class CropRegion(NamedTuple):
    """Where a crop lies in the frame; `scale` is frame pixels per crop pixel."""

    left: float
    top: float
    scale: float

    def map_box_to_frame(self, box: Box) -> Box:
        left, top, scale = self
        return Box(left + box.x * scale, top + box.y * scale, box.w * scale, box.h * scale)

    def extract_crop(self, image: np.ndarray, output: np.ndarray, *, nearest: bool = False) -> None:
        """Fill `output` from `image`. Only the region's pixels are read, whatever the strides."""
        x, y, scale = self
        span, (height, width) = scale * len(output), image.shape[:2]
        left, top, side = int(x), int(y), round(span)
        is_pixel_aligned = (
            left == x and top == y and abs(span - side) < 1e-9 and scale >= COARSE_SCALE
        )
        if is_pixel_aligned and 0 <= left <= width - side and 0 <= top <= height - side:
            patch = _prefetch_cache_lines(
                image[top : top + side, left : left + side], output.dtype, scale
            )
            cv2.resize(patch, output.shape[:2], output, 0, 0, cv2.INTER_NEAREST_EXACT)
            return
        left, top = min(max(left - 1, 0), width - 1), min(max(top - 1, 0), height - 1)
        patch = image[top : max(int(y + span) + 2, 1), left : max(int(x + span) + 2, 1)]
        to_patch = (scale, 0.0, x - left), (0.0, scale, y - top)
        warp_affine(
            _prefetch_cache_lines(patch, output.dtype, scale), to_patch, output, nearest=nearest
        )

    def extract_approximate_crop(self, image: np.ndarray, output: np.ndarray) -> CropRegion:
        """Like `extract_crop`, but may shift by half a crop pixel. Returns the region used."""
        x, y, scale = self
        size, (height, width) = len(output), image.shape[:2]
        left, top, side = math.floor(x - 0.5), math.floor(y - 0.5), math.ceil(scale * size) + 3
        patch = image[max(top, 0) : max(top + side, 0), max(left, 0) : max(left + side, 0)]
        if HAS_FAST_WARP or scale >= COARSE_SCALE or min(patch.shape[:2]) < 2:
            self.extract_crop(image, output)
            return self
        patch = _prefetch_cache_lines(patch, output.dtype, scale)
        if patch.shape[:2] != (side, side):
            padding = (-top, top + side - height, -left, left + side - width)
            above, below, before, after = (max(amount, 0) for amount in padding)
            patch = cv2.copyMakeBorder(patch, above, below, before, after, cv2.BORDER_REPLICATE)
        column, row = round((x - left) / scale), round((y - top) / scale)
        resized = cv2.resize(patch, None, None, 1 / scale, 1 / scale, cv2.INTER_LINEAR)
        output[...] = resized[row : row + size, column : column + size]
        if len(resized) == side:  # OpenCV copies when the sizes match, and ignores the factor
            scale = 1.0
        return CropRegion(left + column * scale, top + row * scale, scale)


def resample_box(
    image: np.ndarray, box: Box, width: int, height: int, *, nearest: bool = False
) -> np.ndarray:
    """Stretch `box` to `width` by `height` pixels. Only its pixels are read, edges replicated."""
    x, y, w, h = box
    left = min(max(int(x) - 1, 0), image.shape[1] - 1)
    top = min(max(int(y) - 1, 0), image.shape[0] - 1)
    region = image[top : max(int(y + h) + 2, 1), left : max(int(x + w) + 2, 1)]
    output = np.empty((height, width, *image.shape[2:]), np.uint8)
    to_region = (w / width, 0.0, x - left), (0.0, h / height, y - top)
    warp_affine(region, to_region, output, nearest=nearest)
    return output


def sample_grayscale(
    image: np.ndarray, box: Box, width: int, height: int, supersampling_factor: int = 2
) -> np.ndarray:
    """Stretch `box` to a grayscale thumbnail, in a time that is independent of the box's size."""
    samples = resample_box(
        image, box, supersampling_factor * width, supersampling_factor * height, nearest=True
    )
    gray = cv2.cvtColor(samples, cv2.COLOR_BGR2GRAY) if samples.ndim == 3 else samples
    return cv2.resize(gray, (width, height), interpolation=cv2.INTER_AREA)


def extract_box_patch(image: np.ndarray, box: Box, patch_size: int = PATCH_SIZE) -> np.ndarray:
    """Return a network's 3×H×W input for `box` in a BGR or grayscale `image`.

    Brightness and contrast are normalized, so that a change in exposure has little effect.
    """
    box = Box.from_center(*box.centre, box.w * PATCH_CONTEXT, box.h * PATCH_CONTEXT)
    # A large box is sampled at twice the resolution and then averaged, to limit aliasing.
    size = patch_size * (2 if max(box.w, box.h) > 2.5 * patch_size else 1)
    patch = resample_box(image, box, size, size)
    resized = cv2.resize(patch, (patch_size, patch_size), interpolation=cv2.INTER_AREA)
    mean, deviation = (values.item() for values in cv2.meanStdDev(resized.reshape(patch_size, -1)))
    planes = np.empty((3, patch_size, patch_size), np.float32)
    planes[:] = resized.transpose(2, 0, 1) if image.ndim == 3 else resized
    planes -= mean
    planes *= 1 / (deviation + PATCH_NOISE_LEVEL)
    return planes


def extract_extent_patch(image: np.ndarray, x: float, y: float, unit: float) -> np.ndarray:
    """Return the extent network's input. Its output distances are multiples of `unit` pixels."""
    side = EXTENT_PATCH_UNITS * unit / PATCH_CONTEXT
    return extract_box_patch(image, Box.from_center(x, y, side, side), EXTENT_PATCH_SIZE)


def _prefetch_cache_lines(patch: np.ndarray, dtype: np.dtype, scale: float) -> np.ndarray:
    """Return `patch` as `dtype`. Its cache misses overlap here, but not inside OpenCV."""
    if scale <= MAX_DENSE_SCALE:
        step = CACHE_LINE_BYTES // patch[0, :1].nbytes
        (patch[:, ::step, 0] if patch.ndim == 3 else patch[:, ::step]).copy()
    return patch.astype(dtype, copy=False)


def warp_affine(
    image: np.ndarray,
    to_image: np.ndarray | Sequence[Sequence[float]],
    output: np.ndarray,
    *,
    nearest: bool = False,
    border: int = cv2.BORDER_REPLICATE,
) -> None:
    """Fill `output` from `image`, given the affine map from `output`'s coordinates to `image`'s."""
    if image.shape[:2] == (1, 1):  # OpenCV 4.5 rejects a single pixel with several channels
        image = image.repeat(2, 0)
    (a, b, x), (c, d, y) = to_image
    # OpenCV puts a pixel's center on the integer, half a pixel before ours.
    matrix = np.array([[a, b, x + (a + b - 1) / 2], [c, d, y + (c + d - 1) / 2]])
    flags = cv2.WARP_INVERSE_MAP | (cv2.INTER_NEAREST if nearest else cv2.INTER_LINEAR)
    cv2.warpAffine(image, matrix, (output.shape[1], output.shape[0]), output, flags, border)
