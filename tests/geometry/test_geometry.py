from unittest import mock

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from edge_tracker.geometry.box import Box, compute_iou
from edge_tracker.geometry.camera import Intrinsics
from edge_tracker.geometry.crop import CropConfig, CropRegion
from edge_tracker.geometry.depth_sampling import estimate_surface_distance, sample_depths

boxes = st.builds(
    Box, st.floats(-200, 500), st.floats(-200, 500), st.floats(1, 400), st.floats(1, 400)
)
TEMPLATE_CROP = CropConfig(96, 2.0)


@given(boxes, boxes)
def test_iou_is_symmetric_and_bounded(first, second):
    first, second = np.array(first), np.array(second)
    assert compute_iou(first, second) == compute_iou(second, first)
    assert 0 <= compute_iou(first, second) <= 1
    assert compute_iou(first, first) == pytest.approx(1)


def test_iou_matches_known_values():
    assert compute_iou(np.array([0, 0, 4, 2.0]), np.array([2, 0, 4, 2.0])) == pytest.approx(1 / 3)
    assert compute_iou(np.full(4, np.nan), np.array([2, 0, 4, 2.0])) == 0


@given(boxes)
def test_template_region_contains_box_and_maps_it_back(box):
    region = TEMPLATE_CROP.get_region(box)
    in_crop = Box.from_center(48, 48, box.w / region.scale, box.h / region.scale)
    assert max(in_crop.w, in_crop.h) <= 96 + 1e-6
    assert region.map_box_to_frame(in_crop) == pytest.approx(box, abs=1e-6)


@given(boxes)
def test_crop_samples_region_and_replicates_borders(box):
    ramp = np.dstack(np.meshgrid(np.arange(320) + 0.5, np.arange(240) + 0.5)).astype(np.float32)
    region, crop = TEMPLATE_CROP.get_region(box), np.empty((96, 96, 2), np.float32)
    region.extract_crop(ramp, crop)
    centers = (np.arange(96) + 0.5) * region.scale
    np.testing.assert_allclose(crop[7, :, 0], np.clip(region.left + centers, 0.5, 319.5), atol=0.06)
    np.testing.assert_allclose(crop[:, 7, 1], np.clip(region.top + centers, 0.5, 239.5), atol=0.06)


@given(boxes)
def test_pixel_aligned_crop_is_within_one_pixel(box):
    ramp = np.dstack(np.meshgrid(np.arange(900) + 0.5, np.arange(900) + 0.5)).astype(np.float32)
    config, box, full_crop = CropConfig(96, 1.0), box.translate(200, 200), Box(0, 0, 96, 96)
    exact, region = config.get_region(box), config.get_pixel_aligned_region(box)
    assert region.map_box_to_frame(full_crop) == pytest.approx(
        exact.map_box_to_frame(full_crop), abs=exact.scale / 2
    )
    crop, centers = np.zeros((96, 96, 2), np.float32), (np.arange(96) + 0.5) * region.scale
    region.extract_crop(ramp, crop)
    for sampled, start in ((crop[7, :, 0], region.left), (crop[:, 7, 1], region.top)):
        expected = np.clip(start + centers, 0.5, 899.5)
        np.testing.assert_allclose(sampled, expected, atol=region.scale / 3 + 0.02)


def test_nearest_crop_never_interpolates():
    depth = np.where(np.indices((40, 40)).sum(0) % 7 < 3, 0, 5000).astype(np.uint16)
    crop = np.empty((64, 64), np.uint16)
    CropRegion(3.3, 1.7, 0.37).extract_crop(depth, crop, nearest=True)
    assert set(np.unique(crop)) == {0, 5000}


@given(boxes)
def test_clipped_box_is_in_frame_and_nonempty(box):
    x, y, w, h = box.clip_to_frame(320, 240)
    assert min(x, y) >= 0 and min(w, h) >= 1
    assert x + w <= 320 + 1e-9 and y + h <= 240 + 1e-9


def test_surface_distance_ignores_invalid_depth_and_background():
    depth = np.full((100, 100), 9.0, np.float32)
    depth[:, 44:55] = 3.0
    depth[::5] = [np.nan, 0, np.inf, -1] * 25
    box = Box(25, 10, 50, 80)
    assert estimate_surface_distance(sample_depths(depth, box, 1)) == 3.0
    assert estimate_surface_distance(sample_depths(np.zeros_like(depth), box, 1)) is None


@given(st.floats(-150, 250), st.floats(-150, 250), st.floats(0.02, 2) | st.floats(0.99, 1.01))
def test_approximate_crop_matches_warp_of_returned_region(left, top, scale):
    noise = np.random.default_rng(0).integers(0, 256, (20, 24, 3), np.uint8)
    image, requested = cv2.resize(noise, (120, 100)), CropRegion(left, top, scale)
    actual, expected = np.empty((2, 64, 64, 3), np.uint8)
    with mock.patch("edge_tracker.geometry.crop.HAS_FAST_WARP", False):
        region = requested.extract_approximate_crop(image, actual)
    region.extract_crop(image, expected)
    assert np.abs(actual.astype(int) - expected).max() <= 3
    assert region[:2] == pytest.approx(requested[:2], abs=0.52 * scale)
    assert region.scale == pytest.approx(scale, rel=0.01)


def test_bearing_is_positive_right_and_up():
    intrinsics = Intrinsics(500, 500, 319.5, 179.5)
    assert intrinsics.compute_bearing(820, 180) == pytest.approx((np.pi / 4, 0))
    assert intrinsics.compute_bearing(320, -320) == pytest.approx((0, np.pi / 4))
