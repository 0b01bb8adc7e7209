import cv2
import numpy as np
import pytest
from fake_localizer import CONFIG
from hypothesis import given
from hypothesis import strategies as st

from edge_tracker import Box, State
from edge_tracker.inference.validation import ValidatedFrame
from edge_tracker.tracking.motion_model import MotionModel
from edge_tracker.tracking.scene_shift import SceneShiftEstimator

TEXTURE = cv2.resize(np.random.default_rng(0).integers(0, 256, (50, 80, 3), np.uint8), (1280, 800))


def crop_view(dx=0, dy=0):
    return ValidatedFrame(TEXTURE[200 - dy : 560 - dy, 300 - dx : 940 - dx])


@given(st.integers(-100, 100), st.integers(-50, 50))
def test_shift_is_measured_to_one_thumbnail_pixel(dx, dy):
    shift = SceneShiftEstimator(crop_view()).measure_shift(crop_view(dx, dy), 3)
    assert abs(shift - complex(dx, dy)) < 10


def test_shift_is_not_measured_at_full_rate_or_after_reset():
    estimator = SceneShiftEstimator(crop_view())
    assert estimator.measure_shift(crop_view(40), 1) is None
    estimator = SceneShiftEstimator(crop_view())
    estimator.reset()
    assert estimator.measure_shift(crop_view(40), 3) is None


@pytest.mark.parametrize("shape", [(1, 1), (3, 700, 3), (360, 640, 3)])
def test_blank_frame_has_no_shift(shape):
    frame = ValidatedFrame(np.full(shape, 90, np.uint8))
    assert abs(SceneShiftEstimator(frame).measure_shift(frame, 3)) < 0.5


@pytest.mark.parametrize(("target_motion", "expected_shift"), [(1, 50), (0, 0)])
def test_scene_shift_applies_unless_camera_follows_target(target_motion, expected_shift):
    motion, box = MotionModel(CONFIG), Box(0, 0, 20, 20)
    for shift in (30, -40, 25):
        applied_shift = motion.weight_scene_shift(complex(shift))
        motion.update_velocity(
            box.translate(applied_shift.real, 0), box.translate(target_motion * shift, 0), 0.1
        )
    assert motion.weight_scene_shift(50 + 0j) == pytest.approx(expected_shift, abs=0.01)


def test_tracker_follows_camera_shake_beyond_search_region(tracker, synthetic_sequence):
    color = cv2.copyMakeBorder(synthetic_sequence.frames[0].color, 0, 0, 320, 320, cv2.BORDER_WRAP)
    color = cv2.resize(color, None, None, 0.5, 0.5, cv2.INTER_AREA)
    box = Box(*synthetic_sequence.boxes[0] / 2).translate(160, 0)
    tracker.init(color, box, timestamp=0)
    for index, dx in enumerate((10, -10, 60, -50, 55, -60), 1):
        result = tracker.update(np.roll(color, dx, axis=1), timestamp=index / 10)
        assert result.state is State.TRACKING and result.box.compute_iou(box.translate(dx, 0)) > 0.5
