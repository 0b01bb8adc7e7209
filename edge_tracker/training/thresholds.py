"""Derives a network's tracking thresholds from its outputs on pairs without the target."""

from __future__ import annotations

import numpy as np
import torch
from torch.nn import functional

from edge_tracker.models.base import Network
from edge_tracker.training.batches import StageBatches
from edge_tracker.training.dataset import TrainingDataset
from edge_tracker.training.distributed import DistributedContext
from edge_tracker.training.image_cache import ImageCache
from edge_tracker.training.objectives import search_batch
from edge_tracker.training.recipe import PairProbabilities, Stage
from edge_tracker.training.sampler import PairSampler

# The percentage of crops without the target that score below each threshold.
SCORE_PERCENTILES = {
    "follow_confidence": 50,
    "keep_confidence": 78,
    "resume_confidence": 89,
    "sure_confidence": 93,
    "regain_confidence": 93,
}
# The percentage of other objects whose similarity to the target is below each threshold.
SIMILARITY_PERCENTILES = {
    "keep_similarity": 90,
    "resume_similarity": 98,
    "regain_similarity": 99.9,
}
# With fewer sequences and images, a random other object is too often the target itself.
MIN_SCENE_COUNT = 200
TEMPLATES_PER_BATCH = 16
BATCH_COUNT = 40
_SEED = (2**31, 0)  # distinct from the seed of every recipe stage


@torch.no_grad()
def measure_thresholds(
    network: Network, dataset: TrainingDataset, batch_count: int = BATCH_COUNT
) -> dict[str, float]:
    """Return `TrackerConfig` overrides, or none for fewer than MIN_SCENE_COUNT scenes."""
    if sum(map(len, (dataset.tracks, dataset.box_images, dataset.mask_images))) < MIN_SCENE_COUNT:
        return {}
    stage = Stage(
        batch_count,
        0,
        TEMPLATES_PER_BATCH,
        1,
        refreshed=TEMPLATES_PER_BATCH,
        pairs=PairProbabilities(absent=1),
    )
    sampler = PairSampler(dataset, stage.pairs, network.uses_depth, ImageCache(0))
    stage_batches = StageBatches(sampler, network.config, stage, _SEED, DistributedContext())
    scores, similarities = [], []
    for step in range(batch_count):
        templates, searches = stage_batches[step]
        encoded = network.encode(templates.crops, templates.box[:, 2:])
        scores.append(search_batch(network, encoded, searches, 1).logits.amax((1, 2)).sigmoid())
        embeddings = torch.cat(
            [encoded[name].flatten(1) for name in network.embedding_tensor_names], 1
        )
        initial, dynamic = functional.normalize(embeddings).chunk(2)
        similarities.append(
            (initial @ dynamic.t())[~torch.eye(TEMPLATES_PER_BATCH, dtype=torch.bool)]
        )
    return {
        name: round(float(np.percentile(torch.cat(values), percentile).clip(0, 1)), 3)
        for values, percentiles in (
            (scores, SCORE_PERCENTILES),
            (similarities, SIMILARITY_PERCENTILES),
        )
        for name, percentile in percentiles.items()
    }
