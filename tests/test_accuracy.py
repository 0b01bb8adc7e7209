"""The accuracy regression test. Raise the baseline when a change improves on it."""

import json

import pytest
from helpers import ROOT

from edge_tracker import Tracker
from edge_tracker.datasets.discovery import discover_sequences
from edge_tracker.evaluation.metrics import compute_metrics
from edge_tracker.evaluation.runner import evaluate_frames
from edge_tracker.evaluation.starts import generate_starts

# Rounding differences between CPUs change the outcome of single runs.
AUC_TOLERANCE = 0.01
FALSE_POSITIVE_TOLERANCE = 0.01
RECALL_TOLERANCE = 0.01


@pytest.mark.parametrize("mode", ["unverified", "verified"])
def test_lite_matches_accuracy_baseline(shared, mode):
    baseline = json.loads((ROOT / "tests" / "accuracy_baseline.json").read_text())
    baseline.update(baseline["modes"][mode])
    sequences = discover_sequences(*(shared(f"data/{name}") for name in baseline["data"]))
    with Tracker("lite", "onnxruntime", "fp32", tuning=baseline["tuning"]) as tracker:
        results = [
            evaluate_frames(tracker, sequence.name, frames, boxes)
            for sequence in sequences
            for frames, boxes in generate_starts(
                list(sequence.source), sequence.boxes, baseline["starts"]
            )
        ]
    metrics = compute_metrics(results)
    assert metrics.success >= baseline["success"] - AUC_TOLERANCE, metrics
    assert metrics.false_lock_rate <= baseline["false_lock_rate"] + FALSE_POSITIVE_TOLERANCE, (
        metrics
    )
    assert metrics.claimed_when_right >= baseline["claimed_when_right"] - RECALL_TOLERANCE, metrics
