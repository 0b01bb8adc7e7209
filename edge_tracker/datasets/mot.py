"""Finds and parses multi-object sequences in the MOTChallenge format."""

from __future__ import annotations

import math
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from edge_tracker.datasets.annotations import read_number_rows
from edge_tracker.datasets.walk import walk_files
from edge_tracker.errors import DataError
from edge_tracker.geometry.box import Box
from edge_tracker.sources.base import Source
from edge_tracker.sources.recorded import find_frame_source

MIN_VISIBILITY = 0.4
_COLUMN_HINT = "Expected frame,id,x,y,w,h, with frames numbered from 1."


class MotSequence(NamedTuple):
    """`boxes` maps a 0-based frame index to each visible object's 0-based box, by track ID."""

    name: str
    source: Source
    boxes: dict[int, dict[int, Box]]
    annotation_path: Path

    def check_frame_count(self, frame_count: int) -> None:
        """Raise DataError if a box is on a frame after the last."""
        if (last_frame := max(self.boxes, default=0) + 1) > frame_count:
            raise DataError(
                f"{self.annotation_path} has a box on frame {last_frame}, but there are only "
                f"{frame_count} frames. Restore the missing frames."
            )


def find_mot_files(root: Path) -> Iterator[Path]:
    return (path for path in walk_files(root, "gt.txt") if path.name == "gt.txt")


def load_mot_sequence(path: Path) -> MotSequence:
    """`path` is gt.txt or gt/gt.txt in the sequence's directory. Raises DataError if invalid."""
    directory = path.parent.parent if path.parent.name == "gt" else path.parent
    source = find_frame_source(directory / "img1") or find_frame_source(directory)
    if source is None:
        raise DataError(f"{path} has no frames. Put color.mp4 or img1/ in {directory}.")
    return MotSequence(directory.resolve().name, source, read_mot_file(path), path)


def read_mot_file(path: Path) -> dict[int, dict[int, Box]]:
    """Skips rows that are flagged as ignored, or less than MIN_VISIBILITY visible."""
    boxes: dict[int, dict[int, Box]] = {}
    for line, values in read_number_rows(path):
        if all(map(math.isnan, values)):  # a spreadsheet's empty row
            continue
        if len(values) < 6 or values[0] < 1 or not all(map(float.is_integer, values[:2])):
            raise DataError(f"{path}, line {line}: not a MOT row. {_COLUMN_HINT}")
        frame_number, track_id, x, y, w, h = values[:6]
        is_ignored = values[6:7] == [0]
        # With ten columns, the last three are world coordinates.
        is_occluded = len(values) == 9 and 0 <= values[8] < MIN_VISIBILITY
        if is_ignored or is_occluded:
            continue
        frame_boxes = boxes.setdefault(int(frame_number) - 1, {})
        if track_id in frame_boxes:
            raise DataError(
                f"{path}, line {line}: ID {track_id:g} is already on frame {frame_number:g}. "
                "Give each object its own ID."
            )
        frame_boxes[int(track_id)] = Box(x - 1, y - 1, w, h)
    if not boxes:
        raise DataError(f"{path} has no visible box. {_COLUMN_HINT}")
    return boxes
