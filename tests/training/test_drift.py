import numpy as np
import pytest

from edge_tracker import Box
from edge_tracker.training import drift
from edge_tracker.training.samples import TrainingCrop, TrainingSample

TARGET_LEVEL, OCCLUDER_LEVEL = 200, 50
SEEDS = range(40)


def create_crop(size):
    color, start = np.full((size, size, 3), 100, np.uint8), size // 2 - 16
    color[start : start + 32, start : start + 32] = TARGET_LEVEL
    depth = np.full((size, size), 5, np.float32)
    return TrainingCrop(color, depth, 5.0, 0.1, Box(start, start, 32, 32), True)


def create_sample():
    return TrainingSample(create_crop(64), create_crop(64), [create_crop(128)])


def compute_visible_fraction(crop):
    x, y, w, h = map(round, crop.box)
    return np.mean(crop.color[y : y + h, x : x + w] == TARGET_LEVEL)


@pytest.mark.parametrize(
    ("side", "expected"),
    [(0, (24, 16, 24, 32)), (1, (16, 24, 32, 24)), (2, (16, 16, 24, 32)), (3, (16, 16, 32, 24))],
)
def test_cover_side_returns_visible_box(side, expected):
    crop = create_crop(64)
    box = drift.cover_side(crop.color, np.zeros_like(crop.color), crop.box, side, 0.25)
    assert box == expected
    assert compute_visible_fraction(crop._replace(box=box)) == 1
    assert compute_visible_fraction(crop) == 0.75


def test_gradual_occluder_labels_only_visible_targets_present():
    texture, labels = np.full((128, 128, 3), OCCLUDER_LEVEL, np.uint8), set()
    for seed in SEEDS:
        sample = drift.add_gradual_occluder(np.random.default_rng(seed), create_sample(), texture)
        (search,), fraction = sample.searches, compute_visible_fraction(sample.searches[0])
        assert fraction > 0.35 if search.is_present else fraction < 0.13
        assert np.array_equal(search.depth < 5, search.color[..., 0] == OCCLUDER_LEVEL)
        assert compute_visible_fraction(sample.template) == 1
        labels.add(search.is_present)
    assert labels == {False, True}


def test_drifted_template_is_mostly_off_target():
    for seed in SEEDS:
        sample = drift.drift_dynamic_template(np.random.default_rng(seed), create_sample())
        assert sample.dynamic_template.box == pytest.approx(sample.template.box)
        assert compute_visible_fraction(sample.dynamic_template) <= 0.32
        assert sample.searches[0].is_present


def test_overlay_changes_pixels_but_not_labels():
    (expected,) = create_sample().searches
    for seed in SEEDS:
        (search,) = drift.add_overlay(np.random.default_rng(seed), create_sample()).searches
        assert (search.box, search.is_present) == (expected.box, True)
        assert 0 < np.mean(search.color != expected.color) < 0.5
