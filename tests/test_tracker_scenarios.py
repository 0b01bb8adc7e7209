"""The public tracker with real weights, on synthetic scenes."""

import math
import tracemalloc

import numpy as np
import pytest
from helpers import compute_ious, track_frames

from edge_tracker import Box, InputError, Intrinsics, Tracker

BLACK = np.zeros((360, 640, 3), np.uint8)
INTRINSICS = Intrinsics(500, 500, 319.5, 179.5)


def render_scene(synthetic_sequence, dx, distance):
    """The first frame shifted by `dx` pixels, and depth with the target at `distance` meters."""
    x, y, w, h = map(round, Box(*synthetic_sequence.boxes[0]).translate(dx, 0))
    depth = np.full((360, 640), 9.0, np.float32)
    depth[y : y + h, x : x + w] = distance
    return np.roll(synthetic_sequence.frames[0].color, dx, axis=1), depth


def start_tracker(synthetic_sequence, **options):
    tracker, (color, depth) = Tracker("lite", **options), render_scene(synthetic_sequence, 0, 4)
    return tracker, tracker.init(color, synthetic_sequence.boxes[0], depth, timestamp=0)


def test_tracker_coasts_on_covered_lens(bundle, synthetic_sequence):
    with Tracker(bundle, "onnxruntime") as tracker:
        track_frames(tracker, synthetic_sequence.frames[:5], synthetic_sequence.boxes[0])
        results = [tracker.update(BLACK, synthetic_sequence.frames[0].depth * 0) for _ in range(3)]
    assert [result.state for result in results] == ["coasting"] * 3


def test_tracker_redetects_after_long_blackout(tracker, synthetic_sequence):
    last_box = track_frames(tracker, synthetic_sequence.frames[:5], synthetic_sequence.boxes[0])[
        -1
    ].box
    result = [tracker.update(BLACK) for _ in range(500)][-1]
    assert (result.state, result.box) == ("lost", last_box)
    shifted = np.roll(synthetic_sequence.frames[5].color, -213, axis=1)
    results = [tracker.update(shifted) for _ in range(20)]
    assert (results[0].state, results[-1].state) == ("lost", "tracking")
    assert compute_ious(results[-1:], synthetic_sequence.boxes[5] - (213, 0, 0, 0)) > 0.6


def test_timestamps_set_coasting_duration(tracker, synthetic_sequence):
    tracker.init(synthetic_sequence.frames[0].color, synthetic_sequence.boxes[0], timestamp=1e9)
    timeout = tracker.tuning.coast_seconds
    results = [tracker.update(BLACK, timestamp=1e9 + timeout * factor) for factor in (0.9, 1.1)]
    assert [result.state for result in results] == ["coasting", "lost"]


@pytest.mark.parametrize(("shift", "expected"), [(None, "coasting"), ((200, 0), "tracking")])
def test_camera_shift_compensates_jump(tracker, synthetic_sequence, shift, expected):
    tracker.init(synthetic_sequence.frames[0].color, synthetic_sequence.boxes[0])
    assert (
        tracker.update(
            np.roll(synthetic_sequence.frames[1].color, 200, axis=1), camera_shift=shift
        ).state
        == expected
    )


def test_color_weight_keeps_tracking(synthetic_sequence):
    with Tracker("lite", tuning={"color_weight": 2}) as tracker:
        results = track_frames(tracker, synthetic_sequence.frames, synthetic_sequence.boxes[0])
    assert compute_ious(results, synthetic_sequence.boxes).mean() > 0.65


def test_memory_is_constant_across_losses(tracker, synthetic_sequence):
    frames = [
        frame.color for frame in synthetic_sequence.frames[:10] + synthetic_sequence.frames[9::-1]
    ] + [BLACK] * 20
    tracker.init(frames[0], synthetic_sequence.boxes[0])
    tracemalloc.start()
    try:
        byte_counts = []
        for _ in range(8):
            for frame in frames:
                tracker.update(frame)
            byte_counts.append(tracemalloc.get_traced_memory()[0])
    finally:
        tracemalloc.stop()
    assert byte_counts[-1] - byte_counts[2] < 10_000


def test_spawned_tracker_has_independent_state(synthetic_sequence):
    parent, frames = Tracker("lite"), synthetic_sequence.frames[:8]
    expected = track_frames(parent, frames, synthetic_sequence.boxes[0])
    parent.init(frames[0].color, (20, 20, 40, 40))
    with parent.spawn() as child:
        results = track_frames(child, frames[:1], synthetic_sequence.boxes[0])
        for index, frame in enumerate(frames[1:]):
            results.append(child.update(frame.color, frame.depth, timestamp=frame.timestamp))
            if index < 3:
                parent.update(frame.color)
            else:
                parent.close()
    assert results == expected


def test_position_and_velocity_are_in_optical_frame(synthetic_sequence):
    tracker, _ = start_tracker(synthetic_sequence, intrinsics=INTRINSICS.get_matrix())
    for index in range(1, 25):
        result = tracker.update(
            *render_scene(synthetic_sequence, 5 * index, 4), timestamp=index / 20
        )
    x, y = np.add(Box(*synthetic_sequence.boxes[0]).centre, (120 - 320, -180)) / 500
    assert math.dist(result.position, (4 * x, 4 * y, 4)) < 0.02 * 4
    assert result.velocity == pytest.approx((5 * 20 / 500 * 4, 0, 0), abs=0.05)
    assert result.bearing == pytest.approx(
        (math.atan(x), math.atan2(-y, math.hypot(x, 1))), abs=0.01
    )


def test_result_fields_need_only_their_own_inputs(synthetic_sequence):
    _, result = start_tracker(synthetic_sequence)
    assert (result.distance, result.bearing, result.position) == (4, None, None)
    result = start_tracker(synthetic_sequence, intrinsics=INTRINSICS)[0].update(
        synthetic_sequence.frames[0].color
    )
    assert result.bearing and result.state == "tracking"
    assert (result.distance, result.position) == (None, None)


def test_depth_scale_converts_units(synthetic_sequence):
    with Tracker("lite", depth_scale=0.00025) as tracker:
        depth = np.full((360, 640), 8000, np.uint16)
        assert (
            tracker.init(
                synthetic_sequence.frames[0].color, synthetic_sequence.boxes[0], depth
            ).distance
            == 2
        )


def test_delayed_depth_is_sampled_at_earlier_box(synthetic_sequence):
    tracker, _ = start_tracker(synthetic_sequence)
    for index in range(1, 6):
        color, _ = render_scene(synthetic_sequence, 25 * index, 4)
        _, depth = render_scene(synthetic_sequence, 25 * max(index - 2, 0), 4)
        result = tracker.update(color, depth, timestamp=index / 30, depth_age=2 / 30)
    assert result.distance == 4


@pytest.mark.parametrize("plain", [False, True])
@pytest.mark.parametrize("color", [(0, 0, 0), (255, 255, 255), (200, 0, 0)])
def test_blank_image_is_not_a_detection(plain, color):
    frame = np.full_like(BLACK, color)
    with Tracker("lite", plain=plain) as tracker:
        tracker.init(frame, (300, 160, 40, 40), timestamp=0)
        result = tracker.update(frame, timestamp=0.3)
    assert (result.state, result.confidence) == ("coasting", 0)


def test_repeated_frames_give_same_results(tracker, synthetic_sequence):
    frames, box = (
        [frame._replace(depth=None) for frame in synthetic_sequence.frames],
        synthetic_sequence.boxes[0],
    )
    repeated = [
        frame._replace(timestamp=frame.timestamp + index / 120)
        for frame in frames
        for index in range(4)
    ]
    expected, actual = (
        [result.box for result in track_frames(tracker, run, box)] for run in (frames, repeated)
    )
    np.testing.assert_allclose(actual[::4], expected, atol=0.05)


def test_intrinsics_follow_change_of_resolution(synthetic_sequence):
    tracker, _ = start_tracker(synthetic_sequence, intrinsics=INTRINSICS)
    frame = np.zeros((180, 320, 3), np.uint8)
    assert tracker.init(frame, (150, 80, 20, 20)).bearing == pytest.approx((0, 0))
    assert tracker.intrinsics == (250, 250, 159.5, 89.5)
    with pytest.raises(InputError, match="aspect ratio"):
        tracker.init(frame[:, :240], (110, 80, 20, 20))
    tracker.intrinsics = 300, 300, 119.5, 89.5
    assert tracker.init(frame[:, :240], (110, 80, 20, 20)).bearing == pytest.approx((0, 0))
    with pytest.raises(InputError, match="focal length"):
        tracker.intrinsics = 0, 0, 1, 1


def test_point_selects_object_extent(tracker, synthetic_sequence):
    box = Box(*synthetic_sequence.boxes[0])
    result = tracker.init(synthetic_sequence.frames[0].color, point=box.centre, timestamp=3)
    assert compute_ious([result], box) > 0.5 and result.timestamp == 3


@pytest.mark.parametrize(
    ("selection", "cause"),
    [
        ({}, "either"),
        ({"box": (1, 1, 9, 9), "point": (5, 5)}, "either"),
        ({"point": (700, 5)}, "outside"),
    ],
)
def test_init_rejects_invalid_selection(tracker, selection, cause):
    with pytest.raises(InputError, match=cause):
        tracker.init(BLACK, **selection)
