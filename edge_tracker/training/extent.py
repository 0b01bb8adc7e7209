"""Batches and the loss of the extent network."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.utils.data import Dataset

from edge_tracker.geometry.crop import extract_extent_patch
from edge_tracker.training.image_cache import ImageCache
from edge_tracker.training.instances import InstanceSampler
from edge_tracker.training.objectives import Objective

# In units of the object's sides.
CLICK_ERROR_STD, MAX_CLICK_ERROR = 0.13, 0.4
# The deviation of a patch's log scale from the scale that fits the object.
LOG_SCALE_STD = 0.9
# A box is regressed if its longer side is within this log ratio of the size that fits the patch.
MAX_REGRESSED_LOG_SCALE = 0.85


class ExtentBatch(NamedTuple):
    """Patches around a simulated click, and the distances to the box's sides in patch units."""

    patches: Tensor
    distances: Tensor

    def to(self, device: torch.device) -> ExtentBatch:
        return ExtentBatch(self.patches.to(device), self.distances.to(device))


class ExtentBatches(Dataset):
    """Each batch is determined by the seed and the step."""

    def __init__(
        self,
        instances: InstanceSampler,
        image_cache: ImageCache,
        patch_count: int,
        seed: tuple[int, ...],
    ) -> None:
        self._instances, self._image_cache = instances, image_cache
        self._patch_count, self._seed = patch_count, seed

    def __getitem__(self, step: int) -> ExtentBatch:
        rng = np.random.default_rng([*self._seed, step])
        samples = [self._sample_patch(rng) for _ in range(self._patch_count)]
        columns = (np.array(column, np.float32) for column in zip(*samples, strict=True))
        return ExtentBatch(*map(torch.from_numpy, columns))

    def _sample_patch(self, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        instance = self._instances.sample_instance(rng)
        box, size = instance.box, np.array(instance.box[2:])
        offset = rng.normal(0, CLICK_ERROR_STD, 2).clip(-MAX_CLICK_ERROR, MAX_CLICK_ERROR) * size
        unit = size.max() / 2 * math.exp(rng.normal(0, LOG_SCALE_STD))
        x, y = box.centre + offset
        patch = extract_extent_patch(self._image_cache.load_color(instance.image), x, y, unit)
        distances = np.concatenate([size / 2 + offset, size / 2 - offset]) / unit
        if rng.random() < 0.5:
            patch, distances = patch[:, :, ::-1], distances[[2, 1, 0, 3]]
        if rng.random() < 0.15:
            patch, distances = patch.transpose(0, 2, 1), distances[[1, 0, 3, 2]]
        if rng.random() < 0.15:
            patch = patch.mean(0, keepdims=True).repeat(3, 0)
        elif rng.random() < 0.3:
            patch = patch[rng.permutation(3)]
        return patch * np.float32(rng.uniform(0.75, 1.25)), distances


class ExtentObjective(Objective):
    """The score learns the predicted box's IoU, which selects among scales."""

    metric_name = "IoU"

    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = network

    def forward(self, batch: ExtentBatch) -> tuple[Tensor, Tensor]:
        patches, expected = batch
        output = self.network(patches.contiguous(memory_format=torch.channels_last)).float()
        predicted = output[:, :4].clamp(max=3).exp()
        overlap, area, expected_area = (
            (sides[:, :2] + sides[:, 2:]).prod(1)
            for sides in (predicted.minimum(expected), predicted, expected)
        )
        ious = overlap / (area + expected_area - overlap)
        log_scales = ((expected[:, :2] + expected[:, 2:]).amax(1) / 2).log()
        weights = (log_scales.abs() < MAX_REGRESSED_LOG_SCALE).float()
        weights = weights / weights.sum().clamp(min=1)
        box_losses = 2 * (1 - ious) + (output[:, :4] - expected.log()).abs().mean(1)
        score_loss = functional.binary_cross_entropy_with_logits(output[:, 4], ious.detach())
        return (weights * box_losses).sum() + 4 * score_loss, (weights * ious).sum()
