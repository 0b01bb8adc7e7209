"""The TensorRT backend's transfers, contexts and memory, on the fake GPU."""

import gc
import sys

import numpy as np
import pytest
from helpers import (
    compute_ious,
    track_frames,
)

from edge_tracker import Tracker, TrackerGroup
from edge_tracker.bundle.registry import open_bundle

LITE = open_bundle("lite")


def test_update_uses_one_upload_one_launch_and_no_allocation(gpu, synthetic_sequence):
    with Tracker("lite", "tensorrt", plain=True) as tracker:
        track_frames(tracker, synthetic_sequence.frames[:2], synthetic_sequence.boxes[0])
        driver = gpu.driver
        allocation_count, driver.upload_sizes, driver.graph_launch_count = (
            driver.allocation_count,
            [],
            0,
        )
        enqueue_count = driver.enqueue_count
        for frame in synthetic_sequence.frames[2:7]:
            tracker.update(frame.color)
        assert driver.upload_sizes == [LITE.manifest.search.size**2 * 3] * 5
        assert (driver.allocation_count, driver.graph_launch_count) == (allocation_count, 5)
        assert driver.enqueue_count - enqueue_count == 5


def test_alternating_targets_upload_only_their_crops(gpu, synthetic_sequence):
    boxes, frames = (
        [synthetic_sequence.boxes[0], (40, 40, 50, 30), (400, 200, 30, 60)],
        synthetic_sequence.frames[:6],
    )
    with Tracker("lite", "tensorrt", plain=True) as tracker:
        expected = [track_frames(tracker, frames, box)[2:] for box in boxes]
        trackers = [tracker, tracker.spawn(), tracker.spawn()]
        for target_tracker, box in zip(trackers, boxes):
            track_frames(target_tracker, frames[:2], box)
        gpu.driver.upload_sizes = []
        results = [
            [target.update(frame.color, frame.depth) for target in trackers] for frame in frames[2:]
        ]
        assert gpu.driver.upload_sizes == [LITE.manifest.search.size**2 * 3] * 12
        assert [list(target_results) for target_results in zip(*results)] == expected
        for target_tracker in trackers:
            target_tracker.close()


def test_group_synchronizes_once_per_frame(gpu, synthetic_sequence):
    boxes = [synthetic_sequence.boxes[0], (40, 40, 50, 30), (400, 200, 30, 60)]
    frame = synthetic_sequence.frames[0]
    with TrackerGroup("lite", "tensorrt", tuning={"sure_confidence": 0}) as group:
        for box in boxes:
            group.add_target(frame.color, box)
        group.update(frame.color, frame.depth)
        driver = gpu.driver
        allocation_count, driver.synchronization_count, driver.graph_launch_count = (
            driver.allocation_count,
            0,
            0,
        )
        for _ in range(5):
            group.update(frame.color, frame.depth)
        assert (driver.synchronization_count, driver.graph_launch_count) == (5, 15)
        assert driver.allocation_count == allocation_count


def test_template_updates_reuse_device_memory(gpu, synthetic_sequence):
    with Tracker("lite", "tensorrt", tuning={"refresh_frames": 1}) as tracker:
        track_frames(tracker, synthetic_sequence.frames[:4], synthetic_sequence.boxes[0])
        allocation_count, gpu.driver.upload_sizes = gpu.driver.allocation_count, []
        track_frames(tracker, synthetic_sequence.frames, synthetic_sequence.boxes[0])
        assert len(set(gpu.driver.upload_sizes)) == 3  # both crops, and updated templates
        assert gpu.driver.allocation_count == allocation_count


@pytest.mark.parametrize("capture_failure", ["not installed", "fails"])
def test_backend_gives_same_results_without_graph_capture(
    gpu, monkeypatch, synthetic_sequence, capture_failure
):
    with Tracker("lite", "tensorrt") as tracker:
        expected = track_frames(tracker, synthetic_sequence.frames[:6], synthetic_sequence.boxes[0])
    gpu.driver.graph_launch_count, gpu.driver.can_capture = 0, False
    if capture_failure == "not installed":
        monkeypatch.setitem(sys.modules, "cuda.cuda", None)
    with Tracker("lite", "tensorrt") as tracker:
        assert (
            track_frames(tracker, synthetic_sequence.frames[:6], synthetic_sequence.boxes[0])
            == expected
        )
    assert gpu.driver.graph_launch_count == 0


@pytest.mark.parametrize("interrupted_call", ["push", "enqueue"])
def test_keyboard_interrupt_pops_context_and_keeps_tracker_usable(
    gpu, synthetic_sequence, interrupted_call
):
    with Tracker("lite", "tensorrt") as tracker:
        tracker.init(synthetic_sequence.frames[0].color, synthetic_sequence.boxes[0])
        gpu.driver.interrupted_call = interrupted_call
        with pytest.raises(KeyboardInterrupt):
            tracker.update(synthetic_sequence.frames[1].color)
        assert gpu.driver.stack == []
        assert (
            compute_ious(
                [tracker.update(synthetic_sequence.frames[1].color)], synthetic_sequence.boxes[1]
            )
            > 0.6
        )
    gpu.driver.interrupted_call = interrupted_call
    with pytest.raises(KeyboardInterrupt):
        Tracker("lite", "tensorrt")
    assert gpu.driver.stack == [] and gpu.driver.memory == {}


def test_backend_preserves_external_context(gpu, synthetic_sequence):
    gpu.driver.stack.append("external context")
    with Tracker("lite", "tensorrt") as tracker:
        track_frames(tracker, synthetic_sequence.frames[:2], synthetic_sequence.boxes[0])
    assert gpu.driver.stack.pop() == "external context"


def test_garbage_collection_frees_gpu_resources(gpu):
    tracker = Tracker("lite", "tensorrt")
    assert gpu.driver.memory and gpu.driver.pinned
    del tracker
    gc.collect()
    assert not gpu.driver.memory and not gpu.driver.pinned and not gpu.driver.streams


@pytest.mark.parametrize("nan_output", ["scores", "boxes", "kernel"])
def test_non_finite_outputs_give_finite_results(gpu, synthetic_sequence, nan_output):
    with Tracker("lite", "tensorrt") as tracker:
        tracker.init(synthetic_sequence.frames[0].color, synthetic_sequence.boxes[0])
        gpu.trt.transform_output = lambda name, value: (
            value * np.nan if name == nan_output else value
        )
        results = [tracker.update(synthetic_sequence.frames[0].color) for _ in range(12)]
        assert np.isfinite([(*result.box, result.confidence) for result in results]).all()
        assert (results[-1].state == "tracking") == (nan_output == "kernel")
        gpu.trt.transform_output = None
        assert [tracker.update(synthetic_sequence.frames[0].color) for _ in range(4)][
            -1
        ].state == "tracking"
