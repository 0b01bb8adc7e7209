"""The scenarios of benchmarks/scenarios.py, in which `tracking` must not be on the wrong thing."""

import importlib

import cv2
import numpy as np
import pytest
from helpers import ROOT

from edge_tracker import Tracker
from edge_tracker.datasets.discovery import discover_sequences
from edge_tracker.sources import open_source


@pytest.fixture
def scenarios(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    return importlib.import_module("scenarios")


def test_lite_is_within_failure_limits_on_validation_sequences(scenarios, shared):
    sequences = discover_sequences(shared("data/val-aerial"), shared("data/val-ground"))
    scene = next(iter(open_source(shared("data/val-aerial/uav123_person11")))).color
    with Tracker("lite", "onnxruntime", "fp32") as tracker:
        counts = scenarios.count_failures(tracker, sequences, scene[420:720, :400])
    limits = scenarios.MAX_FAILURE_RATES
    assert not {name: count for name, count in counts.items() if count / 20 > limits[name]}


@pytest.mark.filterwarnings("ignore:emt got no depth")
def test_model_passes_scenarios_on_synthetic_sequence(scenarios, bundle, synthetic_sequence):
    occluder = cv2.blur(np.random.default_rng(0).integers(60, 160, (90, 160, 3), np.uint8), (3, 3))
    frames = [frame.color for frame in synthetic_sequence.frames]
    with Tracker(bundle, "onnxruntime") as tracker:
        runner = scenarios.Scenarios(tracker, frames, synthetic_sequence.boxes, occluder)
        names = scenarios.MAX_FAILURE_RATES
        assert not [name for name in names if getattr(runner, f"fails_{name}")()]
