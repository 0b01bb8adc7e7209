"""Measures whether a box moves relative to the scene, by whether its surroundings change.

A box that has lost its target usually stays on the background, so its surroundings stay the same
under any camera motion.
"""

from __future__ import annotations

import math
from collections import deque
from enum import Enum
from typing import NamedTuple

import numpy as np

from edge_tracker.geometry.box import Box

# In reference frames. A box is compared with the older of two stored samples.
SAMPLE_INTERVAL = 5
MIN_SAMPLE_AGE = 4
MIN_STATIC_CORRELATION = 0.65
MAX_MOVING_CORRELATION = 0.35
# In target sizes. The scene also moves past a burned-in symbol, which is fixed in the image.
MIN_MOVING_DISPLACEMENT = 0.3


class RelativeMotion(Enum):
    STATIC = "fixed to the scene"
    MOVING = "moving in the scene and in the image"
    UNKNOWN = "unknown"


class _Sample(NamedTuple):
    surroundings: np.ndarray
    box: Box
    frame_time: float


class RelativeMotionEstimator:
    """Follows one continuous track. Call `reset` after a gap or a jump."""

    def __init__(self) -> None:
        self._samples: deque[_Sample] = deque(maxlen=2)
        self._frame_time, self._motion = 0.0, RelativeMotion.UNKNOWN

    def reset(self) -> None:
        self._samples.clear()
        self._motion = RelativeMotion.UNKNOWN

    def count_frames(self, elapsed_frames: float) -> None:
        self._frame_time += elapsed_frames

    def classify_motion(
        self, surroundings: np.ndarray, box: Box, *, use_hysteresis: bool
    ) -> RelativeMotion:
        """With `use_hysteresis`, a static box stays so down to MAX_MOVING_CORRELATION."""
        sample = _Sample(surroundings, box, self._frame_time)
        if self._samples and sample.frame_time - self._samples[0].frame_time >= MIN_SAMPLE_AGE:
            was_static = use_hysteresis and self._motion is RelativeMotion.STATIC
            self._motion = _compare_samples(self._samples[0], sample, was_static)
        if not self._samples or sample.frame_time - self._samples[-1].frame_time >= SAMPLE_INTERVAL:
            self._samples.append(sample)
        return self._motion


def _compare_samples(earlier: _Sample, sample: _Sample, was_static: bool) -> RelativeMotion:
    correlation = earlier.surroundings @ sample.surroundings
    if correlation > (MAX_MOVING_CORRELATION if was_static else MIN_STATIC_CORRELATION):
        return RelativeMotion.STATIC
    displacement = math.dist(earlier.box.centre, sample.box.centre) / sample.box.reference_size
    is_moving = correlation < MAX_MOVING_CORRELATION and displacement >= MIN_MOVING_DISPLACEMENT
    return RelativeMotion.MOVING if is_moving else RelativeMotion.UNKNOWN
