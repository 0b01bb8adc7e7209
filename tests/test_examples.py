import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from helpers import ROOT, write_video

from edge_tracker import Box
from edge_tracker.sources.synthetic import SyntheticSequence


def run_example(name, *arguments):
    command = [sys.executable, ROOT / "examples" / name, *map(str, arguments)]
    return subprocess.check_output(command, text=True).splitlines()


def assert_last_center(lines, synthetic_sequence):
    center = [float(word.strip(",")) for word in lines[-1].split()[2:]]
    assert center == pytest.approx(Box(*synthetic_sequence.boxes[-1]).centre, abs=5)


def test_embed_example_prints_target_center(sequence_directory, synthetic_sequence):
    lines = run_example("embed.py", sequence_directory / "color.mp4", *synthetic_sequence.boxes[0])
    assert len(lines) == 23
    assert_last_center(lines, synthetic_sequence)


def test_several_targets_example_prints_each_target(sequence_directory, synthetic_sequence):
    box = ",".join(map(str, synthetic_sequence.boxes[0]))
    rows = [
        line.split()
        for line in run_example("several_targets.py", sequence_directory, "40,40,50,30", box)
    ]
    assert [row[0] for row in rows] == ["1", "2"] * 23 and rows[-1][1] == "tracking"
    assert Box(*map(int, rows[-1][2:])).compute_iou(Box(*synthetic_sequence.boxes[-1])) > 0.5


def test_handover_example_redetects_distant_target(tmp_path):
    """The target returns at the other end of a frame that takes seconds to scan."""
    sequence = SyntheticSequence(40, absent_frame_range=range(10, 35))
    frames = [
        frame._replace(
            color=np.pad(frame.color, ((0, 720), (0, 1920) if index < 35 else (1920, 0), (0, 0)))
        )
        for index, frame in enumerate(sequence)
    ]
    boxes, video_path = sequence.compute_boxes(), write_video(tmp_path / "a.mp4", frames)
    rows = [line.split() for line in run_example("detector_handover.py", video_path, *boxes[0])]
    assert (rows[33][0], rows[-1][0]) == ("lost", "tracking")
    assert Box(*map(int, rows[-1][1:])).compute_iou(Box(*boxes[-1]).translate(1920, 0)) > 0.5


@pytest.mark.skipif(not Path("/usr/include/nlohmann").is_dir(), reason="nlohmann/json is absent")
def test_cpp_example_reads_json_lines(cli, sequence_directory, synthetic_sequence, tmp_path):
    program = tmp_path / "read_results"
    subprocess.run(["g++", "-o", program, ROOT / "examples" / "read_results.cpp"], check=True)
    text = cli("track", sequence_directory, "--format", "jsonl").out
    lines = subprocess.check_output([program], input=text, text=True).splitlines()
    assert len(lines) == 24
    assert_last_center(lines, synthetic_sequence)
