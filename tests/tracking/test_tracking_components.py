import math
from itertools import islice
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
from fake_localizer import CONFIG, ScriptedLocalizer
from hypothesis import given
from hypothesis import strategies as st

from edge_tracker import Box
from edge_tracker.backends.base import Template
from edge_tracker.inference.validation import ValidatedFrame
from edge_tracker.tracking.appearance_model import AppearanceModel, AppearanceSample
from edge_tracker.tracking.color_filter import MIN_AGREEMENT, create_color_filter
from edge_tracker.tracking.motion_model import MAX_SIZE_BIAS, MotionModel, estimate_size_bias
from edge_tracker.tracking.search_tiles import (
    TILE_OVERLAP,
    generate_frame_scan,
    generate_search_tiles,
)

MANIFEST = ScriptedLocalizer().manifest


def create_sample(embedding=(1.0, 0), log_color=(4.0, 4, 5), size=None, is_depth_only=False):
    template = Template({"embedding": np.array(embedding)})
    return AppearanceSample(template, np.array(log_color, float), size, is_depth_only)


@pytest.mark.parametrize(
    ("log_color", "expected"),
    [([3, 3, 4], 0), ([5, 5, 5.5], 0), ([5], 0), ([3, 4, 3], math.sqrt(2)), ([4, 4, 3], 1.633)],
)
def test_hue_change_excludes_brightness_and_saturation(log_color, expected):
    model = AppearanceModel(create_sample(), MANIFEST)
    assert model.compute_hue_change(create_sample(log_color=log_color)) == pytest.approx(
        expected, abs=1e-3
    )


def test_depth_only_sample_matches_initial_or_latest_size():
    model = AppearanceModel(create_sample(size=(0.3, 0.5)), MANIFEST)
    sample = create_sample((0.0, 1), size=(0.32, 0.55), is_depth_only=True)
    assert model.matches_features(sample, 0.5)
    for changes in (
        {"scaled_size": (0.6, 1.0)},
        {"scaled_size": (0.5, 0.3)},
        {"is_depth_only": False},
    ):
        assert not model.matches_features(sample._replace(**changes), 0.5)
    latest = sample._replace(scaled_size=(0.1, 0.5))
    model.update(latest, 0.5)
    assert (
        model.is_depth_only
        and model.matches_features(sample, 0.5)
        and model.matches_features(latest, 0.5)
    )


def test_template_update_applies_per_tensor_initial_weights():
    initial, latest = (
        create_sample()._replace(template=Template(dict.fromkeys("abc", np.array([value]))))
        for value in (0.0, 8.0)
    )
    manifest = SimpleNamespace(
        compared_tensors=[], template_tensors="abc", first_view_shares={"a": 1.0, "b": 0.0}
    )
    model = AppearanceModel(initial, manifest)
    model.update(latest, 0.5)
    assert model.template.tensors == {"a": 0, "b": 4, "c": 2}


@pytest.mark.parametrize("is_grayscale", [False, True])
def test_color_filter_separates_target_from_other_colors(is_grayscale):
    box, image = Box(300, 160, 40, 40), np.full((360, 640, 3), (60, 140, 90), np.uint8)
    image[160:200, 300:340], image[160:200, 355:395] = (160, 30, 20), (230, 230, 230)
    frame = ValidatedFrame(cv2.cvtColor(image, cv2.COLOR_BGR2GRAY) if is_grayscale else image)
    crop = np.atleast_3d(frame.color[100:260, 240:400]) * np.ones(3, np.uint8)
    agreement = create_color_filter(MANIFEST, 1, frame, box).compute_agreement(crop, box)
    assert agreement.shape == (MANIFEST.grid, MANIFEST.grid)
    assert agreement[10, 10] == pytest.approx(1, abs=0.01)
    assert agreement[10, 17] == agreement[2, 2] == np.float32(MIN_AGREEMENT)
    assert create_color_filter(MANIFEST, 0, frame, box).compute_agreement(crop, box) is None


def test_size_bias_is_clamped():
    factors = estimate_size_bias(Box(0, 0, 40, 40), Box(0, 0, 80, 20), 1)
    assert factors == pytest.approx((1 - MAX_SIZE_BIAS, 1 + MAX_SIZE_BIAS))


@pytest.mark.parametrize(("dx", "expected_dx"), [(0.4, 0.19), (4, 4)])
def test_smoothing_damps_only_small_displacements(dx, expected_dx):
    box = Box(0, 0, 40, 40)
    assert MotionModel(CONFIG).smooth_box(box, box.translate(dx, 0), 1).x == pytest.approx(
        expected_dx
    )


@given(
    st.floats(0, 1), st.floats(0, 1), st.floats(8, 900), st.integers(50, 1300), st.integers(50, 800)
)
def test_frame_scan_starts_near_target_and_covers_frame_once(x, y, side, width, height):
    box = Box.from_center(x * width, y * height, side, side)
    radius = side * (4 - TILE_OVERLAP) / 2 + 1e-6
    centers = np.array([tile.centre for tile in generate_frame_scan(box, (width, height), 4)])
    assert np.abs(centers[0] - box.centre).max() <= radius
    assert len(np.unique(centers, axis=0)) == len(centers)
    for point in np.random.default_rng(0).random((20, 2)) * (width, height):
        assert np.abs(centers - point).max(axis=1).min() <= radius


def test_search_tiles_revisit_last_position_during_long_scan():
    tiles = list(islice(generate_search_tiles(Box(2000, 1000, 4, 4), (3840, 2160), 4), 3000))
    assert sum(math.dist(tile.centre, (2000, 1000)) < 50 for tile in tiles[-300:]) > 60
