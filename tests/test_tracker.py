import json
import subprocess
import sys
import warnings

import cv2
import numpy as np
import pytest
from helpers import compute_ious, track_frames
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from edge_tracker import BackendError, InputError, ModelError, State, StateError, Tracker
from edge_tracker.backends.onnxruntime import has_cuda_provider

FRAME = np.zeros((120, 160, 3), np.uint8)
BOX = (40, 30, 20, 20)


@pytest.mark.parametrize("precision", ["fp32", "int8"])
def test_tracker_tracks_synthetic_sequence(bundle, precision, synthetic_sequence):
    with Tracker(bundle.directory, "onnxruntime", precision) as tracker:
        results = track_frames(tracker, synthetic_sequence.frames, synthetic_sequence.boxes[0])
        assert (tracker.backend, tracker.precision) == ("onnxruntime", precision)
    assert compute_ious(results, synthetic_sequence.boxes).mean() > 0.65
    assert {result.state for result in results} == {"tracking"}
    assert all(0.3 < result.confidence <= 1 for result in results)
    assert all(type(value) is float for value in results[-1].box)


@pytest.mark.parametrize("plain", [False, True])
def test_tracker_has_no_drift_on_static_target(plain, synthetic_sequence):
    with Tracker("lite", plain=plain) as tracker:
        results = track_frames(
            tracker, [synthetic_sequence.frames[0]] * 200, synthetic_sequence.boxes[0]
        )
    assert compute_ious(results, synthetic_sequence.boxes[0]).min() > 0.75
    assert results[-1].box == pytest.approx(results[100].box, abs=1)


@pytest.mark.parametrize(
    "relayout",
    [
        np.asfortranarray,
        lambda image: image[::-1, ::-1, ::-1].copy()[::-1, ::-1, ::-1],
        lambda image: np.dstack([image, image[..., :1]])[..., :3],
        lambda image: np.repeat(image, 2, axis=1)[:, ::2],
        lambda image: np.frombuffer(image.tobytes(), np.uint8).reshape(image.shape),
    ],
)
def test_tracker_ignores_frame_strides(tracker, synthetic_sequence, relayout):
    frames = synthetic_sequence.frames[:4]
    strided_frames = [frame._replace(color=relayout(frame.color)) for frame in frames]
    assert track_frames(tracker, strided_frames, synthetic_sequence.boxes[0]) == track_frames(
        tracker, frames, synthetic_sequence.boxes[0]
    )


def test_tracker_accepts_each_grayscale_shape(tracker, synthetic_sequence):
    def track_boxes(shape):
        grays = [
            cv2.cvtColor(frame.color, cv2.COLOR_BGR2GRAY) for frame in synthetic_sequence.frames[:4]
        ]
        frames = [
            frame._replace(color=shape(gray))
            for frame, gray in zip(synthetic_sequence.frames, grays)
        ]
        return np.array(
            [result.box for result in track_frames(tracker, frames, synthetic_sequence.boxes[0])]
        )

    expected = track_boxes(lambda gray: gray)
    np.testing.assert_array_equal(track_boxes(lambda gray: gray[..., None]), expected)
    np.testing.assert_allclose(track_boxes(lambda gray: np.dstack([gray] * 3)), expected, atol=0.2)


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    st.sampled_from([-30, -0.5, 0, 80, 159, 159.9]),
    st.sampled_from([-30, 0, 60, 119.5]),
    st.sampled_from([1, 2, 31, 160, 1e9]),
    st.sampled_from([1, 2, 31, 120, 1e9]),
)
def test_tracker_accepts_border_thin_and_tiny_boxes(tracker, x, y, w, h):
    noise = np.random.default_rng(0).integers(0, 255, FRAME.shape, np.uint8)
    if x + w <= 0 or y + h <= 0:
        with pytest.raises(InputError, match="wholly outside"):
            tracker.init(noise, (x, y, w, h))
        return
    tracker.init(noise, (x, y, w, h))
    for _ in range(3):
        box = tracker.update(noise).box
        assert 0 <= box.x < 160 and 0 <= box.y < 120 and 1 <= box.w <= 160 and 1 <= box.h <= 120


@pytest.mark.parametrize(
    ("frame", "cause"),
    [
        (None, "None"),
        ("frame.png", "is a str"),
        (np.zeros((0, 0, 3), np.uint8), "empty"),
        (np.zeros((3, 120, 160), np.uint8), "channels first"),
        (np.zeros((1, 120, 160, 3), np.uint8), "H×W×3"),
        (np.zeros(9, np.uint8), "H×W×3"),
        (FRAME.astype(np.float32), "uint8"),
    ],
)
def test_tracker_rejects_invalid_frame(tracker, frame, cause):
    with pytest.raises(InputError, match=cause):
        tracker.init(frame, BOX)
    tracker.init(FRAME, BOX)
    with pytest.raises(InputError, match=cause):
        tracker.update(frame)


@pytest.mark.parametrize(
    ("box", "cause"),
    [
        ((10, 10, 0, 5), "zero or less"),
        ((10, 10, 5, -1), "zero or less"),
        ((np.nan, 10, 5, 5), "finite"),
        ((10, 10, np.inf, 5), "finite"),
        ((160, 10, 5, 5), "wholly outside"),
        ((0.4, 0.4, 0.2, 0.2), "fractions"),
        ((1, 2, 3), "x, y, w, h"),
        ("1234", "x, y, w, h"),
        (None, "x, y, w, h"),
    ],
)
def test_init_rejects_invalid_box(tracker, box, cause):
    with pytest.raises(InputError, match=cause):
        tracker.init(FRAME, box)


def test_tracker_rejects_calls_out_of_order(tracker):
    with pytest.raises(StateError, match="before init"):
        tracker.update(FRAME)
    tracker.close()
    with pytest.raises(StateError, match="closed"):
        tracker.init(FRAME, BOX)


def test_update_keeps_state_after_rejected_frame(tracker, synthetic_sequence):
    expected = track_frames(tracker, synthetic_sequence.frames[:2], synthetic_sequence.boxes[0])[1]
    first, second = synthetic_sequence.frames[:2]
    tracker.init(first.color, synthetic_sequence.boxes[0], first.depth, timestamp=0)
    with pytest.raises(InputError, match="640×360 to 160×120"):
        tracker.update(FRAME)
    with pytest.raises(InputError, match="Align depth"):
        tracker.update(second.color, second.depth[::2])
    with pytest.raises(InputError, match="uint16"):
        tracker.update(second.color, second.depth.astype(np.uint8))
    with pytest.raises(InputError, match="went back"):
        tracker.update(second.color, timestamp=-1)
    assert tracker.update(second.color, second.depth, timestamp=second.timestamp) == expected


@pytest.mark.parametrize(
    ("options", "error", "cause"),
    [
        ({"model": "lyte"}, ModelError, "lite, emt, bftrans"),
        ({"backend": "cuda"}, InputError, "tensorrt, onnxruntime"),
        ({"precision": "int4"}, InputError, "fp32, fp16, int8"),
        ({"threads": 0}, InputError, "threads"),
        ({"depth_scale": 1000}, InputError, "meters in one unit"),
        ({"intrinsics": (0, 0, 1, 1)}, InputError, "focal"),
        ({"tuning": {"windw": 1}}, InputError, "window_sigma"),
        ({"tuning": {"size_rate": 2}}, InputError, "from 0 to 1"),
    ],
)
def test_constructor_rejects_invalid_option(options, error, cause):
    with pytest.raises(error, match=cause):
        Tracker(**options)


@pytest.mark.skipif(has_cuda_provider(), reason="onnxruntime-gpu can run fp16")
def test_constructor_rejects_fp16_on_cpu():
    with pytest.raises(BackendError, match="fp16 needs a GPU"):
        Tracker("lite", "onnxruntime", "fp16")


def test_emt_warns_once_without_depth_and_still_tracks(synthetic_sequence):
    frames = [frame._replace(depth=None) for frame in synthetic_sequence.frames[:8]]
    with Tracker("emt", "onnxruntime") as tracker, warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        track_frames(tracker, frames[:2], synthetic_sequence.boxes[0])
        results = track_frames(tracker, frames, synthetic_sequence.boxes[0])
    assert ["got no depth" in str(warning.message) for warning in caught] == [True]
    assert compute_ious(results, synthetic_sequence.boxes[:8]).mean() > 0.65


def test_emt_treats_invalid_depth_values_and_units_equally(synthetic_sequence):
    is_invalid = np.random.default_rng(0).random(synthetic_sequence.frames[0].depth.shape) < 0.5

    def track_boxes(convert):
        frames = [
            frame._replace(depth=convert(frame.depth)) for frame in synthetic_sequence.frames[:3]
        ]
        return np.array(
            [result.box for result in track_frames(tracker, frames, synthetic_sequence.boxes[0])]
        )

    with Tracker("emt", "onnxruntime", "fp32") as tracker:
        expected = track_boxes(lambda depth: depth * ~is_invalid)
        for invalid_value in (0, np.nan, np.inf, -np.inf):
            meters = track_boxes(
                lambda depth, invalid_value=invalid_value: np.where(
                    is_invalid, invalid_value, depth / 1000
                ).astype("f4")
            )
            np.testing.assert_allclose(meters, expected, atol=0.01)
        assert np.abs(track_boxes(np.zeros_like) - expected).max() > 0.01


def test_import_loads_no_heavy_module_and_keeps_global_state():
    script = """
import json, logging, signal, sys
import cv2, numpy as np
def get_global_state():
    return cv2.getNumThreads(), str(signal.getsignal(signal.SIGINT)), len(logging.root.handlers)
before = get_global_state()
from edge_tracker import Tracker
with Tracker("lite", "onnxruntime") as tracker:
    tracker.init(np.zeros((99, 99), np.uint8), (9, 9, 9, 9))
    tracker.update(np.zeros((99, 99), np.uint8))
heavy = {"torch", "onnx", "rich", "click"} & set(sys.modules)
print(json.dumps([get_global_state() == before, sorted(heavy)]))
"""
    output = subprocess.run([sys.executable, "-c", script], capture_output=True, check=True).stdout
    assert json.loads(output) == [True, []]


def test_state_is_string():
    assert [f"{state}" for state in State] == ["tracking", "coasting", "lost"]
    assert json.dumps(State.LOST) == '"lost"'
