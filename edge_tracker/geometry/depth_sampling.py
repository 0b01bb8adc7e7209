"""Estimates a target's distance from a depth image."""

from __future__ import annotations

import numpy as np

from edge_tracker.geometry.box import Box
from edge_tracker.geometry.depth_alignment import UnalignedDepth

SAMPLES_PER_SIDE = 12
CENTRAL_RATIO = 0.6
# Depths within this ratio of each other count as one surface.
SURFACE_RATIO = 1.12
MIN_VALID_FRACTION = 0.08
MIN_EXPECTED_FRACTION = 0.2

_OFFSETS = np.linspace(-CENTRAL_RATIO / 2, CENTRAL_RATIO / 2, SAMPLES_PER_SIDE)


def sample_depths(
    depth: np.ndarray | UnalignedDepth, box: Box, meters_per_unit: float
) -> np.ndarray:
    """Sorted meters on a fixed grid over the center of the box, without invalid depth."""
    x, y = box.centre
    columns, rows = (x + _OFFSETS * box.w).astype(int), (y + _OFFSETS * box.h).astype(int)
    if isinstance(depth, UnalignedDepth):
        meters = depth.sample_meters(rows, columns)
    else:
        rows, columns = rows.clip(0, depth.shape[0] - 1), columns.clip(0, depth.shape[1] - 1)
        meters = depth[rows[:, None], columns].astype(np.float64) * meters_per_unit
    return np.sort(meters[(meters > 0) & (meters < np.inf)])


def estimate_surface_distance(depths: np.ndarray, expected: float | None = None) -> float | None:
    """The distance of the nearest large surface among sorted depths, if there are enough.

    Background shows through a thin target's box, often on more pixels than the target has,
    so the plain median would measure the wall behind it. A surface near the `expected` distance
    comes first, so that something passing in front of a part of the target is not measured.
    """
    if len(depths) < MIN_VALID_FRACTION * SAMPLES_PER_SIDE**2:
        return None
    if expected is not None:
        start, end = np.searchsorted(depths, (expected / SURFACE_RATIO, expected * SURFACE_RATIO))
        if end - start >= MIN_EXPECTED_FRACTION * len(depths):
            depths = depths[start:end]
    support = np.searchsorted(depths, depths * SURFACE_RATIO) - np.arange(len(depths))
    nearest = int(np.argmax(support >= 0.4 * support.max()))
    start = nearest + int(np.argmax(support[nearest : nearest + support[nearest]]))
    return float(depths[start + support[start] // 2])
