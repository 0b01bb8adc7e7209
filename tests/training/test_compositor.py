import cv2
import numpy as np
import pytest

from edge_tracker.geometry.box import Box, compute_iou
from edge_tracker.training.compositor import Compositor, compute_placement, sample_pose


@pytest.mark.parametrize("seed", range(8))
def test_compositor_pastes_object_at_placement_box(dataset, seed):
    rng, instance = np.random.default_rng(seed), dataset.mask_images[0][0]
    placement = compute_placement(
        instance, sample_pose(rng, 0.5, 0.3, 0.2), rng.uniform(70, 90, 2), 48
    )
    compositor = Compositor(160, np.zeros((9, 9, 3), np.uint8), np.eye(2, 3))
    compositor.paste(cv2.imread(str(instance.image.color)), placement, 1)
    pasted_box = cv2.boundingRect((compositor.color[..., 0] > 30).astype(np.uint8))
    assert pasted_box == pytest.approx(placement.box, abs=3)
    assert placement.box.reference_size == pytest.approx(48)


@pytest.mark.parametrize("seed", range(12))
def test_compositor_frame_edge_replicates_pixels_and_truncates_box(seed):
    rng, side = np.random.default_rng(seed), seed % 4
    compositor = Compositor(64, rng.integers(0, 255, (64, 64, 3), np.uint8), np.eye(2, 3))
    box, inset = Box(20, 16, 20, 30), rng.uniform(-0.4, 0.6)
    visible_box = compositor.simulate_frame_edge(box, side, inset)
    assert visible_box.w * visible_box.h == pytest.approx(600 * (1 - max(inset, 0)))
    assert compute_iou(np.array(visible_box), np.array(box)) == pytest.approx(
        visible_box.w * visible_box.h / 600
    )
    rows_from_edge = np.rot90(compositor.color, (-1, 0, 1, 2)[side])
    assert (rows_from_edge[:5] == rows_from_edge[0]).all()
    assert (rows_from_edge[-1] != rows_from_edge[-2]).any()
