"""A detector's boxes and `correct`, on scripted objects. t, c and l are the states."""

import pytest
from fake_localizer import BACKGROUND_COLOR, SceneObject, ScriptedTrack

from edge_tracker import Box
from edge_tracker.tracking.handover import MAX_BOXES_PER_FRAME

START = SceneObject(Box(10, 10, 16, 16))
RETURNED = START.translate(280, 200)
GREEN = (40, 200, 40)


@pytest.fixture
def track():
    return ScriptedTrack(box=START.box)


@pytest.fixture
def lost_track(track):
    assert track.run_frames(count=6)[-1] == "l"
    return track


def test_detection_is_confirmed_before_scan_reaches_it():
    camouflaged = RETURNED._replace(color=BACKGROUND_COLOR)
    track = ScriptedTrack(box=START.box, first_object=START._replace(color=BACKGROUND_COLOR))
    assert track.run_frames(count=6)[-1] == "l"
    assert track.run_frames(camouflaged, count=3, detections=[]) == "lll"
    assert track.run_frames(camouflaged, count=3, detections=[camouflaged]) == "ltt"
    assert track.target.box == RETURNED.box


@pytest.mark.parametrize(
    "changes", [{"identity": 0.7}, {"similarity": 0.3}, {"color": GREEN}, {"confidence": 0.5}]
)
def test_detection_needs_every_appearance_check(lost_track, changes):
    other = RETURNED._replace(**changes)
    assert lost_track.run_frames(other, count=30, detections=[other]) == "l" * 30


def test_detections_do_not_move_tracked_target(track):
    assert track.run_frames(START, RETURNED, count=9, detections=[RETURNED]) == "t" * 9
    assert track.target.box == START.box


def test_rejected_detection_does_not_block_others(lost_track):
    objects = [START.translate(150, 100)._replace(color=GREEN), RETURNED._replace(identity=0.9)]
    assert lost_track.run_frames(*objects, count=3, detections=objects) == "llt"


def test_long_detection_list_is_covered_at_bounded_cost(lost_track):
    others = [
        START.translate(30 * x, 30 * y)._replace(identity=0.1, confidence=0)
        for x in range(7)
        for y in range(4)
    ]
    lost_track.localizer.embed_count = 0
    lost_track.run_frames(*others, RETURNED, detections=[RETURNED, *others])
    assert lost_track.localizer.embed_count == MAX_BOXES_PER_FRAME
    assert (
        lost_track.run_frames(*others, RETURNED, count=4, detections=[RETURNED, *others]) == "lllt"
    )


def test_detection_on_one_frame_replaces_unverified_track(track):
    objects = [START._replace(identity=0.1), RETURNED]
    assert track.run_frames(*objects, count=30)[-1] == "l"
    assert track.run_frames(*objects, detections=objects) + track.run_frames(*objects) == "lt"
    assert track.target.box == RETURNED.box


@pytest.mark.parametrize("absent_frame_count", [0, 2, 30])
def test_correct_resumes_on_target(track, absent_frame_count):
    track.run_frames(count=absent_frame_count)
    track.tracker.correct_box(RETURNED.box.translate(3, 0))
    assert track.run_frames(RETURNED) == "t"
    assert track.target.box.compute_iou(RETURNED.box) > 0.8


@pytest.mark.parametrize("dx", [12, 200])
def test_correct_does_not_accept_another_object(track, dx):
    other = START.translate(dx)._replace(identity=0.7)
    track.tracker.correct_box(other.box)
    assert "t" not in track.run_frames(other, count=60)
    track.tracker.correct_box(RETURNED.box)
    assert track.run_frames(RETURNED) == "t"


def test_correct_applies_to_repeated_frame():
    track = ScriptedTrack(box=START.box, has_depth=False)
    track.tracker.correct_box(START.box.translate(14, 0))
    assert track.run_frames(START) == "t" and track.target.box == START.box
