"""Adds distractors and occluders to a training crop."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from edge_tracker.geometry.box import Box
from edge_tracker.training import augmentation
from edge_tracker.training.compositor import Compositor, compute_placement, sample_pose
from edge_tracker.training.dataset import Instance
from edge_tracker.training.image_cache import ImageCache


def choose_item[Item](rng: np.random.Generator, items: Sequence[Item]) -> Item:
    return items[int(rng.integers(len(items)))]


def sample_distractor_distance(rng: np.random.Generator) -> float:
    """Return a multiple of the target's distance. Many are near 1, so depth alone is ambiguous."""
    return math.exp(rng.normal(0, 0.05) if rng.random() < 0.3 else rng.normal(0.15, 0.25))


class DistractorAugmenter:
    """Pastes objects around or over the `target` box of one crop."""

    def __init__(
        self,
        rng: np.random.Generator,
        image_cache: ImageCache,
        mask_images: list[list[Instance]],
        compositor: Compositor,
        target: Box,
    ) -> None:
        self._rng = rng
        self._image_cache = image_cache
        self._mask_images = mask_images
        self._compositor = compositor
        self._target = target

    def add_random_objects(self, *, may_overlap: bool) -> None:
        for _ in range(self._rng.integers(4) if self._mask_images else 0):
            self._paste_random_object(
                *self._sample_position(may_overlap), sample_distractor_distance(self._rng)
            )

    def add_target_copy(
        self, instance: Instance, pose: np.ndarray, *, is_identical: bool, may_overlap: bool
    ) -> None:
        """Paste a copy of the target: recolored, or else at a clearly different distance."""
        rng, image = self._rng, self._image_cache.load_color(instance.image)
        if is_identical:
            distance = math.exp(choose_item(rng, (-1, 1, 1)) * rng.uniform(0.2, 0.55))
        else:
            image = augmentation.recolor_object(rng, image, instance.box)
            distance = sample_distractor_distance(rng)
        position = self._sample_position(may_overlap and not is_identical)
        placement = compute_placement(instance, sample_pose(rng, 0.15, 0.15, 0.1) @ pose, *position)
        self._compositor.paste(image, placement, distance)

    def add_partial_occlusion(self, texture_source: Instance) -> None:
        """Partly occlude the target with an object, or a bar cropped from `texture_source`."""
        rng, target = self._rng, self._target
        offset = rng.uniform(0.35, 0.8, 2) * rng.choice((-1, 1), 2) * (1, rng.random())
        offset, distance = rng.permutation(offset) * target[2:], rng.uniform(0.5, 0.95)
        if self._mask_images and rng.random() < 0.6:
            self._paste_random_object(
                target.centre + offset, target.reference_size * rng.uniform(0.5, 1), distance
            )
        else:
            size = np.array([rng.uniform(0.12, 0.5) * target.w, rng.uniform(2, 5) * target.h])
            if rng.random() < 0.3:
                size = size[::-1] / (target.h, target.w) * target[2:]
            self._paste_patch(texture_source, target.centre + offset * 0.7, size, distance)

    def add_full_occlusion(self, texture_source: Instance) -> None:
        """Fully occlude the target with a patch cropped from `texture_source`."""
        size = self._rng.uniform(1.5, 3, 2) * self._target[2:]
        max_offset = (size / 1.4 - self._target[2:]) / 2
        center = self._target.centre + self._rng.uniform(-1, 1, 2) * max_offset
        self._paste_patch(texture_source, center, size, self._rng.uniform(0.5, 0.9))

    def _sample_position(self, may_overlap: bool) -> tuple[np.ndarray, float]:
        """Return a center that leaves most of the target visible, and a size near the target's.

        With `may_overlap`, the object may be half behind the target, which tends to inflate boxes.
        """
        rng, target = self._rng, self._target
        reference_size = target.reference_size * math.exp(rng.normal(0, 0.2))
        if may_overlap and rng.random() < 0.25:
            offset = rng.permutation([rng.uniform(0.3, 0.8), rng.uniform(0, 0.5)])
            return target.centre + offset * rng.choice((-1, 1), 2) * target[2:], reference_size
        while True:
            center = rng.uniform(0, len(self._compositor.color), 2)
            if np.abs((center - target.centre) / target[2:]).max() > 0.6 or rng.random() < 0.02:
                return center, reference_size

    def _paste_random_object(
        self, center: np.ndarray, reference_size: float, distance: float
    ) -> None:
        instance = choose_item(self._rng, choose_item(self._rng, self._mask_images))
        placement = compute_placement(
            instance, sample_pose(self._rng, 0.4, 0.4, 0.1), center, reference_size
        )
        self._compositor.paste(self._image_cache.load_color(instance.image), placement, distance)

    def _paste_patch(
        self, texture_source: Instance, center: np.ndarray, size: np.ndarray, distance: float
    ) -> None:
        image = self._image_cache.load_color(texture_source.image)
        image_size = np.array(image.shape[1::-1])
        patch_size = size * min(1.0, *(image_size / size))
        source = Instance(
            texture_source.image, Box(*self._rng.random(2) * (image_size - patch_size), *patch_size)
        )
        pose = sample_pose(self._rng, 0.1, 0, 0)
        self._compositor.paste(
            image,
            compute_placement(source, pose, center, Box(0, 0, *size).reference_size),
            distance,
        )
