"""The Jetson hardware decoding path, run on GStreamer with software elements."""

import shutil
import subprocess
import threading
from contextlib import closing

import numpy as np
import pytest

from edge_tracker import SourceError
from edge_tracker.sources import gstreamer, open_source
from edge_tracker.sources.video import VideoFile

pytestmark = pytest.mark.skipif(not shutil.which("ffmpeg"), reason="needs ffmpeg")
FRAME_COUNT = 40


def encode_video(path, *options):
    source = ["-f", "lavfi", "-i", "testsrc2=size=160x120:rate=10", "-frames:v", str(FRAME_COUNT)]
    codec = ["-c:v", "libx264", "-pix_fmt", "yuv420p", "-movflags", "faststart"]
    subprocess.run(["ffmpeg", "-v", "error", *source, *codec, *options, path], check=True)
    return path


def assert_frames_match_ffmpeg(path):
    frames, expected = list(open_source(path)), list(VideoFile(path)._decode_with_ffmpeg(0))
    assert len(frames) == len(expected) == FRAME_COUNT
    expected_colors = np.array([frame.color for frame in expected], int)
    for index, frame in enumerate(frames):
        assert np.abs(expected_colors - frame.color).mean((1, 2, 3)).argmin() == index
        assert frame.timestamp == pytest.approx(expected[index].timestamp, abs=1e-6)


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", 'my "video" ! 100%.mov'])
def test_video_file_decodes_without_ffmpeg(hardware_decoder, monkeypatch, tmp_path, name):
    path = encode_video(tmp_path / name)
    assert_frames_match_ffmpeg(path)
    monkeypatch.delattr(VideoFile, "_decode_with_ffmpeg")
    assert len(list(open_source(path))) == FRAME_COUNT


def test_video_file_falls_back_to_ffmpeg_without_element(hardware_decoder, monkeypatch, tmp_path):
    monkeypatch.setattr(gstreamer, "HARDWARE_CONVERTER", "missingelement")
    assert_frames_match_ffmpeg(encode_video(tmp_path / "a.mp4"))


@pytest.mark.parametrize("suffix", [".mp4", ".mkv"])
def test_video_file_preserves_variable_rate_timestamps(hardware_decoder, tmp_path, suffix):
    gap_options = ["-vf", "setpts='PTS+gte(N,20)*3/TB'", "-fps_mode", "passthrough"]
    assert_frames_match_ffmpeg(encode_video(tmp_path / f"a{suffix}", *gap_options))


def test_video_file_applies_rotation_metadata(hardware_decoder, tmp_path):
    source, rotation = encode_video(tmp_path / "a.mp4"), ["-metadata:s:v", "rotate=90"]
    command = ["ffmpeg", "-v", "error", "-i", source, "-c", "copy", *rotation, tmp_path / "b.mp4"]
    subprocess.run(command, check=True)
    assert_frames_match_ffmpeg(tmp_path / "b.mp4")


@pytest.mark.parametrize("suffix", [".mp4", ".mkv"])
def test_video_file_raises_when_truncated(hardware_decoder, tmp_path, suffix):
    path = encode_video(tmp_path / f"a{suffix}")
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
    with pytest.raises(SourceError, match="truncated"):
        list(open_source(path))


def test_video_file_close_stops_reader_thread(hardware_decoder, tmp_path):
    def count_readers():
        return sum(thread.name == "edge-tracker-gstreamer" for thread in threading.enumerate())

    with closing(iter(open_source(encode_video(tmp_path / "a.mp4")))) as frames:
        next(frames)
        assert count_readers() == 1
    assert count_readers() == 0


def test_rtsp_pipeline_escapes_url():
    pipeline = gstreamer.create_rtsp_pipeline('rtsp://u:a" ! filesink \\@camera/a%20b?c=1', 1000)
    assert pipeline.split('"')[1] == "rtsp://u:a%22%20!%20filesink%20%5C@camera/a%20b?c=1"
