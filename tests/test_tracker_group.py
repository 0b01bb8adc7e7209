"""The public interface of several targets, a detector's boxes and `correct`."""

from itertools import combinations

import numpy as np
import pytest
from helpers import compute_ious, track_frames

from edge_tracker import Box, InputError, State, StateError, Tracker, TrackerGroup
from edge_tracker.evaluation.runner import track_group
from edge_tracker.sources import open_source
from edge_tracker.tracker_group import MAX_TARGET_COUNT

OTHER_BOX = (40, 40, 50, 30)
INTRINSICS = (460, 460, 320, 180)


@pytest.fixture
def group():
    with TrackerGroup("lite", "onnxruntime") as tracker_group:
        yield tracker_group


@pytest.fixture
def color(synthetic_sequence):
    return synthetic_sequence.frames[0].color


def test_group_of_one_equals_tracker(group, tracker, synthetic_sequence):
    frames, box = synthetic_sequence.frames, synthetic_sequence.boxes[0]
    results = [results[1] for _, results in track_group(group, frames, [{"box": box}])]
    assert results == track_frames(tracker, frames, box)


def test_group_reports_position_of_each_target(group, synthetic_sequence):
    """The frame is two copies of the scene, side by side."""
    frames = [
        frame._replace(color=np.hstack([frame.color] * 2), depth=np.hstack([frame.depth] * 2))
        for frame in synthetic_sequence.frames
    ]
    boxes = {1: synthetic_sequence.boxes, 2: synthetic_sequence.boxes + np.array([640, 0, 0, 0])}
    group.intrinsics = INTRINSICS
    selections = [{"box": boxes[1][0]}, {"point": Box(*boxes[2][0]).centre}]
    outputs = [results for _, results in track_group(group, frames, selections)]
    for track_id, expected_boxes in boxes.items():
        assert compute_ious([results[track_id] for results in outputs], expected_boxes).mean() > 0.5
    left, right = outputs[-1].values()
    assert right.position.x - left.position.x == pytest.approx(640 / 460 * left.distance, rel=0.05)


def test_track_ids_are_not_reused(group, color):
    assert group.update(color) == {}
    assert [group.add_target(color, OTHER_BOX) for _ in range(2)] == [1, 2]
    group.remove_target(2)
    assert group.add_target(color, OTHER_BOX) == 3 and list(group.update(color)) == [1, 3]
    for call in (lambda: group.remove_target(2), lambda: group.correct(2, OTHER_BOX)):
        with pytest.raises(InputError, match="no track ID 2"):
            call()


def test_rejected_call_changes_no_track(group, color):
    group.add_target(color, OTHER_BOX, timestamp=1)
    group.add_target(color, (300, 200, 40, 40), timestamp=5)
    with pytest.raises(InputError, match="went back"):
        group.update(color, timestamp=3)
    with pytest.raises(InputError, match="size changed"):
        group.add_target(color[:100], OTHER_BOX)
    group.remove_target(2)
    assert [result.timestamp for result in group.update(color, timestamp=2).values()] == [2]


def test_group_limits_target_count(group, color):
    for _ in range(MAX_TARGET_COUNT):
        group.add_target(color, OTHER_BOX)
    with pytest.raises(InputError, match="limited to 256"):
        group.add_target(color, OTHER_BOX)


def test_closed_group_raises(group, color):
    group.close()
    for call in (lambda: group.update(color), lambda: group.add_target(color, OTHER_BOX)):
        with pytest.raises(StateError, match="Create a new TrackerGroup"):
            call()


def test_people_in_group_do_not_share_a_box(group, shared):
    source = open_source(shared("data/val-aerial/uav123_group2_2"))
    boxes = [(616, 315, 31, 61), (688, 272, 21, 60), (845, 447, 25, 60)]
    tracked = [
        [result.box for result in results.values() if result.state is State.TRACKING]
        for _, results in track_group(group, source, [{"box": box} for box in boxes])
    ]
    is_shared = [any(a.compute_iou(b) > 0.3 for a, b in combinations(item, 2)) for item in tracked]
    assert np.mean(is_shared) <= 0.02 and np.mean(list(map(len, tracked))) > 2


@pytest.mark.parametrize(
    ("detections", "message"),
    [
        (np.ones((2, 6)), "shape \\(2, 6\\)"),
        ((10, 10, 20, 20), "shape \\(4,\\)"),
        ([(10, 10, 20, 20), (10, 10, np.nan, 20)], "Detection 1"),
        ([(10, 10, -5, 20)], "Detection 0"),
        ([(0.5, 0.5, 0.1, 0.1)], "frame fractions"),
        ([(1, 2, 3, 4), (1, 2)], "N×4"),
        ("boxes", "N×4"),
    ],
)
def test_invalid_detections_raise(tracker, color, detections, message):
    tracker.init(color, OTHER_BOX)
    with pytest.raises(InputError, match=message):
        tracker.update(color, detections=detections)


@pytest.mark.parametrize(
    "detections", [[], np.empty((0, 6)), [(5, 5, 0, 0)], [(-90, 0, 50, 30)], np.int32([OTHER_BOX])]
)
def test_empty_and_degenerate_detections_are_accepted(tracker, color, detections):
    tracker.init(color, OTHER_BOX)
    for timestamp in range(3):
        result = tracker.update(np.zeros_like(color), timestamp=timestamp, detections=detections)
    assert result.state is State.LOST


def test_plain_tracker_rejects_detections(color):
    with Tracker("lite", plain=True) as tracker, pytest.raises(InputError, match="plain=True"):
        tracker.init(color, OTHER_BOX)
        tracker.update(color, detections=[])


@pytest.mark.parametrize("plain", [False, True])
def test_correct_moves_track_to_target(synthetic_sequence, color, plain):
    box = Box(*synthetic_sequence.boxes[0])
    dx = 250 if box.x < 320 else -250
    with Tracker("lite", plain=plain) as tracker:
        with pytest.raises(StateError, match="correct was called before init"):
            tracker.correct(box)
        tracker.init(color, box)
        tracker.correct(box.translate(dx + 8, 5))
        result = tracker.update(np.roll(color, dx, axis=1))
    assert result.state is State.TRACKING and result.box.compute_iou(box.translate(dx, 0)) > 0.6


def test_correct_does_not_accept_another_person(tracker, shared):
    frames = iter(open_source(shared("data/val-aerial/uav123_group2_2")))
    tracker.init(next(frames).color, (616, 315, 31, 61))
    tracker.correct((845, 447, 25, 60))
    results = [tracker.update(next(frames).color) for _ in range(5)]
    assert results[0].state is State.COASTING and results[0].box.x > 800
    # Re-detection may return to the target, which stays left of x = 650.
    assert all(result.box.x < 650 for result in results if result.state is State.TRACKING)
