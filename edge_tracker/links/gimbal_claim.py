"""Acquires and releases primary control through MAVLink's gimbal manager protocol."""

from __future__ import annotations

from typing import Any, Callable

from edge_tracker.links.connection import Connection, dialect
from edge_tracker.links.pointing import Gimbal

REQUEST_INTERVAL_SECONDS = 1.0
UNANSWERED_REQUEST_COUNT = 3
# A GIMBAL_MANAGER_STATUS received this soon after control was granted may predate the grant.
STATUS_GRACE_PERIOD_SECONDS = 0.5
# Special system and component IDs of MAV_CMD_DO_GIMBAL_MANAGER_CONFIGURE.
_LEAVE_UNCHANGED, _RELEASE_CONTROL = -1, -3
_CONFIGURE = dialect.MAV_CMD_DO_GIMBAL_MANAGER_CONFIGURE


class GimbalClaim:
    """Every `now` argument is a `time.monotonic` value.

    Attributes:
        is_granted: False again once another component takes control.
        device_id: The configured gimbal, or else the one whose status has named this component.
    """

    def __init__(
        self, connection: Connection, config: Gimbal, report: Callable[[str], None]
    ) -> None:
        self._connection, self._config, self._report = connection, config, report
        self._own_address = connection.system, connection.component
        self.is_granted = self._is_pending = False
        self.device_id = config.device_id
        self._lowest_device_id = 255
        self._request_count, self._next_request_time, self._grant_time = 0, 0.0, 0.0

    def request_control(self) -> None:
        """Make `send_due_request` ask until the manager accepts or denies the request."""
        self._is_pending, self._request_count, self._next_request_time = not self.is_granted, 0, 0.0

    def release_control(self) -> None:
        if self.is_granted or self._is_pending:
            self._send_primary_control(_RELEASE_CONTROL, _RELEASE_CONTROL)
        self.is_granted = self._is_pending = False

    def send_due_request(self, now: float) -> None:
        if self._is_pending and now >= self._next_request_time:
            if self._request_count == UNANSWERED_REQUEST_COUNT:
                self._report("Gimbal manager does not grant control")
            self._send_primary_control(*self._own_address)
            self._request_count += 1
            self._next_request_time = now + REQUEST_INTERVAL_SECONDS

    def handle_message(self, message: Any, now: float) -> None:
        """`message` is from the gimbal manager."""
        if message.get_type() == "COMMAND_ACK":
            recipient = message.target_system, message.target_component
            if (
                self._is_pending
                and message.command == _CONFIGURE
                and recipient in (self._own_address, (0, 0))
            ):
                self._handle_result(message.result, now)
        elif message.get_type() == "GIMBAL_MANAGER_STATUS":
            self._handle_status(message, now)

    def _handle_result(self, result: int, now: float) -> None:
        if result in (dialect.MAV_RESULT_TEMPORARILY_REJECTED, dialect.MAV_RESULT_IN_PROGRESS):
            return
        self._is_pending, self._grant_time = False, now
        self.is_granted = result == dialect.MAV_RESULT_ACCEPTED
        if result == dialect.MAV_RESULT_UNSUPPORTED:
            self._report("Gimbal control refused: needs ArduPilot 4.5 or PX4")
        elif not self.is_granted:
            self._report(f"Gimbal control refused (MAV_RESULT {result})")

    def _handle_status(self, status: Any, now: float) -> None:
        controller = status.primary_control_sysid, status.primary_control_compid
        self._lowest_device_id = min(self._lowest_device_id, status.gimbal_device_id)
        if controller == self._own_address:
            self.device_id = self.device_id or status.gimbal_device_id
        elif (
            self.is_granted
            and now - self._grant_time > STATUS_GRACE_PERIOD_SECONDS
            and status.gimbal_device_id == (self.device_id or self._lowest_device_id)
            # Until the gimbal is identified, an idle one may be another gimbal.
            and (self.device_id or controller != (0, 0))
        ):
            self.is_granted = False
            self._report(f"Gimbal control taken by {controller[0]}/{controller[1]}")

    def _send_primary_control(self, system: int, component: int) -> None:
        parameters = (
            system,
            component,
            _LEAVE_UNCHANGED,
            _LEAVE_UNCHANGED,
            0,
            0,
            self._config.device_id,
        )
        self._connection.send_command(self._config.manager_component, _CONFIGURE, *parameters)
