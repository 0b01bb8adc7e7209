"""Loss detection and re-detection: a scene cut removes the target, which then returns displaced.

python benchmarks/recovery.py lite:fp32 --data val-aerial --data val-ground
"""

from __future__ import annotations

from itertools import islice
from pathlib import Path

import click
import cv2
import numpy as np
from peers import open_tracker, opencv_models_option

from edge_tracker import Box, State, Tracker
from edge_tracker.cli.common import create_data_option, print_table
from edge_tracker.datasets.discovery import discover_sequences
from edge_tracker.geometry.box import compute_iou

INITIAL_FRAME_COUNT = 20
ABSENT_FRAME_COUNT = 30
RETURN_FRAME_COUNT = 30
# In pixels. A smaller target needs more search tiles than fit in RETURN_FRAME_COUNT frames.
MIN_TARGET_SIZE = 48


def _run_trial(
    tracker: Tracker, frames: list[np.ndarray], boxes: np.ndarray, other_scene: list[np.ndarray]
) -> tuple[bool, bool | None]:
    """Return whether the tracker avoided false positives, and whether it re-detected the target.

    The second value is None for a target smaller than MIN_TARGET_SIZE.
    """
    height, width = frames[0].shape[:2]
    tracker.init(frames[0], boxes[0])
    for frame in frames[1:INITIAL_FRAME_COUNT]:
        tracker.update(frame)
    absent_states = [
        tracker.update(cv2.resize(frame, (width, height))).state
        for frame in other_scene[:ABSENT_FRAME_COUNT]
    ]
    has_no_false_positive = State.TRACKING not in absent_states
    last_box = Box(*boxes[INITIAL_FRAME_COUNT - 1])
    if not (last_box.w * last_box.h) ** 0.5 >= MIN_TARGET_SIZE:
        return has_no_false_positive, None
    shift = width // 3 * (1 if last_box.centre[0] < width / 2 else -1)
    for frame, box in zip(frames[INITIAL_FRAME_COUNT:], boxes[INITIAL_FRAME_COUNT:]):
        result = tracker.update(np.roll(frame, shift, axis=1))
        shifted_box = np.array(Box(*box).translate(shift, 0))
        if result.state is State.TRACKING and compute_iou(np.array(result.box), shifted_box) > 0.5:
            return has_no_false_positive, True
    return has_no_false_positive, False


def _format_count(outcomes: list[bool]) -> str:
    return f"{sum(outcomes)} of {len(outcomes)}"


@click.command(help="Run the scene cut trials on each of TRACKER_SPECS.")
@click.argument("tracker_specs", nargs=-1, required=True)
@create_data_option("Annotated sequences of different scenes.")
@opencv_models_option
@click.option(
    "--scenes", "scene_count", default=3, help="Trials per sequence, each with another scene."
)
def main(
    tracker_specs: tuple[str, ...],
    data: tuple[Path, ...],
    opencv_model_directory: Path,
    scene_count: int,
) -> None:
    sequences, rng, rows = discover_sequences(*data), np.random.default_rng(0), []
    sequence_frames = [
        [frame.color for frame in islice(sequence.source, INITIAL_FRAME_COUNT + RETURN_FRAME_COUNT)]
        for sequence in sequences
    ]
    index_pairs = [
        (index, other_index)
        for index in range(len(sequences))
        for other_index in rng.permutation(np.delete(range(len(sequences)), index))[:scene_count]
    ]
    for spec in tracker_specs:
        tracker = open_tracker(spec, opencv_model_directory)
        trials = [
            _run_trial(
                tracker,
                sequence_frames[index],
                sequences[index].boxes,
                sequence_frames[other_index],
            )
            for index, other_index in index_pairs
        ]
        absence_outcomes = [has_no_false_positive for has_no_false_positive, _ in trials]
        redetection_outcomes = [
            is_redetected for _, is_redetected in trials if is_redetected is not None
        ]
        rows.append((spec, _format_count(absence_outcomes), _format_count(redetection_outcomes)))
    print_table(("", "no false positive while absent", "re-detected"), rows)


if __name__ == "__main__":
    main()
