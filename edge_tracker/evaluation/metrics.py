"""Tracking metrics, as the GOT-10k and VOT toolkits define them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from edge_tracker.geometry.box import clip_boxes_to_frame, compute_iou

IOU_THRESHOLDS = np.linspace(0, 1, 21)
PIXEL_THRESHOLDS = np.arange(51.0)
NORMALIZED_THRESHOLDS = np.linspace(0, 0.5, 51)
PRECISION_PIXELS = 20
CONFIDENCE_THRESHOLD_COUNT = 100
FALSE_POSITIVE_IOU = 0.1
TRUE_POSITIVE_IOU = 0.5


@dataclass(frozen=True)
class SequenceResult:
    """A tracker's output and the ground truth, with one row per frame from the initial frame.

    Boxes are x, y, width and height in pixels, or NaN if absent. `frame_size` is width and height.
    """

    name: str
    ground_truth: np.ndarray
    boxes: np.ndarray
    confidences: np.ndarray
    is_tracking: np.ndarray
    frame_size: tuple[int, int]


@dataclass(frozen=True)
class TrackingMetrics:
    """Field names are the keys of `eval --json`. docs/data.md defines each one."""

    success: float
    precision: float
    normalised_precision: float
    long_term_precision: float
    long_term_recall: float
    long_term_f: float
    false_lock_rate: float
    claimed_when_right: float


@dataclass(frozen=True)
class MetricCurves:
    """Means over sequences. The long-term curves are in order of decreasing threshold."""

    success: np.ndarray
    precision: np.ndarray
    normalized_precision: np.ndarray
    long_term_precision: np.ndarray
    long_term_recall: np.ndarray


def _compute_one_pass_curves(result: SequenceResult) -> tuple[np.ndarray, ...]:
    is_visible = np.isfinite(result.ground_truth).all(axis=1)
    ground_truth, boxes = result.ground_truth[is_visible], result.boxes[is_visible]
    offsets = boxes[:, :2] + boxes[:, 2:] / 2 - ground_truth[:, :2] - ground_truth[:, 2:] / 2
    pixel_errors = np.linalg.norm(offsets, axis=1)
    normalized_errors = np.linalg.norm(offsets / np.maximum(ground_truth[:, 2:], 1), axis=1)
    return (
        (compute_iou(boxes, ground_truth)[:, None] > IOU_THRESHOLDS).mean(axis=0),
        (pixel_errors[:, None] <= PIXEL_THRESHOLDS).mean(axis=0),
        (normalized_errors[:, None] <= NORMALIZED_THRESHOLDS).mean(axis=0),
    )


def compute_confidence_thresholds(confidences: np.ndarray) -> np.ndarray:
    """Return decreasing thresholds that are evenly spaced by rank, from +∞ to −∞."""
    ranked = np.sort(confidences[~np.isnan(confidences)])[::-1]
    count = CONFIDENCE_THRESHOLD_COUNT - 2
    if len(ranked) > count:
        step = len(ranked) // count
        ranked = ranked[np.round(np.linspace(step, len(ranked) - step, count)).astype(int)]
    return np.concatenate([[np.inf], ranked, [-np.inf]])


def _compute_long_term_curves(
    result: SequenceResult, thresholds: np.ndarray
) -> tuple[np.ndarray, ...]:
    ious = compute_iou(
        *(
            clip_boxes_to_frame(boxes, *result.frame_size)
            for boxes in (result.boxes, result.ground_truth)
        )
    )
    is_selected = result.confidences[:, None] >= thresholds
    counts, iou_sums = is_selected.sum(axis=0), ious @ is_selected
    precision = np.where(counts > 0, iou_sums / np.maximum(counts, 1), 1)
    return precision, iou_sums / np.isfinite(result.ground_truth).all(axis=1).sum()


def compute_mean_curves(results: Sequence[SequenceResult]) -> MetricCurves:
    thresholds = compute_confidence_thresholds(
        np.concatenate([result.confidences for result in results])
    )
    curves = [
        (*_compute_one_pass_curves(result), *_compute_long_term_curves(result, thresholds))
        for result in results
    ]
    return MetricCurves(*(np.mean(sequence_curves, axis=0) for sequence_curves in zip(*curves)))


def compute_metrics(results: Sequence[SequenceResult]) -> TrackingMetrics:
    """Long-term metrics are taken at the confidence threshold with the highest F-score."""
    curves = compute_mean_curves(results)
    precision, recall = curves.long_term_precision, curves.long_term_recall
    f_scores = 2 * precision * recall / np.maximum(precision + recall, 1e-12)
    best_index = int(f_scores.argmax())
    false_positive_rates, true_positive_states = [], []
    for result in results:
        ious = compute_iou(result.boxes, result.ground_truth)
        false_positive_rates.append(np.mean(result.is_tracking & (ious <= FALSE_POSITIVE_IOU)))
        true_positive_states.append(result.is_tracking[ious > TRUE_POSITIVE_IOU])
    return TrackingMetrics(
        success=float(curves.success.mean()),
        precision=float(curves.precision[PRECISION_PIXELS]),
        normalised_precision=float(curves.normalized_precision.mean()),
        long_term_precision=float(precision[best_index]),
        long_term_recall=float(recall[best_index]),
        long_term_f=float(f_scores[best_index]),
        false_lock_rate=float(np.mean(false_positive_rates)),
        claimed_when_right=float(np.concatenate(true_positive_states).mean()),
    )
