"""Losses on a grid of scores and boxes: the default loss, and those of the two papers."""

from __future__ import annotations

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional

from edge_tracker.models.base import Prediction
from edge_tracker.models.blocks import compute_cell_centers


class Targets:
    """The ground truth of a batch of search crops, in the layout of a `Prediction`."""

    def __init__(self, box: Tensor, is_present: Tensor, logits: Tensor, stride: int) -> None:
        box = box[:, :, None, None]
        self.size = box[:, 2:]
        self.corners = torch.cat([box[:, :2], box[:, :2] + self.size], 1)
        self.offsets = compute_cell_centers(logits, stride) - (box[:, :2] + self.size / 2)
        self.is_present = is_present[:, None, None].float()
        self.stride = stride
        self.crop_size = logits.shape[-1] * stride

    def create_heatmap(self, std_ratio: float) -> Tensor:
        """Return a Gaussian that is 1 on the nearest cell, or all zeros for an absent target."""
        std = (self.size * std_ratio).clamp(min=0.5625 * self.stride)
        exponent = -0.5 * (self.offsets / std).square().sum(1)
        return (exponent - exponent.amax((1, 2), keepdim=True)).exp() * self.is_present


def compute_iou_and_giou(boxes: Tensor, ground_truth: Tensor) -> tuple[Tensor, Tensor]:
    """Return the IoU and generalized IoU of corner boxes [B, 4, G, G]."""

    def compute_area(start: Tensor, end: Tensor) -> Tensor:
        sides = (end - start).clamp(min=0)
        return sides[:, 0] * sides[:, 1]

    start, end, true_start, true_end = (
        boxes[:, :2],
        boxes[:, 2:],
        ground_truth[:, :2],
        ground_truth[:, 2:],
    )
    intersection = compute_area(torch.maximum(start, true_start), torch.minimum(end, true_end))
    union = compute_area(start, end) + compute_area(true_start, true_end) - intersection
    enclosure = compute_area(torch.minimum(start, true_start), torch.maximum(end, true_end))
    return intersection / union, intersection / union - (enclosure - union) / enclosure


def _compute_weighted_mean(values: Tensor, weights: Tensor) -> Tensor:
    return (values * weights).sum() / weights.sum().clamp(min=1e-6)


def compute_gaussian_loss(prediction: Prediction, targets: Targets) -> Tensor:
    logits, boxes = prediction
    heatmap = targets.create_heatmap(0.14)
    cross_entropy = functional.binary_cross_entropy_with_logits(logits, heatmap, reduction="none")
    calibration = (cross_entropy * (logits.sigmoid() - heatmap).square()).sum() / len(logits)
    distribution = heatmap.flatten(1) / heatmap.sum((1, 2)).clamp(min=1)[:, None]
    ranking = -(distribution * logits.flatten(1).log_softmax(1)).sum() / len(logits)
    pixel_errors = (boxes - targets.corners).abs().mean(1)
    errors = 4 * (1 - compute_iou_and_giou(boxes, targets.corners)[0]) + 0.1 * pixel_errors
    return (
        0.6 * calibration
        + 0.3 * ranking
        + _compute_weighted_mean(errors, heatmap.sqrt() * (heatmap > 0.05))
    )


def _compute_paper_box_loss(boxes: Tensor, targets: Targets, positive: Tensor) -> Tensor:
    distance = (boxes - targets.corners).abs().mean(1) / targets.crop_size
    return _compute_weighted_mean(
        5 * distance + 2 * (1 - compute_iou_and_giou(boxes, targets.corners)[1]), positive
    )


def compute_emt_paper_loss(prediction: Prediction, targets: Targets) -> Tensor:
    radius = (targets.size / 2).clamp(min=targets.stride / 2)
    positive = (targets.offsets.abs() <= radius).all(1) * targets.is_present
    cross_entropy = functional.binary_cross_entropy_with_logits(
        prediction.logits, positive, reduction="none"
    )
    classification = _compute_weighted_mean(cross_entropy, positive + 0.0625 * (1 - positive))
    return 8.334 * classification + _compute_paper_box_loss(prediction.boxes, targets, positive)


def compute_bftrans_paper_loss(prediction: Prediction, targets: Targets) -> Tensor:
    logits, heatmap = prediction.logits, targets.create_heatmap(0.1)
    peak, scores = (heatmap == 1).float(), logits.sigmoid()
    focal = peak * (1 - scores).square() * functional.logsigmoid(logits)
    focal = focal + (1 - heatmap) ** 4 * scores.square() * functional.logsigmoid(-logits)
    return -focal.sum() / peak.sum().clamp(min=1) + _compute_paper_box_loss(
        prediction.boxes, targets, peak
    )


TRACKING_LOSSES: dict[str, Callable[[Prediction, Targets], Tensor]] = {
    "gaussian": compute_gaussian_loss,
    "emt-paper": compute_emt_paper_loss,
    "bftrans-paper": compute_bftrans_paper_loss,
}


def compute_best_cell_iou(prediction: Prediction, targets: Targets) -> Tensor:
    """Return the mean IoU of the highest-scoring box, over the crops that contain the target."""
    best_index = prediction.logits.flatten(1).argmax(1, keepdim=True)
    iou = (
        compute_iou_and_giou(prediction.boxes, targets.corners)[0].flatten(1).gather(1, best_index)
    )
    return _compute_weighted_mean(iou.flatten(), targets.is_present.flatten())
