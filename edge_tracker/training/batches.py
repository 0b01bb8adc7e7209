"""Batches of training pairs, each determined by the seed, the step and the rank."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import Dataset

from edge_tracker.models.base import Crops
from edge_tracker.models.config import ModelConfig
from edge_tracker.training.distributed import DistributedContext
from edge_tracker.training.recipe import Stage
from edge_tracker.training.sampler import PairSampler
from edge_tracker.training.samples import TrainingCrop


class CropBatch(NamedTuple):
    """Stacked `TrainingCrop`s, with boxes as x, y, w, h."""

    color: Tensor
    depth: Tensor
    distance: Tensor
    depth_weight: Tensor
    box: Tensor
    is_present: Tensor

    @classmethod
    def stack(cls, crops: list[TrainingCrop]) -> CropBatch:
        columns = (torch.from_numpy(np.array(column)) for column in zip(*crops, strict=True))
        return cls(
            *(column.float() if column.is_floating_point() else column for column in columns)
        )

    @property
    def crops(self) -> Crops:
        return Crops(self.color, self.depth, self.distance)

    def to(self, device: torch.device) -> CropBatch:
        return CropBatch(*(tensor.to(device, non_blocking=True) for tensor in self))


class Batch(NamedTuple):
    """The search crops of each template are consecutive.

    `templates` has the initial templates, followed by the dynamic templates of the first few.
    """

    templates: CropBatch
    searches: CropBatch

    def to(self, device: torch.device) -> Batch:
        return Batch(self.templates.to(device), self.searches.to(device))


class StageBatches(Dataset):
    """Indexed by step, so that neither resuming nor the worker count changes a batch."""

    def __init__(
        self,
        sampler: PairSampler,
        config: ModelConfig,
        stage: Stage,
        seed: tuple[int, ...],
        context: DistributedContext,
    ) -> None:
        self._sampler = sampler
        self._crop_configs = config.template_crop, config.get_search_crop(stage.search_size)
        self._stage = stage
        self._seed = seed
        self._context = context

    def __getitem__(self, step: int) -> Batch:
        self._sampler.rng = np.random.default_rng([*self._seed, step, self._context.rank])
        stage = self._stage
        samples = [
            self._sampler.sample_pairs(
                *self._crop_configs,
                stage.searches_per_template,
                has_dynamic_template=index < stage.refreshed,
            )
            for index in range(self._context.rank, stage.templates, self._context.world_size)
        ]
        templates = [sample.template for sample in samples]
        templates += [sample.dynamic_template for sample in samples if sample.dynamic_template]
        searches = [crop for sample in samples for crop in sample.searches]
        return Batch(CropBatch.stack(templates), CropBatch.stack(searches))
