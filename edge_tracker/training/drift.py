"""Simulates the causes of template drift in a finished sample. Crops are modified in place."""

from __future__ import annotations

import numpy as np

from edge_tracker.geometry.box import Box
from edge_tracker.geometry.crop import CropRegion
from edge_tracker.training.overlays import sample_overlay
from edge_tracker.training.samples import TrainingCrop, TrainingSample

OCCLUDER_DISTANCE_RATIO = 0.7


def add_overlay(rng: np.random.Generator, sample: TrainingSample) -> TrainingSample:
    """Burn a symbol into the crops, often where a tracker that follows it would center them."""
    overlay, target_pixels = sample_overlay(rng), sample.template.box.reference_size
    placements = [(crop, 0.15 if rng.random() < 0.6 else 0.7) for crop in sample.searches]
    if sample.dynamic_template and rng.random() < 0.85:
        placements.append((sample.dynamic_template, 0.3))
    if rng.random() < 0.45:
        placements.append((sample.template, 0.5))
    for crop, offset_std in placements:
        center = len(crop.color) / 2 + rng.normal(0, offset_std * target_pixels, 2)
        overlay.draw(crop.color, center, target_pixels)
    return sample


def add_gradual_occluder(
    rng: np.random.Generator, sample: TrainingSample, texture: np.ndarray
) -> TrainingSample:
    """Cover one side of the scene with `texture`, a square image of a search crop's size."""
    side = int(rng.integers(4))
    searches = []
    for crop in sample.searches:
        is_covered = rng.random() < 0.5
        fraction = rng.uniform(0.92, 1.4) if is_covered else rng.uniform(0.05, 0.6)
        _cover_crop(crop, texture, side, fraction)
        searches.append(crop._replace(is_present=crop.is_present and not is_covered))
    dynamic_template = sample.dynamic_template
    if dynamic_template:
        visible_box = _cover_crop(dynamic_template, texture, side, rng.uniform(0.2, 0.85))
        if rng.random() < 0.5:
            dynamic_template = _crop_template(dynamic_template, visible_box, sample.template)
    return TrainingSample(sample.template, dynamic_template, searches)


def drift_dynamic_template(rng: np.random.Generator, sample: TrainingSample) -> TrainingSample:
    """Replace the dynamic template with a crop of the first search, away from the target."""
    search, box = sample.searches[0], sample.template.box
    offset = rng.permutation([rng.uniform(0.7, 1.3), rng.uniform(0, 1)]) * box[2:]
    direction = np.where(np.array(search.box.centre) < len(search.color) / 2, 1, -1)
    x, y = search.box.centre + direction * offset
    drifted_box = Box.from_center(x, y, box.w, box.h)
    return sample._replace(
        dynamic_template=sample.dynamic_template
        and _crop_template(search, drifted_box, sample.template)
    )


def cover_side(plane: np.ndarray, fill: np.ndarray, box: Box, side: int, fraction: float) -> Box:
    """Copy `fill` from `side` (0 to 3: left, top, right, bottom) to `fraction` of `box`.

    Returns the visible part of `box`.
    """
    axis, is_far_side = side % 2, side >= 2
    corners = [box.x, box.y, box.x + box.w, box.y + box.h]
    corners[side] += (-fraction if is_far_side else fraction) * box[2 + axis]
    edge = max(int(corners[side]), 0)
    span = slice(edge, None) if is_far_side else slice(edge)
    region = (span,) if axis else (slice(None), span)
    plane[region] = fill[: len(plane), : len(plane)][region]
    left, top, right, bottom = corners
    return Box(left, top, right - left, bottom - top)


def _cover_crop(crop: TrainingCrop, texture: np.ndarray, side: int, fraction: float) -> Box:
    if crop.depth.any():
        depth = np.full_like(crop.depth, OCCLUDER_DISTANCE_RATIO * crop.distance)
        cover_side(crop.depth, depth, crop.box, side, fraction)
    return cover_side(crop.color, texture, crop.box, side, fraction)


def _crop_template(source: TrainingCrop, box: Box, template: TrainingCrop) -> TrainingCrop:
    """Crop `box` from `source`, at the size and scale of `template`."""
    scale, center = box.reference_size / template.box.reference_size, len(template.color) / 2
    region = CropRegion(box.centre[0] - center * scale, box.centre[1] - center * scale, scale)
    color, depth = np.empty_like(template.color), np.zeros_like(template.depth)
    region.extract_crop(source.color, color)
    if source.depth.any():
        region.extract_crop(source.depth, depth, nearest=True)
    template_box = Box.from_center(center, center, box.w / scale, box.h / scale)
    return source._replace(color=color, depth=depth, box=template_box)
