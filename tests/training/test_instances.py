from collections import Counter

import numpy as np
import pytest

from edge_tracker import Box, DataError
from edge_tracker.training.dataset import ImageReference, Instance, Scene, TrainingDataset
from edge_tracker.training.instances import InstanceSampler
from edge_tracker.training.recipe import PairProbabilities


def create_scene(name, track_count):
    image = ImageReference(name.encode())
    return Scene(name, [[Instance(image, Box(15 * i, 0, 10, 10))] for i in range(track_count)])


def test_scene_weight_is_root_of_track_count_times_recipe_factor():
    scenes = [create_scene("street", 4), create_scene("field", 1), create_scene("sky_1", 1)]
    probabilities = PairProbabilities(sequence_weights={"sky_*": 0.25})
    sampler = InstanceSampler(TrainingDataset(scenes), probabilities)
    rng = np.random.default_rng(0)
    counts = Counter(sampler.sample_instance(rng).image.color for _ in range(6500))
    assert counts == pytest.approx({b"street": 4000, b"field": 2000, b"sky_1": 500}, abs=200)


@pytest.mark.parametrize(("min_distance", "expected"), [(0.5, {15, 30}), (2, {30}), (3, {None})])
def test_sample_neighbor_keeps_distance_within_one_image(min_distance, expected):
    scenes = [create_scene("street", 3), create_scene("field", 9)]
    sampler = InstanceSampler(TrainingDataset(scenes), PairProbabilities())
    rng, target = np.random.default_rng(0), scenes[0].tracks[0][0]
    neighbors = [sampler.sample_neighbor(rng, target, min_distance) for _ in range(40)]
    assert {neighbor and neighbor.box.x for neighbor in neighbors} == expected


def test_instance_sampler_raises_when_all_data_has_probability_zero():
    with pytest.raises(DataError, match="probability 0"):
        InstanceSampler(TrainingDataset([create_scene("street", 1)]), PairProbabilities(video=0))
