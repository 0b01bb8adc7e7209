"""Target selection: by a box on delayed video, and by a click.

python benchmarks/selection.py lite:fp32 --data val-aerial
"""

from __future__ import annotations

import time
from collections import defaultdict
from pathlib import Path

import click
import numpy as np
from peers import open_tracker

from edge_tracker import Box, Tracker
from edge_tracker.cli import common
from edge_tracker.datasets.discovery import discover_sequences
from edge_tracker.evaluation.metrics import FALSE_POSITIVE_IOU
from edge_tracker.geometry.box import compute_iou
from edge_tracker.links.frame_history import BufferedFrame, FrameHistory
from edge_tracker.links.lens import Lens
from edge_tracker.links.payload import EXTRA_HISTORY_SECONDS
from edge_tracker.links.target_session import TargetSession
from edge_tracker.sources import Frame

START_INDICES = (0, 25, 50, 75)
JUDGED_FRAME_OFFSET = 30
# A click's deviation from the center, in units of the box's sides.
CLICK_ERROR_STD = 0.15
# The side of the square that a click would give without the estimate, in frame widths.
FIXED_SQUARE_RATIO = 0.025


def track_delayed_box(
    tracker: Tracker, frames: list[Frame], box: np.ndarray, delay_count: int, use_history: bool
) -> Box:
    """`box` is on the first frame, and its command arrives `delay_count` frames later."""
    history = FrameHistory(
        frames[delay_count].timestamp - frames[0].timestamp + EXTRA_HISTORY_SECONDS
    )
    session = TargetSession(tracker, Lens(tracker, None), history)
    for number, frame in enumerate(frames):
        result = session.process_frame(BufferedFrame(number, frame, frame.timestamp, None))
        if number == delay_count:
            result = session.start_track((frames[0] if use_history else frame).timestamp, box)
    return result.box


@click.command(help="Score the selections with TRACKER_SPEC.")
@click.argument("tracker_spec")
@common.create_data_option("Annotated sequences.")
@click.option("--latency", default=0.5, help="The video's latency in seconds.")
def main(tracker_spec: str, data: tuple[Path, ...], latency: float) -> None:
    tracker, rng = open_tracker(tracker_spec, Path()), np.random.default_rng(0)
    final_ious, initial_ious, click_seconds = defaultdict(list), defaultdict(list), []
    for sequence in discover_sequences(*data):
        all_frames, boxes = list(sequence.source), sequence.boxes
        delay_count = min(round(latency * sequence.source.fps), JUDGED_FRAME_OFFSET)
        for start in START_INDICES:
            end = start + JUDGED_FRAME_OFFSET
            if end >= len(boxes) or np.isnan(boxes[[start, end]]).any():
                continue
            frames, box = all_frames[start : end + 1], Box(*boxes[start])
            side = FIXED_SQUARE_RATIO * frames[0].color.shape[1]
            start_time = time.perf_counter()
            clicked = tracker.init(frames[0].color, point=box.centre).box
            click_seconds.append(time.perf_counter() - start_time)
            offset = rng.normal(0, CLICK_ERROR_STD, 2).clip(-0.4, 0.4) * box[2:]
            point = np.clip(box.centre + offset, 0, frames[0].color.shape[1::-1])
            selections = {
                "Box, no latency": (box, 0, False),
                "Box, started on the latest frame": (box, delay_count, False),
                "Box, started on the frame that was seen": (box, delay_count, True),
                "Click on the center": (clicked, 0, False),
                "Click off the center": (tracker.init(frames[0].color, point=point).box, 0, False),
                "Fixed square on the center": (Box.from_center(*box.centre, side, side), 0, False),
            }
            for name, selection in selections.items():
                final_box = track_delayed_box(tracker, frames, *selection)
                initial_ious[name].append(compute_iou(np.array(selection[0]), boxes[start]))
                final_ious[name].append(compute_iou(np.array(final_box), boxes[end]))
    rows = [
        (
            name,
            np.mean(initial_ious[name]),
            np.mean(ious),
            f"{sum(np.array(ious) <= FALSE_POSITIVE_IOU)} of {len(ious)}",
        )
        for name, ious in final_ious.items()
    ]
    common.print_table(("Selection", "Initial IoU", "Final IoU", "On the wrong thing"), rows)
    click.echo(f"A click's init takes {np.median(click_seconds) * 1000:.1f} ms (median).")


if __name__ == "__main__":
    main()
