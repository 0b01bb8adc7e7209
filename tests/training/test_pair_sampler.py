import numpy as np
import pytest

from edge_tracker.geometry.crop import CropConfig
from edge_tracker.training.crop_rendering import DEPTH_WEIGHTS
from edge_tracker.training.image_cache import ImageCache
from edge_tracker.training.recipe import PairProbabilities
from edge_tracker.training.sampler import PairSampler


def test_sampler_covers_absence_invalid_depth_and_sensor_failures(dataset):
    sampler = PairSampler(dataset, PairProbabilities(parts=0.2), True, ImageCache(1 << 26))
    crops = [
        sampler.sample_pairs(CropConfig(64, 2), CropConfig(96, 3), 1).searches[0]
        for _ in range(300)
    ]
    assert 0.08 < np.mean([not crop.is_present for crop in crops]) < 0.2
    assert {crop.depth_weight for crop in crops} == set(DEPTH_WEIGHTS.values())
    rgbd_crops = [crop for crop in crops if crop.depth_weight == DEPTH_WEIGHTS["both"]]
    assert 0.02 < np.mean([crop.depth == 0 for crop in rgbd_crops]) < 0.7
    assert all(np.isfinite(crop.depth).all() for crop in crops)


def test_sampler_centers_dynamic_template_on_perturbed_box(dataset):
    sampler = PairSampler(dataset, PairProbabilities(0, 0, 1), False, ImageCache(1 << 26))
    crop_configs = CropConfig(64, 2), CropConfig(96, 3)
    assert sampler.sample_pairs(*crop_configs, 1).dynamic_template is None
    samples = [sampler.sample_pairs(*crop_configs, 1, has_dynamic_template=True) for _ in range(20)]
    for sample in samples:
        assert (
            *sample.dynamic_template.box.centre,
            sample.dynamic_template.box.reference_size,
        ) == pytest.approx((32, 32, 32))
        assert not np.array_equal(sample.dynamic_template.color, sample.template.color)
