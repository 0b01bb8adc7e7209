from __future__ import annotations

import sys
from collections.abc import Iterator
from contextlib import closing
from itertools import chain, zip_longest
from pathlib import Path
from typing import Any

import click

from edge_tracker.bundle.registry import open_bundle
from edge_tracker.cli.common import (
    PATH,
    NumberTuple,
    add_runtime_options,
    fps_option,
    iterate_with_progress,
    model_option,
    plain_option,
)
from edge_tracker.cli.target_selection import (
    create_selection_options,
    list_input_files,
    select_target,
)
from edge_tracker.evaluation.runner import track_group, track_sequence
from edge_tracker.sources import Frame, open_source
from edge_tracker.sources.prefetch import prefetch_frames
from edge_tracker.tracker import Tracker
from edge_tracker.tracker_group import TrackerGroup
from edge_tracker.utils.files import check_output_paths
from edge_tracker.writers.results import write_results
from edge_tracker.writers.text_formats import TEXT_FORMATS, Results
from edge_tracker.writers.video import check_video_path


@click.command()
@click.argument("source_name", metavar="SOURCE")
@create_selection_options(multiple=True)
@fps_option
@click.option("--topic", help="A ROS bag's color topic, if it has several.")
@click.option("--depth-topic", help="A ROS bag's depth topic, which must be aligned to color.")
@model_option
@click.option(
    "--out", "text_path", type=PATH, help="The results file. Defaults to standard output."
)
@click.option(
    "--format",
    "text_format",
    type=click.Choice(TEXT_FORMATS),
    help="The results' format. Defaults to csv, or to jsonl for a .jsonl file.",
)
@click.option("--video", "video_path", type=PATH, help="Also write an annotated video.")
@click.option(
    "--intrinsics",
    type=NumberTuple("FX,FY,CX,CY"),
    help="Camera intrinsics in pixels, for bearing and position.",
)
@click.option(
    "--depth-scale",
    type=float,
    help="Meters per unit of depth that is not in meters. Defaults to 0.001.",
)
@plain_option
@add_runtime_options
def command(
    source_name: str,
    boxes: tuple[tuple[float, ...], ...],
    points: tuple[tuple[float, ...], ...],
    fps: float | None,
    topic: str | None,
    depth_topic: str | None,
    model: str,
    text_path: Path | None,
    text_format: str | None,
    video_path: Path | None,
    intrinsics: tuple[float, ...] | None,
    depth_scale: float | None,
    plain: bool,
    backend: str,
    precision: str,
    threads: int | None,
) -> None:
    """Track targets in a video, an image directory, a ROS bag, a camera or a stream."""
    is_group = len(boxes) + len(points) > 1
    if is_group and plain:
        raise click.UsageError("--plain tracks one target. Pass one --box or --point.")
    source = open_source(source_name, fps, topic=topic, depth_topic=depth_topic)
    bundle = open_bundle(model)
    check_output_paths(
        [text_path, video_path], [*list_input_files(source, source_name), *bundle.list_files()]
    )
    if video_path:
        check_video_path(video_path)
    text_format = text_format or ("jsonl" if text_path and text_path.suffix == ".jsonl" else "csv")
    arguments = bundle, backend, precision, threads
    options: dict[str, Any] = {
        "intrinsics": intrinsics or source.intrinsics,
        "depth_scale": depth_scale,
    }
    tracker = (
        TrackerGroup(*arguments, **options)
        if is_group
        else Tracker(*arguments, plain=plain, **options)
    )
    with tracker, prefetch_frames(source) as frames:
        first_frame = next(frames)
        selections = [
            select_target(source, source_name, first_frame, box, point)
            for box, point in list(zip_longest(boxes, points)) or [(None, None)]
        ]
        all_frames = chain(iter([first_frame]), frames)
        del first_frame  # Release the frame, which is 25 MB at 4K.
        tracked_frames: Iterator[tuple[Frame, Results]] = (
            track_group(tracker, all_frames, selections)
            if isinstance(tracker, TrackerGroup)
            else track_sequence(tracker, all_frames, **selections[0])
        )
        if text_path or not sys.stdout.isatty():  # No progress bar while rows print to a terminal.
            tracked_frames = iterate_with_progress(tracked_frames, "Tracking", source.frame_count)
        with closing(tracked_frames):  # type: ignore[type-var]
            write_results(tracked_frames, text_path, video_path, source.fps, text_format)
