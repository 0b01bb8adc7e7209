"""The entry point. Dispatches to a subcommand, and prints each error on one line."""

from __future__ import annotations

import importlib
import os
import re
import signal
import sys
import warnings
from collections.abc import Sequence

import click
import cv2

from edge_tracker.errors import EdgeTrackerError
from edge_tracker.version import __version__
from edge_tracker.writers.partial_files import HangupInterrupt

COMMAND_NAMES = (
    "demo",
    "track",
    "eval",
    "train",
    "export",
    "calibrate",
    "build",
    "verify",
    "bench",
    "mavlink",
    "ros",
    "simulate",
    "replay",
    "doctor",
)
INTERRUPTED_EXIT_STATUS = 130


class _LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMAND_NAMES)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMAND_NAMES:
            return None
        return importlib.import_module(f"edge_tracker.cli.{cmd_name}").command


@click.group(
    cls=_LazyGroup, context_settings={"help_option_names": ["-h", "--help"], "show_default": True}
)
@click.version_option(__version__)
def command_group() -> None:
    """Single-object tracking for drones."""


def run_command(arguments: Sequence[str]) -> int:
    """Run a command line, and return its exit status."""
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: _print_message("Warning", message)
            arguments = arguments or ["--help"]
            return command_group.main(arguments, "edge-tracker", standalone_mode=False) or 0
    except click.ClickException as error:
        _print_message("Error", f"{error.format_message()} See --help.")
        return error.exit_code
    except click.Abort:
        return INTERRUPTED_EXIT_STATUS
    except (EdgeTrackerError, OSError) as error:
        _print_message("Error", error)
        return 1


def _print_message(severity: str, message: object) -> None:
    # A usage error repeats the command line, where a URL may contain a password.
    line = re.sub(r"(://)\S*@", r"\1***@", " ".join(str(message).split()))
    click.echo(f"{severity}: {line}", err=True)


def disable_opencv_logging() -> None:
    """Disable OpenCV and FFmpeg logging, which is verbose and may print a stream's password."""
    os.environ.setdefault("OPENCV_FFMPEG_LOGLEVEL", "-8")
    if "OPENCV_LOG_LEVEL" not in os.environ:
        getattr(cv2.utils, "logging", cv2).setLogLevel(0)  # Moved in OpenCV 4.12.


def _raise_hangup(*_arguments: object) -> None:
    raise HangupInterrupt


def main() -> None:
    disable_opencv_logging()
    # OpenCV's thread pool busy-waits after each small warp, which slows the decoding thread.
    cv2.setNumThreads(1)
    # Both interrupt like SIGINT, so that outputs are saved and the gimbal is stopped.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    if hasattr(signal, "SIGHUP") and signal.getsignal(signal.SIGHUP) is not signal.SIG_IGN:  # nohup
        signal.signal(signal.SIGHUP, _raise_hangup)
    sys.exit(run_command(sys.argv[1:]))
