"""Selects the source for a video file or a sequence directory."""

from __future__ import annotations

from contextlib import closing
from pathlib import Path

from edge_tracker.errors import InputError, SourceError
from edge_tracker.sources.base import FrameGenerator, Source
from edge_tracker.sources.images import ImageSequence, list_images
from edge_tracker.sources.video import VIDEO_SUFFIXES, VideoFile

COLOR_DIRECTORY_NAMES = ("color", "img", "rgb")
MIN_FPS, MAX_FPS = 0.01, 10_000


def find_frame_source(directory: Path) -> Source | None:
    """Return the source for a sequence directory, or None if it contains no frames."""
    depth_paths = list_images(directory / "depth")
    for video_path in sorted(directory.glob("color.*")):
        if video_path.suffix.lower() in VIDEO_SUFFIXES:
            return VideoFile(video_path, depth_paths)
    for name in (*COLOR_DIRECTORY_NAMES, "."):
        if color_paths := list_images(directory / name):
            return ImageSequence(color_paths, depth_paths)
    return None


def open_recording(path: Path) -> Source:
    """Open a video file or a sequence directory. Raises `SourceError` if `path` is neither."""
    if path.is_file():
        return VideoFile(path)
    if not path.is_dir():
        raise SourceError(f"{path} does not exist. Specify a video file or a directory of images.")
    source = find_frame_source(path)
    if source is None:
        raise SourceError(
            f"{path} contains no frames. Expected color.mp4, or images in the directory itself "
            "or in color/, img/ or rgb/."
        )
    return source


class RetimedSource(Source):
    """A recording whose frames are `1 / fps` seconds apart, whatever it stores."""

    def __init__(self, source: Source, fps: float) -> None:
        if source.is_live:
            raise InputError("fps applies to recordings. A live source has its own timestamps.")
        if not MIN_FPS <= fps <= MAX_FPS:
            raise InputError(f"fps must be from {MIN_FPS} to {MAX_FPS}, got {fps}.")
        self._source, self.fps = source, fps
        self.frame_count, self.intrinsics = source.frame_count, source.intrinsics

    def __iter__(self) -> FrameGenerator:
        with closing(iter(self._source)) as frames:
            for index, frame in enumerate(frames):
                yield frame._replace(timestamp=index / self.fps)

    def list_files(self) -> list[Path]:
        return self._source.list_files()
