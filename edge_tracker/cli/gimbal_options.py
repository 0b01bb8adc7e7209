"""The controller's options, which `mavlink` and `simulate` share."""

from __future__ import annotations

import click

from edge_tracker.cli.common import Command
from edge_tracker.links.pointing import Gimbal


def add_controller_options(command: Command) -> Command:
    """Add --gain, --max-rate and --gimbal-latency."""
    for name, default, help_text in (
        (
            "--gimbal-latency",
            Gimbal.latency_seconds,
            "The expected seconds from a gimbal command to a frame that shows it.",
        ),
        ("--max-rate", Gimbal.max_degrees_per_second, "Maximum commanded rate in degrees/s."),
        ("--gain", Gimbal.gain, "Gimbal rate in degrees/s per degree of pointing error."),
    ):
        command = click.option(name, type=float, default=default, help=help_text)(command)
    return command
