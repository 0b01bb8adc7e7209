"""Describes a box and its surroundings by the gray levels of one small grid."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from edge_tracker.geometry.box import Box
from edge_tracker.geometry.crop import sample_grayscale
from edge_tracker.inference.validation import ValidatedFrame

CONTEXT_FACTOR = 3  # of each side of the box
BOX_CELLS = 4  # on each side
GRID_SIZE = CONTEXT_FACTOR * BOX_CELLS
SUPERSAMPLING_FACTOR = 4
# The mean within this many cells is subtracted, since a gradient is the same after a shift.
HIGH_PASS_RADIUS = 2
NOISE_LEVEL = 1.0  # gray levels; surroundings without texture correlate with nothing
# In cells. The layout is weighted by a Gaussian, since a box's corners are mostly background.
LAYOUT_SIGMA = 1.7
# In gray levels. A constant element of the layout, so that two layouts without contrast match.
LAYOUT_CONSTANT = 12.0

_POSITIONS = np.indices((GRID_SIZE, GRID_SIZE)).reshape(2, -1).T - (GRID_SIZE - 1) / 2
# Negative in the box, 0 for a cell that adjoins it, and positive for its surroundings.
_BOX_DISTANCES = np.floor(np.abs(_POSITIONS).max(1) - BOX_CELLS / 2)
_IS_SURROUNDING = _BOX_DISTANCES > 0


class BoxThumbnail(NamedTuple):
    """Two vectors, each compared by the dot product, which is at most 1.

    `surroundings` is the texture around the box, and `layout` is the box's contrast with the cells
    that adjoin it.
    """

    surroundings: np.ndarray
    layout: np.ndarray


def _create_high_pass_matrix() -> np.ndarray:
    """The filter reads only surrounding cells, so that the box's content has no effect."""
    positions = _POSITIONS[_IS_SURROUNDING]
    is_neighbor = np.abs(positions[:, None] - positions).max(2) <= HIGH_PASS_RADIUS
    return np.eye(len(positions)) - is_neighbor / is_neighbor.sum(1, keepdims=True)


def _create_layout_matrix() -> np.ndarray:
    is_inside, is_adjoining = _BOX_DISTANCES < 0, _BOX_DISTANCES == 0
    weights = np.exp(-0.5 * np.square(_POSITIONS[is_inside] / LAYOUT_SIGMA).sum(1, keepdims=True))
    return weights * (np.eye(len(_POSITIONS))[is_inside] - is_adjoining / is_adjoining.sum())


_HIGH_PASS_MATRIX = _create_high_pass_matrix().astype(np.float32)
_LAYOUT_MATRIX = _create_layout_matrix()


def sample_thumbnail(frame: ValidatedFrame, box: Box) -> BoxThumbnail:
    region = Box.from_center(*box.centre, box.w * CONTEXT_FACTOR, box.h * CONTEXT_FACTOR)
    cells = sample_grayscale(
        frame.color, region, GRID_SIZE, GRID_SIZE, SUPERSAMPLING_FACTOR
    ).ravel()
    details = _HIGH_PASS_MATRIX @ cells[_IS_SURROUNDING]
    layout = np.append(_LAYOUT_MATRIX @ cells, LAYOUT_CONSTANT)
    return BoxThumbnail(
        details / math.sqrt(details @ details + details.size * NOISE_LEVEL**2),
        layout / math.sqrt(layout @ layout),
    )
