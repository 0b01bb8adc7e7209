import numpy as np
import pytest

from edge_tracker.bundle.registry import open_bundle
from edge_tracker.inference.decoding import create_penalty_window, decode_peaks


def test_penalty_window_selects_cell_and_keeps_confidence():
    manifest = open_bundle("lite").manifest
    middle = manifest.grid // 2
    scores = np.zeros((manifest.grid,) * 2, np.float32)
    cells = np.zeros((4, *scores.shape), np.float32)
    scores[1, 1], cells[:, 1, 1] = 0.9, (0, 0, 10, 10)
    scores[middle, middle + 2], cells[:, middle, middle + 2] = 0.6, (90, 80, 130, 110)
    best, other = decode_peaks(scores, cells, create_penalty_window(manifest, 1.2))
    assert best.box == pytest.approx((90, 80, 40, 30), abs=1e-3)
    assert other.box == pytest.approx((0, 0, 10, 10), abs=1e-3)
    assert (best.confidence, other.confidence) == pytest.approx((0.6, 0.9))
    assert best.score > other.score
    assert decode_peaks(scores, cells, None)[0].confidence == pytest.approx(0.9)


@pytest.mark.parametrize("value", [np.nan, np.inf])
@pytest.mark.parametrize("output_index", [0, 1])
def test_decoding_rejects_non_finite_outputs(value, output_index):
    outputs = [np.full((8, 8), 0.5, np.float32), np.ones((4, 8, 8), np.float32)]
    outputs[output_index][...] = value
    assert decode_peaks(*outputs, None) == []
