from __future__ import annotations

import logging
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import click

from edge_tracker.cli.common import PATH, NumberTuple, add_runtime_options, model_option
from edge_tracker.cli.gimbal_options import add_controller_options
from edge_tracker.errors import InputError
from edge_tracker.links.rtsp_output import STREAM_LATENCY_SECONDS
from edge_tracker.sources.retry import ServiceSource
from edge_tracker.tracker import Tracker
from edge_tracker.utils.watchdog import run_watchdog

MAVLINK_ID = click.IntRange(1, 255)


@click.command()
@click.argument("source_name", metavar="SOURCE")
@click.option(
    "--connect",
    required=True,
    help="MAVLink address, such as udpout:127.0.0.1:14550 or /dev/ttyTHS0,921600.",
)
@model_option
@click.option("--system", type=MAVLINK_ID, default=1, help="The vehicle's system ID.")
@click.option(
    "--component", type=click.IntRange(100, 105), default=100, help="This camera's component ID."
)
@click.option("--gimbal", is_flag=True, help="Control the gimbal to keep the target centered.")
@click.option(
    "--gimbal-manager", type=MAVLINK_ID, default=1, help="The gimbal manager's component ID."
)
@click.option(
    "--override-channel", default=0, help="An RC channel whose movement ends gimbal control."
)
@add_controller_options
@click.option(
    "--fov",
    "field_of_view",
    type=float,
    help="Horizontal field of view in degrees, if the intrinsics are unknown. Defaults to 70.",
)
@click.option("--intrinsics", type=NumberTuple("FX,FY,CX,CY"), help="Camera intrinsics in pixels.")
@click.option(
    "--signing-key-file", type=PATH, help="A file with the signing key as 64 hexadecimal digits."
)
@click.option("--stream", metavar="URL", help="Serve H.264 video at this rtsp://HOST:PORT/PATH.")
@click.option("--stream-uri", metavar="URL", help="Announce this video URL to ground stations.")
@click.option(
    "--video-latency",
    default=STREAM_LATENCY_SECONDS,
    help="The age in seconds of the video that the operator sees.",
)
@click.option(
    "--camera-latency", default=0.0, help="Seconds from a frame's exposure to its arrival."
)
@click.option("--record", type=PATH, metavar="DIRECTORY", help="Write a flight log here.")
@click.option("--record-lossless", is_flag=True, help="Record PNG images instead of JPEG.")
@click.option(
    "--ground-altitude",
    type=float,
    help="Meters above mean sea level, for geolocation. Defaults to the home altitude.",
)
@click.option("--follow-target", is_flag=True, help="Send FOLLOW_TARGET for a follow mode.")
@add_runtime_options
def command(
    source_name: str,
    connect: str,
    model: str,
    gimbal: bool,
    gimbal_manager: int,
    override_channel: int,
    gain: float,
    max_rate: float,
    gimbal_latency: float,
    intrinsics: tuple[float, ...] | None,
    signing_key_file: Path | None,
    backend: str,
    precision: str,
    threads: int | None,
    **options: Any,
) -> None:
    """Serve as a MAVLink tracking camera, until a recording ends or Ctrl-C."""
    from edge_tracker.links.mavlink import Gimbal, TrackingCamera

    if gimbal:
        options["gimbal"] = Gimbal(
            gain, max_rate, gimbal_manager, 0, gimbal_latency, override_channel
        )
    if signing_key_file:
        options["signing_key"] = _read_signing_key(signing_key_file)
    service = ServiceSource(source_name)
    with _log_to_stderr(), Tracker(
        model, backend, precision, threads, intrinsics=intrinsics
    ) as tracker:
        camera, source_intrinsics = TrackingCamera(tracker, connect, **options), None
        # The camera closes first, so the gimbal stops before the capture thread is joined.
        with closing(service.iterate_frames(camera.report_error)) as frames, camera, run_watchdog(
            camera.is_responsive
        ):
            click.echo(
                f"Camera {options['system']}/{options['component']} is serving on {connect}.",
                err=True,
            )
            for frame in frames:
                if (
                    not intrinsics
                    and service.source
                    and service.source.intrinsics != source_intrinsics
                ):
                    tracker.intrinsics = source_intrinsics = service.source.intrinsics
                camera.process(frame)


@contextmanager
def _log_to_stderr() -> Iterator[None]:
    logger, handler = logging.getLogger("edge_tracker"), logging.StreamHandler()
    handler.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(message)s"))
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    try:
        yield
    finally:
        logger.removeHandler(handler)


def _read_signing_key(path: Path) -> bytes:
    """The key is read from a file because command lines are visible to all local users."""
    try:
        with path.open(encoding="utf-8-sig") as file:
            return bytes.fromhex(file.read(1024))
    except ValueError:
        raise InputError(f"{path} is not a signing key. Expected 64 hexadecimal digits.") from None
