"""The layout of a box. test_relative_motion.py covers the surroundings."""

import numpy as np
import pytest
from fake_localizer import FRAME_SHAPE, TARGET_BOX, create_texture

from edge_tracker.inference.validation import ValidatedFrame
from edge_tracker.tracking.box_thumbnail import sample_thumbnail


def compare_layouts(*images):
    first, second = (sample_thumbnail(ValidatedFrame(image), TARGET_BOX).layout for image in images)
    return first @ second


def draw_target(image, level):
    image, (x, y, w, h) = image.copy(), TARGET_BOX
    image[y : y + h, x : x + w] = level
    return image


@pytest.mark.parametrize("seed", range(20))
def test_layout_ignores_exposure(seed):
    rng, image = np.random.default_rng(seed), draw_target(create_texture(seed), 250)
    exposed_image = (image * rng.uniform(0.3, 0.7) + rng.uniform(0, 70)).astype(np.uint8)
    assert compare_layouts(image, exposed_image) > 0.98


@pytest.mark.parametrize("seed", range(20))
def test_layout_distinguishes_bright_and_dark_target(seed):
    scene = create_texture(seed)
    assert compare_layouts(draw_target(scene, 230), draw_target(scene, 20)) < -0.9


def test_layout_detects_small_target_leaving_loose_box():
    sky = np.full(FRAME_SHAPE, 120, np.uint8)
    image, (x, y) = sky.copy(), map(round, TARGET_BOX.centre)
    image[y - 5 : y + 5, x - 5 : x + 5] = 250
    assert compare_layouts(image, sky) < 0.25


def test_layouts_without_contrast_match():
    images = np.random.default_rng(0).normal(120, 3, (2, *FRAME_SHAPE)).astype(np.uint8)
    assert compare_layouts(*images) > 0.9
