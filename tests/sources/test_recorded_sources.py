import shutil
import subprocess

import cv2
import numpy as np
import pytest

from edge_tracker import SourceError
from edge_tracker.sources import open_source
from edge_tracker.sources.images import list_images, read_color
from edge_tracker.sources.video import VideoFile


@pytest.mark.parametrize(
    "names", [["f2.png", "F9.PNG", "f10.png"], ["1.05.png", "1.25.png", "1.5.png"]]
)
def test_list_images_sorts_numerically(tmp_path, names):
    for name in names:
        (tmp_path / name).touch()
    assert [path.name for path in list_images(tmp_path)] == names


@pytest.mark.skipif(not shutil.which("ffmpeg"), reason="needs ffmpeg")
@pytest.mark.parametrize(
    ("name", "input_options", "output_options", "expected_frame_count"),
    [
        ("trimmed.mp4", "-ss 0.2", "-c copy", 18),
        ("longer-audio.mkv", "", "-f lavfi -i sine=d=4 -c:v copy", 24),
    ],
)
def test_video_file_accepts_overstated_frame_count(
    sequence_directory, tmp_path, name, input_options, output_options, expected_frame_count
):
    arguments = [
        *input_options.split(),
        "-i",
        sequence_directory / "color.mp4",
        *output_options.split(),
    ]
    subprocess.run(["ffmpeg", "-v", "error", "-nostdin", *arguments, tmp_path / name], check=True)
    video = VideoFile(tmp_path / name)
    assert video.frame_count > len(list(video)) == expected_frame_count


def run_ffmpeg(*arguments):
    if not shutil.which("ffmpeg"):
        pytest.skip("needs ffmpeg")
    subprocess.run(["ffmpeg", "-v", "error", "-nostdin", *map(str, arguments)], check=True)


@pytest.mark.parametrize("suffix", [".mp4", ".mkv"])
def test_video_file_skips_cover_image(sequence_directory, tmp_path, suffix):
    cv2.imwrite(str(tmp_path / "cover.jpg"), np.zeros((720, 1280, 3), np.uint8))
    inputs = "-i", tmp_path / "cover.jpg", "-i", sequence_directory / "color.mp4"
    options = "-map 0 -map 1 -c copy -disposition:0 attached_pic".split()
    run_ffmpeg(*inputs, *options, tmp_path / f"video{suffix}")
    assert [frame.color.shape[1] for frame in VideoFile(tmp_path / f"video{suffix}")] == [640] * 24


def test_video_file_keeps_timing_of_dropped_avi_frames(sequence_directory, tmp_path):
    options = "-vf select=not(between(n\\,8\\,10)) -fps_mode passthrough -c:v mjpeg".split()
    run_ffmpeg("-i", sequence_directory / "color.mp4", *options, tmp_path / "video.avi")
    indices = [round(frame.timestamp * 30) for frame in VideoFile(tmp_path / "video.avi")]
    assert indices == [*range(8), *range(11, 24)]


def test_video_file_applies_rotation_and_accepts_latin1_tag(sequence_directory, tmp_path):
    source = sequence_directory / "color.mp4"
    run_ffmpeg(
        "-i",
        source,
        "-c",
        "copy",
        "-metadata:s:v",
        "rotate=90",
        "-metadata",
        "title=caf\udce9",
        tmp_path / "a.mp4",
    )
    run_ffmpeg("-i", tmp_path / "a.mp4", "-frames:v", 1, tmp_path / "expected.png")
    difference = cv2.absdiff(
        next(iter(VideoFile(tmp_path / "a.mp4"))).color, cv2.imread(str(tmp_path / "expected.png"))
    )
    assert difference.mean() < 3


def test_video_file_rejects_truncated_mp4(sequence_directory, tmp_path):
    path = tmp_path / "video.mp4"
    run_ffmpeg("-i", sequence_directory / "color.mp4", "-c", "copy", "-movflags", "faststart", path)
    path.write_bytes(path.read_bytes()[:-2000])
    with pytest.raises(SourceError, match="truncated"):
        list(VideoFile(path))


def test_high_bit_depth_files_keep_their_contrast(tmp_path):
    ramp = np.tile(np.arange(29000, 29320, dtype=np.uint16), (64, 1))
    for index in range(3):
        cv2.imwrite(str(tmp_path / f"{index}.png"), ramp)
    run_ffmpeg("-i", tmp_path / "%d.png", "-c:v", "ffv1", tmp_path / "video.mkv")
    images = [
        frame.color for path in (tmp_path, tmp_path / "video.mkv") for frame in open_source(path)
    ]
    assert len(np.unique(images[0])) > 150 and len(images) == 6
    np.testing.assert_array_equal(images, [read_color(tmp_path / "0.png")] * 6)


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        (["1305031102.175304", "1305031102.275304"], 0.1),
        (["1403636579763555584", "1403636579963555584"], 0.2),
        (["cam_1700000000900", "cam_1700000001150"], 0.25),
        (["2024-05-01_12-00-59.900", "2024-05-01_12-01-00.400"], 0.5),
        (["IMG_20240501_120059", "IMG_20240501_120101"], 2),
        (["0.95", "1.0"], 0.05),
        (["000001", "000002"], 1 / 30),
        (["1700000000001", "DJI_0002"], 1 / 30),
    ],
)
def test_image_names_give_timestamps_unless_fps_is_set(tmp_path, names, expected):
    for name in names:
        cv2.imwrite(str(tmp_path / f"{name}.png"), np.zeros((4, 4), np.uint8))
    assert [frame.timestamp for frame in open_source(tmp_path)] == pytest.approx(
        [0, expected], abs=1e-5
    )
    assert [frame.timestamp for frame in open_source(tmp_path, fps=8)] == [0, 0.125]
