"""The object instances that pairs are sampled from: sequence tracks and still images."""

from __future__ import annotations

import hashlib
import io
import math
import warnings
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from edge_tracker.datasets.coco import CocoObject, find_coco_files, read_coco_file
from edge_tracker.datasets.cvat import find_cvat_files, load_cvat_sequence
from edge_tracker.datasets.discovery import AnnotatedSequence, discover_sequences
from edge_tracker.datasets.mot import MotSequence, find_mot_files, load_mot_sequence
from edge_tracker.datasets.yolo import find_yolo_files, read_yolo_file
from edge_tracker.errors import DataError, SourceError
from edge_tracker.geometry.box import Box
from edge_tracker.sources.base import Frame
from edge_tracker.sources.images import ImageSequence

SAMPLED_BLOCK_BYTES = 4096
MIN_OBJECT_SIDE = 6
MIN_MASK_SIZE = 32
MAX_FRAMES_PER_VIDEO = 1000
# No crop includes pixels farther than this from the target's center, in target sizes.
CONTEXT_RADIUS = 4.5


class ImageReference(NamedTuple):
    """A color image file, or a video frame as JPEG bytes, and its optional depth file."""

    color: Path | bytes
    depth: Path | None = None


class Instance(NamedTuple):
    """One object in one image. `frame_index` is 0 unless the image belongs to a sequence."""

    image: ImageReference
    box: Box
    polygons: tuple[np.ndarray, ...] = ()
    frame_index: int = 0


class Scene(NamedTuple):
    """One sequence, with a list of instances for each object in it."""

    name: str
    tracks: list[list[Instance]]


@dataclass
class TrainingDataset:
    """Instances, grouped by sequence in `scenes`, and by image in the two image lists."""

    scenes: list[Scene] = field(default_factory=list)
    box_images: list[list[Instance]] = field(default_factory=list)
    mask_images: list[list[Instance]] = field(default_factory=list)
    sequences: list[AnnotatedSequence] = field(default_factory=list)

    @property
    def tracks(self) -> list[list[Instance]]:
        return [track for scene in self.scenes for track in scene.tracks]

    def compute_digest(self) -> str:
        """A hash of the labels and the images, which is independent of their location."""
        digest, sample_image = hashlib.sha256(), cache(_sample_image_bytes)
        for groups in (self.tracks, self.box_images, self.mask_images):
            for group in groups:
                digest.update(b"group")
                for image, box, polygons, frame_index in group:
                    digest.update(np.array([*box, frame_index], float).tobytes())
                    digest.update(b"".join(polygon.tobytes() for polygon in polygons))
                    digest.update(b"".join(map(sample_image, filter(None, image))))
        return digest.hexdigest()

    def count_instances(self) -> list[int]:
        """Return the instance counts of `tracks`, `box_images` and `mask_images`."""
        return [
            sum(map(len, groups)) for groups in (self.tracks, self.box_images, self.mask_images)
        ]


def _sample_image_bytes(image: Path | bytes) -> bytes:
    """Hash the size and three blocks, since reading a large data set in full takes many minutes."""
    with io.BytesIO(image) if isinstance(image, bytes) else image.open("rb") as file:
        size = file.seek(0, io.SEEK_END)
        digest = hashlib.sha256(b"%d" % size)
        for offset in (0, size // 2, max(size - SAMPLED_BLOCK_BYTES, 0)):
            file.seek(offset)
            digest.update(file.read(SAMPLED_BLOCK_BYTES))
    return digest.digest()


def load_training_dataset(roots: Sequence[Path]) -> TrainingDataset:
    """Load every layout of docs/data.md. Unusable sequences are skipped with a warning.

    Raises DataError for a root without usable data.
    """
    dataset = TrainingDataset()
    for root in dict.fromkeys(roots):
        _add_root(dataset, root)
    dataset.scenes = [scene for scene in dataset.scenes if any(scene.tracks)]
    if not any(dataset.count_instances()):
        raise DataError(
            f"No box has sides of at least {MIN_OBJECT_SIDE} pixels. Check the annotations."
        )
    return dataset


def _add_root(dataset: TrainingDataset, root: Path) -> None:
    errors: list[Exception] = []

    @contextmanager
    def skip_unusable_data() -> Iterator[None]:
        try:
            yield
        except (DataError, SourceError) as error:
            errors.append(error)

    scenes, objects = [], []
    known_paths = {sequence.annotation_path.resolve() for sequence in dataset.sequences}
    sequences = discover_sequences(root, required=False, handle_errors=skip_unusable_data)
    new_sequences = [
        item for item in sequences if item.annotation_path.resolve() not in known_paths
    ]
    for sequence in new_sequences:
        with skip_unusable_data():
            scenes.append(Scene(sequence.name, [_load_track(sequence)]))
            dataset.sequences.append(sequence)
    for find_files, load_sequence in (
        (find_mot_files, load_mot_sequence),
        (find_cvat_files, load_cvat_sequence),
    ):
        for path in find_files(root):
            with skip_unusable_data():
                scenes.append(_load_mot_scene(load_sequence(path)))
    coco_paths = list(find_coco_files(root))
    for path in coco_paths:
        objects += read_coco_file(path, _is_usable, MIN_MASK_SIZE)
    coco_images = {item.image_path.absolute() for item in objects}
    for path, image_path in find_yolo_files(root):
        if image_path not in coco_images:  # a data set may be in both formats
            with skip_unusable_data():
                objects += read_yolo_file(path, image_path)
    if not (scenes or objects or coco_paths or len(new_sequences) < len(sequences)):
        raise (
            errors[0]
            if errors
            else DataError(
                f"No sequences or annotated images in {root}. docs/data.md lists the layouts."
            )
        )
    for error in errors:
        warnings.warn(f"Skipped for training: {error}", stacklevel=3)
    dataset.scenes += scenes
    _add_images(dataset, objects)


def _is_usable(box: Box) -> bool:
    return all(map(math.isfinite, box)) and min(box.w, box.h) >= MIN_OBJECT_SIDE


def _load_track(sequence: AnnotatedSequence) -> list[Instance]:
    source, boxes = sequence.source, [Box(*row) for row in sequence.boxes.tolist()]
    depth_paths = getattr(source, "depth_paths", ()) or [None] * len(boxes)
    if isinstance(source, ImageSequence):
        sequence.check_frame_count(len(source.color_paths))
        return [
            Instance(ImageReference(path, depth_paths[index]), boxes[index], frame_index=index)
            for index, path in enumerate(source.color_paths)
            if _is_usable(boxes[index])
        ]
    # Seeking in a video is slow and inexact, so its frames are stored in memory as JPEG.
    frame_stride, track, frame_count = math.ceil(len(boxes) / MAX_FRAMES_PER_VIDEO), [], 0
    for frame_count, frame in enumerate(source, 1):
        index = frame_count - 1
        if index % frame_stride == 0 and index < len(boxes) and _is_usable(boxes[index]):
            color, box = frame.color, boxes[index]
            if frame.depth is None:
                color, box = _crop_context(color, box)
            image = ImageReference(_encode_jpeg(color), depth_paths[index])
            track.append(Instance(image, box, frame_index=index))
    sequence.check_frame_count(frame_count)
    return track


def _load_mot_scene(sequence: MotSequence) -> Scene:
    source, tracks, frame_count = sequence.source, defaultdict(list), 0
    frame_stride = math.ceil(len(sequence.boxes) / MAX_FRAMES_PER_VIDEO) or 1
    frames: Iterable[Path | Frame] = (
        source.color_paths if isinstance(source, ImageSequence) else source
    )
    for frame_count, frame in enumerate(frames, 1):
        index = frame_count - 1
        if index % frame_stride or index not in sequence.boxes:
            continue
        image = ImageReference(frame if isinstance(frame, Path) else _encode_jpeg(frame.color))
        for track_id, box in sequence.boxes[index].items():
            if _is_usable(box):
                tracks[track_id].append(Instance(image, box, frame_index=index))
    sequence.check_frame_count(frame_count)
    return Scene(sequence.name, list(tracks.values()))


def _encode_jpeg(image: np.ndarray) -> bytes:
    return cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, 95])[1].tobytes()


def _crop_context(image: np.ndarray, box: Box) -> tuple[np.ndarray, Box]:
    (x, y), radius = box.centre, CONTEXT_RADIUS * box.reference_size
    left, top = (
        int(np.clip(coordinate - radius, 0, side - 1))
        for coordinate, side in zip((x, y), image.shape[1::-1], strict=True)
    )
    region = image[top : max(int(y + radius), top + 1), left : max(int(x + radius), left + 1)]
    return region, Box(box.x - left, box.y - top, box.w, box.h)


def _add_images(dataset: TrainingDataset, objects: list[CocoObject]) -> None:
    box_images: dict[Path, list[Instance]] = {}
    mask_images: dict[Path, list[Instance]] = {}
    for image_path, box, polygons in objects:
        if not _is_usable(box):
            continue
        polygons = polygons if box.reference_size >= MIN_MASK_SIZE else ()
        instance = Instance(ImageReference(image_path), box, polygons)
        (mask_images if polygons else box_images).setdefault(image_path, []).append(instance)
    dataset.mask_images += mask_images.values()
    # Skip the small objects of images with masks: they would outnumber the box-only images.
    dataset.box_images += [
        group for image_path, group in box_images.items() if image_path not in mask_images
    ]
