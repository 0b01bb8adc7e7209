"""Finds and parses YOLO labels: one file per image, with normalized boxes or polygons."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from edge_tracker.datasets.annotations import read_number_rows
from edge_tracker.datasets.coco import CocoObject
from edge_tracker.datasets.walk import walk_files
from edge_tracker.errors import DataError
from edge_tracker.geometry.box import Box
from edge_tracker.sources.images import IMAGE_SUFFIXES, read_color

# Annotation tools let a box overhang the image slightly.
COORDINATE_LIMITS = (-0.5, 1.5)


def find_yolo_files(root: Path) -> Iterator[tuple[Path, Path]]:
    """Yield each label with its image, which is beside it or in images/ instead of labels/."""
    for path in walk_files(root, ".txt"):
        parts = path.absolute().with_suffix("").parts
        stems = [Path(*parts)]
        if "labels" in parts[:-1]:
            index = len(parts) - 2 - parts[-2::-1].index("labels")
            stems.append(Path(*parts[:index], "images", *parts[index + 1 :]))
        candidates = (
            Path(f"{stem}{variant}")
            for stem in stems
            for suffix in sorted(IMAGE_SUFFIXES)
            for variant in (suffix, suffix.upper())
        )
        if image_path := next(filter(Path.is_file, candidates), None):
            yield path, image_path


def read_yolo_file(path: Path, image_path: Path) -> list[CocoObject]:
    """A row is a class with a box's center and size, or with a polygon's points."""
    rows = [(line, np.array(values[1:])) for line, values in read_number_rows(path)]
    size, objects = np.array(read_color(image_path).shape[1::-1] if rows else ()), []
    for line, values in rows:
        values = values[:4] if len(values) == 5 else values  # without a track ID or a confidence
        is_normalized = ((values >= COORDINATE_LIMITS[0]) & (values <= COORDINATE_LIMITS[1])).all()
        if len(values) < 4 or len(values) % 2 or not is_normalized:
            raise DataError(
                f"{path}, line {line}: not a YOLO row. "
                "Expected class, center x, center y, width and height, from 0 to 1."
            )
        points = values.reshape(-1, 2) * size
        if len(points) == 2:
            objects.append(CocoObject(image_path, Box.from_center(*points.ravel().tolist()), ()))
        else:
            box = Box(*points.min(axis=0).tolist(), *np.ptp(points, axis=0).tolist())
            objects.append(CocoObject(image_path, box, (points,)))
    return objects
