"""Discovers annotated sequences in the directory layouts of tracking benchmarks."""

from __future__ import annotations

import re
import warnings
from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Callable

import numpy as np

from edge_tracker.datasets.annotations import read_box_file, read_frame_values, read_text
from edge_tracker.datasets.frame_ranges import (
    OTB_FIRST_FRAMES,
    OTB_START_FRAMES,
    UAV123_FIRST_FRAMES,
)
from edge_tracker.errors import DataError
from edge_tracker.sources.base import Source
from edge_tracker.sources.images import ImageSequence, get_natural_sort_key, list_images
from edge_tracker.sources.recorded import COLOR_DIRECTORY_NAMES, find_frame_source

MAX_SEARCH_DEPTH = 5
# A benchmark's toolkit ignores rows after the last frame. More suggest an incomplete download.
MAX_SURPLUS_FRACTION, MAX_SURPLUS_ROWS = 0.02, 5
# It wraps the loading of each sequence, and may suppress its error.
ErrorHandler = Callable[[], "AbstractContextManager[None]"]
_LASOT_ABSENCE_FILES = ("full_occlusion.txt", "out_of_view.txt")


@dataclass(frozen=True)
class AnnotatedSequence:
    """Frames and their 0-based x, y, w, h boxes, NaN where the target is absent.

    `coordinate_origin` is 1 if the coordinates in `annotation_path` are 1-based.
    """

    name: str
    source: Source
    boxes: np.ndarray
    annotation_path: Path
    coordinate_origin: int = 0
    is_excerpt: bool = False  # it starts after the first frame in its directory
    start_index: int = 0  # where the benchmark's toolkit starts
    surplus_row_count: int = 0

    def list_files(self) -> list[Path]:
        return [self.annotation_path, *self.source.list_files()]

    def check_frame_count(self, frame_count: int) -> None:
        """Raise DataError unless there is one box per frame."""
        if frame_count != len(self.boxes):
            hint = "Write one line per frame, with nan where the target is absent."
            if len(self.boxes) == 1:
                hint = "A test split has only its first box, and cannot be scored or trained on."
            raise DataError(
                f"{self.annotation_path} has {len(self.boxes)} boxes for {frame_count} frames. "
                f"{hint}"
            )


def discover_sequences(
    *roots: Path, required: bool = True, handle_errors: ErrorHandler = nullcontext
) -> list[AnnotatedSequence]:
    """Return the annotated sequences at or below `roots`, with unique names.

    Raises DataError for an invalid sequence or, if `required`, for a root without sequences.
    """
    sequences: dict[Path, AnnotatedSequence] = {}
    for root in roots:
        if not root.is_dir():
            raise DataError(f"{root} is not a directory. Pass a sequence or dataset directory.")
        root_sequences = list(_walk_directory(root, MAX_SEARCH_DEPTH, handle_errors))
        if required:
            _warn_about_unannotated_frames(root, root_sequences)
        if required and not root_sequences:
            raise DataError(
                f"No annotated sequences in {root}. A sequence is a directory with color.mp4 or "
                "color/, and groundtruth.txt; docs/data.md lists the other layouts."
            )
        sequences.update(
            (sequence.annotation_path.resolve(), sequence) for sequence in root_sequences
        )
    return _disambiguate_names(sequences)


def load_sequences(directory: Path) -> list[AnnotatedSequence]:
    """Return one sequence for each target that is annotated in `directory`."""
    annotations = [path for path in list_annotation_files(directory) if path.stat().st_size]
    source = find_frame_source(directory) if annotations else None
    if source is None:
        return []
    return [_load_directory_sequence(directory, source, annotation) for annotation in annotations]


def list_annotation_files(directory: Path) -> list[Path]:
    parent, name = directory.resolve().parent, directory.resolve().name
    external_paths = [parent / f"{name}_gt.txt"]  # UAVDT
    if parent.name == "sequences":  # VisDrone
        external_paths.append(parent.parent / "annotations" / f"{name}.txt")
    candidates = [directory / "groundtruth.txt"]
    if not candidates[0].is_file():
        candidates = sorted(directory.glob("groundtruth_rect*.txt")) or external_paths
    return [path for path in candidates if path.is_file()]


def _disambiguate_names(sequences: dict[Path, AnnotatedSequence]) -> list[AnnotatedSequence]:
    names = [sequence.name for sequence in sequences.values()]
    duplicate_names = {name for name in names if names.count(name) > 1}
    return [
        replace(sequence, name="/".join((*path.parts[-3:-1], sequence.name)))
        if sequence.name in duplicate_names
        else sequence
        for path, sequence in sequences.items()
    ]


def _list_subdirectories(directory: Path) -> list[Path]:
    children = sorted(directory.iterdir(), key=get_natural_sort_key)
    return [
        child
        for child in children
        if child.is_dir() and not child.name.startswith((".", "__MACOSX"))
    ]


def _walk_directory(
    directory: Path, depth: int, handle_errors: ErrorHandler
) -> Iterator[AnnotatedSequence]:
    sequences: list[AnnotatedSequence] = []
    if annotation_paths := list_annotation_files(directory):
        with handle_errors():
            if not (sequences := load_sequences(directory)):
                raise DataError(
                    f"{directory} has an empty {annotation_paths[0].name} or no frames. "
                    "Complete or remove it."
                )
    elif not (sequences := list(_load_uav_sequences(directory, handle_errors))) and depth:
        for child in _list_subdirectories(directory):
            yield from _walk_directory(child, depth - 1, handle_errors)
    yield from sequences


def _warn_about_unannotated_frames(root: Path, sequences: list[AnnotatedSequence]) -> None:
    """Name each directory of frames that is beside a sequence, but is not one."""
    directories = set()
    for sequence in sequences:
        directory = sequence.source.list_files()[0].parent
        directories.add(directory.parent if directory.name in COLOR_DIRECTORY_NAMES else directory)
    for parent in sorted(
        {directory.parent for directory in directories if root in directory.parents}
    ):
        for child in _list_subdirectories(parent):
            if child not in directories and find_frame_source(child):
                warnings.warn(
                    f"{child} has frames but no annotations, and is left out.", stacklevel=3
                )


def _load_directory_sequence(
    directory: Path, source: Source, annotation: Path
) -> AnnotatedSequence:
    name = directory.resolve().name
    is_lasot = (directory / _LASOT_ABSENCE_FILES[0]).is_file()
    is_got10k = (directory / "cover.label").is_file()
    origin = int(is_lasot or annotation.name != "groundtruth.txt")
    box_file = read_box_file(annotation, trust_columns=bool(origin) or is_got10k)
    boxes = box_file.drop_trailing_empty_rows(source.frame_count).boxes - (origin, origin, 0, 0)
    if is_lasot:
        for file_name in _LASOT_ABSENCE_FILES:
            boxes[_read_frame_labels(directory / file_name, len(boxes)) != 0] = np.nan
    if is_got10k:
        boxes[_read_frame_labels(directory / "cover.label", len(boxes)) == 0] = np.nan
    first_file = source.list_files()[0]
    if origin and name in OTB_FIRST_FRAMES and isinstance(source, ImageSequence):
        source = _slice_images(source.list_files(), OTB_FIRST_FRAMES[name], len(boxes))
    target_match = re.search(r"\.(\d+)\.txt$", annotation.name)
    name = f"{name}-{target_match[1]}" if target_match else name
    is_excerpt = source.list_files()[:1] != [first_file]
    start_index = OTB_START_FRAMES.get(name, 1) - 1 if origin else 0
    sequence = AnnotatedSequence(name, source, boxes, annotation, origin, is_excerpt, start_index)
    return _drop_surplus_rows(sequence) if origin or is_got10k else sequence


def _drop_surplus_rows(sequence: AnnotatedSequence) -> AnnotatedSequence:
    """Only if the images are numbered without a gap, so that the other rows stay aligned."""
    paths = getattr(sequence.source, "color_paths", [])
    surplus_count = len(sequence.boxes) - len(paths)
    if not (
        paths and 0 < surplus_count <= max(MAX_SURPLUS_ROWS, MAX_SURPLUS_FRACTION * len(paths))
    ):
        return sequence
    first, last = (int(re.findall(r"\d+", f"0 {path.stem}")[-1]) for path in (paths[0], paths[-1]))
    if last - first + 1 != len(paths):
        return sequence
    warnings.warn(
        f"{sequence.annotation_path} has {surplus_count} rows after the last frame; ignored.",
        stacklevel=2,
    )
    return replace(sequence, boxes=sequence.boxes[: len(paths)], surplus_row_count=surplus_count)


def _read_frame_labels(path: Path, frame_count: int) -> np.ndarray:
    values = read_frame_values(path)
    if len(values) != frame_count:
        raise DataError(
            f"{path} has {len(values)} values for {frame_count} boxes. Download it again."
        )
    return values


def _slice_images(images: list[Path], first_frame: int, frame_count: int) -> ImageSequence:
    return ImageSequence(
        images if len(images) == frame_count else images[first_frame - 1 :][:frame_count]
    )


def _load_uav_sequences(
    directory: Path, handle_errors: ErrorHandler
) -> Iterator[AnnotatedSequence]:
    """UAV123, UAV20L and UAVTrack112 store annotations in anno/ and frames in data_seq/."""
    parents = [directory, *directory.resolve().parents][:3]
    root = next((parent for parent in parents if (parent / "data_seq").is_dir()), None)
    if root is None:
        return
    if root == directory:  # default to the main subset; long subsets are passed explicitly
        subsets = [path for path in sorted(root.glob("anno/*")) if path.name.startswith("UAV123")]
        directory = subsets[0] if subsets else root / "anno"
        if not subsets and (directory / "UAV20L").is_dir():
            directory /= "UAV20L"
    elif not any(parent.name.startswith("anno") for parent in parents[: parents.index(root)]):
        return
    first_frames = _read_first_frames(root, directory)
    for annotation in sorted(directory.glob("[!.]*.txt"), key=get_natural_sort_key):
        with handle_errors():
            yield _drop_surplus_rows(
                _load_uav_sequence(root / "data_seq", annotation, first_frames)
            )


def _read_first_frames(root: Path, annotation_directory: Path) -> dict[str, int]:
    script = root / "configSeqs.m"
    if script.is_file():
        pattern = r"'name'\s*,\s*'(\w+)'[^\n]*?'startFrame'\s*,\s*(\d+)"
        return {
            name: int(first_frame) for name, first_frame in re.findall(pattern, read_text(script))
        }
    return UAV123_FIRST_FRAMES if annotation_directory.name == "UAV123" else {}


def _load_uav_sequence(
    frames_directory: Path, annotation: Path, first_frames: dict[str, int]
) -> AnnotatedSequence:
    name = annotation.stem
    stem, _, part_number = name.rpartition("_")
    boxes = read_box_file(annotation, trust_columns=True).boxes - (1, 1, 0, 0)
    parents = [frames_directory, *sorted(frames_directory.glob("UAV*"))]
    for directory in (
        parent / candidate for candidate in (name, stem) if candidate for parent in parents
    ):
        images = list_images(directory)
        if not images:
            continue
        if directory.name != name and part_number != "1" and name not in first_frames:
            raise DataError(
                f"{annotation} covers an unknown range of the frames in {directory}. "
                f"Put the dataset's configSeqs.m in {frames_directory.parent}."
            )
        first_frame = first_frames.get(name, 1) if directory.name != name else 1
        return AnnotatedSequence(
            name, _slice_images(images, first_frame, len(boxes)), boxes, annotation, 1
        )
    raise DataError(
        f"{annotation} has no frames in {frames_directory}. Unpack them, or move the file."
    )
