"""Samples training pairs: templates of one target, and search crops with or without it."""

from __future__ import annotations

import numpy as np

from edge_tracker.geometry.box import Box
from edge_tracker.geometry.crop import CropConfig
from edge_tracker.training import augmentation, drift
from edge_tracker.training.compositor import (
    NO_MARGINS,
    sample_pose,
)
from edge_tracker.training.crop_rendering import CropRenderer, Modality, PairContext, TargetState
from edge_tracker.training.dataset import Instance
from edge_tracker.training.distractors import (
    choose_item,
)
from edge_tracker.training.samples import TrainingSample

_MIRROR = np.diag([-1.0, 1.0])
_ROTATE_90 = np.array([[0.0, -1.0], [1.0, 0.0]])
MIN_SIZE_FOR_PARTS = 48


class PairSampler(CropRenderer):
    """Chooses the target and its state in each crop."""

    def sample_pairs(
        self,
        template_config: CropConfig,
        search_config: CropConfig,
        search_count: int,
        *,
        has_dynamic_template: bool = False,
    ) -> TrainingSample:
        """A dynamic template is cropped as in tracking: from a recent pose, with box error."""
        pair, initial_state = self._sample_pair_context()
        states = [self._sample_later_state(pair, initial_state) for _ in range(search_count)]
        dynamic_template = None
        if has_dynamic_template:
            recent_state = self._sample_later_state(pair, initial_state)
            dynamic_template = self._render_template(
                pair, recent_state, template_config, choose_item(self.rng, (0.03, 0.07, 0.14))
            )
            states = [
                self._sample_adjacent_state(pair, recent_state)
                if self.rng.random() < 0.7
                else state
                for state in states
            ]
        sample = TrainingSample(
            self._render_template(pair, initial_state, template_config, 0.015),
            dynamic_template,
            [self._render_search(pair, state, search_config) for state in states],
        )
        return self._add_drift_causes(pair, sample)

    def _add_drift_causes(self, pair: PairContext, sample: TrainingSample) -> TrainingSample:
        rng, probabilities = self.rng, self._pair_probabilities
        if rng.random() < probabilities.occluder:
            size = max(len(crop.color) for crop in (sample.template, *sample.searches))
            image = self._image_cache.load_color(self._sample_instance().image)
            texture = augmentation.sample_texture(rng, image, size)
            texture = augmentation.apply_photometric_augmentation(rng, texture, pair.camera)
            sample = drift.add_gradual_occluder(rng, sample, texture)
        elif rng.random() < probabilities.drifted:
            sample = drift.drift_dynamic_template(rng, sample)
        return drift.add_overlay(rng, sample) if rng.random() < probabilities.overlay else sample

    def _sample_pair_context(self) -> tuple[PairContext, TargetState]:
        rng, group = self.rng, self._instances.sample_group(self.rng)
        index = int(rng.integers(len(group)))
        pose = sample_pose(rng, 0, 0.25, 0) @ (_MIRROR if rng.random() < 0.5 else np.eye(2))
        if rng.random() < 0.2:
            pose = pose @ np.linalg.matrix_power(_ROTATE_90, int(rng.integers(1, 4)))
        instance = group[index]
        is_track = (
            instance.frame_index != group[-1].frame_index
            or instance.frame_index != group[0].frame_index
        )
        if (
            not is_track
            and instance.box.reference_size > MIN_SIZE_FOR_PARTS
            and rng.random() < self._pair_probabilities.parts
        ):
            instance = self._sample_part(instance)
            group = [*group[:index], instance, *group[index + 1 :]]
        if instance.polygons:
            pose = sample_pose(rng, 0.2, 0.45, 0) @ pose
        # The initial box may be loose or tight, and predicted boxes must keep the same margins.
        margins = NO_MARGINS
        if rng.random() < 0.35:
            margins = rng.normal(0.02, 0.07) + rng.normal(0, 0.05, 2) + rng.normal(0, 0.02, (2, 2))
        can_have_depth = bool(instance.polygons or instance.image.depth)
        has_depth = self._uses_depth and can_have_depth and rng.random() < 0.55
        is_pasted = bool(instance.polygons) and rng.random() < 0.8
        background = self._sample_background() if is_pasted and rng.random() < 0.5 else None
        camera = augmentation.sample_camera_profile(rng, instance.box.reference_size)
        pair = PairContext(group, is_track, margins, camera, has_depth, is_pasted, background)
        return pair, TargetState(
            index, pose, self._sample_failed_modality(color_failure_probability=0.1)
        )

    def _sample_part(self, instance: Instance) -> Instance:
        """Return a sub-box as the target. Without these, predictions grow to the whole object."""
        x, y, w, h = instance.box
        center = (x, y) + self.rng.uniform(0.15, 0.85, 2) * (w, h)
        size = np.maximum(self.rng.uniform(0.25, 0.7, 2) * (w, h), 12)
        return Instance(instance.image, Box.from_center(*center, *size))

    def _sample_failed_modality(self, color_failure_probability: float = 0.45) -> Modality | None:
        value = self.rng.random()
        return "color" if value < color_failure_probability else "depth" if value > 0.88 else None

    def _sample_later_state(self, pair: PairContext, initial_state: TargetState) -> TargetState:
        rng = self.rng
        if pair.is_track:
            instance_index = self._sample_nearby_index(
                pair, initial_state.instance_index, self._pair_probabilities.max_frame_gap
            )
            return TargetState(
                instance_index,
                sample_pose(rng, 0.08, 0.12, 0.04) @ initial_state.pose,
                self._sample_failed_modality(),
            )
        pose_stds = (
            (0.3, 0.25, 0.18)
            if pair.group[initial_state.instance_index].polygons
            else (0.2, 0.22, 0.08)
        )
        pose = sample_pose(rng, *pose_stds) @ initial_state.pose
        return TargetState(
            initial_state.instance_index,
            _MIRROR @ pose if rng.random() < 0.2 else pose,
            self._sample_failed_modality(),
        )

    def _sample_adjacent_state(self, pair: PairContext, state: TargetState) -> TargetState:
        instance_index = (
            self._sample_nearby_index(pair, state.instance_index, 2)
            if pair.is_track
            else state.instance_index
        )
        pose_stds = (0.04, 0.06, 0.02) if pair.is_track else (0.1, 0.14, 0.08)
        return TargetState(
            instance_index, sample_pose(self.rng, *pose_stds) @ state.pose, state.failed_modality
        )

    def _sample_nearby_index(self, pair: PairContext, instance_index: int, max_gap: int) -> int:
        return int(
            self.rng.integers(
                max(instance_index - max_gap, 0), min(instance_index + max_gap + 1, len(pair.group))
            )
        )
