"""Chooses targets, distractors and backgrounds from a training dataset."""

from __future__ import annotations

import math
from fnmatch import fnmatch
from functools import cached_property

import numpy as np

from edge_tracker.errors import DataError
from edge_tracker.training.dataset import ImageReference, Instance, Scene, TrainingDataset
from edge_tracker.training.distractors import choose_item
from edge_tracker.training.recipe import PairProbabilities

# A scene's weight is the square root of its track count, up to this limit.
MAX_SCENE_WEIGHT = 6


def _compute_scene_weight(scene: Scene, sequence_weights: dict[str, float]) -> float:
    factors = (weight for glob, weight in sequence_weights.items() if fnmatch(scene.name, glob))
    return min(math.sqrt(len(scene.tracks)), MAX_SCENE_WEIGHT) * math.prod(factors)


def _normalize_weights(weights: list[float], total: float) -> list[float]:
    factor = total / sum(weights) if weights else 0.0
    return [weight * factor for weight in weights]


class InstanceSampler:
    """A group is the instances of one track, or of one still image."""

    def __init__(self, dataset: TrainingDataset, probabilities: PairProbabilities) -> None:
        self._groups = [*dataset.tracks, *dataset.box_images, *dataset.mask_images]
        track_weights = [
            weight
            for scene in dataset.scenes
            for weight in _normalize_weights(
                [len(track) for track in scene.tracks],
                _compute_scene_weight(scene, probabilities.sequence_weights),
            )
        ]
        self._cumulative_weights = np.cumsum(
            _normalize_weights(track_weights, probabilities.video)
            + _normalize_weights([1] * len(dataset.box_images), probabilities.boxed_stills)
            + _normalize_weights([1] * len(dataset.mask_images), probabilities.masked_stills)
        )
        if not self._cumulative_weights.any():
            raise DataError(
                "A stage's pairs table gives probability 0 to all of the supplied data."
            )

    def sample_group(self, rng: np.random.Generator) -> list[Instance]:
        position = rng.random() * self._cumulative_weights[-1]
        return self._groups[self._cumulative_weights.searchsorted(position, side="right")]

    def sample_instance(self, rng: np.random.Generator) -> Instance:
        return choose_item(rng, self.sample_group(rng))

    def sample_neighbor(
        self, rng: np.random.Generator, target: Instance, min_distance: float
    ) -> Instance | None:
        """Another object in the target's image, `min_distance` of its own sizes from the target."""
        x, y, w, h = target.box
        neighbors = self._instances_by_image[target.image]
        for index in rng.permutation(len(neighbors)):
            (center_x, center_y), box = neighbors[index].box.centre, neighbors[index].box
            distance = max(x - center_x, center_x - x - w, y - center_y, center_y - y - h)
            if distance > min_distance * box.reference_size:
                return neighbors[index]
        return None

    @cached_property
    def _instances_by_image(self) -> dict[ImageReference, list[Instance]]:
        instances: dict[ImageReference, list[Instance]] = {}
        for group in self._groups:
            for instance in group:
                instances.setdefault(instance.image, []).append(instance)
        return instances
