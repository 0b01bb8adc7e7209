"""Every state transition, on scripted detections. t, c and l are tracking, coasting and lost."""

import pytest
from fake_localizer import TARGET_BOX, SceneObject, ScriptedTrack

from edge_tracker import Box
from edge_tracker.tracking.distractor_check import CHECK_FRAME_COUNT
from edge_tracker.tracking.long_term import MAX_SEARCHES_PER_FRAME, LongTermTracker
from edge_tracker.tracking.short_term import ShortTermTracker

TARGET = SceneObject()
GREEN, ORANGE, PALE_RED, DARK = (40, 200, 40), (30, 65, 200), (55, 55, 185), (2, 2, 2)


@pytest.fixture
def track():
    return ScriptedTrack()


@pytest.fixture
def lost_track(track):
    assert track.run_frames(count=6) == "ccclll"
    return track


def get_embedding(track):
    return track.localizer.searches[-1].template.tensors["embedding"].tolist()


@pytest.mark.parametrize(
    ("scene_object", "expected"),
    [
        (TARGET, "t"),
        (TARGET._replace(confidence=0.7, similarity=0, color=GREEN), "t"),
        (TARGET._replace(confidence=0.4, similarity=0.31), "t"),
        (TARGET._replace(confidence=0.39), "c"),
        (TARGET._replace(confidence=0.69, similarity=0.29), "c"),
        (TARGET._replace(confidence=0.69, color=GREEN), "c"),
        (TARGET._replace(confidence=0.69, color=ORANGE), "t"),
        (TARGET._replace(distance=3.5), "t"),
    ],
)
def test_tracking_state_gates_continuous_motion(track, scene_object, expected):
    assert track.run_frames(scene_object) == expected


@pytest.mark.parametrize(
    ("changes", "expected"),
    [({}, "t"), ({"similarity": 0.29}, "c"), ({"color": ORANGE}, "c"), ({"color": PALE_RED}, "t")],
)
def test_tracking_state_checks_appearance_after_jump(track, changes, expected):
    assert track.run_frames(TARGET.translate(50)._replace(**changes)) == expected


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({"confidence": 0.5, "similarity": 0.51}, "t"),
        ({"confidence": 0.49}, "c"),
        ({"similarity": 0.49}, "c"),
        ({"color": ORANGE}, "c"),
        ({"distance": 2.0}, "c"),
    ],
)
def test_coasting_state_gates_resumption(track, changes, expected):
    assert track.run_frames() + track.run_frames(TARGET._replace(**changes)) == "c" + expected


@pytest.mark.parametrize(("fps", "expected"), [(10, 1), (30, 3), (120, 13)])
def test_coasting_timeout_is_independent_of_frame_rate(track, fps, expected):
    assert track.run_frames(count=fps, elapsed_seconds=1 / fps) == "c" * expected + "l" * (
        fps - expected
    )


@pytest.mark.parametrize(
    ("dx", "confidence", "expected_dx"), [(15, 0.2, 15), (15, 0.19, 0), (30, 0.39, 0)]
)
def test_coasting_box_follows_near_detection_at_fixed_size(track, dx, confidence, expected_dx):
    box = Box.from_center(*TARGET_BOX.translate(dx, 0).centre, 20, 60)
    assert track.run_frames(SceneObject(box, confidence)) == "c"
    assert track.target.box == TARGET_BOX.translate(expected_dx, 0)
    assert track.target.distance is None


def test_lost_state_resumes_at_once_after_continuous_detections(track):
    assert track.run_frames(TARGET._replace(confidence=0.3), count=6) == "ccclll"
    assert track.run_frames(TARGET._replace(confidence=0.5)) == "t"


def test_lost_state_needs_consecutive_confirmations(lost_track):
    assert lost_track.run_frames(TARGET, count=2) == "lt"


def test_lost_state_ignores_intermittent_detections(lost_track):
    states = "".join(lost_track.run_frames(TARGET) + lost_track.run_frames() for _ in range(15))
    assert states == "l" * 30
    assert get_embedding(lost_track) == [1, 0]


@pytest.mark.parametrize(
    ("changes", "is_redetected"),
    [
        ({"confidence": 0.6, "similarity": 0.71}, True),
        ({"confidence": 0.6, "similarity": 0.69}, False),
        ({"confidence": 0.9, "similarity": 0.53}, True),
        ({"confidence": 0.9, "similarity": 0.51}, False),
        ({"confidence": 0.59}, False),
        ({"color": ORANGE}, False),
        ({"distance": 0.3}, False),
    ],
)
def test_lost_state_gates_redetection(lost_track, changes, is_redetected):
    scene_object = TARGET.translate(-120, 80)._replace(**changes)
    assert lost_track.run_frames(scene_object, count=12)[-1] == ("t" if is_redetected else "l")
    assert lost_track.target.box == (scene_object.box if is_redetected else TARGET_BOX)


def test_lost_state_bounds_searches_per_frame(lost_track):
    lost_track.localizer.searches.clear()
    assert lost_track.run_frames(count=500) == "l" * 500
    assert len(lost_track.localizer.searches) == 500 * MAX_SEARCHES_PER_FRAME


def test_lost_state_restores_size_after_border_exit(track):
    for x in range(120, 0, -20):
        assert track.run_frames(SceneObject(Box(x, 100, 40, 40))) == "t"
    assert track.run_frames(SceneObject(Box(0, 100, 20, 40)), count=4) == "tttt"
    assert track.target.box.w < 25
    assert track.run_frames() == "c"
    assert track.target.box[2:] == (40, 40)


@pytest.mark.parametrize(("confidence", "expected_dx"), [(0.95, 0), (0.6, 100)])
def test_distractor_check_switches_only_to_better_detection(confidence, expected_dx):
    track, distractor = ScriptedTrack(), SceneObject(confidence=0.8, similarity=0.9)
    assert track.run_frames(count=3) == "ccc"
    for dx in (25, 50, 75, 100):
        assert track.run_frames(distractor.translate(dx)) == "t"
    states = track.run_frames(
        distractor.translate(100), TARGET._replace(confidence=confidence), count=6
    )
    assert states == "t" * 6
    assert track.target.box == TARGET_BOX.translate(expected_dx, 0)


def test_distractor_check_ignores_single_frame_detection(track):
    distractor = SceneObject(confidence=0.8, similarity=0.9)
    track.run_frames(count=3)
    for dx in (25, 50, 75, 100):
        track.run_frames(distractor.translate(dx))
    for _ in range(6):
        track.run_frames(distractor.translate(100), TARGET._replace(confidence=1.0))
        track.run_frames(distractor.translate(100))
    assert track.target.box == TARGET_BOX.translate(100, 0)


def test_distractor_check_suspends_template_updates_and_ends(track):
    track.run_frames(count=2)
    track.localizer.searches.clear()
    track.run_frames(TARGET._replace(similarity=0.8), count=CHECK_FRAME_COUNT)
    assert len(track.localizer.searches) == 2 * CHECK_FRAME_COUNT
    assert get_embedding(track) == [1, 0]
    track.run_frames(TARGET._replace(similarity=0.8), count=2)
    assert len(track.localizer.searches) == 2 * CHECK_FRAME_COUNT + 2
    assert get_embedding(track) == pytest.approx([0.95, 0.15])


def test_template_updates_at_interval(track):
    track.run_frames(TARGET._replace(similarity=0.8), count=5)
    assert (get_embedding(track), track.localizer.encode_count) == ([1, 0], 2)
    track.run_frames(TARGET, count=4)
    assert (get_embedding(track), track.localizer.encode_count) == (pytest.approx([0.95, 0.15]), 2)


@pytest.mark.parametrize("changes", [{"similarity": 0.29}, {"similarity": 0.8, "confidence": 0.45}])
def test_template_skips_dissimilar_or_low_confidence_samples(track, changes):
    assert track.run_frames(TARGET._replace(**changes), count=12) == "t" * 12
    assert get_embedding(track) == [1, 0]


def test_color_anomaly_delays_template_update(track):
    anomalous = TARGET._replace(similarity=0.8, color_agreement=0.3)
    track.run_frames(anomalous, count=4 + CHECK_FRAME_COUNT)
    assert get_embedding(track) == [1, 0]
    track.run_frames(anomalous, count=2)
    assert get_embedding(track) == pytest.approx([0.95, 0.15])


def test_gradual_approach_is_not_an_occlusion(track):
    states = [
        track.run_frames(TARGET._replace(distance=tenths / 10)) for tenths in range(38, 19, -2)
    ]
    assert (states, track.target.distance) == (["t"] * 10, 2)


@pytest.mark.parametrize(("side", "expected"), [(44, "t"), (70, "c")])
def test_depth_only_mode_checks_size_instead_of_features(side, expected):
    track = ScriptedTrack(uses_depth=True)
    assert track.run_frames(SceneObject(confidence=0.5, similarity=0, color=DARK)) == "t"
    box = Box.from_center(*TARGET_BOX.centre, side, side)
    assert track.run_frames(SceneObject(box, similarity=0, color=DARK)) == expected


def test_depth_only_redetection_tries_several_distances():
    track = ScriptedTrack(uses_depth=True, first_object=SceneObject(color=DARK))
    track.run_frames(count=8)
    assert {search.distance for search in track.localizer.searches} == {4, 4 * 1.15, 4 * 0.88}


@pytest.mark.parametrize(("dx", "expected"), [(0, "c"), (110, "t")])
def test_camera_shift_moves_search_region(track, dx, expected):
    track.tracker.apply_camera_shift(dx, 0)
    assert track.run_frames(TARGET.translate(110)) == expected


@pytest.mark.parametrize(("elapsed_seconds", "expected"), [(1 / 30, "c"), (1 / 3, "t")])
def test_prediction_spans_dropped_frames(elapsed_seconds, expected):
    track = ScriptedTrack(velocity_rate=1)
    for dx in (10, 20, 30):
        track.run_frames(TARGET.translate(dx))
    assert track.run_frames(TARGET.translate(130), elapsed_seconds=elapsed_seconds) == expected


@pytest.mark.parametrize(("strength", "expected_width"), [(0, 44), (1, 40)])
def test_size_bias_is_corrected_from_first_frame(strength, expected_width):
    wide = SceneObject(Box.from_center(*TARGET_BOX.centre, 44, 40))
    track = ScriptedTrack(first_object=wide, first_fit_rate=strength, size_rate=1)
    track.run_frames(wide)
    assert track.target.box.w == pytest.approx(expected_width)


def test_short_term_tracker_follows_every_detection():
    track, weak = ScriptedTrack(ShortTermTracker), SceneObject(Box(150, 90, 30, 50), 0.1)
    assert track.run_frames(weak, count=5) == "cccll"
    assert track.target.box == weak.box
    assert track.run_frames(TARGET._replace(confidence=0.4, similarity=0), count=9) == "t" * 9
    assert (len(track.localizer.searches), track.localizer.encode_count) == (14, 1)


@pytest.mark.parametrize("tracker_class", [LongTermTracker, ShortTermTracker])
@pytest.mark.parametrize("distance", [0.5, 65.5])
def test_depth_outlier_changes_neither_distance_nor_state(tracker_class, distance):
    track = ScriptedTrack(tracker_class)
    for scene_object in [TARGET, TARGET._replace(distance=distance), TARGET] * 2:
        assert (track.run_frames(scene_object), track.target.distance) == ("t", 4)


def test_persistent_nearer_surface_is_an_occlusion(track):
    assert track.run_frames(TARGET._replace(distance=2), count=3) == "tcc"
    assert track.run_frames(TARGET) == "t"


def test_persistent_farther_distance_is_accepted(track):
    assert track.run_frames(TARGET._replace(distance=12), count=8) == "t" * 8
    assert track.target.distance == 4
    assert track.run_frames(TARGET._replace(distance=12), count=3) == "ttt"
    assert track.target.distance == 12


@pytest.mark.parametrize("fps", [10, 30, 120])
def test_template_and_size_updates_are_independent_of_frame_rate(fps):
    track = ScriptedTrack(refresh_frames=6, size_rate=0.05)
    larger = SceneObject(Box.from_center(*TARGET_BOX.centre, 60, 60))
    track.run_frames(larger, count=fps, elapsed_seconds=1 / fps)
    assert track.localizer.encode_count == 1 + 5
    assert track.target.box.w == pytest.approx(60 - 20 * 0.95 ** min(fps, 30))


@pytest.mark.parametrize(("fps", "expected"), [(10, "lt"), (30, "lt"), (120, "llllt")])
def test_confirmation_time_is_independent_of_frame_rate(lost_track, fps, expected):
    assert lost_track.run_frames(TARGET, count=len(expected), elapsed_seconds=1 / fps) == expected


def test_duplicate_frames_do_not_confirm_a_candidate():
    track = ScriptedTrack(has_depth=False)
    assert track.run_frames(count=6) == "ccclll"
    states = "".join(
        track.run_frames(TARGET, count=4) + track.run_frames(count=4) for _ in range(9)
    )
    assert states == "l" * 72


def test_static_scene_is_not_a_duplicate():
    track = ScriptedTrack(has_depth=False)
    track.run_frames(count=6)
    assert track.run_frames(TARGET, count=15)[-1] == "t"


@pytest.mark.parametrize("regain_frames", [1, 2, 3])
def test_redetection_takes_exactly_regain_frames(regain_frames):
    track = ScriptedTrack(regain_frames=regain_frames)
    assert track.run_frames(count=7)[-1] == "l"
    states = track.run_frames(TARGET.translate(-120, 80), count=4)
    assert states == "l" * (regain_frames - 1) + "t" * (5 - regain_frames)


def test_search_size_lags_reported_size():
    track, grown = ScriptedTrack(size_rate=1), SceneObject(Box.from_center(160, 120, 60, 60))
    track.run_frames(grown, count=2)
    assert track.target.box == grown.box
    assert track.localizer.searches[-1].box.w == pytest.approx(44)


def test_depth_only_mode_limits_size_rate():
    dark_target = TARGET._replace(color=DARK)
    track = ScriptedTrack(uses_depth=True, first_object=dark_target, size_rate=1)
    assert track.run_frames(dark_target._replace(box=Box.from_center(160, 120, 50, 50))) == "t"
    assert track.target.box.w == pytest.approx(43)
