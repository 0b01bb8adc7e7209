"""Decodes a grid of scores and boxes."""

from __future__ import annotations

import math
from typing import NamedTuple

import cv2
import numpy as np

from edge_tracker.bundle.manifest import Manifest
from edge_tracker.geometry.box import Box

# The limits on the peaks besides the best one.
MIN_PEAK_CONFIDENCE = 0.35
MAX_OTHER_PEAK_COUNT = 3
MIN_PEAK_DISTANCE = 2  # in cells
_NEIGHBORHOOD = np.ones((3, 3), np.uint8)


class Peak(NamedTuple):
    """A box in crop pixels. `score` is the cell's, weighted by the window."""

    box: Box
    confidence: float
    cell: tuple[int, int]
    score: float


def create_penalty_window(manifest: Manifest, sigma: float) -> np.ndarray:
    """A Gaussian about the crop's center, with `sigma` in target sizes."""
    offsets = np.arange(manifest.grid) * manifest.stride + 0.5 - manifest.search.size / 2
    profile = np.exp(-0.5 * (offsets / (sigma * manifest.search.target_pixels)) ** 2)
    return np.outer(profile, profile).astype(np.float32)


def decode_peaks(scores: np.ndarray, boxes: np.ndarray, window: np.ndarray | None) -> list[Peak]:
    """The best cell and then other local maxima, by weighted score. Empty if not finite."""
    weighted_scores = scores if window is None else scores * window
    best_cell = divmod(int(weighted_scores.argmax()), len(scores))
    best_peak = _decode_cell(scores, boxes, best_cell, weighted_scores.item(best_cell))
    if best_peak is None:
        return []
    cells = zip(*(indices.tolist() for indices in (scores >= MIN_PEAK_CONFIDENCE).nonzero()))
    other_cells = [cell for cell in cells if math.dist(cell, best_peak.cell) > MIN_PEAK_DISTANCE]
    if not other_cells:
        return [best_peak]
    local_maxima = cv2.dilate(scores, _NEIGHBORHOOD)
    other_cells = [cell for cell in other_cells if scores.item(cell) == local_maxima.item(cell)]
    other_cells.sort(key=weighted_scores.item, reverse=True)
    peaks = (
        _decode_cell(scores, boxes, cell, weighted_scores.item(cell))
        for cell in other_cells[:MAX_OTHER_PEAK_COUNT]
    )
    return [best_peak, *filter(None, peaks)]


def _decode_cell(
    scores: np.ndarray, boxes: np.ndarray, cell: tuple[int, int], weighted_score: float
) -> Peak | None:
    """Average the boxes around a cell. None if a score or a box is not finite."""
    grid_size, (row, column) = len(scores), cell
    rows = range(max(row - 1, 0), min(row + 2, grid_size))
    columns = range(max(column - 1, 0), min(column + 2, grid_size))
    # At most nine cells, for which plain floats are faster than NumPy's calls.
    get_score, get_corner = scores.item, boxes.item
    left = top = right = bottom = total_weight = max_score = 0.0
    for y in rows:
        for x in columns:
            score = get_score(y, x)
            if not 0 <= score <= 1:
                return None
            weight, max_score = score * score + 1e-12, max(max_score, score)
            total_weight += weight
            left += weight * get_corner(0, y, x)
            top += weight * get_corner(1, y, x)
            right += weight * get_corner(2, y, x)
            bottom += weight * get_corner(3, y, x)
    left, top, right, bottom = (
        left / total_weight,
        top / total_weight,
        right / total_weight,
        bottom / total_weight,
    )
    if not math.isfinite(left + top + right + bottom):
        return None
    size = max(right - left, 1.0), max(bottom - top, 1.0)
    box = Box.from_center((left + right) / 2, (top + bottom) / 2, *size)
    return Peak(box, max_score, cell, weighted_score)
