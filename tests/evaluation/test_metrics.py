"""Tracking metrics, against the got10k and VOT toolkits."""

from types import SimpleNamespace

import numpy as np
import pytest

from edge_tracker.evaluation import metrics
from edge_tracker.evaluation.metrics import SequenceResult

FRAME_SIZE = (320, 240)


def create_random_result(seed, frame_count=150):
    """Boxes have integer coordinates, because VOT rasterizes them. Some cross the frame border."""
    rng = np.random.default_rng(seed)
    ground_truth = rng.integers((-5, -5, 20, 20), (290, 210, 60, 60), (frame_count, 4)).astype(
        float
    )
    boxes = ground_truth + rng.integers(-9, 10, (frame_count, 4)) * rng.choice(
        [0, 1, 2], (frame_count, 1)
    )
    ground_truth[1:][rng.random(frame_count - 1) < 0.15] = np.nan
    confidences = rng.random(frame_count)
    return SequenceResult(
        str(seed), ground_truth, boxes, confidences, confidences > 0.5, FRAME_SIZE
    )


RESULTS = [create_random_result(seed, 100 + 40 * seed) for seed in range(3)]


def test_one_pass_metrics_match_got10k():
    from got10k.experiments.otb import ExperimentOTB
    from got10k.utils.metrics import center_error, rect_iou

    bins, curves = SimpleNamespace(nbins_iou=21, nbins_ce=51), []
    for result in RESULTS:
        is_visible = ~np.isnan(result.ground_truth).any(axis=1)
        pair = result.boxes[is_visible], result.ground_truth[is_visible]
        curves.append(ExperimentOTB._calc_curves(bins, rect_iou(*pair), center_error(*pair)))
    success, precision = (np.mean(sequence_curves, axis=0) for sequence_curves in zip(*curves))
    actual = metrics.compute_metrics(RESULTS)
    assert (actual.success, actual.precision) == pytest.approx((success.mean(), precision[20]))


def test_long_term_metrics_match_vot_toolkit():
    from vot.analysis.longterm import compute_tpr_curves, determine_thresholds
    from vot.region import Rectangle, Special

    def convert_to_regions(boxes):
        return [Special(0) if np.isnan(box).any() else Rectangle(*box) for box in boxes]

    thresholds = determine_thresholds(
        np.concatenate([result.confidences for result in RESULTS]), 100
    )
    curves = []
    for result in RESULTS:
        sequence = SimpleNamespace(
            size=FRAME_SIZE,
            groundtruth=lambda result=result: convert_to_regions(result.ground_truth),
        )
        curves.append(
            compute_tpr_curves(
                convert_to_regions(result.boxes), result.confidences, sequence, thresholds
            )
        )
    precision, recall = np.mean(curves, axis=0)
    actual = metrics.compute_mean_curves(RESULTS)
    np.testing.assert_allclose(actual.long_term_precision, precision, atol=1e-6)
    np.testing.assert_allclose(actual.long_term_recall, recall, atol=1e-6)
    best_f_score = (2 * precision * recall / (precision + recall)).max()
    assert metrics.compute_metrics(RESULTS).long_term_f == pytest.approx(best_f_score)


def test_metrics_match_known_values():
    ground_truth = np.array([[0, 0, 100, 10.0]] * 4 + [[np.nan] * 4])
    boxes = np.array(
        [[0, 0, 100, 10.0], [24.5, 0, 100, 10], [200, 0, 9, 9], [200, 0, 9, 9], [0, 0, 9, 9]]
    )
    is_tracking = np.array([True, False, True, False, True])
    actual = metrics.compute_metrics(
        [SequenceResult("", ground_truth, boxes, np.ones(5), is_tracking, FRAME_SIZE)]
    )
    assert actual.success == pytest.approx((20 + 13) / 21 / 4)
    assert actual.precision == 0.25
    assert actual.normalised_precision == pytest.approx((51 + 26) / 51 / 4)
    assert actual.false_lock_rate == 0.4
    assert actual.claimed_when_right == 0.5
