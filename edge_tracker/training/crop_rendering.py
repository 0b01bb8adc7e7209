"""Renders the template and search crops of a target in a given state."""

from __future__ import annotations

import math
from typing import Literal, NamedTuple

import cv2
import numpy as np

from edge_tracker.geometry.box import Box
from edge_tracker.geometry.crop import CropConfig, warp_affine
from edge_tracker.geometry.depth_sampling import estimate_surface_distance, sample_depths
from edge_tracker.inference.validation import get_meters_per_unit
from edge_tracker.training import augmentation
from edge_tracker.training.compositor import (
    Compositor,
    Placement,
    compute_placement,
)
from edge_tracker.training.dataset import Instance, TrainingDataset
from edge_tracker.training.distractors import (
    DistractorAugmenter,
    choose_item,
    sample_distractor_distance,
)
from edge_tracker.training.image_cache import ImageCache
from edge_tracker.training.instances import InstanceSampler
from edge_tracker.training.recipe import PairProbabilities
from edge_tracker.training.samples import TrainingCrop

# The depth weight that EMAF is trained to predict, by which modalities are usable.
DEPTH_WEIGHTS = {"color_only": 0.01, "both": 0.12, "depth_only": 0.9}
HARD_NEGATIVE_CANDIDATE_COUNT = 5
# Why a search crop lacks the target. Repetition sets the probabilities.
_ABSENCE_CAUSES = ("hard_negative",) * 3 + ("out_of_view",) * 2 + ("removed",) * 3

Modality = Literal["color", "depth"]


class TargetState(NamedTuple):
    """The target at one time: its index in the group, its transform, and any failed sensor."""

    instance_index: int
    pose: np.ndarray
    failed_modality: Modality | None


class _Background(NamedTuple):
    """An image to paste on, with the target's position and size in that image's pixels."""

    image: np.ndarray
    point: np.ndarray
    reference_size: float


class PairContext(NamedTuple):
    """The properties that are common to all crops of one target."""

    group: list[Instance]
    is_track: bool
    margins: np.ndarray
    camera: augmentation.CameraProfile
    has_depth: bool
    is_pasted: bool
    # If set, all crops use this background, so matching the background gives a wrong position.
    background: _Background | None


class CropRenderer:
    """All randomness comes from `rng`, so assigning a seeded generator determines the samples."""

    def __init__(
        self,
        dataset: TrainingDataset,
        pair_probabilities: PairProbabilities,
        uses_depth: bool,
        image_cache: ImageCache,
    ) -> None:
        self._instances = InstanceSampler(dataset, pair_probabilities)
        self._mask_images = dataset.mask_images
        self._pair_probabilities = pair_probabilities
        self._uses_depth = uses_depth
        self._image_cache = image_cache
        self.rng = np.random.default_rng(0)

    def _sample_instance(self) -> Instance:
        return self._instances.sample_instance(self.rng)

    def _sample_background(self) -> _Background:
        image = self._image_cache.load_color(self._sample_instance().image)
        image_size = np.array(image.shape[1::-1])
        region_size = image_size.min() * self.rng.uniform(0.3, 0.9)
        return _Background(
            image,
            region_size / 2 + self.rng.random(2) * (image_size - region_size),
            region_size / 4,
        )

    def _render_template(
        self,
        pair: PairContext,
        state: TargetState,
        crop_config: CropConfig,
        box_error: float,
        *,
        is_recolored: bool = False,
    ) -> TrainingCrop:
        rng, instance = self.rng, pair.group[state.instance_index]
        margins = pair.margins + rng.normal(0, box_error, (2, 2))
        # The frame edge may truncate the template's box, while search boxes cover the whole target.
        edge, inset = int(rng.integers(4)), rng.uniform(-0.25, 0.5)
        is_at_edge = rng.random() < 0.1
        margins.flat[edge] -= is_at_edge * max(inset, 0)
        center = np.full(2, crop_config.size / 2)
        placement = compute_placement(
            instance, state.pose, center, crop_config.target_pixels, margins
        )
        compositor = self._render_background(
            pair, instance, placement, crop_config, pair.is_pasted, position_std=0.15
        )
        if is_recolored:
            image = self._image_cache.load_color(instance.image)
            compositor.paste(augmentation.recolor_object(rng, image, instance.box), placement, 1.0)
        else:
            self._paste_target(compositor, instance, placement, pair.is_pasted)
        if rng.random() < box_error:  # box errors are correlated with occlusion
            self._create_augmenter(compositor, placement.box).add_partial_occlusion(
                self._sample_instance()
            )
        if is_at_edge:
            compositor.simulate_frame_edge(placement.box, edge, min(inset, 0))
        return self._finalize_crop(
            pair, state, compositor, placement.box, is_present=True, distance_std=0.015
        )

    def _render_search(
        self, pair: PairContext, state: TargetState, crop_config: CropConfig
    ) -> TrainingCrop:
        rng, instance, is_pasted = self.rng, pair.group[state.instance_index], pair.is_pasted
        max_offset = (
            min(choose_item(rng, (0.25, 0.62, 1.3)), crop_config.factor / 2 - 0.35)
            * crop_config.target_pixels
        )
        center = crop_config.size / 2 + rng.uniform(-max_offset, max_offset, 2)
        reference_size = crop_config.target_pixels * math.exp(
            rng.normal(0, choose_item(rng, (0.12, 0.25)))
        )
        absence_cause = (
            choose_item(rng, _ABSENCE_CAUSES)
            if rng.random() < self._pair_probabilities.absent
            else ""
        )
        if absence_cause == "hard_negative":
            # Far enough from the target that no crop around it contains the target.
            neighbor = self._instances.sample_neighbor(rng, instance, crop_config.factor * 0.75)
            is_same_scene = neighbor and not is_pasted and rng.random() < 0.6
            hard_negative = (
                neighbor if is_same_scene else self._sample_hard_negative(pair, instance)
            )
            if hard_negative is None:
                absence_cause = "out_of_view"
            else:
                instance = hard_negative
                is_pasted = is_pasted and bool(instance.polygons)
        if absence_cause == "out_of_view":
            direction = rng.normal(size=2)
            offset = crop_config.size / 2 + reference_size * rng.uniform(1, 2)
            center = crop_config.size / 2 + direction / np.abs(direction).max() * offset
        placement = compute_placement(instance, state.pose, center, reference_size, pair.margins)
        compositor = self._render_background(
            pair, instance, placement, crop_config, is_pasted, position_std=0.6
        )
        box, augmenter = placement.box, self._create_augmenter(compositor, placement.box)
        if is_pasted or rng.random() < 0.15:
            augmenter.add_random_objects(may_overlap=is_pasted)
        if absence_cause != "hard_negative" and rng.random() < (0.5 if is_pasted else 0.15):
            differs_in_depth = (
                compositor.depth is not None
                and state.failed_modality != "depth"
                and rng.random() < 0.4
            )
            is_identical = differs_in_depth or self._is_depth_only(compositor, state)
            augmenter.add_target_copy(
                instance, state.pose, is_identical=is_identical, may_overlap=is_pasted
            )
        if absence_cause != "removed":
            self._paste_target(
                compositor, instance, placement, is_pasted, is_hard_negative=bool(absence_cause)
            )
        elif not is_pasted:
            augmenter.add_full_occlusion(self._sample_instance())
        if rng.random() < 0.2:
            augmenter.add_partial_occlusion(self._sample_instance())
        if rng.random() < 0.1:
            box = compositor.simulate_frame_edge(box, int(rng.integers(4)), rng.uniform(-0.6, 0.6))
        if absence_cause and rng.random() < 0.05:  # a covered lens
            compositor.color = augmentation.simulate_exposure_failure(rng, compositor.color)
            compositor.depth = None
        # Tracking supplies the distance from an earlier frame, which is stale after a loss.
        distance_std = choose_item(rng, (0.03, 0.1))
        return self._finalize_crop(
            pair, state, compositor, box, is_present=not absence_cause, distance_std=distance_std
        )

    def _sample_hard_negative(self, pair: PairContext, target: Instance) -> Instance | None:
        """Return the most similar in color and aspect ratio of a few objects from other scenes."""

        def compute_descriptor(instance: Instance) -> np.ndarray:
            image = self._image_cache.load_color(instance.image)
            x, y, w, h = map(math.floor, instance.box.clip_to_frame(*image.shape[1::-1]))
            color = cv2.mean(image[y : y + h, x : x + w])[:3]
            return np.log([*np.add(color, 20), math.sqrt(w / h)])

        groups = (
            self._instances.sample_group(self.rng) for _ in range(HARD_NEGATIVE_CANDIDATE_COUNT)
        )
        candidates = [
            choose_item(self.rng, group)
            for group in groups
            if group[0].image is not pair.group[0].image
        ]
        target_descriptor = compute_descriptor(target)
        return min(
            candidates,
            key=lambda candidate: float(
                np.linalg.norm(compute_descriptor(candidate) - target_descriptor)
            ),
            default=None,
        )

    @staticmethod
    def _is_depth_only(compositor: Compositor, state: TargetState) -> bool:
        return compositor.depth is not None and state.failed_modality == "color"

    def _create_augmenter(self, compositor: Compositor, target: Box) -> DistractorAugmenter:
        return DistractorAugmenter(
            self.rng, self._image_cache, self._mask_images, compositor, target
        )

    def _render_background(
        self,
        pair: PairContext,
        instance: Instance,
        placement: Placement,
        crop_config: CropConfig,
        is_pasted: bool,
        position_std: float,
    ) -> Compositor:
        """`position_std` is a pasted target's offset from its background point, in target sizes."""
        if is_pasted:
            background, box = pair.background or self._sample_background(), placement.box
            scale = background.reference_size / box.reference_size
            crop_point = np.clip(
                box.centre + self.rng.normal(0, position_std * box.reference_size, 2),
                0,
                crop_config.size,
            )
            crop_to_image = np.column_stack(
                [np.eye(2) * scale, background.point - crop_point * scale]
            )
            compositor = Compositor(
                crop_config.size, background.image, crop_to_image, cv2.BORDER_REFLECT
            )
        else:
            compositor = Compositor(
                crop_config.size,
                self._image_cache.load_color(instance.image),
                placement.crop_to_image,
            )
        if pair.has_depth and instance.image.depth:
            compositor.depth = self._crop_recorded_depth(instance, placement, crop_config)
        elif pair.has_depth and instance.polygons:
            compositor.depth = augmentation.synthesize_background_depth(
                self.rng, crop_config.size, placement.box
            )
        return compositor

    def _crop_recorded_depth(
        self, instance: Instance, placement: Placement, crop_config: CropConfig
    ) -> np.ndarray | None:
        depth = self._image_cache.load_depth(instance.image.depth)
        meters_per_unit = get_meters_per_unit(depth)
        distance = estimate_surface_distance(sample_depths(depth, instance.box, meters_per_unit))
        if distance is None:
            return None
        crop = np.empty((crop_config.size, crop_config.size), depth.dtype)
        warp_affine(depth, placement.crop_to_image, crop, nearest=True)
        return np.nan_to_num(crop * np.float32(meters_per_unit / distance), posinf=0, neginf=0)

    def _paste_target(
        self,
        compositor: Compositor,
        instance: Instance,
        placement: Placement,
        is_pasted: bool,
        is_hard_negative: bool = False,
    ) -> None:
        distance = sample_distractor_distance(self.rng) if is_hard_negative else 1.0
        if is_pasted:
            compositor.paste(self._image_cache.load_color(instance.image), placement, distance)
        elif instance.polygons and compositor.depth is not None:
            compositor.paste(None, placement, distance)

    def _finalize_crop(
        self,
        pair: PairContext,
        state: TargetState,
        compositor: Compositor,
        box: Box,
        is_present: bool,
        distance_std: float,
    ) -> TrainingCrop:
        """Simulate the sensors. `distance_std` is the log error of the network's distance input."""
        rng, size = self.rng, len(compositor.color)
        color = augmentation.apply_photometric_augmentation(rng, compositor.color, pair.camera)
        if compositor.depth is None:
            depth = np.zeros((size, size) if self._uses_depth else (1, 1), np.float32)
            return TrainingCrop(color, depth, 1.0, DEPTH_WEIGHTS["color_only"], box, is_present)
        distance = math.exp(rng.uniform(-0.5, 2.5))
        depth = augmentation.simulate_depth_sensor(rng, compositor.depth) * distance
        depth_weight = DEPTH_WEIGHTS["both"]
        if state.failed_modality == "color":
            color = augmentation.simulate_exposure_failure(rng, color)
            depth_weight = DEPTH_WEIGHTS["depth_only"]
        elif state.failed_modality == "depth":
            depth = augmentation.simulate_depth_failure(rng, depth)
            depth_weight = DEPTH_WEIGHTS["color_only"]
        return TrainingCrop(
            color,
            depth,
            distance * math.exp(rng.normal(0, distance_std)),
            depth_weight,
            box,
            is_present,
        )
