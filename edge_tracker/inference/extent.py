"""Estimates the box of the object at a point."""

from __future__ import annotations

from pathlib import Path

import numpy as np

from edge_tracker.geometry.box import Box, compute_iou
from edge_tracker.geometry.crop import EXTENT_PATCH_SIZE, extract_extent_patch
from edge_tracker.inference.patch_network import PatchNetwork
from edge_tracker.inference.validation import ValidatedFrame
from edge_tracker.pretrained import EXTENT_PATH

# The range of the object's longer side: in pixels, and as a fraction of the frame's shorter side.
MIN_SIDE_PIXELS, MAX_SIDE_RATIO = 10, 0.8
SCALE_COUNT = 12
SCORE_EXPONENT = 4


class ExtentEstimator:
    def __init__(self, path: Path = EXTENT_PATH) -> None:
        self._network = PatchNetwork(path, EXTENT_PATCH_SIZE, "extent")

    def estimate_box(self, frame: ValidatedFrame, x: float, y: float) -> Box:
        """Predict a box at each scale, and average those that agree with the best consensus."""
        units = np.geomspace(MIN_SIDE_PIXELS, MAX_SIDE_RATIO * min(frame.size), SCALE_COUNT) / 2
        outputs = np.array(
            [
                self._network.run_patch(extract_extent_patch(frame.color, x, y, unit))
                for unit in units
            ]
        )
        distances = np.exp(outputs[:, :4].astype(float)) * units[:, None]
        boxes = np.hstack([(x, y) - distances[:, :2], distances[:, :2] + distances[:, 2:]])
        scores = (1 + np.exp(-outputs[:, 4].astype(float))) ** -SCORE_EXPONENT
        votes = compute_iou(boxes[:, None], boxes) * scores
        weights = votes[votes.sum(axis=1).argmax()] ** 2
        return Box(*np.average(boxes, axis=0, weights=weights).tolist()).clip_to_frame(*frame.size)
