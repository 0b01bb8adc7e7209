"""The crops that the sampler produces."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from edge_tracker.geometry.box import Box


class TrainingCrop(NamedTuple):
    """One crop. `box` is in crop pixels, and is valid only if the target `is_present`."""

    color: np.ndarray
    depth: np.ndarray
    distance: float
    depth_weight: float
    box: Box
    is_present: bool


class TrainingSample(NamedTuple):
    template: TrainingCrop
    dynamic_template: TrainingCrop | None
    searches: list[TrainingCrop]
