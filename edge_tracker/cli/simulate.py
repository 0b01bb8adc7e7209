from __future__ import annotations

from collections.abc import Iterator
from itertools import chain
from pathlib import Path

import click
import numpy as np

from edge_tracker.bundle.registry import open_bundle
from edge_tracker.cli import common
from edge_tracker.cli.gimbal_options import add_controller_options
from edge_tracker.cli.target_selection import (
    create_selection_options,
    list_input_files,
    select_target,
)
from edge_tracker.errors import InputError
from edge_tracker.links.pointing import Gimbal
from edge_tracker.links.simulation import SimulationConfig, simulate_tracking
from edge_tracker.sources import Frame, open_source
from edge_tracker.sources.prefetch import prefetch_frames
from edge_tracker.tracker import Tracker
from edge_tracker.tracking.result import Result
from edge_tracker.utils.extras import require_extra
from edge_tracker.utils.files import check_output_paths
from edge_tracker.writers.results import write_results

OUTPUT_NAMES = ("view.csv", "view.mp4", "error.png")
# The summary excludes the initial slew.
SETTLING_SECONDS = 2.0


@click.command()
@click.argument("source_name", metavar="VIDEO")
@create_selection_options()
@common.fps_option
@common.model_option
@click.option(
    "--out",
    "output_directory",
    type=common.PATH,
    default="runs/simulate",
    help="The directory for the video, the CSV and the plot.",
)
@click.option(
    "--fov",
    default=SimulationConfig.field_of_view,
    help="The lens's horizontal field of view in degrees.",
)
@click.option(
    "--latency",
    default=SimulationConfig.latency_seconds,
    help="The virtual gimbal's and camera's total latency in seconds.",
)
@click.option(
    "--rate-limit",
    default=SimulationConfig.rate_limit,
    help="The virtual gimbal's top speed in degrees/s.",
)
@click.option(
    "--target-rate",
    default=SimulationConfig.target_rate,
    help="Also move the whole scene sideways, in degrees/s.",
)
@add_controller_options
@common.add_runtime_options
def command(
    source_name: str,
    box: tuple[float, ...] | None,
    point: tuple[float, ...] | None,
    fps: float | None,
    model: str,
    output_directory: Path,
    fov: float,
    latency: float,
    rate_limit: float,
    target_rate: float,
    gain: float,
    max_rate: float,
    gimbal_latency: float,
    backend: str,
    precision: str,
    threads: int | None,
) -> None:
    """Steer a virtual gimbal over a recorded video, to tune the gains."""
    with require_extra("plot", "simulate"):
        from edge_tracker.evaluation.plots import save_error_plot
    gimbal = Gimbal(gain, max_rate, latency_seconds=gimbal_latency)
    config = SimulationConfig(fov, latency, rate_limit, target_rate)
    source, bundle = open_source(source_name, fps), open_bundle(model)
    if source.is_live:
        raise InputError("simulate needs a recording, not a live source. Record a video first.")
    csv_path, video_path, plot_path = paths = [output_directory / name for name in OUTPUT_NAMES]
    check_output_paths(paths, [*list_input_files(source, source_name), *bundle.list_files()])
    samples = []
    with Tracker(bundle, backend, precision, threads) as tracker, prefetch_frames(source) as frames:
        first_frame = next(frames)
        selection = select_target(source, source_name, first_frame, box, point)

        def generate_results() -> Iterator[tuple[Frame, Result]]:
            steps = simulate_tracking(
                tracker, chain([first_frame], frames), gimbal, config, **selection
            )
            for step in common.iterate_with_progress(steps, "Simulating", source.frame_count):
                samples.append((step.view.timestamp, step.error))
                yield step.view, step.result

        write_results(generate_results(), csv_path, video_path, source.fps)
    times, errors = np.array(samples).T
    save_error_plot(plot_path, times, errors)
    click.echo(_summarize_errors(times, errors))
    click.echo(f"Wrote {', '.join(OUTPUT_NAMES)} in {output_directory}.")


def _summarize_errors(times: np.ndarray, errors: np.ndarray) -> str:
    summary = f"Tracking on {np.isfinite(errors).mean():.0%} of {len(errors)} frames."
    settled = errors[(times >= SETTLING_SECONDS) & np.isfinite(errors)]
    if settled.size:
        summary += (
            f" After {SETTLING_SECONDS:g} s, the pointing error is {settled.mean():.2f}° on average"
            f" and {settled.max():.2f}° at most."
        )
    return summary
