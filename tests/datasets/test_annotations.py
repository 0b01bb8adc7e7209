import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from edge_tracker import DataError
from edge_tracker.datasets import annotations
from edge_tracker.datasets.annotations import read_box_file

ABSENT_BOX = [np.nan] * 4
EXPECTED_BOXES = [[110.5, 20, 30, 40], ABSENT_BOX, [112, 21, 31, 41]]


@pytest.fixture(scope="module")
def parse_boxes(tmp_path_factory):
    path = tmp_path_factory.mktemp("annotations") / "groundtruth.txt"

    def parse_text(text):
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return read_box_file(path).boxes

    return parse_text


@pytest.mark.parametrize(
    "text",
    [
        "110.5,20,30,40\nnan,nan,nan,nan\n112,21,31,41",
        "\ufeff110.5\t20\t30\t40\r\nNaN\tNaN\tNaN\tNaN\r\n112\t21\t31\t41\r\n\r\n",
        " 110.5  20 30 40 \n0 0 0 0\n112, 21, 31, 41,\n",
        "110,5;20;30;40\r;;;\r112;21;31;41\r",
        '# by hand\n"110.5","20","30","40"\n#N/A,#N/A,#N/A,#N/A\n1.12e2,21,31,41\n',
        "sep=,\nX,Y,Width,Height\n110.5,20,30,40\n,,,\n112,21,31,41\n",
        "h,w,frame,y,x\n40,30,1,20,110.5\n,,2,,\n41,31,3,21,112\n",
        "x1,y1,x2,y2\n110.5,20,140.5,60\nnan,nan,nan,nan\n112,21,143,62\n",
        "# x1,y1,x2,y2\n110.5,20,140.5,60\nnan,nan,nan,nan\n112,21,143,62\n",
        "110.5,20,30,40,1\nNaN,NaN,NaN,NaN,1\n112,21,31,41,3\n",
        "0,110.5,20,30,40\n1,nan,nan,nan,nan\n2,112,21,31,41\n",
        "110.5,20,140.5,20,140.5,60,110.5,60\n0\n112,21,143,21,143,62,112,62\n",
    ],
)
def test_read_box_file_parses_each_dialect(parse_boxes, text):
    np.testing.assert_array_equal(parse_boxes(text), EXPECTED_BOXES)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no boxes"),
        ("x,y,w,h\n", "no boxes"),
        ("My sequence\n1,2,3,4\n", "neither a box nor a header"),
        ("9,2,3,4\n9,2,3\n", "line 2: found 3"),
        ("9,2,3,4\n9,2,x,4\n", "line 2: 'x' is not a number"),
        ("9,2,3,4\n9,2,inf,4\n", "line 2: 'inf'"),
        ("9,2,3,4\n9,nan,3,4\n", "line 2: the box has a missing value"),
        ("9,2,3,4\n9,2,-3,4\n", "line 2: the box has a missing value or a negative"),
        ("10,5\t20\t30\t40\n", "'10,5' is not a number"),
        ("110,5,220,25,30,5,40,75\n", "decimal commas"),
        ("10,20,30,40,0.9\n", "no clear frame number"),
        ("frame,x,y,w,h\n0,1,2,3,4\n5,1,2,3,4\n", "line 3: frame numbers skip"),
        ("x,y,w,h,state\n9,2,3,4,locked\n", "line 2: the state is 'locked'"),
        ("10,20,40,60\n15,24,45,64\n22,30,52,71\n", "ambiguous"),
        ("1,2,3,4".encode("utf-16"), "UTF-8"),
    ],
)
def test_read_box_file_raises_for_invalid_content(parse_boxes, text, message):
    with pytest.raises(DataError, match=message):
        parse_boxes(text)


def test_read_box_file_raises_for_oversized_file(parse_boxes, monkeypatch):
    monkeypatch.setattr(annotations, "MAX_FILE_BYTES", 10)
    with pytest.raises(DataError, match="MiB"):
        parse_boxes("9,2,3,4\n" * 2)


@given(
    st.lists(
        st.tuples(*[st.floats(300, 4000)] * 2, *[st.floats(1, 299)] * 2), min_size=1, max_size=9
    ),
    st.sampled_from([",", ", ", "\t", " ", ";"]),
    st.sampled_from(["\n", "\r\n"]),
)
def test_read_box_file_round_trips_with_any_separator(parse_boxes, boxes, separator, line_end):
    text = line_end.join(separator.join(map(repr, box)) for box in boxes)
    np.testing.assert_array_equal(parse_boxes(text), boxes)


@given(st.text('0123456789,;. \t\n"-naxywh#\0', max_size=40))
def test_read_box_file_returns_boxes_or_raises_data_error(parse_boxes, text):
    try:
        boxes = parse_boxes(text)
    except DataError as error:
        assert "groundtruth.txt" in str(error)
    else:
        assert boxes.shape[1] == 4
        assert not (boxes[:, 2:] <= 0).any()


@pytest.mark.parametrize(
    ("name", "row_count", "first_box", "has_absences"),
    [
        ("dtb70_Animal3", 309, (506, 174, 50, 50), False),
        ("otb_comma_Basketball", 725, (198, 214, 34, 81), False),
        ("otb_multitarget_Jogging.groundtruth_rect.2", 307, (180, 79, 37, 114), False),
        ("otb_tabs_crlf_Car4", 659, (70, 51, 107, 87), False),
        ("ptb_5col_new_ex_occ4", 51, (109, 214, 84, 267), True),
        ("uav123_nan_group2_2", 289, (617, 316, 31, 61), True),
        ("uavdt_S0601_gt", 82, (562, 126, 20, 23), False),
        ("vot_polygon_ball1", 105, (496, 419, 40, 42), False),
        ("votlt_car9", 1879, (440, 439, 99, 169), False),
    ],
)
def test_read_box_file_parses_benchmark_files(shared, name, row_count, first_box, has_absences):
    boxes = read_box_file(shared(f"data/annotation-dialects/{name}.txt")).boxes
    assert (len(boxes), tuple(boxes[0]), np.isnan(boxes).any()) == (
        row_count,
        first_box,
        has_absences,
    )


def test_read_box_file_requires_header_for_tld_corners(shared, parse_boxes):
    text = shared("data/annotation-dialects/tld_corners_Motocross.txt").read_text()
    with pytest.raises(DataError, match="ambiguous"):
        parse_boxes(text)
    assert tuple(parse_boxes("x1,y1,x2,y2\n" + text)[0]) == (293, 36, 17, 16)


@pytest.mark.parametrize("cell", ["#REF!", "#DIV/0!", "#NAME?", "#VALUE!"])
@pytest.mark.parametrize("row_index", [0, 1])
def test_read_box_file_rejects_spreadsheet_error(parse_boxes, cell, row_index):
    rows = ["110,20,30,40", "112,21,31,41"]
    rows.insert(row_index, f"{cell},20,30,40")
    with pytest.raises(DataError, match="(?i)" + re.escape(cell)):
        parse_boxes("\n".join(rows))
