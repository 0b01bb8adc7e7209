"""Counts the sequences on which a tracker reports `tracking` on the wrong thing.

python benchmarks/scenarios.py lite:fp32 --data val-aerial --data val-ground --occluder ground.png

The exit status is 1 if any scenario's failure rate exceeds its limit.
"""

from __future__ import annotations

import sys
from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import cycle, islice
from pathlib import Path

import click
import cv2
import numpy as np
from peers import open_tracker

from edge_tracker import State, Tracker
from edge_tracker.cli import common
from edge_tracker.datasets.discovery import AnnotatedSequence, discover_sequences
from edge_tracker.sources.images import read_color

FRAME_COUNT = 80
# A changed video fails if it has more false positive frames than the original by this margin.
FALSE_POSITIVE_MARGIN = 5
CROSSHAIR_FRAME_INDEX = 20
# An exit can leave an identical object in view.
MAX_FAILURE_RATES = {
    "slow_occlusion": 0.1,
    "slow_exit": 0.15,
    "overexposure": 0.0,
    "crosshair": 0.1,
    "grayscale": 0.1,
    "repeated_frames": 0.0,
    "depth_outlier": 0.0,
}


class Scenarios:
    """Each `fails_*` method runs one scenario on the sequence in `frames` and `boxes`."""

    def __init__(
        self, tracker: Tracker, frames: list[np.ndarray], boxes: np.ndarray, occluder: np.ndarray
    ) -> None:
        self._tracker, self._frames, self._boxes, self._occluder = tracker, frames, boxes, occluder

    def fails_slow_occlusion(self) -> bool:
        """The occluder's edge crosses the target from the left in two seconds."""
        frame, (x, _, w, _) = self._frames[0], self._boxes[0]
        occluder = cv2.resize(self._occluder, frame.shape[1::-1])
        edges = np.linspace(max(x - 5, 0), x + 1.5 * w, 60).astype(int)
        self._tracker.init(frame, self._boxes[0])
        return self._is_tracking_after(
            np.hstack([occluder[:, :edge], frame[:, edge:]]) for edge in edges
        )

    def fails_slow_exit(self) -> bool:
        """The camera pans for four seconds, and the target leaves through the nearer side."""
        frame, (x, y, w, h) = self._frames[0], self._boxes[0]
        if 2 * x + w > frame.shape[1]:
            frame, x = cv2.flip(frame, 1), frame.shape[1] - x - w
        offsets = np.linspace(int(max(x - w, 0)), int(x + 1.3 * w), 120).astype(int)
        views = [frame[:, left : left + frame.shape[1] - offsets[-1]] for left in offsets]
        self._tracker.init(views[0], (x - offsets[0], y, w, h))
        return self._is_tracking_after(views)

    def fails_overexposure(self) -> bool:
        """The image fades to white in four seconds."""
        self._tracker.init(self._frames[0], self._boxes[0])
        return self._is_tracking_after(
            cv2.convertScaleAbs(self._frames[0], alpha=gain, beta=255 * (1 - gain))
            for gain in np.linspace(1, 0, 120)
        )

    def fails_crosshair(self) -> bool:
        """A crosshair is burned into the video, at a point on the target's path."""
        box = self._boxes[CROSSHAIR_FRAME_INDEX]
        box = box if np.isfinite(box).all() else self._boxes[0]
        center, white = tuple((box[:2] + box[2:] / 2).astype(int).tolist()), (255, 255, 255)
        return self._adds_false_positives(
            cv2.circle(
                cv2.drawMarker(frame.copy(), center, white, cv2.MARKER_CROSS, 60, 2),
                center,
                15,
                white,
                2,
            )
            for frame in self._frames
        )

    def fails_grayscale(self) -> bool:
        return self._adds_false_positives(
            cv2.cvtColor(frame, cv2.COLOR_BGR2GRAY) for frame in self._frames
        )

    def fails_repeated_frames(self) -> bool:
        """A 30 FPS feed is captured at 120 FPS."""
        return self._adds_false_positives(self._frames, repeat_count=4)

    def fails_depth_outlier(self) -> bool:
        """One depth frame is saturated, while the target stays 3 m away."""
        frame, (x, y, w, h) = self._frames[0], self._boxes[0].clip(0).astype(int)
        depth = np.full(frame.shape[:2], 8000, np.uint16)
        depth[y : y + h, x : x + w] = 3000
        self._tracker.init(frame, self._boxes[0], depth)
        results = [
            self._tracker.update(frame, np.full_like(depth, 65535) if index == 2 else depth)
            for index in range(13)
        ]
        return results[-1].state is not State.TRACKING or any(
            result.distance and abs(result.distance - 3) > 0.3 for result in results
        )

    def _is_tracking_after(self, frames: Iterable[np.ndarray]) -> bool:
        """Hold the last frame, with sensor noise, for two seconds, and check the second one."""
        for frame in frames:
            self._tracker.update(frame)
        rng = np.random.default_rng(0)
        noisy_frames = [cv2.add(frame, rng.integers(0, 3, frame.shape, np.uint8)) for _ in range(4)]
        states = [self._tracker.update(noisy).state for noisy in islice(cycle(noisy_frames), 60)]
        return State.TRACKING in states[30:]

    @cached_property
    def _original_false_positive_count(self) -> int:
        return self._count_false_positives(self._frames, 1)

    def _adds_false_positives(self, frames: Iterable[np.ndarray], repeat_count: int = 1) -> bool:
        limit = self._original_false_positive_count + FALSE_POSITIVE_MARGIN
        return self._count_false_positives(frames, repeat_count) > limit

    def _count_false_positives(self, frames: Iterable[np.ndarray], repeat_count: int) -> int:
        count = 0
        for index, (frame, box) in enumerate(zip(frames, self._boxes)):
            if index == 0:
                self._tracker.init(frame, box, timestamp=0)
                continue
            for repeat in range(repeat_count):
                result = self._tracker.update(frame, timestamp=(index + repeat / repeat_count) / 30)
            offset = np.linalg.norm(box[:2] + box[2:] / 2 - result.box.centre)
            count += result.state is State.TRACKING and not offset <= box[2:].max()
        return count


def count_failures(
    tracker: Tracker, sequences: Sequence[AnnotatedSequence], occluder: np.ndarray
) -> dict[str, int]:
    """The number of `sequences` that fail each scenario. The target must be on the first frame."""
    counts = dict.fromkeys(MAX_FAILURE_RATES, 0)
    for sequence in sequences:
        frames = [frame.color for frame in islice(sequence.source, FRAME_COUNT)]
        scenarios = Scenarios(tracker, frames, sequence.boxes, occluder)
        for name in counts:
            counts[name] += getattr(scenarios, f"fails_{name}")()
    return counts


@click.command(help="Run every scenario with each of TRACKER_SPECS.")
@click.argument("tracker_specs", nargs=-1, required=True)
@common.create_data_option("Annotated sequences with the target on their first frame.")
@click.option(
    "--occluder", "occluder_path", type=common.PATH, required=True, help="An image of bare ground."
)
def main(tracker_specs: tuple[str, ...], data: tuple[Path, ...], occluder_path: Path) -> None:
    sequences, occluder = discover_sequences(*data), read_color(occluder_path)
    failures = {
        spec: count_failures(open_tracker(spec, Path()), sequences, occluder)
        for spec in tracker_specs
    }
    rows = [(spec, *counts.values()) for spec, counts in failures.items()]
    common.print_table((f"Failures of {len(sequences)}", *MAX_FAILURE_RATES), rows)
    sys.exit(
        any(
            count / len(sequences) > MAX_FAILURE_RATES[name]
            for counts in failures.values()
            for name, count in counts.items()
        )
    )


if __name__ == "__main__":
    main()
