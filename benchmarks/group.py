"""Compares a `TrackerGroup` with independent trackers, in identity and in time.

python benchmarks/group.py identity train-tracks/mot16_*
python benchmarks/group.py shared val-aerial/uav123_group2_2 --box X,Y,W,H --box X,Y,W,H
python benchmarks/group.py speed train-tracks/mot16_04
"""

from __future__ import annotations

import time
from collections import Counter
from itertools import combinations, islice
from pathlib import Path

import click
import cv2
import numpy as np

from edge_tracker import Box, Result, State, Tracker, TrackerGroup
from edge_tracker.cli import common
from edge_tracker.datasets.mot import MotSequence, find_mot_files, load_mot_sequence
from edge_tracker.sources import Frame, open_source

MIN_MATCH_IOU = 0.5
# A lower IoU than the group's own limit, so that `shared` can fail.
SHARED_IOU = 0.3
TIMED_TARGET_COUNT = 10


class IndependentTrackers:
    """Spawned trackers, with the interface of a group."""

    def __init__(self, model: str) -> None:
        self._source = Tracker(model)
        self._trackers: list[Tracker] = []

    def add_target(self, frame: np.ndarray, box: Box, timestamp: float) -> int:
        self._trackers.append(self._source.spawn())
        self._trackers[-1].init(frame, box, timestamp=timestamp)
        return len(self._trackers)

    def update(self, frame: np.ndarray, timestamp: float) -> dict[int, Result]:
        return {
            track_id: tracker.update(frame, timestamp=timestamp)
            for track_id, tracker in enumerate(self._trackers, 1)
        }


GROUP_CLASSES = {"independent": IndependentTrackers, "group": TrackerGroup}


def get_tracking_boxes(results: dict[int, Result]) -> dict[int, Box]:
    return {key: result.box for key, result in results.items() if result.state is State.TRACKING}


def count_identity_events(group: TrackerGroup, sequence: MotSequence, max_count: int) -> Counter:
    """Each object is added at its first annotation, and is never removed.

    A switch is a `tracking` box that matches another object than it last did. A box that still
    overlaps that object keeps it, as in the CLEAR MOT metrics.
    """
    counts, object_ids, last_matches = Counter(), {}, {}
    for index, frame in enumerate(sequence.source):
        objects = sequence.boxes.get(index, {})
        results = group.update(frame.color, timestamp=frame.timestamp)
        counts["visible"] += len(objects.keys() & object_ids.values())
        for track_id, box in get_tracking_boxes(results).items():
            ious = {key: box.compute_iou(other_box) for key, other_box in objects.items()}
            matches = [key for key in ious if ious[key] >= MIN_MATCH_IOU]
            if matches and last_matches[track_id] not in matches:
                last_matches[track_id] = max(matches, key=ious.get)
                counts["switches"] += 1
            if matches:
                counts["correct" if object_ids[track_id] in matches else "wrong"] += 1
        for object_id in sorted(objects.keys() - object_ids.values())[
            : max_count - len(object_ids)
        ]:
            track_id = group.add_target(frame.color, objects[object_id], timestamp=frame.timestamp)
            object_ids[track_id] = last_matches[track_id] = object_id
    return counts


def time_group(group: TrackerGroup, frames: list[Frame], boxes: list[Box]) -> float:
    """The mean milliseconds per frame."""
    for box in boxes:
        group.add_target(frames[0].color, box, timestamp=frames[0].timestamp)
    start = time.perf_counter()
    for frame in frames[1:]:
        group.update(frame.color, timestamp=frame.timestamp)
    return (time.perf_counter() - start) / (len(frames) - 1) * 1000


def load_sequences(directories: tuple[Path, ...]) -> list[MotSequence]:
    return [load_mot_sequence(path) for root in directories for path in find_mot_files(root)]


@click.group()
def main() -> None:
    cv2.setNumThreads(1)


@main.command("identity", help="Count identity switches on the MOT sequences in DIRECTORIES.")
@click.argument("directories", nargs=-1, required=True, type=common.PATH)
@common.model_option
@click.option("--targets", "max_count", default=30, help="The first objects of each sequence.")
def compare_identities(directories: tuple[Path, ...], model: str, max_count: int) -> None:
    rows = []
    for name, group_class in GROUP_CLASSES.items():
        counts = Counter()
        for sequence in load_sequences(directories):
            counts += count_identity_events(group_class(model), sequence, max_count)
        rows.append(
            (name, counts["switches"], counts["wrong"], counts["correct"] / counts["visible"])
        )
    common.print_table(("", "switches", "boxes on another object", "recall"), rows)


@main.command("shared", help="Count the frames where two targets report the same object.")
@click.argument("source_name", metavar="SOURCE")
@click.option("--box", "boxes", type=common.NumberTuple("X,Y,W,H"), multiple=True, required=True)
@common.model_option
def compare_shared_frames(source_name: str, boxes: tuple[Box, ...], model: str) -> None:
    (first_frame, *frames), rows = open_source(source_name), []
    for name, group_class in GROUP_CLASSES.items():
        group, shared_count, tracking_count = group_class(model), 0, 0
        for box in boxes:
            group.add_target(first_frame.color, box, timestamp=first_frame.timestamp)
        for frame in frames:
            tracked = get_tracking_boxes(group.update(frame.color, timestamp=frame.timestamp))
            pairs = combinations(tracked.values(), 2)
            shared_count += any(box.compute_iou(other) > SHARED_IOU for box, other in pairs)
            tracking_count += len(tracked)
        rows.append((name, f"{shared_count} of {len(frames)}", tracking_count / len(frames)))
    common.print_table(("", "shared frames", "mean targets tracking"), rows)


@main.command("speed", help="Time ten targets of a MOT sequence, in view and lost.")
@click.argument("directory", type=common.PATH)
@common.model_option
@click.option("--frames", "frame_count", default=90)
@click.option("--rounds", "round_count", default=5)
def compare_speeds(directory: Path, model: str, frame_count: int, round_count: int) -> None:
    (sequence,) = load_sequences((directory,))
    frames = list(islice(sequence.source, frame_count))
    boxes = list(sequence.boxes[0].values())[:TIMED_TARGET_COUNT]
    rng = np.random.default_rng(0)
    noise_frames = [
        frame._replace(color=rng.integers(0, 256, frame.color.shape, np.uint8)) for frame in frames
    ]
    rows = []
    for scene, scene_frames in {"in view": frames, "lost": [frames[0], *noise_frames[1:]]}.items():
        rounds = [
            (
                np.mean(
                    [time_group(IndependentTrackers(model), scene_frames, [box]) for box in boxes]
                ),
                *(
                    time_group(create(model), scene_frames, boxes)
                    for create in GROUP_CLASSES.values()
                ),
            )
            for _ in range(round_count)
        ]
        rows.append((scene, *np.median(rounds, axis=0).tolist()))
    common.print_table((f"{len(boxes)} targets, ms", "one Tracker", *GROUP_CLASSES), rows)


if __name__ == "__main__":
    main()
