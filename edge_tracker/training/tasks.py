"""What the training loop trains: a tracking network, or the verifier."""

from __future__ import annotations

from typing import Protocol

import torch
from torch import nn
from torch.utils.data import Dataset

from edge_tracker.errors import DataError
from edge_tracker.geometry.crop import EXTENT_PATCH_SIZE, PATCH_SIZE
from edge_tracker.models.checkpoint import load_checkpoint
from edge_tracker.models.extent import ExtentNetwork
from edge_tracker.models.lite import Lite, MobileNetStages
from edge_tracker.models.verifier import VerifierNetwork
from edge_tracker.pretrained import EXTENT_PATH, VERIFIER_PATH
from edge_tracker.training.batches import StageBatches
from edge_tracker.training.dataset import TrainingDataset
from edge_tracker.training.distributed import DistributedContext
from edge_tracker.training.extent import ExtentBatches, ExtentObjective
from edge_tracker.training.identity_batches import IdentityBatches, IdentitySampler
from edge_tracker.training.image_cache import ImageCache
from edge_tracker.training.initialization import create_initial_checkpoint
from edge_tracker.training.instances import InstanceSampler
from edge_tracker.training.objectives import (
    DistillationObjective,
    IdentityObjective,
    Objective,
    TrackingObjective,
)
from edge_tracker.training.recipe import Recipe, Stage
from edge_tracker.training.sampler import PairSampler


class Task(Protocol):
    @property
    def network(self) -> nn.Module:
        """The module whose parameters are trained."""

    def load_initial_weights(self) -> None:
        """Called for a new run, and not for a resumed one."""

    def create_batches(
        self,
        stage: Stage,
        dataset: TrainingDataset,
        image_cache: ImageCache,
        seed: tuple[int, ...],
        context: DistributedContext,
    ) -> Dataset:
        """Return the stage's batches, indexed by step."""

    def create_objective(self, stage: Stage) -> Objective:
        """Return the module that maps a batch to a loss and a metric."""


class TrackingTask:
    file_name = "model.safetensors"

    def __init__(self, recipe: Recipe) -> None:
        torch.manual_seed(recipe.seed)
        self._recipe = recipe
        self.checkpoint = create_initial_checkpoint(recipe)
        self.network = self.checkpoint.network

    def load_initial_weights(self) -> None:
        if self._recipe.start == "imagenet":
            self.network.load_imagenet_backbone()

    def create_batches(
        self,
        stage: Stage,
        dataset: TrainingDataset,
        image_cache: ImageCache,
        seed: tuple[int, ...],
        context: DistributedContext,
    ) -> Dataset:
        sampler = PairSampler(dataset, stage.pairs, self.network.uses_depth, image_cache)
        return StageBatches(sampler, self.network.config, stage, seed, context)

    def create_objective(self, stage: Stage) -> Objective:
        if stage.objective != "distil":
            return TrackingObjective(self.network, stage)
        return DistillationObjective(self.network, load_checkpoint(self._recipe.teacher).network)


def _load_lite_backbone(recipe: Recipe) -> MobileNetStages:
    """It also seeds the initialization of the layers that are created next."""
    source = (
        None if recipe.start in ("random", "imagenet") else load_checkpoint(recipe.start).network
    )
    if not isinstance(source, Lite):
        architecture = recipe.model["architecture"]
        raise DataError(f"The {architecture} network starts from a lite, not {recipe.start!r}.")
    torch.manual_seed(recipe.seed)
    return source.backbone


class VerifierTask:
    file_name, patch_size = VERIFIER_PATH.name, PATCH_SIZE

    def __init__(self, recipe: Recipe) -> None:
        self.network = VerifierNetwork(_load_lite_backbone(recipe))

    def load_initial_weights(self) -> None:
        """The backbone is already trained."""

    def create_batches(
        self,
        stage: Stage,
        dataset: TrainingDataset,
        image_cache: ImageCache,
        seed: tuple[int, ...],
        context: DistributedContext,
    ) -> Dataset:
        sampler = IdentitySampler(dataset, stage.pairs, False, image_cache)
        return IdentityBatches(
            sampler, stage.templates // context.world_size, (*seed, context.rank)
        )

    def create_objective(self, stage: Stage) -> Objective:
        return IdentityObjective(self.network)


class ExtentTask:
    file_name, patch_size = EXTENT_PATH.name, EXTENT_PATCH_SIZE

    def __init__(self, recipe: Recipe) -> None:
        self.network = ExtentNetwork(_load_lite_backbone(recipe))

    def load_initial_weights(self) -> None:
        """The backbone is already trained."""

    def create_batches(
        self,
        stage: Stage,
        dataset: TrainingDataset,
        image_cache: ImageCache,
        seed: tuple[int, ...],
        context: DistributedContext,
    ) -> Dataset:
        instances, patch_count = (
            InstanceSampler(dataset, stage.pairs),
            stage.templates // context.world_size,
        )
        return ExtentBatches(instances, image_cache, patch_count, (*seed, context.rank))

    def create_objective(self, stage: Stage) -> Objective:
        return ExtentObjective(self.network)


def create_task(recipe: Recipe) -> TrackingTask | VerifierTask | ExtentTask:
    task_classes: dict[object, type[VerifierTask | ExtentTask]] = {
        "verifier": VerifierTask,
        "extent": ExtentTask,
    }
    return task_classes.get(recipe.model.get("architecture"), TrackingTask)(recipe)
