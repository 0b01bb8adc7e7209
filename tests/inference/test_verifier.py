import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from edge_tracker import Box, ModelError, pretrained
from edge_tracker.geometry.crop import extract_box_patch
from edge_tracker.inference.validation import ValidatedFrame
from edge_tracker.inference.verifier import NetworkVerifier

IMAGE = cv2.resize(np.random.default_rng(0).integers(0, 200, (24, 32, 3), np.uint8), (320, 240))
VERIFIER = NetworkVerifier(pretrained.VERIFIER_PATH)


@given(st.floats(-400, 400), st.floats(-400, 400), st.floats(1, 900), st.floats(1, 900))
def test_embedding_is_unit_vector_for_any_box(x, y, w, h):
    embedding = VERIFIER.embed_box(ValidatedFrame(IMAGE, None), Box(x, y, w, h))
    assert np.linalg.norm(embedding) == pytest.approx(1)


@given(st.integers(10, 150), st.integers(10, 150))
def test_box_patch_stretches_box_to_same_square(w, h):
    image = np.zeros((300, 300), np.uint8)
    image[70 : 70 + h, 80 : 80 + w] = 200
    rows, columns = np.nonzero(extract_box_patch(image, Box(80, 70, w, h))[0] > 0)
    assert (rows.min(), rows.max(), columns.min(), columns.max()) == (7, 40, 7, 40)


def test_box_patch_ignores_brightness_and_channel_count():
    gray, box = IMAGE[..., 0], Box(50, 60, 70, 30)
    expected = extract_box_patch(cv2.merge([gray] * 3), box)
    np.testing.assert_allclose(extract_box_patch(gray + 50, box), expected, atol=0.03)


@pytest.mark.parametrize(
    "content",
    [
        None,
        b"",
        b"not a model",
        pretrained.VERIFIER_PATH.read_bytes()[:9000],
        (pretrained.DIRECTORY / "lite" / "template.fp32.onnx").read_bytes(),
    ],
    ids=["missing", "empty", "text", "truncated", "other-graph"],
)
def test_verifier_raises_for_invalid_file(content, tmp_path):
    if content is not None:
        (tmp_path / "verifier.onnx").write_bytes(content)
    with pytest.raises(ModelError, match="train verifier"):
        NetworkVerifier(tmp_path / "verifier.onnx")


def test_verifier_runtimes_agree(synthetic_sequence):
    arguments = (
        ValidatedFrame(synthetic_sequence.frames[0].color),
        Box(*synthetic_sequence.boxes[0]),
    )
    verifier = NetworkVerifier(pretrained.VERIFIER_PATH, use_onnxruntime=True)
    assert verifier.embed_box(*arguments) == pytest.approx(VERIFIER.embed_box(*arguments), abs=1e-4)
