import json
import subprocess
import sys

import cv2
import numpy as np
import pytest
from helpers import assert_one_line_error, read_rows

from edge_tracker import Box, Result, State
from edge_tracker.datasets.mot import read_mot_file
from edge_tracker.sources import Frame
from edge_tracker.sources.video import VideoFile
from edge_tracker.writers.results import write_results
from edge_tracker.writers.text_formats import format_lines


@pytest.fixture
def two_targets(sequence_directory, synthetic_sequence):
    box = ",".join(map(str, synthetic_sequence.boxes[0]))
    return "track", sequence_directory, "--box", "40,40,50,30", "--box", box


def test_repeated_box_adds_id_column(cli, two_targets, synthetic_sequence, tmp_path):
    assert cli(*two_targets, "--out", tmp_path / "a.csv", "--video", tmp_path / "a.mp4").status == 0
    rows = read_rows(tmp_path / "a.csv")
    assert list(rows[0])[:3] == ["frame", "id", "x"]
    assert [(row["frame"], row["id"]) for row in rows] == [
        (str(index), track_id) for index in range(24) for track_id in "12"
    ]
    box = Box(*(float(rows[-1][name]) for name in "xywh"))
    assert box.compute_iou(Box(*synthetic_sequence.boxes[-1])) > 0.5
    *_, frame = VideoFile(tmp_path / "a.mp4")
    _, green, red = frame.color[round(box.y), round(box.centre[0])].astype(int)
    assert green > red + 40


def test_mot_output_reads_back_as_tracking_rows(cli, two_targets, tmp_path):
    cli(*two_targets, "--out", tmp_path / "a.csv")
    assert cli(*two_targets, "--format", "mot", "--out", tmp_path / "a.txt").status == 0
    boxes = read_mot_file(tmp_path / "a.txt")
    rows = [row for row in read_rows(tmp_path / "a.csv") if row["state"] == "tracking"]
    assert sum(map(len, boxes.values())) == len(rows) > 24
    for row in rows:
        expected = [float(row[name]) for name in "xywh"]
        assert boxes[int(row["frame"])][int(row["id"])] == pytest.approx(expected, abs=0.011)


@pytest.mark.parametrize(
    ("state", "expected"),
    [(State.TRACKING, "5,1,1.00,3.50,10.00,20.00,0.7500,-1,-1,-1\n"), (State.COASTING, "")],
)
def test_mot_row_counts_from_one(state, expected):
    assert format_lines("mot", 4, 0.0, Result(Box(0, 2.5, 10, 20), 0.75, state)) == expected


def test_json_lines_have_csv_values(cli, sequence_directory, tmp_path):
    for name in ("a.csv", "a.jsonl"):
        cli(
            "track", sequence_directory, "--intrinsics", "460,460,320,180", "--out", tmp_path / name
        )
    records = list(map(json.loads, (tmp_path / "a.jsonl").read_text().splitlines()))
    assert len(records) == 24
    for record, row in zip(records, read_rows(tmp_path / "a.csv")):
        assert record.pop("timestamp") == pytest.approx(float(row["time"]), abs=1e-4)
        assert record.pop("state") == row.pop("state")
        assert record == {name: float(text) if text else None for name, text in row.items()}


def test_json_line_is_flushed_before_next_frame(tmp_path):
    def generate_results():
        for index in range(3):
            yield (
                Frame(np.zeros((2, 2, 3), np.uint8), index),
                Result(Box(0, 0, 1, 1), 1.0, State.LOST),
            )
            assert (tmp_path / "a.partial.jsonl").read_text().count("\n") == index + 1

    write_results(generate_results(), tmp_path / "a.jsonl", None, 30, "jsonl")


def test_closed_pipe_ends_command_without_traceback(tmp_path):
    for index in range(600):
        cv2.imwrite(str(tmp_path / f"{index}.png"), np.zeros((8, 8), np.uint8))
    command = [
        sys.executable,
        "-m",
        "edge_tracker",
        "track",
        tmp_path,
        "--box=1,1,4,4",
        "--format=jsonl",
    ]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert json.loads(process.stdout.readline())["frame"] == 0
        process.stdout.close()
        assert process.stderr.read() == b""


@pytest.mark.parametrize(
    ("options", "message"),
    [(["--plain"], "one target"), (["--point", "5,5"], "not both"), (["--topic", "/a"], "ROS bag")],
)
def test_conflicting_options_raise(cli, two_targets, options, message):
    assert_one_line_error(cli(*two_targets, *options), message)
