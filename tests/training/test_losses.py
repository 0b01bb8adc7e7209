import pytest
import torch

from edge_tracker.models.base import Prediction
from edge_tracker.training import losses


@pytest.mark.parametrize("name", losses.TRACKING_LOSSES)
def test_loss_is_lowest_for_ground_truth(name):
    box, zeros = torch.tensor([[50.0, 40, 60, 70]] * 2), torch.zeros(2, 10, 10)
    targets = losses.Targets(box, torch.tensor([True, False]), zeros, 16)
    logits, boxes = (
        targets.create_heatmap(0.3).clamp(0.01, 0.99).logit(),
        targets.corners + zeros[:, None],
    )

    def compute_loss(logits, boxes):
        return losses.TRACKING_LOSSES[name](Prediction(logits, boxes), targets)

    assert compute_loss(logits, boxes) < compute_loss(logits.roll(4, 2), boxes)
    assert compute_loss(logits, boxes) < compute_loss(logits, boxes + 5)
    assert compute_loss(logits, boxes) < compute_loss(logits[[0, 0]], boxes)
