"""The known irregularities of public benchmarks."""

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from vot.region import Mask

from edge_tracker import DataError
from edge_tracker.datasets.annotations import read_box_file
from edge_tracker.datasets.discovery import discover_sequences
from edge_tracker.evaluation.runner import read_sequence_result

ROWS = [f"{21 + index},31,40,25" for index in range(10)]


def write_frames(directory, numbers=range(1, 11)):
    directory.mkdir(parents=True)
    for number in numbers:
        cv2.imwrite(str(directory / f"{number:04}.jpg"), np.zeros((80, 80), np.uint8))


def write_rows(path, rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("\n".join(rows))


@given(
    arrays(np.uint8, array_shapes(min_dims=2, max_dims=2, max_side=9), elements=st.integers(0, 1))
)
def test_vot_mask_gives_bounding_box(tmp_path_factory, mask):
    path = tmp_path_factory.mktemp("vot") / "groundtruth.txt"
    write_rows(path, [str(Mask(mask, (3, 5))), "0", "1,2,3,4"])
    x, y, w, h = cv2.boundingRect(mask)
    expected = [x + 3, y + 5, w, h] if mask.any() else [np.nan] * 4
    np.testing.assert_array_equal(read_box_file(path).boxes, [expected, [np.nan] * 4, [1, 2, 3, 4]])


def test_invalid_vot_mask_is_rejected(tmp_path):
    write_rows(tmp_path / "a.txt", ["m0,0,2,2,0,4", "m0,0,2,2,0,5"])
    with pytest.raises(DataError, match="line 2: not a VOT mask"):
        read_box_file(tmp_path / "a.txt")


def test_visdrone_layout_with_placeholder_box(tmp_path):
    write_frames(tmp_path / "sequences" / "uav1")
    write_rows(tmp_path / "annotations" / "uav1.txt", [*ROWS[:9], "1,1,-1,-1"])
    (sequence,) = discover_sequences(tmp_path)
    np.testing.assert_array_equal(sequence.boxes[[0, 9]], [[20, 30, 40, 25], [np.nan] * 4])


@pytest.mark.parametrize("first_row", [0, 5])
def test_tiger1_is_scored_from_frame_6(tmp_path, first_row):
    write_frames(tmp_path / "Tiger1" / "img")
    write_rows(tmp_path / "Tiger1" / "groundtruth_rect.txt", ROWS)
    write_rows(tmp_path / "Tiger1.txt", ROWS[first_row:])
    result = read_sequence_result(tmp_path, *discover_sequences(tmp_path))
    assert result.boxes[:, 0].tolist() == result.ground_truth[:, 0].tolist() == [25, 26, 27, 28, 29]


def test_surplus_rows_are_dropped_only_without_missing_images(tmp_path):
    for name, numbers in (("complete", range(1, 10)), ("gap", [1, 2, 3, *range(5, 11)])):
        write_frames(tmp_path / name / "img", numbers)
        write_rows(tmp_path / name / "groundtruth_rect.txt", ROWS)
    write_rows(tmp_path / "complete.txt", ROWS)
    with pytest.warns(UserWarning, match="complete.* 1 rows after the last frame"):
        complete, gap = discover_sequences(tmp_path)
    assert len(read_sequence_result(tmp_path, complete).boxes) == 9
    with pytest.raises(DataError, match="10 boxes for 9 frames"):
        gap.check_frame_count(gap.source.frame_count)


def test_evaluation_never_drops_a_sequence_silently(tmp_path):
    for name in "ab":
        write_frames(tmp_path / name / "img")
    write_rows(tmp_path / "a" / "groundtruth_rect.txt", ROWS)
    with pytest.warns(UserWarning, match="b has frames but no annotations"):
        assert len(discover_sequences(tmp_path)) == 1
    write_rows(tmp_path / "c" / "groundtruth_rect.txt", ROWS)
    with pytest.raises(DataError, match=r"c has an empty .* or no frames"):
        discover_sequences(tmp_path)
