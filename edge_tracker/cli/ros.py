from __future__ import annotations

from contextlib import closing
from itertools import takewhile

import click

from edge_tracker.cli.common import NumberTuple, add_runtime_options, model_option
from edge_tracker.links.ros.adapters import open_adapter
from edge_tracker.tracker import Tracker


@click.command(context_settings={"ignore_unknown_options": True})
@click.argument("ros_arguments", nargs=-1, type=click.UNPROCESSED)
@click.option("--topic", default="/camera/color/image_raw", help="The color or grayscale images.")
@click.option("--depth-topic", help="Depth that is aligned to --topic, as 16UC1 or 32FC1.")
@click.option("--info-topic", help="Defaults to the camera_info beside --topic.")
@click.option("--aligned-depth", is_flag=True, help="Use depth even if it has another frame ID.")
@click.option("--box", type=NumberTuple("X,Y,W,H"), help="Start on this box of the first image.")
@click.option("--annotate", is_flag=True, help="Also publish the annotated image.")
@click.option(
    "--timeout",
    "timeout_seconds",
    type=click.FloatRange(0.1, 3600),
    default=1.0,
    help="Report a topic that is silent for this many seconds.",
)
@model_option
@add_runtime_options
def command(
    ros_arguments: tuple[str, ...],
    topic: str,
    depth_topic: str | None,
    info_topic: str | None,
    aligned_depth: bool,
    box: tuple[float, ...] | None,
    annotate: bool,
    timeout_seconds: float,
    model: str,
    backend: str,
    precision: str,
    threads: int | None,
) -> None:
    """Run a ROS 1 or ROS 2 node. The ROS 2 adapter is untested."""
    for argument in takewhile(lambda text: text != "--ros-args", ros_arguments):
        if ":=" not in argument:
            raise click.UsageError(f"{argument} is neither an option nor a remapping, NAME:=VALUE.")
    with Tracker(model, backend, precision, threads) as tracker, closing(
        open_adapter(ros_arguments)
    ) as adapter:
        # These import ROS's message packages, which `open_adapter` has checked.
        from edge_tracker.links.ros.inputs import NodeInputs
        from edge_tracker.links.ros.node import TrackerNode

        inputs = NodeInputs(adapter, topic, depth_topic, info_topic, timeout_seconds, box)
        TrackerNode(
            adapter, inputs, tracker, annotate=annotate, is_depth_aligned=aligned_depth
        ).run()
