"""High bit depth and other pixel formats, in the mapper and through the tracker."""

import cv2
import numpy as np
import pytest
from helpers import compute_ious, track_frames

from edge_tracker import Box, InputError, Tracker
from edge_tracker.geometry.tone_mapping import ToneMapper

RAMP = np.tile(np.arange(8000, 8320, dtype=np.uint16), (240, 1))


def test_hot_pixels_do_not_change_mapping():
    is_hot = np.random.default_rng(0).random(RAMP.shape) < 0.003
    expected, actual = (
        ToneMapper().map_image(image)[:]
        for image in (RAMP, np.where(is_hot, np.uint16(65535), RAMP))
    )
    assert np.abs(expected.astype(int) - actual)[~is_hot].max() <= 4 and np.ptp(expected) > 150
    assert np.median(np.abs(expected.astype(int) - actual)[is_hot]) <= 2


def test_mapping_is_stable_but_follows_large_offset():
    mapper = ToneMapper()
    expected = mapper.map_image(RAMP)[:]
    with_warm_object = RAMP.copy()
    with_warm_object[:60] = 8500
    levels = [int(mapper.map_image(with_warm_object, 1 / 30)[99:, 200:].mean()) for _ in range(90)]
    assert np.abs(np.diff(levels)).max() < 0.07 * 255 < levels[0] - levels[-1]
    np.testing.assert_array_equal(mapper.map_image(RAMP + 3000, 1 / 30)[:], expected)


@pytest.mark.parametrize("box", [None, Box(99, 99, 8, 8)])
def test_small_hot_target_keeps_its_detail(box):
    image = RAMP.copy()
    image[100:106, 100:103], image[100:106, 103:106] = 9000, 9500
    mapped = ToneMapper().map_image(image, box=box)[:]
    assert mapped[0, -1] + 50 < mapped[102, 101] < mapped[102, 104] - 50 < 205


def test_uniform_scene_does_not_amplify_noise():
    noise = np.random.default_rng(0).integers(500, 503, (64, 64), np.uint16)
    assert np.ptp(ToneMapper().map_image(noise)[:]) < 16


@pytest.mark.parametrize(("offset", "gain"), [(0, 4), (29315, 2.3), (0, 257)])
def test_tracker_follows_16_bit_frames(tracker, synthetic_sequence, offset, gain):
    grays = [
        frame._replace(color=cv2.cvtColor(frame.color, cv2.COLOR_BGR2GRAY))
        for frame in synthetic_sequence.frames
    ]
    wide = [frame._replace(color=np.uint16(offset + float(gain) * frame.color)) for frame in grays]
    boxes = synthetic_sequence.boxes
    expected, actual = (
        compute_ious(track_frames(tracker, frames, boxes[0]), boxes).mean()
        for frames in (grays, wide)
    )
    assert actual > expected - 0.04


def test_bgra_gives_same_results_as_bgr(tracker, synthetic_sequence):
    frames, box = synthetic_sequence.frames, synthetic_sequence.boxes[0]
    with_alpha = [
        frame._replace(color=cv2.cvtColor(frame.color, cv2.COLOR_BGR2BGRA)) for frame in frames
    ]
    assert track_frames(tracker, with_alpha, box) == track_frames(tracker, frames, box)


def test_float_depth_in_millimeters_needs_depth_scale(tracker, synthetic_sequence):
    color, box = synthetic_sequence.frames[0].color, synthetic_sequence.boxes[0]
    millimeters = np.full(color.shape[:2], 3000, np.float32)
    with pytest.raises(InputError, match="depth_scale"):
        tracker.init(color, box, millimeters)
    with Tracker("lite", depth_scale=0.001) as scaled:
        for depth in (millimeters, millimeters / 1000):
            assert scaled.init(color, box, depth).distance == pytest.approx(3)
