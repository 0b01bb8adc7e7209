"""Batches for the verifier: views of one object, with negatives from the same scene."""

from __future__ import annotations

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.utils.data import Dataset

from edge_tracker.geometry.box import Box
from edge_tracker.geometry.crop import CropConfig, extract_box_patch
from edge_tracker.training import augmentation, drift
from edge_tracker.training.crop_rendering import PairContext, TargetState
from edge_tracker.training.dataset import Instance
from edge_tracker.training.distractors import choose_item
from edge_tracker.training.overlays import sample_overlay
from edge_tracker.training.sampler import PairSampler
from edge_tracker.training.samples import TrainingCrop

# The first patches of each identity show it, and the others are negatives.
VIEW_COUNT = 3
CLUTTER_CANDIDATE_COUNT = 5
# Wide enough for a box beside the target.
_SCENE_CROP = CropConfig(112, 2.8)
_BOX_ERRORS = (0.02, 0.05, 0.1)


class IdentitySampler(PairSampler):
    def sample_patches(self) -> list[np.ndarray]:
        """Return VIEW_COUNT views, two other objects, and two boxes that have left the target."""
        rng = self.rng
        pair, initial_state = self._sample_pair_context()
        states = [initial_state, self._sample_later_state(pair, initial_state)]
        states.append(
            self._sample_adjacent_state(pair, states[1])
            if rng.random() < 0.3
            else self._sample_later_state(pair, initial_state)
        )
        views = [self._render_view(pair, state) for state in states]
        crops = [
            *views,
            *(self._render_distractor(pair, state) for state in states[:2]),
            self._shift_box(views[0]),
            self._occlude_target(pair, views[1])
            if rng.random() < 0.5
            else self._shift_box(views[2]),
        ]
        if rng.random() < self._pair_probabilities.overlay:
            crops = self._add_overlay(crops)
        return [extract_box_patch(crop.color, crop.box) for crop in crops]

    def _add_overlay(self, crops: list[TrainingCrop]) -> list[TrainingCrop]:
        """A box that stays on a symbol sees it at one offset, in the views and the negatives."""
        rng, overlay = self.rng, sample_overlay(self.rng)
        common_offset = rng.normal(0, 0.25, 2)
        offset_std = choose_item(rng, (0.03, 0.1, 0.3))
        crops = [crop._replace(color=crop.color.copy()) for crop in crops]
        for crop in crops:
            if rng.random() < 0.8:
                size, offset = crop.box.reference_size, rng.normal(common_offset, offset_std)
                overlay.draw(crop.color, crop.box.centre + offset * size, size)
        return crops

    def _render_view(self, pair: PairContext, state: TargetState) -> TrainingCrop:
        return self._render_template(pair, state, _SCENE_CROP, choose_item(self.rng, _BOX_ERRORS))

    def _render_distractor(self, pair: PairContext, state: TargetState) -> TrainingCrop:
        """A neighbor, clutter, a recolored copy, or a similar other object."""
        rng, target = self.rng, pair.group[state.instance_index]
        distractor = self._instances.sample_neighbor(rng, target, 0.25)
        if target.polygons and rng.random() < 0.4:
            return self._render_template(pair, state, _SCENE_CROP, 0.03, is_recolored=True)
        if rng.random() < (0.15 if distractor else 0.1 if pair.is_pasted else 0.65):
            distractor = self._sample_clutter(target)
        if distractor is None or rng.random() < 0.05:
            distractor = self._sample_hard_negative(pair, target)
        if distractor is None:
            return self._shift_box(self._render_view(pair, state))
        is_pasted = pair.is_pasted and bool(distractor.polygons)
        pair = pair._replace(group=[distractor], is_pasted=is_pasted)
        return self._render_view(pair, state._replace(instance_index=0))

    def _sample_clutter(self, target: Instance) -> Instance | None:
        """The highest in contrast of a few boxes of the target's size, elsewhere in its image."""
        image, (x, y, w, h) = self._image_cache.load_color(target.image), target.box
        corners = self.rng.random((CLUTTER_CANDIDATE_COUNT, 2)) * (
            image.shape[1] - w,
            image.shape[0] - h,
        )
        corners = corners[(np.abs(corners - (x, y)) > (w, h)).any(1) & (corners >= 0).all(1)]
        contrasts = [
            cv2.meanStdDev(image[top : top + int(h), left : left + int(w)])[1].sum()
            for left, top in corners.astype(int)
        ]
        if not contrasts:
            return None
        left, top = corners[np.argmax(contrasts)]
        return Instance(target.image, Box(left, top, w, h))

    def _shift_box(self, crop: TrainingCrop) -> TrainingCrop:
        rng, box = self.rng, crop.box
        offset = np.array([rng.uniform(0.75, 1.3), rng.uniform(0, 0.5)])
        if rng.random() < box.w**2 / (box.w**2 + box.h**2):  # mostly across the shorter side
            offset = offset[::-1]
        center = box.centre + offset * rng.choice((-1, 1), 2) * box[2:]
        size = box[2:] * np.exp(rng.normal(-0.15, 0.2, 2))
        return crop._replace(box=Box.from_center(*center, *size))

    def _occlude_target(self, pair: PairContext, crop: TrainingCrop) -> TrainingCrop:
        """Cover nearly all of the target. The box may shrink toward the occluder's edge."""
        rng, color, side = self.rng, crop.color.copy(), int(self.rng.integers(4))
        image = self._image_cache.load_color(self._sample_instance().image)
        texture = augmentation.sample_texture(rng, image, len(color))
        texture = augmentation.apply_photometric_augmentation(rng, texture, pair.camera)
        drift.cover_side(color, texture, crop.box, side, rng.uniform(0.85, 1.3))
        box = drift.cover_side(color, color, crop.box, side, rng.uniform(0, 0.8))
        offset = np.eye(2)[side % 2] * box[2:] * rng.uniform(0, 0.6) * (1 if side < 2 else -1)
        return crop._replace(color=color, box=box.translate(*offset))


class IdentityBatches(Dataset):
    """Tensors [identity, patch, 3, H, W], each determined by the seed and the step."""

    def __init__(
        self, sampler: IdentitySampler, identity_count: int, seed: tuple[int, ...]
    ) -> None:
        self._sampler, self._identity_count, self._seed = sampler, identity_count, seed

    def __getitem__(self, step: int) -> Tensor:
        self._sampler.rng = np.random.default_rng([*self._seed, step])
        patches = [self._sampler.sample_patches() for _ in range(self._identity_count)]
        return torch.from_numpy(np.array(patches))
