"""Re-detection of a small target at 720p, with and without a detector's boxes.

python benchmarks/handover.py train-tracks/mot16_*

Each trial scales a MOT sequence so that one object is --size pixels, and pastes it into a 720p
frame. After 15 frames the scene is absent for 30, and then returns at another position. The
detections are the ground truth of every object. During the absence, they are another sequence's.
"""

from __future__ import annotations

import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import click
import cv2
import numpy as np
from group import load_sequences

from edge_tracker import Box, State, Tracker
from edge_tracker.cli import common

FRAME_SIZE, FPS = (1280, 720), 30
INITIAL_FRAME_COUNT, ABSENT_FRAME_COUNT = 15, 30
MIN_VISIBLE_FRAME_COUNT = 30


class Clip(NamedTuple):
    colors: list[np.ndarray]
    boxes: list[dict[int, Box]]


class Trial(NamedTuple):
    """`seconds` is infinite if the target was not re-detected."""

    seconds: float
    has_false_positive: bool
    lost_milliseconds: float


def render_frame(
    clip: Clip, index: int, scale: float, position: float
) -> tuple[np.ndarray, dict[int, Box]]:
    """`position` is from 0 for the top left corner to 1 for the bottom right."""
    image = cv2.resize(clip.colors[index], None, None, scale, scale, cv2.INTER_AREA)
    image = image[: FRAME_SIZE[1], : FRAME_SIZE[0]]
    free_x, free_y = FRAME_SIZE[0] - image.shape[1], FRAME_SIZE[1] - len(image)
    left, top = int(position * free_x), int(position * free_y)
    color = cv2.copyMakeBorder(
        image, top, free_y - top, left, free_x - left, cv2.BORDER_CONSTANT, value=cv2.mean(image)
    )
    return color, {
        object_id: Box(*(value * scale for value in box)).translate(left, top)
        for object_id, box in clip.boxes[index].items()
    }


def generate_trial_frames(
    clip: Clip, other_clip: Clip, scale: float, frame_count: int
) -> Iterator[tuple[np.ndarray, dict[int, Box], bool]]:
    """Yield each frame, its boxes, and whether it is of `clip`, which plays back and forth."""
    period = 2 * (MIN_VISIBLE_FRAME_COUNT - 1)
    for index in range(INITIAL_FRAME_COUNT):
        yield (*render_frame(clip, index, scale, 0.1), True)
    for index in range(ABSENT_FRAME_COUNT):
        yield (*render_frame(other_clip, index, scale, 0.9), False)
    for index in range(INITIAL_FRAME_COUNT, INITIAL_FRAME_COUNT + frame_count):
        yield (*render_frame(clip, min(index % period, -index % period), scale, 0.9), True)


def run_trial(tracker: Tracker, frames: Iterator, object_id: int, use_detections: bool) -> Trial:
    color, boxes, _ = next(frames)
    tracker.init(color, boxes[object_id])
    has_false_positive, durations = False, []
    for index, (color, boxes, is_present) in enumerate(frames, 1 - INITIAL_FRAME_COUNT):
        start = time.perf_counter()
        result = tracker.update(color, detections=list(boxes.values()) if use_detections else None)
        if index < 0:
            continue
        durations.append((time.perf_counter() - start) * 1000)
        iou = result.box.compute_iou(boxes[object_id]) if is_present else 0.0
        has_false_positive |= result.state is State.TRACKING and iou <= 0.1
        if result.state is State.TRACKING and iou > 0.5:
            seconds = (index - ABSENT_FRAME_COUNT + 1) / FPS
            return Trial(seconds, has_false_positive, np.mean(durations))
    return Trial(np.inf, has_false_positive, np.mean(durations))


@click.command(help="Run trials on the MOT sequences in DIRECTORIES, of which there must be two.")
@click.argument("directories", nargs=-1, required=True, type=common.PATH)
@common.model_option
@click.option("--size", default=16.0, help="The target's size in pixels.")
@click.option("--targets", "max_count", default=5, help="Trials per sequence.")
@click.option("--timeout", "timeout_seconds", default=15.0, help="Seconds of video per trial.")
def main(
    directories: tuple[Path, ...], model: str, size: float, max_count: int, timeout_seconds: float
) -> None:
    cv2.setNumThreads(1)
    indices = range(max(MIN_VISIBLE_FRAME_COUNT, ABSENT_FRAME_COUNT))
    clips = [
        Clip(
            [frame.color for _, frame in zip(indices, sequence.source)],
            [sequence.boxes.get(index, {}) for index in indices],
        )
        for sequence in load_sequences(directories)
    ]
    tracker, trials = Tracker(model), {False: [], True: []}
    for clip, other_clip in zip(clips, [*clips[1:], clips[0]]):
        object_ids = [key for key in clip.boxes[0] if all(key in boxes for boxes in clip.boxes)]
        for object_id in object_ids[:max_count]:
            scale = size / clip.boxes[INITIAL_FRAME_COUNT][object_id].reference_size
            for use_detections, outcomes in trials.items():
                frames = generate_trial_frames(clip, other_clip, scale, int(timeout_seconds * FPS))
                outcomes.append(run_trial(tracker, frames, object_id, use_detections))
    rows = []
    for use_detections, outcomes in trials.items():
        seconds, false_positives, milliseconds = np.array(outcomes).T
        rows.append(
            (
                "with detections" if use_detections else "without",
                float(np.median(seconds)),
                f"{np.isfinite(seconds).sum()} of {len(seconds)}",
                int(false_positives.sum()),
                float(milliseconds.mean()),
            )
        )
    common.print_table(
        ("", "median seconds", "re-detected", "trials with a false positive", "ms/frame"), rows
    )


if __name__ == "__main__":
    main()
