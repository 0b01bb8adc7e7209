from __future__ import annotations

from pathlib import Path

import click

from edge_tracker.bundle.registry import open_bundle
from edge_tracker.cli.common import PATH, add_runtime_options, model_option, plain_option
from edge_tracker.links.replay import replay_log
from edge_tracker.sources.base import DEFAULT_FPS
from edge_tracker.tracker import Tracker
from edge_tracker.utils.files import check_output_paths
from edge_tracker.writers.results import write_results
from edge_tracker.writers.video import check_video_path


@click.command()
@click.argument("directory", type=click.Path(exists=True, file_okay=False, path_type=Path))
@model_option
@click.option("--out", "csv_path", type=PATH, help="The CSV file. Defaults to standard output.")
@click.option("--video", "video_path", type=PATH, help="Also write an annotated video, at 30 FPS.")
@plain_option
@add_runtime_options
def command(
    directory: Path,
    model: str,
    csv_path: Path | None,
    video_path: Path | None,
    plain: bool,
    backend: str,
    precision: str,
    threads: int | None,
) -> None:
    """Track the targets of a flight log again, with any model."""
    bundle = open_bundle(model)
    check_output_paths([csv_path, video_path], [*directory.glob("[0-9]*"), *bundle.list_files()])
    if video_path:
        check_video_path(video_path)
    with Tracker(bundle, backend, precision, threads, plain=plain) as tracker:
        write_results(replay_log(tracker, directory), csv_path, video_path, DEFAULT_FPS)
