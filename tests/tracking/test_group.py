"""Joint tracking of scripted objects. t, c and l are tracking, coasting and lost."""

from itertools import combinations

import pytest
from fake_localizer import SceneObject, ScriptedGroup, ScriptedTrack
from hypothesis import given
from hypothesis import strategies as st

from edge_tracker import Box
from edge_tracker.tracking.group import REDETECTION_BUDGET

FIRST = SceneObject(Box(100, 100, 30, 30))
SECOND = FIRST.translate(45)._replace(identity=0.8, confidence=0.8)
GRID = [
    SceneObject(Box(20 + 60 * (index % 5), 50 + 100 * (index // 5), 16, 16)) for index in range(10)
]


@pytest.mark.parametrize(("confidence", "expected"), [(0.6, FIRST), (0.4, SECOND)])
def test_verifier_resolves_only_ambiguous_search(confidence, expected):
    track = ScriptedTrack(first_object=FIRST, box=FIRST.box)
    track.run_frames(
        FIRST._replace(confidence=confidence), SECOND._replace(confidence=0.9, identity=0.7)
    )
    assert track.target.box == expected.box


def test_targets_keep_their_own_peaks():
    group = ScriptedGroup(FIRST, SECOND)
    assert (
        group.run_frames(FIRST._replace(confidence=1.0), SECOND._replace(confidence=0.45), count=12)
        == "tt"
    )
    assert group.boxes == [FIRST.box, SECOND.box]


def test_absent_target_does_not_take_identical_neighbor():
    identical = FIRST.translate(45)
    track = ScriptedTrack(first_object=identical, box=identical.box)
    assert track.run_frames(FIRST, count=3) == "ttt"
    group = ScriptedGroup(FIRST, SECOND._replace(identity=0.99))
    assert group.run_frames(FIRST, count=90) == "tl"
    assert group.run_frames(FIRST, identical, count=10) == "tt"
    assert group.boxes == [FIRST.box, identical.box]


def test_lost_target_is_not_verified_on_more_similar_target():
    """The second object returns where only the first track searches."""
    second = FIRST.translate(180)._replace(identity=0.85)
    group = ScriptedGroup(FIRST, second)
    group.run_frames(count=1)
    assert group.run_frames(second._replace(box=FIRST.box.translate(30, 0)), count=2)[0] != "t"


def test_removed_target_releases_its_object():
    group = ScriptedGroup(FIRST, FIRST)
    assert group.run_frames(FIRST, count=9) == "tl"
    group.coordinator.remove_tracker(group.trackers.pop(0))
    assert group.run_frames(FIRST, count=9) == "t"


@pytest.mark.parametrize("visible_count", [10, 9, 6, 0])
def test_lost_targets_add_no_searches(visible_count):
    group = ScriptedGroup(*GRID)
    for _ in range(20):
        group.localizer.searches.clear()
        states = group.run_frames(*GRID[:visible_count])
        assert len(group.localizer.searches) <= 10
    assert states == ("t" * visible_count).ljust(10, "l")
    assert len(group.localizer.searches) == min(visible_count + REDETECTION_BUDGET, 10)


def test_every_lost_target_gets_a_turn():
    group = ScriptedGroup(*GRID)
    assert group.run_frames(count=10) == "l" * 10
    assert group.run_frames(*GRID, count=15, detections=GRID) == "t" * 10
    assert sorted(group.boxes) == sorted(item.box for item in GRID)


@pytest.mark.parametrize("absent_frame_count", [9, 10, 11])
def test_corrected_lost_target_is_searched_on_next_frame(absent_frame_count):
    group = ScriptedGroup(*GRID)
    group.run_frames(count=absent_frame_count)
    returned = GRID[7].translate(25, 50)
    group.trackers[7].correct_box(returned.box)
    assert group.run_frames(returned)[7] == "t"


@given(st.lists(st.lists(st.integers(-40, 40), max_size=3), max_size=12))
def test_no_two_tracking_boxes_share_an_object(offsets_by_frame):
    group = ScriptedGroup(FIRST.translate(-35), FIRST, FIRST.translate(35))
    for offsets in offsets_by_frame:
        states = group.run_frames(*map(FIRST.translate, offsets))
        boxes = [box for box, state in zip(group.boxes, states) if state == "t"]
        assert all(box.compute_iou(other) <= 0.5 for box, other in combinations(boxes, 2))
