import shutil
import subprocess
import sys

import cv2
import numpy as np
import pytest
from helpers import (
    assert_one_line_error,
    get_row_boxes,
    read_rows,
    write_sequence,
    write_video,
)

from edge_tracker.geometry.box import compute_iou
from edge_tracker.sources.synthetic import SyntheticSequence
from edge_tracker.sources.video import VideoFile


def format_box_option(synthetic_sequence):
    return "--box", ",".join(map(str, synthetic_sequence.boxes[0]))


def test_track_writes_csv_and_annotated_video(
    cli, sequence_directory, synthetic_sequence, tmp_path
):
    output_options = ["--out", tmp_path / "a.csv", "--video", tmp_path / "a.mp4"]
    assert (
        cli(
            "track",
            sequence_directory / "color.mp4",
            *format_box_option(synthetic_sequence),
            *output_options,
        ).status
        == 0
    )
    rows = read_rows(tmp_path / "a.csv")
    assert list(rows[0])[:7] == ["frame", "x", "y", "w", "h", "confidence", "state"]
    assert [row["frame"] for row in rows] == [str(index) for index in range(24)]
    assert compute_iou(get_row_boxes(rows), synthetic_sequence.boxes).mean() > 0.65
    frames = list(VideoFile(tmp_path / "a.mp4"))
    x, y, w, _ = get_row_boxes(rows)[-1].round().astype(int)
    _, green, red = frames[-1].color[y, x + w // 2].astype(int)
    assert len(frames) == 24 and green > red + 40
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a.csv", "a.mp4"]


def test_track_reads_annotation_images_and_depth_from_directory(cli, tmp_path):
    sequence = SyntheticSequence(12, depth=True)
    directory = write_sequence(tmp_path / "sequence [1] é", sequence, video=False)
    (directory / "color" / "._3.png").write_bytes(b"a resource fork")
    (tmp_path / "a.csv").write_text(cli("track", directory, "--model", "emt").out)
    rows = read_rows(tmp_path / "a.csv")
    assert compute_iou(get_row_boxes(rows), sequence.compute_boxes()).mean() > 0.65
    assert float(rows[0]["distance"]) == pytest.approx(18.5)


@pytest.mark.parametrize(("suffix", "codec"), [(".avi", "MJPG"), (".mkv", "MJPG")])
def test_track_saves_rows_and_fails_on_truncated_video(synthetic_sequence, tmp_path, suffix, codec):
    video = write_video(tmp_path / f"truncated{suffix}", SyntheticSequence(60), codec)
    video.write_bytes(video.read_bytes()[: video.stat().st_size // 2])
    arguments = [
        "track",
        video,
        *format_box_option(synthetic_sequence),
        "--out",
        tmp_path / "a.csv",
    ]
    process = subprocess.run(
        [sys.executable, "-m", "edge_tracker", *arguments], capture_output=True, text=True
    )
    rows = read_rows(tmp_path / "a.csv")
    assert process.returncode == 1 and 20 < len(rows) < 40
    assert len(process.stderr.splitlines()) == 1
    assert f"ends after {len(rows)} of 60" in process.stderr


def test_track_saves_rows_before_corrupt_image(cli, tmp_path):
    directory = write_sequence(tmp_path / "sequence", SyntheticSequence(6), video=False)
    (directory / "color" / "4.png").write_bytes(b"")
    assert_one_line_error(cli("track", directory, "--out", tmp_path / "a.csv"), "4.png")
    assert len(read_rows(tmp_path / "a.csv")) == 4


def test_track_rejects_invalid_input_without_modifying_files(
    cli, sequence_directory, tmp_path, monkeypatch
):
    monkeypatch.delenv("DISPLAY", raising=False)
    directory = shutil.copytree(sequence_directory, tmp_path / "sequence")
    video, existing_csv = (
        shutil.copy(directory / "color.mp4", tmp_path / "unannotated.mp4"),
        tmp_path / "existing.csv",
    )
    existing_csv.write_text("original content")
    (tmp_path / "link.mp4").symlink_to(video)
    original_contents = {path: path.read_bytes() for path in tmp_path.rglob("*.*")}
    for arguments, expected_message in [
        ([tmp_path / "missing.mp4"], "does not exist"),
        ([existing_csv], "not a video"),
        ([video, "--box", "1,2,3"], "X,Y,W,H"),
        ([video, "--box", "9,9,0,9", "--out", existing_csv], "zero or less"),
        ([video, "--box", "900,9,9,9", "--out", existing_csv], "outside"),
        ([video, "--box", "9,9,9,9", "--video", tmp_path / "link.mp4"], "is an input"),
        ([directory, "--out", directory / "groundtruth.txt"], "is an input"),
        ([directory, "--out", tmp_path / "a.mp4", "--video", tmp_path / "a.mp4"], "same file"),
        ([directory, "--out", tmp_path], "not a regular file"),
        ([directory, "--video", tmp_path / "a.gif"], ".mp4"),
        ([directory, "--model", existing_csv], "not a bundle"),
        *([([video], "--box")] if sys.platform == "linux" else []),
    ]:
        assert_one_line_error(cli("track", *arguments), expected_message)
    assert {path: path.read_bytes() for path in tmp_path.rglob("*.*")} == original_contents


def test_track_rejects_invalid_depth_images(cli, tmp_path):
    directory = write_sequence(tmp_path / "sequence", SyntheticSequence(3, depth=True), video=False)
    cv2.imwrite(str(directory / "depth" / "0.png"), np.zeros((360, 640, 3), np.uint8))
    assert_one_line_error(cli("track", directory), "16-bit")
    (directory / "depth" / "0.png").unlink()
    assert_one_line_error(cli("track", directory), "2 depth images for 3 frames")
