"""Executes MAVLink camera commands, and creates the messages that describe the camera."""

from __future__ import annotations

import logging
import math
import time
from functools import partial
from typing import Any, Callable

from edge_tracker.errors import InputError, StateError
from edge_tracker.links import messages
from edge_tracker.links.connection import Connection, dialect
from edge_tracker.links.geo_reports import GeoReporter
from edge_tracker.links.payload import Payload
from edge_tracker.writers.flight_log import FlightRecorder

DEFAULT_STATUS_INTERVAL_SECONDS = 0.2
MIN_STATUS_INTERVAL_SECONDS = 0.02
_IMAGE_STATUS_ID = dialect.MAVLINK_MSG_ID_CAMERA_TRACKING_IMAGE_STATUS
_GEO_STATUS_ID = dialect.MAVLINK_MSG_ID_CAMERA_TRACKING_GEO_STATUS
_CAMERA_ID_FIELD_BY_COMMAND = {
    dialect.MAV_CMD_CAMERA_STOP_TRACKING: "param1",
    dialect.MAV_CMD_CAMERA_TRACK_POINT: "param4",
    dialect.MAV_CMD_CAMERA_TRACK_RECTANGLE: "param5",
}
# Ground stations alternate between these commands and MAV_CMD_REQUEST_MESSAGE.
_MESSAGE_ID_BY_REQUEST_COMMAND = {
    getattr(dialect, f"MAV_CMD_REQUEST_{name}"): getattr(dialect, f"MAVLINK_MSG_ID_{name}")
    for name in (
        "CAMERA_INFORMATION",
        "CAMERA_SETTINGS",
        "CAMERA_CAPTURE_STATUS",
        "STORAGE_INFORMATION",
        "VIDEO_STREAM_INFORMATION",
        "VIDEO_STREAM_STATUS",
    )
}
_logger = logging.getLogger(__name__)


def _get_requested_message_id(command: Any) -> float | None:
    if command.command == dialect.MAV_CMD_REQUEST_MESSAGE:
        return command.param1
    return _MESSAGE_ID_BY_REQUEST_COMMAND.get(command.command)


class CameraProtocol:
    """Only the message thread calls it."""

    def __init__(
        self,
        connection: Connection,
        payload: Payload,
        recorder: FlightRecorder,
        geo_reporter: GeoReporter,
        stream: messages.StreamDescription | None,
    ) -> None:
        self._connection, self._payload, self._recorder = connection, payload, recorder
        self._geo_reporter = geo_reporter
        self._start_time, self._point_selection_count = time.monotonic(), -1
        self._intervals: dict[float, float] = dict.fromkeys(
            (_IMAGE_STATUS_ID, _GEO_STATUS_ID), DEFAULT_STATUS_INTERVAL_SECONDS
        )
        self._next_times = dict.fromkeys(self._intervals, 0.0)
        self._was_recording = recorder.is_recording
        self._factories: dict[float, Callable[[], Any]] = {
            _IMAGE_STATUS_ID: self._create_image_status,
            _GEO_STATUS_ID: lambda: geo_reporter.create_geo_status(payload.has_target),
            dialect.MAVLINK_MSG_ID_CAMERA_INFORMATION: lambda: messages.create_camera_information(
                self._get_uptime_ms(), payload.frame_size, stream is not None
            ),
            dialect.MAVLINK_MSG_ID_CAMERA_SETTINGS: lambda: messages.create_camera_settings(
                self._get_uptime_ms()
            ),
            dialect.MAVLINK_MSG_ID_CAMERA_CAPTURE_STATUS: self._create_capture_status,
            dialect.MAVLINK_MSG_ID_STORAGE_INFORMATION: lambda: messages.create_storage_information(
                self._get_uptime_ms(), recorder.directory
            ),
        }
        if stream:
            for message_id in (
                dialect.MAVLINK_MSG_ID_VIDEO_STREAM_INFORMATION,
                dialect.MAVLINK_MSG_ID_VIDEO_STREAM_STATUS,
            ):
                self._factories[message_id] = partial(
                    self._create_stream_message, stream, message_id
                )

    def resume_status(self) -> None:
        """QGroundControl disables the status when a track stops, and never enables it again."""
        self._next_times = dict.fromkeys(self._intervals, 0.0)

    def send_due_status(self, now: float) -> None:
        """The geographic status is periodic once the current target has had a position."""
        for message_id, due_time in self._next_times.items():
            if now >= due_time:
                if message_id == _IMAGE_STATUS_ID or self._geo_reporter.has_located_target:
                    self._connection.send_message(self._factories[message_id]())
                interval = self._intervals[message_id]
                self._next_times[message_id] = max(due_time + interval, now + interval / 2)
        if self._recorder.is_recording != self._was_recording:
            self._was_recording = not self._was_recording
            _logger.info("Recording is %s.", "on" if self._was_recording else "off")
            self._connection.send_message(self._create_capture_status())

    def handle_message(self, message: Any) -> None:
        if message.get_type() not in (
            "COMMAND_LONG",
            "COMMAND_INT",
        ) or not self._is_addressed_to_camera(message):
            return
        sender, response = (message.get_srcSystem(), message.get_srcComponent()), None
        if (message_id := _get_requested_message_id(message)) is None:
            result = self._execute_command(message)
            _logger.info(
                "%s from %d/%d: %s.",
                messages.get_enum_name("MAV_CMD", message.command),
                *sender,
                messages.get_enum_name("MAV_RESULT", result),
            )
        elif message_id in self._factories:
            result, response = dialect.MAV_RESULT_ACCEPTED, self._factories[message_id]()
        else:
            result = dialect.MAV_RESULT_DENIED
        self._connection.send_message(
            dialect.MAVLink_command_ack_message(message.command, result, 0, 0, *sender)
        )
        if response:
            self._connection.send_message(response)

    def _is_addressed_to_camera(self, command: Any) -> bool:
        """The only broadcast that is accepted is a request for CAMERA_INFORMATION."""
        system, component = self._connection.system, self._connection.component
        target_system, target_component = command.target_system, command.target_component
        if _get_requested_message_id(command) == dialect.MAVLINK_MSG_ID_CAMERA_INFORMATION:
            return target_system in (0, system) and target_component in (0, component)
        camera_id = getattr(command, _CAMERA_ID_FIELD_BY_COMMAND.get(command.command, ""), 0)
        matches_camera_id = camera_id in (0, component) or math.isnan(camera_id)
        return (target_system, target_component) == (system, component) and matches_camera_id

    def _execute_command(self, command: Any) -> int:
        """Return the MAV_RESULT."""
        if command.command in (
            dialect.MAV_CMD_CAMERA_TRACK_POINT,
            dialect.MAV_CMD_CAMERA_TRACK_RECTANGLE,
        ):
            return self._start_track(command)
        if command.command == dialect.MAV_CMD_SET_MESSAGE_INTERVAL:
            return self._set_status_interval(command.param1, command.param2)
        actions = {
            dialect.MAV_CMD_CAMERA_STOP_TRACKING: self._payload.stop_track,
            dialect.MAV_CMD_VIDEO_START_CAPTURE: self._recorder.start_recording,
            dialect.MAV_CMD_VIDEO_STOP_CAPTURE: self._recorder.stop_recording,
        }
        if command.command in actions:
            actions[command.command]()
            return dialect.MAV_RESULT_ACCEPTED
        # Any stream is always running.
        has_stream = dialect.MAVLINK_MSG_ID_VIDEO_STREAM_STATUS in self._factories
        is_streaming = has_stream and command.command == dialect.MAV_CMD_VIDEO_START_STREAMING
        return dialect.MAV_RESULT_ACCEPTED if is_streaming else dialect.MAV_RESULT_UNSUPPORTED

    def _start_track(self, command: Any) -> int:
        payload = self._payload
        try:
            box, point = messages.parse_selection(command, payload.frame_size)
            payload.start_track(payload.get_displayed_timestamp(), box, point)
        except InputError:
            return dialect.MAV_RESULT_DENIED
        except StateError:
            return dialect.MAV_RESULT_TEMPORARILY_REJECTED
        self._point_selection_count = payload.selection_count if point else -1
        return dialect.MAV_RESULT_ACCEPTED

    def _set_status_interval(self, message_id: float, microseconds: float) -> int:
        """-1 disables the message until the next track, and 0 selects the default interval."""
        if message_id not in self._intervals or not (
            microseconds == -1 or 0 <= microseconds < math.inf
        ):
            return dialect.MAV_RESULT_DENIED
        self._next_times[message_id] = math.inf if microseconds == -1 else 0.0
        if microseconds != -1:
            interval = microseconds / 1e6 or DEFAULT_STATUS_INTERVAL_SECONDS
            self._intervals[message_id] = max(interval, MIN_STATUS_INTERVAL_SECONDS)
        return dialect.MAV_RESULT_ACCEPTED

    def _get_uptime_ms(self) -> int:
        return int((time.monotonic() - self._start_time) * 1000) % 2**32

    def _create_image_status(self) -> Any:
        payload, mode = self._payload, dialect.CAMERA_TRACKING_MODE_NONE
        if payload.has_target:
            is_point = payload.selection_count == self._point_selection_count
            mode = (
                dialect.CAMERA_TRACKING_MODE_POINT
                if is_point
                else dialect.CAMERA_TRACKING_MODE_RECTANGLE
            )
        if target := payload.get_estimate():
            return messages.create_tracking_status(mode, target.result, target.frame.size)
        return messages.create_tracking_status(mode, None, payload.frame_size)

    def _create_capture_status(self) -> Any:
        recorder = self._recorder
        seconds = time.monotonic() - recorder.start_time if recorder.is_recording else None
        return messages.create_capture_status(self._get_uptime_ms(), seconds, recorder.directory)

    def _create_stream_message(self, stream: messages.StreamDescription, message_id: int) -> Any:
        return messages.create_stream_message(
            message_id, stream, self._payload.frame_size, self._payload.field_of_view
        )
