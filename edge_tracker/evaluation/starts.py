"""Multi-start evaluation: one sequence run from several frames, forward and in reverse."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from edge_tracker.sources.base import Frame

# (fraction of the visible frames to skip, direction). The first is standard one-pass evaluation.
STARTS = ((0.0, 1), (0.0, -1), (0.3, 1), (0.3, -1), (0.6, 1), (0.6, -1))


def generate_starts(
    frames: Sequence[Frame], boxes: np.ndarray, count: int
) -> Iterator[tuple[list[Frame], np.ndarray]]:
    """Yield the frames and ground-truth boxes of each of the first `count` entries of `STARTS`.

    `boxes` has one row per frame, with NaN where the target is absent. Every run starts on a frame
    where the target is visible. Reverse runs have negated timestamps, so that time increases.
    """
    for skipped_fraction, direction in STARTS[:count]:
        ordered_boxes = boxes[::direction]
        visible_indices = np.flatnonzero(np.isfinite(ordered_boxes[:, 0]))
        start_index = visible_indices[int(skipped_fraction * len(visible_indices))]
        ordered_frames = [
            frame._replace(timestamp=direction * frame.timestamp) for frame in frames[::direction]
        ]
        yield ordered_frames[start_index:], ordered_boxes[start_index:]
