"""Writes tracking results to a text file and an annotated video."""

from __future__ import annotations

import sys
from collections.abc import Iterable
from contextlib import ExitStack, closing
from itertools import chain
from pathlib import Path

from edge_tracker.sources.base import Frame
from edge_tracker.utils.files import name_write_errors
from edge_tracker.writers.partial_files import write_through_partial_file
from edge_tracker.writers.text_formats import Results, format_header, format_lines
from edge_tracker.writers.video import AnnotatedVideoWriter


def write_results(
    tracked_frames: Iterable[tuple[Frame, Results]],
    text_path: Path | None,
    video_path: Path | None,
    fps: float,
    text_format: str = "csv",
) -> None:
    """Write each frame's rows, and its annotated video frame.

    Nothing is written unless a frame is tracked. Each frame's rows are flushed at once, and
    `write_through_partial_file` keeps the output if the run ends early.

    Args:
        tracked_frames: Each frame with its result, or its results by track ID.
        text_path: None writes the rows to standard output.
        video_path: None writes no video.
        fps: The video's frame rate.
        text_format: One of TEXT_FORMATS.
    """
    items = iter(tracked_frames)
    first_item = next(items, None)
    if first_item is None:
        return
    start_time, items = first_item[0].timestamp, chain(iter([first_item]), items)
    header = format_header(text_format, first_item[1])
    del first_item  # Release the frame, which is 25 MB at 4K.
    with ExitStack() as stack:
        text_file, video_writer = sys.stdout, None
        if text_path:
            partial_path = stack.enter_context(write_through_partial_file(text_path))
            stack.enter_context(name_write_errors(text_path))
            text_file = stack.enter_context(partial_path.open("a"))
        if video_path:
            partial_path = stack.enter_context(write_through_partial_file(video_path))
            video_writer = stack.enter_context(closing(AnnotatedVideoWriter(partial_path, fps)))
        text_file.write(header)
        for index, (frame, result) in enumerate(items):
            text_file.write(format_lines(text_format, index, frame.timestamp - start_time, result))
            text_file.flush()
            if video_writer:
                video_writer.write_frame(frame.color, result)
