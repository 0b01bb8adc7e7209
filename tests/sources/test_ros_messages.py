import struct
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from edge_tracker import SourceError
from edge_tracker.sources.ros_messages import decode_image, get_camera_info_topic, read_intrinsics

BLUE, GREEN, RED = 40, 120, 200
LEVELS = {"b": BLUE, "g": GREEN, "r": RED, "a": 255}


def create_image(pixels, encoding, padding=0, is_bigendian=False):
    rows = pixels.astype(pixels.dtype.newbyteorder(">" if is_bigendian else "<")).reshape(
        len(pixels), -1
    )
    rows = np.pad(rows.view(np.uint8), ((0, 0), (0, padding)))
    return SimpleNamespace(
        height=len(pixels),
        width=pixels.shape[1],
        step=rows.shape[1],
        encoding=encoding,
        is_bigendian=is_bigendian,
        data=rows.tobytes(),
    )


def create_info(**changes):
    fields = {
        "width": 640,
        "height": 480,
        "k": [500, 0, 319.5, 0, 500, 239.5, 0, 0, 1],
        "p": [400, 0, 319.5, 0, 0, 400, 239.5, 0, 0, 0, 1, 0],
        "roi": SimpleNamespace(x_offset=0, y_offset=0, width=0, height=0),
    }
    return SimpleNamespace(**{**fields, **changes})


@given(
    st.sampled_from([("mono8", "u1"), ("mono16", "u2"), ("16UC1", "u2"), ("32FC1", "f4")]),
    st.integers(1, 9),
    st.integers(1, 9),
    st.integers(0, 5),
    st.booleans(),
)
def test_padding_and_byte_order_do_not_change_pixels(
    image_type, height, width, padding, is_bigendian
):
    pixels = np.arange(height * width).reshape(height, width).astype(image_type[1])
    decoded = decode_image(create_image(pixels, image_type[0], padding, is_bigendian))
    np.testing.assert_array_equal(decoded, pixels, strict=True)


@pytest.mark.parametrize("channels", ["bgr", "rgb", "bgra", "rgba"])
def test_channel_order_becomes_bgr(channels):
    pixels = np.full((2, 3, len(channels)), [LEVELS[name] for name in channels], np.uint8)
    assert decode_image(create_image(pixels, f"{channels}8", 3))[1, 2].tolist() == [
        BLUE,
        GREEN,
        RED,
    ]


@pytest.mark.parametrize("pattern", ["rggb", "bggr", "gbrg", "grbg"])
def test_bayer_pattern_becomes_bgr(pattern):
    pixels = np.tile(np.uint8([LEVELS[name] for name in pattern]).reshape(2, 2), (4, 4))
    assert decode_image(create_image(pixels, f"bayer_{pattern}8"))[4, 4].tolist() == [
        BLUE,
        GREEN,
        RED,
    ]


@pytest.mark.parametrize(
    ("encoding", "pixel"), [("yuv422", (128, 235)), ("yuv422_yuy2", (235, 128))]
)
def test_yuv_white_becomes_white(encoding, pixel):
    assert (decode_image(create_image(np.full((2, 4, 2), pixel, np.uint8), encoding)) == 255).all()


@pytest.mark.parametrize(("encoding", "expected"), [("16UC1", [0, 2500]), ("32FC1", [0, 4])])
def test_compressed_depth_is_decoded(encoding, expected):
    data = (
        struct.pack("<iff", 0, 10400, -100)
        + cv2.imencode(".png", np.uint16([[0, 2500]]))[1].tobytes()
    )
    message = SimpleNamespace(format=f"{encoding}; compressedDepth png", data=data)
    assert decode_image(message).tolist() == [expected]


@pytest.mark.parametrize(
    "changes", [{"step": 2}, {"height": 0}, {"height": 2**31}, {"data": b""}, {"encoding": "h264"}]
)
def test_inconsistent_image_raises(changes):
    message = create_image(np.zeros((4, 4), np.uint8), "mono8")
    with pytest.raises(SourceError):
        decode_image(SimpleNamespace(**{**vars(message), **changes}))


@given(st.sampled_from(["jpeg", "32FC1; compressedDepth rvl"]), st.binary(max_size=30))
def test_corrupt_compressed_image_raises(image_format, data):
    with pytest.raises(SourceError, match="JPEG or PNG"):
        decode_image(SimpleNamespace(format=image_format, data=data))


@pytest.mark.parametrize(
    ("topic", "changes", "size", "expected"),
    [
        ("/director/image_raw", {}, (640, 480), (500, 500, 319.5, 239.5)),
        ("/camera/image_rect_color", {}, (640, 480), (400, 400, 319.5, 239.5)),
        ("/image_raw", {}, (320, 240), (250, 250, 159.5, 119.5)),
        (
            "/image_raw",
            {"roi": SimpleNamespace(x_offset=100, y_offset=40, width=200, height=200)},
            (200, 200),
            (500, 500, 219.5, 199.5),
        ),
        ("/image_raw", {"k": [0] * 9}, (640, 480), None),
    ],
)
def test_intrinsics_fit_image(topic, changes, size, expected):
    assert read_intrinsics(create_info(**changes), topic, size) == expected


def test_intrinsics_of_another_aspect_ratio_raise():
    with pytest.raises(SourceError, match="640×480"):
        read_intrinsics(create_info(), "/image_raw", (1280, 720))


@pytest.mark.parametrize("topic", ["/a/b/image_raw", "/a/b/image/compressed"])
def test_camera_info_is_beside_image(topic):
    assert get_camera_info_topic(topic) == "/a/b/camera_info"
