"""Produces a `SequenceResult` by running a tracker, or by reading its result files."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from edge_tracker.datasets.annotations import read_box_file, read_frame_values
from edge_tracker.datasets.discovery import AnnotatedSequence
from edge_tracker.errors import DataError
from edge_tracker.evaluation.metrics import SequenceResult
from edge_tracker.sources.base import Frame
from edge_tracker.sources.images import ImageSequence
from edge_tracker.sources.prefetch import prefetch_frames
from edge_tracker.tracker import Tracker
from edge_tracker.tracker_group import TrackerGroup
from edge_tracker.tracking.result import Result, State


def track_sequence(
    tracker: Tracker,
    frames: Iterable[Frame],
    box: Iterable[float] | None = None,
    point: Iterable[float] | None = None,
) -> Iterator[tuple[Frame, Result]]:
    """Call `init` with `box` or `point` on the first frame, and `update` on the others."""
    for index, frame in enumerate(frames):
        if index == 0:
            yield (
                frame,
                tracker.init(frame.color, box, frame.depth, point=point, timestamp=frame.timestamp),
            )
        else:
            yield frame, tracker.update(frame.color, frame.depth, timestamp=frame.timestamp)


def track_group(
    group: TrackerGroup, frames: Iterable[Frame], selections: Iterable[Mapping[str, Any]]
) -> Iterator[tuple[Frame, dict[int, Result]]]:
    """Each of `selections` has the `box` or the `point` of a target on the first frame."""
    for index, frame in enumerate(frames):
        if index:
            group.update(frame.color, frame.depth, timestamp=frame.timestamp)
        for selection in () if index else selections:
            group.add_target(frame.color, depth=frame.depth, timestamp=frame.timestamp, **selection)
        yield frame, group.results


def convert_results_to_arrays(
    results: Sequence[Result],
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the boxes, the confidences, and whether each state is TRACKING."""
    return (
        np.array([result.box for result in results], float),
        np.array([result.confidence for result in results]),
        np.array([result.state is State.TRACKING for result in results]),
    )


def evaluate_frames(
    tracker: Tracker, name: str, frames: Iterable[Frame], ground_truth: np.ndarray
) -> SequenceResult:
    """Run one pass from `ground_truth[0]`, which is also the first output, as in the toolkits."""
    results, frame_size = [], (0, 0)
    for frame, result in track_sequence(tracker, frames, ground_truth[0]):
        results.append(result)
        frame_size = frame.color.shape[1], frame.color.shape[0]
    boxes, confidences, is_tracking = convert_results_to_arrays(results)
    boxes = np.array([ground_truth[0], *boxes[1:]])
    return SequenceResult(name, ground_truth, boxes, confidences, is_tracking, frame_size)


def find_first_visible_index(sequence: AnnotatedSequence) -> int:
    """Raises DataError if the target is absent in every frame."""
    visible_indices = np.flatnonzero(np.isfinite(sequence.boxes).all(axis=1))
    visible_indices = visible_indices[visible_indices >= sequence.start_index]
    if not visible_indices.size:
        raise DataError(
            f"{sequence.annotation_path} has no frame with a visible target. "
            "Remove the sequence or annotate it."
        )
    return int(visible_indices[0])


def evaluate_sequence(tracker: Tracker, sequence: AnnotatedSequence) -> SequenceResult:
    """Track from the first visible frame. Raises DataError if frame and box counts differ."""
    start_index = find_first_visible_index(sequence)
    if isinstance(sequence.source, ImageSequence):
        sequence.check_frame_count(len(sequence.source.color_paths))
    with prefetch_frames(sequence.source) as frames:
        result = evaluate_frames(
            tracker, sequence.name, islice(frames, start_index, None), sequence.boxes[start_index:]
        )
    sequence.check_frame_count(start_index + len(result.boxes))
    return result


def find_result_path(directory: Path, sequence: AnnotatedSequence) -> Path:
    name = sequence.name
    for file_name in (
        f"{name}.csv",
        f"{name}.txt",
        f"{name}/{name}_001.txt",
        f"{name.replace('-', '.')}.txt",
    ):
        if (directory / file_name).is_file():
            return directory / file_name
    raise DataError(f"{directory} has no results for {name}. Expected {name}.txt or {name}.csv.")


def read_sequence_result(directory: Path, sequence: AnnotatedSequence) -> SequenceResult:
    """Read a sequence's result file from `directory`. Raises DataError if it is missing or invalid.

    A file without states uses the dataset's pixel origin. The CSV of `track` is 0-based.
    """
    path, start_index = find_result_path(directory, sequence), find_first_visible_index(sequence)
    table = read_box_file(path).drop_trailing_empty_rows(len(sequence.boxes))
    if len(table.boxes) == len(sequence.boxes) + sequence.surplus_row_count:
        table = table.truncate_rows(len(sequence.boxes))
    row_count = len(table.boxes)
    if row_count not in (len(sequence.boxes), len(sequence.boxes) - start_index):
        raise DataError(
            f"{path} has {row_count} rows for {len(sequence.boxes)} annotated frames. "
            "Provide one row per frame."
        )
    origin = 0 if table.states else sequence.coordinate_origin
    boxes = table.boxes - (origin, origin, 0, 0)
    confidences = table.confidences
    if confidences is None:
        confidences = _read_confidences(path, row_count)
    is_tracking = np.isfinite(boxes).all(axis=1)
    confidences = np.where(is_tracking, confidences, np.nan)
    if table.states:
        is_tracking &= np.array(table.states) == State.TRACKING.value
    start_row = start_index - (len(sequence.boxes) - row_count)
    boxes[start_row], is_tracking[start_row], confidences[start_row] = (
        sequence.boxes[start_index],
        True,
        np.nanmax([*confidences, 1]),
    )
    height, width = next(iter(sequence.source)).color.shape[:2]
    ground_truth = sequence.boxes[start_index:]
    return SequenceResult(
        sequence.name,
        ground_truth,
        boxes[start_row:],
        confidences[start_row:],
        is_tracking[start_row:],
        (width, height),
    )


def _read_confidences(path: Path, row_count: int) -> np.ndarray:
    """Read VOT's confidence file for the result file `path`. If there is none, return ones."""
    confidence_path = path.with_name(f"{path.stem}_confidence.value")
    if not confidence_path.is_file():
        return np.ones(row_count)
    values = read_frame_values(confidence_path)
    if len(values) != row_count:
        raise DataError(
            f"{confidence_path} has {len(values)} values for {row_count} boxes. "
            "Provide one value per frame."
        )
    return values
