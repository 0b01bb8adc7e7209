"""Image sequences, with optional depth images."""

from __future__ import annotations

import re
from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np

from edge_tracker.errors import SourceError
from edge_tracker.geometry.tone_mapping import ToneMapper
from edge_tracker.sources.base import Frame, FrameGenerator, Source
from edge_tracker.sources.capture_times import read_capture_times

IMAGE_SUFFIXES = {".jpg", ".jpeg", ".png", ".bmp", ".webp", ".tif", ".tiff", ".ppm", ".pgm"}
_COLOR_FLAGS = cv2.IMREAD_ANYCOLOR | cv2.IMREAD_ANYDEPTH


def get_natural_sort_key(path: Path) -> list[tuple[str, int]]:
    """A sort key that compares digits numerically, so that frame2 precedes frame10."""
    parts = re.findall(r"(\D*)(\d*)", path.stem.lower())
    return [(text, int(digits or -1)) for text, digits in parts]


def _sort_frame_paths(paths: list[Path]) -> list[Path]:
    # Names such as 12.25.png and 12.5.png are timestamps, so they sort as decimal numbers.
    if all(re.fullmatch(r"\d+\.\d+", path.stem) for path in paths):
        return sorted(paths, key=lambda path: float(path.stem))
    return sorted(paths, key=get_natural_sort_key)


def list_images(directory: Path) -> list[Path]:
    """Return the images in frame order, excluding dotfiles. A missing directory has none."""
    if not directory.is_dir():
        return []
    return _sort_frame_paths(
        [
            path
            for path in sorted(directory.iterdir())
            if path.suffix.lower() in IMAGE_SUFFIXES and not path.name.startswith(".")
        ]
    )


def _read_image(path: Path, flags: int) -> np.ndarray:
    try:
        encoded = np.fromfile(path, np.uint8)
    except OSError as error:
        raise SourceError(f"Cannot read {path}: {error.strerror}. Check the path.") from error
    image = cv2.imdecode(encoded, flags) if encoded.size else None
    if image is None:
        raise SourceError(f"{path} is corrupt or is not an image. Replace it.")
    return image


def read_color(path: Path) -> np.ndarray:
    """Return uint8 BGR, from any bit depth. Raises `SourceError` if the file is unreadable."""
    return ToneMapper().convert_to_bgr(_read_image(path, _COLOR_FLAGS))


def read_depth(path: Path) -> np.ndarray:
    """Return a single-channel uint16 or float32 image. Raises `SourceError` for any other."""
    depth = _read_image(path, cv2.IMREAD_UNCHANGED)
    if depth.ndim != 2 or depth.dtype not in (np.uint16, np.float32):
        raise SourceError(
            f"Depth image {path} has dtype {depth.dtype} and shape {depth.shape}. "
            "Save depth as a single-channel 16-bit image in millimeters."
        )
    return depth


def check_depth_count(depth_paths: Sequence[Path], frame_count: int) -> None:
    if depth_paths and len(depth_paths) != frame_count:
        raise SourceError(
            f"{depth_paths[0].parent} has {len(depth_paths)} depth images for "
            f"{frame_count} frames. Expected one per frame."
        )


class ImageSequence(Source):
    def __init__(self, color_paths: Sequence[Path], depth_paths: Sequence[Path] = ()) -> None:
        check_depth_count(depth_paths, len(color_paths))
        self.color_paths = color_paths
        self.depth_paths = depth_paths
        self.frame_count = len(color_paths)
        self._capture_times = read_capture_times(color_paths)
        if self._capture_times:
            self.fps = 1 / float(np.median(np.diff(self._capture_times)))

    def __iter__(self) -> FrameGenerator:
        tone_mapper = ToneMapper()
        for index, path in enumerate(self.color_paths):
            depth = read_depth(self.depth_paths[index]) if self.depth_paths else None
            color = tone_mapper.convert_to_bgr(_read_image(path, _COLOR_FLAGS), 1 / self.fps)
            yield Frame(
                color,
                self._capture_times[index] if self._capture_times else index / self.fps,
                depth,
            )

    def list_files(self) -> list[Path]:
        return [*self.color_paths, *self.depth_paths]
