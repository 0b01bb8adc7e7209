"""Finds and parses CVAT's "for video" XML export."""

from __future__ import annotations

import re
from collections.abc import Iterator
from pathlib import Path
from xml.etree import ElementTree

from edge_tracker.datasets.annotations import read_text
from edge_tracker.datasets.mot import MotSequence
from edge_tracker.datasets.walk import walk_files
from edge_tracker.errors import DataError
from edge_tracker.geometry.box import Box
from edge_tracker.sources.base import Source
from edge_tracker.sources.images import ImageSequence
from edge_tracker.sources.recorded import find_frame_source
from edge_tracker.sources.video import VIDEO_SUFFIXES, VideoFile


def find_cvat_files(root: Path) -> Iterator[Path]:
    for path in walk_files(root, ".xml"):
        with path.open("rb") as file:
            if b"<annotations>" in file.read(256):
                yield path


def load_cvat_sequence(path: Path) -> MotSequence:
    """The frames are in images/, or in a video beside `path`. Raises DataError if it is invalid."""
    source = _find_source(path)
    boxes: dict[int, dict[int, Box]] = {}
    # The images of a partial or subsampled task are named by their frame numbers.
    names = [item.stem for item in source.color_paths] if isinstance(source, ImageSequence) else []
    matches = [re.fullmatch(r"frame_(\d+)", name) for name in names]
    indices = {int(match[1]): index for index, match in enumerate(matches) if match}
    try:
        for track_id, track in enumerate(ElementTree.fromstring(read_text(path)).iter("track")):
            for element in track.iter("box"):
                if element.get("outside") != "1":
                    left, top, right, bottom = (
                        float(element.attrib[name]) for name in ("xtl", "ytl", "xbr", "ybr")
                    )
                    number = int(element.attrib["frame"])
                    if indices and number not in indices:
                        raise DataError(f"{path} has a box on frame {number}, which has no image.")
                    frame_boxes = boxes.setdefault(indices.get(number, number), {})
                    frame_boxes[track_id] = Box(left, top, right - left, bottom - top)
    except (ElementTree.ParseError, KeyError, ValueError) as error:
        raise DataError(f"{path} is not valid CVAT XML ({error!r}). Export it again.") from error
    if not boxes:
        raise DataError(f'{path} has no box tracks. Export it as "CVAT for video", or as COCO.')
    return MotSequence(path.resolve().parent.name, source, boxes, path)


def _find_source(path: Path) -> Source:
    videos = [
        item for item in sorted(path.parent.glob("[!.]*")) if item.suffix.lower() in VIDEO_SUFFIXES
    ]
    videos = [video for video in videos if video.stem == path.stem] or videos
    source = find_frame_source(path.parent / "images")
    if source is None and len(videos) != 1:
        raise DataError(
            f"{path} has no images/ and {len(videos)} videos beside it. "
            f"Export it with images, or name its video {path.stem}.mp4."
        )
    return source or VideoFile(videos[0])
