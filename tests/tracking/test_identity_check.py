"""Verification of scripted detections. t, c and l are tracking, coasting and lost."""

import numpy as np
import pytest
from fake_localizer import TARGET_BOX, SceneObject, ScriptedTrack, create_texture

from edge_tracker import Box
from edge_tracker.tracking.identity_gallery import (
    Continuity,
    IdentityGallery,
    View,
    is_partly_occluded,
)
from edge_tracker.tracking.relative_motion import RelativeMotion

TARGET = SceneObject()
DARK = (2, 2, 2)


def create_embedding(degrees):
    return np.array([np.cos(np.radians(degrees)), np.sin(np.radians(degrees))])


def create_view(degrees, layout_degrees=0):
    return View(create_embedding(degrees), create_embedding(layout_degrees))


def add_view(gallery, degrees, box):
    view = create_view(degrees)
    gallery.add_if_trusted(view, box, gallery.compute_similarity(view.embedding))


@pytest.mark.parametrize(("identity", "expected"), [(0.5, "t" * 10), (0.48, "ttttccclll")])
def test_continuous_track_is_checked_at_interval(identity, expected):
    track, scene_object = ScriptedTrack(), TARGET._replace(identity=identity)
    assert track.run_frames(scene_object, count=10) == expected


def test_box_follows_unverified_track():
    track, other = ScriptedTrack(), TARGET._replace(identity=0.1)
    states = [track.run_frames(other.translate(dx)) for dx in range(5, 65, 5)]
    assert (states[-1], track.target.box) == ("l", TARGET_BOX.translate(60, 0))


@pytest.mark.parametrize(("identity", "expected"), [(0.57, "c"), (0.59, "t")])
def test_unverified_track_recovers_with_hysteresis(identity, expected):
    track = ScriptedTrack()
    assert track.run_frames(TARGET._replace(identity=0.3), count=5) == "ttttc"
    assert track.run_frames(TARGET._replace(identity=identity)) == expected


@pytest.mark.parametrize(("identity", "expected"), [(0.73, False), (0.74, True)])
@pytest.mark.parametrize(("gap_frame_count", "dx"), [(4, 0), (0, 50)])
def test_gap_or_jump_needs_higher_similarity(gap_frame_count, dx, identity, expected):
    track = ScriptedTrack()
    track.run_frames(count=gap_frame_count)
    states = track.run_frames(TARGET.translate(dx)._replace(identity=identity), count=3)
    assert ("t" in states) is expected


def test_wrong_redetection_never_confirms_itself():
    track = ScriptedTrack()
    track.run_frames(count=6)
    assert track.run_frames(TARGET._replace(identity=0.7), count=300) == "l" * 300
    assert track.run_frames(TARGET) == "t"


@pytest.mark.parametrize("fps", [30, 120])
def test_check_rate_is_independent_of_frame_rate(fps):
    track = ScriptedTrack()
    track.run_frames(TARGET, count=fps, elapsed_seconds=1 / fps)
    assert track.localizer.embed_count == 1 + 6


def test_zero_strictness_disables_verifier():
    track = ScriptedTrack(verification_strictness=0)
    assert track.run_frames(TARGET._replace(identity=0), count=10) == "t" * 10
    assert track.localizer.embed_count == 0


def test_gallery_starts_on_first_frame_with_color():
    dark_target = TARGET._replace(color=DARK, identity=0)
    track = ScriptedTrack(uses_depth=True, first_object=dark_target)
    assert track.run_frames(dark_target, count=6) + track.run_frames(TARGET, count=9) == "t" * 15
    assert track.run_frames(TARGET._replace(identity=0), count=5)[-1] == "c"


def test_gradual_drift_cannot_take_over_gallery():
    gallery = IdentityGallery(create_view(0), TARGET_BOX)
    for degrees in np.linspace(0, 140, 1000):
        add_view(gallery, degrees, TARGET_BOX)
    threshold = gallery.compute_threshold(Continuity.VERIFIED)
    assert gallery.compute_similarity(create_embedding(140)) < threshold
    assert gallery.compute_similarity(create_embedding(70)) > threshold


def test_thresholds_relax_for_variable_target():
    gallery = IdentityGallery(create_view(0), TARGET_BOX)
    assert gallery.compute_threshold(Continuity.INTERRUPTED) == pytest.approx(0.77)
    for degrees in [60, -60] * 20:
        add_view(gallery, degrees, TARGET_BOX)
    assert gallery.compute_threshold(Continuity.INTERRUPTED) == pytest.approx(0.62)


@pytest.mark.parametrize(
    ("size", "expected"),
    [
        ((30, 40), True),
        ((41, 30), True),
        ((30, 30), False),
        ((40, 55), False),
        ((37, 40), False),
        ((20, 35), True),
    ],
)
def test_one_shrinking_side_is_an_occlusion(size, expected):
    assert is_partly_occluded(Box(0, 0, *size), TARGET_BOX) is expected


@pytest.mark.parametrize(
    ("side", "dx", "gap_frame_count", "expected"),
    [(9, 40, 2, "t"), (9, 140, 2, "l"), (9, 140, 120, "t"), (16, 140, 2, "t")],
)
def test_tiny_target_is_verified_only_within_reach(side, dx, gap_frame_count, expected):
    box = Box(20, 20, side, side)
    track = ScriptedTrack(box=box)
    track.run_frames(count=gap_frame_count)
    assert track.run_frames(SceneObject(box).translate(dx), count=300)[-1] == expected
    assert track.target.box == box.translate(dx, 0)


@pytest.mark.parametrize(("identity", "expected_dx", "expected"), [(1, -110, "t"), (0.55, 0, "l")])
def test_unverified_track_switches_to_returned_target(identity, expected_dx, expected):
    track, other = ScriptedTrack(), TARGET._replace(identity=0.3)
    assert track.run_frames(other, count=40)[-1] == "l"
    returned = TARGET.translate(-110)._replace(identity=identity)
    assert track.run_frames(other, returned, count=15)[-1] == expected
    assert track.target.box == TARGET_BOX.translate(expected_dx, 0)


@pytest.mark.parametrize(("scale", "is_learned"), [(1.4, False), (1.6, True)])
def test_approaching_target_may_depart_from_initial_view(scale, is_learned):
    gallery = IdentityGallery(create_view(0), TARGET_BOX)
    for degrees in np.linspace(0, 140, 1000):
        add_view(gallery, degrees, Box(0, 0, 40 * scale, 40 * scale))
    assert (gallery.compute_similarity(create_embedding(140)) > 0.45) is is_learned


@pytest.mark.parametrize(("confidence", "expected"), [(0.6, "c"), (0.7, "t")])
def test_weak_detection_after_jump_needs_higher_similarity(confidence, expected):
    scene_object = TARGET.translate(50)._replace(identity=0.8, confidence=confidence)
    assert ScriptedTrack().run_frames(scene_object) == expected


@pytest.mark.parametrize(("identity", "expected"), [(0.15, "t"), (0.05, "c")])
def test_dissimilar_box_interrupts_continuous_track(identity, expected):
    track = ScriptedTrack()
    assert track.run_frames(TARGET._replace(identity=identity), count=5) == "ttttc"
    assert track.run_frames(TARGET._replace(identity=0.6)) == expected


@pytest.mark.parametrize(("offsets", "expected"), [((25, 70), "tt"), ((25, -20), "tc")])
def test_fast_steady_motion_is_no_jump(offsets, expected):
    track, scene_object = ScriptedTrack(), TARGET._replace(identity=0.6)
    assert "".join(track.run_frames(scene_object.translate(dx)) for dx in offsets) == expected


@pytest.mark.parametrize(("identity", "expected"), [(0.67, "t"), (0.65, "l")])
def test_static_box_needs_higher_similarity(identity, expected):
    """The layout is unchanged, so the threshold of 0.76 needs an identity of 0.657."""
    track = ScriptedTrack(background=create_texture(0))
    assert track.run_frames(TARGET._replace(identity=identity), count=60)[-1] == expected
    assert track.run_frames(TARGET) == "t"


def test_static_target_may_change_gradually():
    track = ScriptedTrack(background=create_texture(0))
    identities = np.cos(np.radians(np.linspace(0, 80, 300)))
    states = "".join(track.run_frames(TARGET._replace(identity=value)) for value in identities)
    assert states == "t" * 300


@pytest.mark.parametrize(("identity", "expected"), [(0.4, "ttttt"), (0.38, "ttttc")])
def test_moving_box_needs_lower_similarity(identity, expected):
    """The target's contrast is inverted, so that its layout cannot raise the similarity."""
    bright_target = TARGET._replace(color=(220, 220, 220))
    track = ScriptedTrack(first_object=bright_target, background=create_texture(0))
    scene_object = TARGET._replace(identity=identity, color=(40, 40, 40))
    assert (
        "".join(track.run_frames(scene_object.translate(dx)) for dx in range(8, 48, 8)) == expected
    )


@pytest.mark.parametrize("continuity", list(Continuity))
def test_static_threshold_is_below_typical_similarity(continuity):
    gallery = IdentityGallery(create_view(0), TARGET_BOX)
    threshold = gallery.compute_threshold(continuity, motion=RelativeMotion.STATIC)
    assert gallery.compute_threshold(continuity) < threshold < 0.9


def test_static_box_fails_once_its_contrast_is_gone():
    background, bright_target = create_texture(0) // 2, TARGET._replace(color=(250, 250, 250))
    track = ScriptedTrack(first_object=bright_target, background=background)
    assert track.run_frames(bright_target, count=10) == "t" * 10
    assert track.run_frames(TARGET._replace(color=(64, 64, 64), identity=0.9), count=60)[-1] == "l"
    assert track.run_frames(bright_target) == "t"


@pytest.mark.parametrize(
    ("continuity", "motion", "layout_degrees", "expected"),
    [
        (Continuity.VERIFIED, RelativeMotion.STATIC, 90, 0.35),
        (Continuity.UNVERIFIED, RelativeMotion.STATIC, 0, 0.65),
        (Continuity.VERIFIED, RelativeMotion.MOVING, 90, 0.5),
        (Continuity.VERIFIED, RelativeMotion.MOVING, 0, 0.65),
        (Continuity.VERIFIED, RelativeMotion.UNKNOWN, 0, 0.5),
        (Continuity.INTERRUPTED, RelativeMotion.STATIC, 90, 0.5),
    ],
)
def test_layout_weight_depends_on_motion(continuity, motion, layout_degrees, expected):
    gallery, view = IdentityGallery(create_view(0), TARGET_BOX), create_view(60, layout_degrees)
    assert gallery.compute_track_similarity(view, continuity, motion) == pytest.approx(expected)


def test_motion_offsets_threshold():
    gallery = IdentityGallery(create_view(0), TARGET_BOX)
    thresholds = [gallery.compute_threshold(Continuity.VERIFIED, motion=m) for m in RelativeMotion]
    assert thresholds == pytest.approx([0.76, 0.39, 0.49])
