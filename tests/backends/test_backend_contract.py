"""Tests of the Backend interface. `pytest -m gpu` runs them on real TensorRT."""

import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from helpers import compute_ious, track_frames

from edge_tracker import Tracker
from edge_tracker.backends.reference_check import compare_reference_outputs, load_inputs
from edge_tracker.backends.selection import open_backend
from edge_tracker.backends.tensorrt.builder import build_engines
from edge_tracker.bundle.reference import load_reference_samples
from edge_tracker.bundle.registry import open_bundle

DEVICE_MODELS = os.environ.get("EDGE_TRACKER_TEST_MODELS", "lite").split(os.pathsep)
VARIANTS = [
    *(("onnxruntime", "lite", precision) for precision in ("fp32", "int8")),
    *(("fake", "lite", precision) for precision in ("fp16", "int8")),
    *(
        pytest.param(("tensorrt", model, precision), marks=pytest.mark.gpu)
        for model in DEVICE_MODELS
        for precision in ("fp32", "fp16", "int8")
    ),
]


@pytest.fixture(params=VARIANTS, ids=lambda variant: "-".join(Path(part).name for part in variant))
def backend_and_bundle(request):
    name, model, precision = request.param
    if name == "fake":
        request.getfixturevalue("install_gpu")()
        name = "tensorrt"
    if name == "tensorrt":
        request.getfixturevalue("real_gpu")
        build_engines(open_bundle(model), precision)
    bundle = open_bundle(model)
    backend = open_backend(bundle, name, precision)
    assert (backend.name, backend.precision) == (name, precision)
    yield backend, bundle
    backend.close()


def test_backend_matches_reference_outputs(backend_and_bundle):
    backend, bundle = backend_and_bundle
    assert compare_reference_outputs(backend, load_reference_samples(bundle)).is_within_tolerance(
        bundle.manifest.tolerances[backend.precision]
    )


def test_backend_stores_no_target_state(backend_and_bundle):
    backend, bundle = backend_and_bundle
    samples, templates = load_reference_samples(bundle), []
    for sample in samples[:2]:
        load_inputs(backend.template_inputs, sample.template)
        templates.append(backend.encode())
    load_inputs(backend.search_inputs, samples[0].search)
    first, other, repeated = (backend.search(templates[index])[0].copy() for index in (0, 1, 0))
    np.testing.assert_array_equal(first, repeated)
    assert np.abs(first - other).max() > 0.01


def test_batch_equals_single_searches(backend_and_bundle):
    """The first batch uploads every template, and the second finds them on the device."""
    backend, bundle = backend_and_bundle
    samples, templates = load_reference_samples(bundle)[:3], []
    for sample in samples:
        load_inputs(backend.template_inputs, sample.template)
        templates.append(backend.encode())
    for _ in range(2):
        batch = backend.search_batch(
            templates, lambda index, inputs: load_inputs(inputs, samples[index].search)
        )
        assert len(batch) == len(samples) > 1
        for sample, template, outputs in zip(samples, templates, batch):
            load_inputs(backend.search_inputs, sample.search)
            np.testing.assert_equal(outputs, backend.search(template))


def test_backend_gives_same_results_on_any_thread(backend_and_bundle, synthetic_sequence):
    def track_and_close(tracker):
        with tracker:
            return track_frames(
                tracker, synthetic_sequence.frames[:10], synthetic_sequence.boxes[0]
            )

    with Tracker(backend_and_bundle[0]) as tracker, ThreadPoolExecutor(3) as pool:
        expected = track_and_close(tracker.spawn())
        concurrent_results = list(pool.map(track_and_close, [tracker.spawn() for _ in range(3)]))
    assert concurrent_results == [expected] * 3
    assert compute_ious(expected, synthetic_sequence.boxes[:10]).mean() > 0.65


def test_backend_times_stages_and_closes_idempotently(backend_and_bundle):
    backend, _ = backend_and_bundle
    stages = backend.time_search(backend.encode())
    assert "network" in stages and min(stages.values()) > 0
    backend.close()
    backend.close()
