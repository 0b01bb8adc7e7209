from dataclasses import replace

import pytest
import torch

from edge_tracker.models.checkpoint import load_checkpoint
from edge_tracker.training.thresholds import measure_thresholds


def test_measure_thresholds_follows_score_bias(dataset):
    network = load_checkpoint("lite").network
    assert measure_thresholds(network, dataset) == {}
    large_dataset = replace(dataset, mask_images=dataset.mask_images * 100)
    before = measure_thresholds(network, large_dataset, batch_count=2)
    network.head.score.bias.data += 1
    after = measure_thresholds(network, large_dataset, batch_count=2)
    assert before["follow_confidence"] < before["keep_confidence"] < before["regain_confidence"]
    assert after["keep_similarity"] == before["keep_similarity"] > 0
    logits = torch.tensor([thresholds["keep_confidence"] for thresholds in (before, after)]).logit()
    assert logits.diff().item() == pytest.approx(1, abs=0.05)
