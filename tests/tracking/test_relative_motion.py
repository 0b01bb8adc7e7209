"""The classification of a box's motion relative to the scene."""

import numpy as np
import pytest
from fake_localizer import FRAME_SHAPE, TARGET_BOX, create_texture

from edge_tracker import Box
from edge_tracker.inference.validation import ValidatedFrame
from edge_tracker.tracking.box_thumbnail import sample_thumbnail
from edge_tracker.tracking.relative_motion import RelativeMotion, RelativeMotionEstimator


def classify_box(estimator, image, box, *, use_hysteresis=False):
    surroundings = sample_thumbnail(ValidatedFrame(image), box).surroundings
    return estimator.classify_motion(surroundings, box, use_hysteresis=use_hysteresis)


def classify_step(first_image, image, box, *, elapsed_frames=5, estimator=None):
    estimator = estimator or RelativeMotionEstimator()
    classify_box(estimator, first_image, TARGET_BOX)
    estimator.count_frames(elapsed_frames)
    return classify_box(estimator, image, box)


@pytest.mark.parametrize("seed", range(20))
def test_box_on_background_is_static_under_camera_motion_and_gain(seed):
    rng, scene = np.random.default_rng(seed), create_texture(seed)
    dx, dy = rng.integers(-50, 50, 2).tolist()
    image = (np.roll(scene, (dy, dx), (0, 1)) * rng.uniform(0.3, 1)).astype(np.uint8)
    box = TARGET_BOX.translate(dx, dy)
    image[box.y : box.y + box.h, box.x : box.x + box.w] = 255  # the content is irrelevant
    assert classify_step(scene, image, box) is RelativeMotion.STATIC


@pytest.mark.parametrize("seed", range(20))
def test_box_that_crosses_background_is_moving(seed):
    scene, angle = create_texture(seed), np.random.default_rng(seed).uniform(0, 2 * np.pi)
    box = TARGET_BOX.translate(30 * np.cos(angle), 30 * np.sin(angle))
    assert classify_step(scene, scene, box) is RelativeMotion.MOVING


def test_box_fixed_in_image_is_not_moving():
    scene = create_texture(0)
    assert classify_step(scene, np.roll(scene, 30, 1), TARGET_BOX) is RelativeMotion.UNKNOWN


@pytest.mark.parametrize("noise_level", [0, 3])
def test_box_in_empty_sky_is_not_static(noise_level):
    images = np.random.default_rng(0).normal(180, noise_level, (2, *FRAME_SHAPE)).astype(np.uint8)
    images[:, 100:140, 140:180] = 0  # the target
    assert classify_step(*images, TARGET_BOX) is RelativeMotion.UNKNOWN


def test_short_interval_is_unknown():
    scene = create_texture(0)
    assert classify_step(scene, scene, TARGET_BOX, elapsed_frames=3) is RelativeMotion.UNKNOWN


def test_reset_discards_samples_and_result():
    scene, estimator = create_texture(0), RelativeMotionEstimator()
    assert classify_step(scene, scene, TARGET_BOX, estimator=estimator) is RelativeMotion.STATIC
    estimator.reset()
    motion = classify_box(estimator, scene, TARGET_BOX, use_hysteresis=True)
    assert motion is RelativeMotion.UNKNOWN


@pytest.mark.parametrize(
    ("use_hysteresis", "expected"), [(True, RelativeMotion.STATIC), (False, RelativeMotion.UNKNOWN)]
)
def test_hysteresis_tolerates_partial_change(use_hysteresis, expected):
    scene, estimator = create_texture(0), RelativeMotionEstimator()
    classify_step(scene, scene, TARGET_BOX, estimator=estimator)
    image = np.hstack([scene[:, :160], create_texture(1)[:, 160:]])
    assert classify_box(estimator, image, TARGET_BOX, use_hysteresis=use_hysteresis) is expected


@pytest.mark.parametrize("box", [Box(-2, -2, 4, 4), Box(0, 0, 320, 240), Box(300, 0, 40, 4)])
def test_surroundings_may_leave_frame(box):
    image, estimator = create_texture(0), RelativeMotionEstimator()
    for _ in range(2):
        motion = classify_box(estimator, image, box)
        estimator.count_frames(5)
    assert motion is RelativeMotion.STATIC
