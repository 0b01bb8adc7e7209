"""Finds and parses COCO-format annotation files."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from edge_tracker.datasets.walk import walk_files
from edge_tracker.errors import DataError
from edge_tracker.geometry.box import Box

# A file with one of these names is COCO, or else an error. Any other is identified by its keys.
_FILE_PREFIXES = ("annotations", "instances", "_annotations")


class CocoObject(NamedTuple):
    """One annotated object. Each polygon is [N, 2] in pixels; a run-length mask gives none."""

    image_path: Path
    box: Box
    polygons: tuple[np.ndarray, ...]


def find_coco_files(root: Path) -> Iterator[Path]:
    """Yield the annotation files at or below `root`, in a deterministic order."""
    for path in walk_files(root, ".json"):
        # COCO's keypoint files repeat the objects of its instance files.
        if path.name.startswith(_FILE_PREFIXES) or (
            not path.name.startswith("person_keypoints") and _has_coco_keys(path)
        ):
            yield path


def _has_coco_keys(path: Path) -> bool:
    content = path.read_bytes()
    return all(key in content for key in (b'"images"', b'"annotations"', b'"image_id"', b'"bbox"'))


def read_coco_file(
    path: Path, is_usable: Callable[[Box], bool], min_polygon_size: float = 0
) -> list[CocoObject]:
    """Return the objects whose boxes satisfy `is_usable`, in file order and without crowds.

    Polygons are skipped where the box's `reference_size` is below `min_polygon_size` pixels.
    Raises DataError if the file is not in COCO format, or a returned object's image is missing.
    """
    objects = []
    try:
        content = json.loads(path.read_bytes())
        image_paths = _resolve_image_paths(path, content["images"])
        for entry in content["annotations"]:
            box, image_path = Box(*map(float, entry["bbox"])), image_paths[entry["image_id"]]
            if not entry.get("iscrowd") and is_usable(box):
                polygons = _parse_polygons(entry) if box.reference_size >= min_polygon_size else ()
                objects.append(CocoObject(image_path, box, polygons))
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise DataError(
            f"{path} is not in COCO format ({type(error).__name__}: {error}). "
            "It needs 'images', and 'annotations' with 'image_id' and 'bbox'."
        ) from error
    for image_path in dict.fromkeys(coco_object.image_path for coco_object in objects):
        if not image_path.is_file():
            raise _create_missing_image_error(path, image_path)
    return objects


def _resolve_image_paths(annotation_path: Path, images: list[dict[str, Any]]) -> dict[Any, Path]:
    """Map image IDs to paths, in the first conventional directory that has the first image."""
    file_names = {image["id"]: image["file_name"].replace("\\", "/") for image in images}
    if not file_names:
        return {}
    first_name = next(iter(file_names.values()))
    parent, split = annotation_path.parent, annotation_path.stem.rpartition("_")[2]
    for directory in (
        parent / "images",
        parent,
        parent.parent / split,
        parent.parent / "images" / split,
        parent.parent / "images",
    ):
        if (directory / first_name).is_file():
            return {image_id: directory / name for image_id, name in file_names.items()}
    raise _create_missing_image_error(annotation_path, parent / "images" / first_name)


def _create_missing_image_error(annotation_path: Path, image_path: Path) -> DataError:
    return DataError(f"{annotation_path} lists {image_path}, which does not exist. Add the image.")


def _parse_polygons(entry: dict[str, Any]) -> tuple[np.ndarray, ...]:
    polygons = entry.get("segmentation")
    if not isinstance(polygons, list):
        return ()
    return tuple(np.array(points, float).reshape(-1, 2) for points in polygons if len(points) >= 6)
