"""A MAVLink tracking camera. It never changes the flight mode or sends flight setpoints."""

from __future__ import annotations

import atexit
import math
import os
import time
import warnings
from collections.abc import Iterable
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

from edge_tracker.errors import InputError, LinkError, StateError
from edge_tracker.geometry.geolocation import CameraPose
from edge_tracker.inference.validation import validate_numbers
from edge_tracker.links import messages
from edge_tracker.links.camera_protocol import CameraProtocol
from edge_tracker.links.connection import Connection, dialect
from edge_tracker.links.geo_reports import GeoReporter
from edge_tracker.links.gimbal import GimbalController
from edge_tracker.links.lens import Lens
from edge_tracker.links.message_loop import ErrorReporter, MessageLoop
from edge_tracker.links.payload import Payload
from edge_tracker.links.pointing import Gimbal
from edge_tracker.links.rtsp_output import STREAM_LATENCY_SECONDS, RtspOutput
from edge_tracker.links.telemetry import Telemetry
from edge_tracker.sources.base import Frame
from edge_tracker.tracker import Tracker
from edge_tracker.tracking.result import Result
from edge_tracker.writers.flight_log import FlightRecorder

__all__ = ["Gimbal", "TrackingCamera"]

CAMERA_COMPONENTS = range(100, 106)
MAX_LATENCY_SECONDS = 10.0
HANG_TIMEOUT_SECONDS = 3.0
_RECORDED_MESSAGE_PREFIXES = (
    "ATTITUDE",
    "CAMERA_TRACKING",
    "COMMAND_",
    "FOLLOW_TARGET",
    "GIMBAL_",
    "GLOBAL_POSITION_INT",
    "HEARTBEAT",
    "RC_CHANNELS",
    "STATUSTEXT",
)


def get_default_log_directory() -> Path:
    state_directory = os.environ.get("XDG_STATE_HOME") or Path.home() / ".local" / "state"
    return Path(state_directory, "edge-tracker", "flights")


class TrackingCamera:
    """Pass every frame to `process`. A background thread serves the connection independently.

    Args:
        tracker: Initialized by track commands. `close` does not close it.
        connect: udpin:HOST:PORT, udpout:HOST:PORT, tcp:HOST:PORT, tcpin:HOST:PORT or DEVICE,BAUD.
        system: The vehicle's system ID.
        component: This camera's component ID.
        gimbal: Enables gimbal control.
        field_of_view: Horizontal, in degrees, if `tracker` has no intrinsics. None assumes 70.
        signing_key: 32 bytes. Outgoing messages are signed, and unsigned ones are ignored.
        stall_seconds: After this long without a new image, the gimbal is still and the
            status is ERROR.
        stream: An rtsp://HOST:PORT/PATH to serve the frames at.
        stream_uri: The video's URI for ground stations, if it is not `stream`.
        video_latency: Seconds from `process` until an operator sees the frame.
        camera_latency: Seconds from a frame's exposure to its timestamp.
        record: A directory for a flight log, which starts at once.
        record_lossless: Record PNG images instead of JPEG.
        ground_altitude: Meters above mean sea level. None is the altitude of the vehicle's home.
        follow_target: Send FOLLOW_TARGET while the target's position is known well enough.

    Raises:
        InputError: An argument is out of range.
        LinkError: `connect` is invalid, or it or `stream` cannot be opened.
    """

    def __init__(
        self,
        tracker: Tracker,
        connect: str,
        *,
        system: int = 1,
        component: int = dialect.MAV_COMP_ID_CAMERA,
        gimbal: Gimbal | None = None,
        field_of_view: float | None = None,
        signing_key: bytes | None = None,
        stall_seconds: float = 0.5,
        stream: str | None = None,
        stream_uri: str | None = None,
        video_latency: float = STREAM_LATENCY_SECONDS,
        camera_latency: float = 0.0,
        record: str | Path | None = None,
        record_lossless: bool = False,
        ground_altitude: float | None = None,
        follow_target: bool = False,
    ) -> None:
        _check_times(stall_seconds, video_latency=video_latency, camera_latency=camera_latency)
        if ground_altitude is not None:
            validate_numbers([ground_altitude], 1, "ground_altitude")
        lens, description = (
            Lens(tracker, field_of_view),
            messages.describe_stream(stream, stream_uri),
        )
        self._camera_latency, self._is_closed = camera_latency, False
        self._reporter = reporter = ErrorReporter()
        with ExitStack() as stack:
            directory = Path(record) if record else get_default_log_directory()
            self._recorder = recorder = FlightRecorder(
                directory, record_lossless, reporter.report_error
            )
            stack.callback(recorder.close)
            connection = Connection(connect, system, component, signing_key, self._record_message)
            stack.callback(connection.close)
            if component not in CAMERA_COMPONENTS:
                warnings.warn(
                    f"QGroundControl finds cameras only at components 100 to 105, not {component}.",
                    stacklevel=2,
                )
            self._output = (
                stack.enter_context(closing(RtspOutput(stream, reporter.report_error)))
                if stream
                else None
            )
            if record:
                recorder.start_recording()
            self._telemetry = telemetry = Telemetry(connection, gimbal.device_id if gimbal else 0)
            self._payload = payload = Payload(
                tracker, lens, recorder, self._get_pose, stall_seconds, video_latency
            )
            geo_reporter = GeoReporter(lens)
            self._loop = MessageLoop(
                connection,
                payload,
                CameraProtocol(connection, payload, recorder, geo_reporter, description),
                telemetry,
                geo_reporter,
                reporter,
                GimbalController(connection, gimbal, telemetry, reporter.report_error)
                if gimbal
                else None,
                ground_altitude=ground_altitude,
                follow_target=follow_target,
            )
            stack.callback(self._loop.close)  # first, so that the gimbal stops at once
            self._resources = stack.pop_all()
        atexit.register(self.close)

    def process(self, frame: Frame) -> Result | None:
        """Track, stream and record `frame`. Returns None while no target is selected.

        Raises:
            InputError: The frame is invalid.
            LinkError: The message thread has failed.
            StateError: The camera is closed.
        """
        self._check_open()
        had_target, old_size = self._payload.has_target, self._payload.frame_size
        frame, result = self._payload.process_frame(frame)
        if self._output:
            self._output.write_frame(frame)
        if had_target and result is None and old_size != self._payload.frame_size:
            self.report_error("Resolution changed; select the target again")
        return result

    def start_tracking(self, box: Iterable[float], timestamp: float | None = None) -> Result:
        """Start on the frame with `timestamp`, or the latest. Returns the latest frame's result.

        Raises:
            InputError: `box`, in pixels, is invalid, or `timestamp` is not a recent frame's.
            StateError: No frame has arrived recently, or the camera is closed.
        """
        self._check_open()
        return self._payload.start_track(timestamp, box, None)

    def stop_tracking(self) -> None:
        """Stop the gimbal and release control of it."""
        self._payload.stop_track()

    def set_field_of_view(self, degrees: float) -> None:
        """Set the horizontal field of view of later frames. It scales the tracker's intrinsics."""
        self._payload.set_field_of_view(degrees)

    def report_error(self, text: str) -> None:
        """Log `text`, and send it to ground stations."""
        self._reporter.report_error(text)

    def is_responsive(self) -> bool:
        """Whether neither the tracker nor the message thread has hung, for a watchdog."""
        is_serving = time.monotonic() - self._loop.last_iteration_time < HANG_TIMEOUT_SECONDS
        return is_serving and self._payload.is_responsive(HANG_TIMEOUT_SECONDS)

    def close(self) -> None:
        """Stop the gimbal, release control of it, finish the log and close the connection."""
        self._is_closed = True
        self._resources.close()
        atexit.unregister(self.close)

    def __enter__(self) -> TrackingCamera:
        return self

    def __exit__(self, *_exception: object) -> None:
        self.close()

    def _check_open(self) -> None:
        if error := self._loop.error:
            raise LinkError(f"The MAVLink connection failed: {error}") from error
        if self._is_closed:
            raise StateError("This TrackingCamera is closed. Create a new one.")

    def _get_pose(self, capture_time: float) -> CameraPose | None:
        return self._telemetry.get_pose(capture_time - self._camera_latency)

    def _record_message(self, direction: str, message: Any) -> None:
        if self._recorder.is_recording and message.get_type().startswith(
            _RECORDED_MESSAGE_PREFIXES
        ):
            sender = message.get_srcSystem(), message.get_srcComponent()
            self._recorder.write_record(direction, sender=sender, message=message.to_dict())


def _check_times(stall_seconds: float, **latencies: float) -> None:
    if not 0 < stall_seconds < math.inf:
        raise InputError(f"stall_seconds must be positive and finite, got {stall_seconds}.")
    for name, seconds in latencies.items():
        if not 0 <= seconds <= MAX_LATENCY_SECONDS:
            raise InputError(
                f"{name} must be from 0 to {MAX_LATENCY_SECONDS:g} seconds, got {seconds}."
            )
