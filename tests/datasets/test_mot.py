import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from edge_tracker import Box, DataError
from edge_tracker.datasets.mot import read_mot_file
from edge_tracker.training.dataset import load_training_dataset

ROWS = "1,1,11,21,30,40,1,-1,-1,-1\n1,2,51,21,10,20,1,-1,-1,-1\n2,1,12,21,30,40,1,-1,-1,-1\n"
EXPECTED = {0: {1: Box(10, 20, 30, 40), 2: Box(50, 20, 10, 20)}, 1: {1: Box(11, 20, 30, 40)}}


def read_rows(directory, text):
    (directory / "gt.txt").write_bytes(text.encode())
    return read_mot_file(directory / "gt.txt")


def write_mot_sequence(directory, frame_count=2):
    for name in ("gt", "img1"):
        (directory / name).mkdir(parents=True)
    (directory / "gt" / "gt.txt").write_text(ROWS)
    for index in range(frame_count):
        cv2.imwrite(str(directory / "img1" / f"{index + 1:06}.jpg"), np.zeros((90, 90, 3), "uint8"))


@pytest.mark.parametrize(
    "text",
    [
        ROWS,
        "\ufeff" + ROWS.replace("\n", "\r\n") + "\r\n",
        "frame,id,bb_left,bb_top,bb_width,bb_height,conf,x,y,z\n" + ROWS,
        ROWS.replace(",", " "),
        ROWS.replace(",", ";"),
        ROWS.replace(",1,-1,-1,-1", ""),
        "".join(reversed(ROWS.splitlines(keepends=True))),
        ROWS + "2,2,51,21,10,20,0,7,1\n2,3,51,21,10,20,1,1,0.1\n",
    ],
)
def test_read_mot_file_converts_to_zero_based_boxes(tmp_path, text):
    assert read_rows(tmp_path, text) == EXPECTED


@given(
    st.dictionaries(
        st.tuples(st.integers(0, 50), st.integers(0, 5)),
        st.tuples(*[st.integers(-20, 500)] * 2, *[st.integers(1, 500)] * 2),
        min_size=1,
    )
)
def test_read_mot_file_round_trips(tmp_path_factory, boxes):
    text = "".join(
        f"{index + 1},{track_id},{x + 1},{y + 1},{w},{h},1,1,1\n"
        for (index, track_id), (x, y, w, h) in boxes.items()
    )
    frames = read_rows(tmp_path_factory.mktemp("mot"), text)
    assert boxes == {
        (index, track_id): box for index in frames for track_id, box in frames[index].items()
    }


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("0,1,1,1,9,9", "numbered from 1"),
        ("1,1,9,9", "not a MOT row"),
        ("1,1.5,1,1,9,9", "not a MOT row"),
        ("2,1,1,1,9,9", "ID 1 is already on frame 2"),
        ("3,1,1,1,9,x", "not a number"),
    ],
)
def test_read_mot_file_names_invalid_line(tmp_path, row, message):
    with pytest.raises(DataError, match=f"line 4.*{message}"):
        read_rows(tmp_path, ROWS + row)


def test_training_dataset_groups_mot_boxes_by_track(tmp_path):
    write_mot_sequence(tmp_path / "train" / "street")
    (scene,) = load_training_dataset([tmp_path]).scenes
    assert (scene.name, [len(track) for track in scene.tracks]) == ("street", [2, 1])
    assert scene.tracks[0][0].image == scene.tracks[1][0].image


def test_mot_sequence_raises_for_missing_frames(tmp_path):
    write_mot_sequence(tmp_path / "truncated", frame_count=1)
    with pytest.raises(DataError, match="box on frame 2, but there are only 1"):
        load_training_dataset([tmp_path / "truncated"])
    write_mot_sequence(tmp_path / "empty", frame_count=0)
    with pytest.raises(DataError, match="has no frames"):
        load_training_dataset([tmp_path / "empty"])


def test_mot_file_skips_empty_spreadsheet_rows(tmp_path):
    (tmp_path / "gt.txt").write_text("1,1,11,21,30,40\n,,,,,\n")
    assert read_mot_file(tmp_path / "gt.txt") == {0: {1: (10, 20, 30, 40)}}


def test_mot_file_without_boxes_is_rejected(tmp_path):
    (tmp_path / "gt.txt").write_text("")
    with pytest.raises(DataError, match="no visible box"):
        read_mot_file(tmp_path / "gt.txt")
