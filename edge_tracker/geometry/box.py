"""Boxes. Pixel i covers the interval from i to i + 1, and the origin is the top left."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np


class Box(NamedTuple):
    """Left, top, width and height, in pixels."""

    x: float
    y: float
    w: float
    h: float

    @classmethod
    def from_center(cls, x: float, y: float, w: float, h: float) -> Box:
        return cls(x - w / 2, y - h / 2, w, h)

    @property
    def centre(self) -> tuple[float, float]:
        return self.x + self.w / 2, self.y + self.h / 2

    @property
    def reference_size(self) -> float:
        """The size that crops are scaled by: √(w·h), or more if a thin box would not fit."""
        return max(math.sqrt(self.w * self.h), self.w / 2, self.h / 2)

    def translate(self, dx: float, dy: float) -> Box:
        return Box(self.x + dx, self.y + dy, self.w, self.h)

    def compute_iou(self, other: Box) -> float:
        """For one pair of boxes, where NumPy's overhead would dominate."""
        width = min(self.x + self.w, other.x + other.w) - max(self.x, other.x)
        height = min(self.y + self.h, other.y + other.h) - max(self.y, other.y)
        if width <= 0 or height <= 0:
            return 0.0
        return width * height / (self.w * self.h + other.w * other.h - width * height)

    def clip_to_frame(self, width: int, height: int) -> Box:
        """The part that lies in the frame, and at least one pixel of it."""
        left, top = min(max(self.x, 0.0), width - 1.0), min(max(self.y, 0.0), height - 1.0)
        right, bottom = min(self.x + self.w, width), min(self.y + self.h, height)
        return Box(left, top, max(right - left, 1.0), max(bottom - top, 1.0))


def compute_iou(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """IoU of x, y, w, h rows. It is 0 where either box is NaN or empty."""
    start = np.maximum(first[..., :2], second[..., :2])
    end = np.minimum(first[..., :2] + first[..., 2:], second[..., :2] + second[..., 2:])
    intersection = np.maximum(end - start, 0).prod(-1)
    union = first[..., 2:].prod(-1) + second[..., 2:].prod(-1) - intersection
    return np.clip(np.nan_to_num(intersection / np.maximum(union, 1e-12)), 0, 1)


def clip_boxes_to_frame(boxes: np.ndarray, width: int, height: int) -> np.ndarray:
    """The part of each x, y, w, h row that lies inside the frame."""
    start = np.clip(boxes[..., :2], 0, (width, height))
    end = np.clip(boxes[..., :2] + boxes[..., 2:], 0, (width, height))
    return np.concatenate([start, end - start], axis=-1)
