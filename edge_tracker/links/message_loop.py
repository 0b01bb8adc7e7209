"""The thread that serves the MAVLink connection, whether or not frames arrive."""

from __future__ import annotations

import logging
import threading
import time
from collections import deque
from typing import Any

from edge_tracker.links import messages
from edge_tracker.links.camera_protocol import CameraProtocol
from edge_tracker.links.connection import Connection
from edge_tracker.links.geo_reports import GeoReporter
from edge_tracker.links.gimbal import GimbalController
from edge_tracker.links.payload import Payload
from edge_tracker.links.telemetry import Telemetry
from edge_tracker.tracking.result import State

POLL_INTERVAL_SECONDS = 0.01
HEARTBEAT_INTERVAL_SECONDS = 1.0
GEOLOCATION_INTERVAL_SECONDS = 0.1
# Steering stops after this fraction of the frame timeout, so the gimbal is still by its end.
STEERING_TIMEOUT_FRACTION = 0.6
REPEAT_INTERVAL_SECONDS = 10.0
# ArduPilot ignores a FOLLOW_TARGET from its own system ID.
FOLLOW_TARGET_SYSTEMS = (250, 249)
_logger = logging.getLogger(__name__)


class ErrorReporter:
    """Any thread may report. The same text is reported once in REPEAT_INTERVAL_SECONDS."""

    def __init__(self) -> None:
        self._pending_texts: deque[str] = deque(maxlen=16)
        self._recent_reports: deque[tuple[str, float]] = deque(maxlen=16)
        self._text_count = 0

    def report_error(self, text: str) -> None:
        now = time.monotonic()
        recent_reports = tuple(self._recent_reports)
        if not any(
            text == other and now - at < REPEAT_INTERVAL_SECONDS for other, at in recent_reports
        ):
            self._recent_reports.append((text, now))
            self._pending_texts.append(text)
            _logger.warning("%s", text)

    def send_pending_texts(self, connection: Connection) -> None:
        while self._pending_texts:
            self._text_count += 1
            for message in messages.create_status_texts(
                self._pending_texts.popleft(), self._text_count
            ):
                connection.send_message(message)


class MessageLoop:
    """`error` is set if the thread has failed. It stops the gimbal however it ends."""

    def __init__(
        self,
        connection: Connection,
        payload: Payload,
        protocol: CameraProtocol,
        telemetry: Telemetry,
        geo_reporter: GeoReporter,
        reporter: ErrorReporter,
        gimbal: GimbalController | None,
        *,
        ground_altitude: float | None,
        follow_target: bool,
    ) -> None:
        self._connection, self._payload, self._protocol = connection, payload, protocol
        self._telemetry, self._geo_reporter = telemetry, geo_reporter
        self._reporter, self._gimbal = reporter, gimbal
        self._ground_altitude, self._follows_target = ground_altitude, follow_target
        self._selection_count, self._is_stalled = 0, False
        self._next_heartbeat_time = self._next_geolocation_time = 0.0
        self.last_iteration_time = time.monotonic()
        self.error: Exception | None = None
        self._stop_event = threading.Event()
        self._thread = threading.Thread(
            target=self._run_loop, name="edge-tracker-mavlink", daemon=True
        )
        self._thread.start()

    def close(self) -> None:
        self._stop_event.set()
        self._thread.join()

    def _run_loop(self) -> None:
        try:
            while not self._stop_event.is_set():
                self.last_iteration_time = time.monotonic()
                self._send_due_messages(self.last_iteration_time)
                for message in self._connection.receive_messages(POLL_INTERVAL_SECONDS):
                    self._handle_message(message, time.monotonic())
        except Exception as error:
            self.error = error
        finally:
            if self._gimbal:
                self._gimbal.release_control()

    def _handle_message(self, message: Any, now: float) -> None:
        self._telemetry.handle_message(message, now)
        if self._gimbal:
            self._gimbal.handle_message(message, now)
        self._protocol.handle_message(message)

    def _send_due_messages(self, now: float) -> None:
        if now >= self._next_heartbeat_time:
            self._connection.send_message(messages.create_heartbeat())
            self._next_heartbeat_time = now + HEARTBEAT_INTERVAL_SECONDS
        if self._selection_count != self._payload.selection_count:
            self._selection_count = self._payload.selection_count
            self._protocol.resume_status()
            self._geo_reporter.clear_target()
            if self._gimbal:
                self._gimbal.request_control()
        if self._gimbal:
            self._steer_gimbal(self._gimbal, now)
        if self._gimbal or self._follows_target:
            self._telemetry.request_slow_messages(now)
        self._locate_target(now)
        self._protocol.send_due_status(now)
        self._report_stall()
        self._reporter.send_pending_texts(self._connection)

    def _steer_gimbal(self, gimbal: GimbalController, now: float) -> None:
        if not self._payload.has_target:
            gimbal.release_control()
        target = self._payload.get_estimate(STEERING_TIMEOUT_FRACTION)
        gimbal.send_due_commands(
            target if target and target.result.state is State.TRACKING else None, now
        )

    def _locate_target(self, now: float) -> None:
        if now < self._next_geolocation_time:
            return
        self._next_geolocation_time = now + GEOLOCATION_INTERVAL_SECONDS
        altitude = (
            self._telemetry.home_altitude
            if self._ground_altitude is None
            else self._ground_altitude
        )
        if not self._payload.has_target:
            self._geo_reporter.clear_target()
        self._geo_reporter.update_target(self._payload.get_estimate(), altitude)
        if self._follows_target and (message := self._geo_reporter.create_follow_target()):
            system = next(
                other for other in FOLLOW_TARGET_SYSTEMS if other != self._connection.system
            )
            self._connection.send_message(message, system)

    def _report_stall(self) -> None:
        payload, was_stalled = self._payload, self._is_stalled
        self._is_stalled = payload.has_target and payload.get_estimate() is None
        if self._is_stalled and not was_stalled:
            self._reporter.report_error(
                "Video is frozen" if payload.is_receiving_frames() else "Video has stalled"
            )
