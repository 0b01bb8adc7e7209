"""Sends gimbal setpoints that both PX4 and ArduPilot accept."""

from __future__ import annotations

import math
from typing import Any, Callable

import numpy as np

from edge_tracker.geometry.geolocation import convert_pitch_yaw_to_quaternion
from edge_tracker.links.connection import Connection, dialect
from edge_tracker.links.frozen_video import UnresponsiveImageDetector
from edge_tracker.links.gimbal_claim import GimbalClaim
from edge_tracker.links.pilot_override import PilotOverride
from edge_tracker.links.pointing import COMMAND_INTERVAL_SECONDS, Gimbal, PointingController
from edge_tracker.links.target_session import TargetEstimate
from edge_tracker.links.telemetry import Telemetry

# The last setpoint persists, so a stop must survive packet loss.
STOP_COMMAND_COUNT = 3
# An angle setpoint leads the reported attitude by at most this, plus the rate times the latency
# and this delay. That limits the windup at a mechanical stop, and the motion after a crash.
MAX_SETPOINT_LEAD, MAX_TELEMETRY_DELAY_SECONDS = math.radians(3), 0.2
# Euler angles are singular at 90°.
MAX_PITCH = math.radians(89.5)
# Setpoints are relative to the horizon and north, so that the vehicle can rotate freely.
_LOCK_FLAGS = (
    dialect.GIMBAL_MANAGER_FLAGS_ROLL_LOCK
    | dialect.GIMBAL_MANAGER_FLAGS_PITCH_LOCK
    | dialect.GIMBAL_MANAGER_FLAGS_YAW_LOCK
)


class GimbalController:
    """Steers while it has primary control and a target, and is silent otherwise.

    It sends angles if the gimbal's attitude is known, since a gimbal holds its last angle when
    this process dies. Otherwise it sends rates. Every `now` is a `time.monotonic` value.
    """

    def __init__(
        self,
        connection: Connection,
        config: Gimbal,
        telemetry: Telemetry,
        report: Callable[[str], None],
    ) -> None:
        self._connection, self._config = connection, config
        self._telemetry, self._report = telemetry, report
        self._claim = GimbalClaim(connection, config, report)
        self._pilot = PilotOverride(connection, config.override_channel, config.device_id)
        self._pointing, self._image = PointingController(config), UnresponsiveImageDetector()
        self._angles: np.ndarray | None = None
        self._last_command_time = -math.inf
        self._pending_stop_count = 0

    def request_control(self) -> None:
        """Start steering toward a new target."""
        if not self._claim.is_granted:  # the gimbal has not followed the controller's last rates
            self._pointing = PointingController(self._config)
        self._pointing.clear_target()
        self._pilot.reset_baseline()
        self._image = UnresponsiveImageDetector()
        self._claim.request_control()

    def release_control(self) -> None:
        """Stop the gimbal and release control, or cancel a pending request."""
        self._stop_immediately()
        self._claim.release_control()

    def handle_message(self, message: Any, now: float) -> None:
        if message.get_srcSystem() != self._connection.system:
            return
        if message.get_srcComponent() == dialect.MAV_COMP_ID_AUTOPILOT1:
            self._pilot.handle_message(message)
        if message.get_srcComponent() == self._config.manager_component:
            self._claim.handle_message(message, now)
            self._telemetry.device_id = self._claim.device_id

    def send_due_commands(self, target: TargetEstimate | None, now: float) -> None:
        """`target` is None unless the state is `tracking` on a recent frame."""
        self._claim.send_due_request(now)
        if self._claim.is_granted and (mode := self._pilot.get_requested_mode()) is not None:
            self._yield_to_pilot(mode)
        if not self._claim.is_granted:
            # ArduPilot obeys any sender, so a rate must be stopped even without control.
            self._pending_stop_count = min(self._pending_stop_count, int(self._angles is None))
            self._stop_immediately()
            return
        if target is None or self._image.is_unresponsive(target.frame):
            target = None
            self._pointing.clear_target()
        else:
            pose = target.frame.pose
            self._pointing.add_bearing(
                target.bearing, target.frame.capture_time, pose.pitch if pose else 0.0
            )
        if now - self._last_command_time >= COMMAND_INTERVAL_SECONDS:
            self._send_next_setpoint(target, now)

    def _send_next_setpoint(self, target: TargetEstimate | None, now: float) -> None:
        rates = self._pointing.compute_rates(now)
        interval = min(now - self._last_command_time, 2 * COMMAND_INTERVAL_SECONDS)
        self._last_command_time = now
        if target:
            self._pending_stop_count = STOP_COMMAND_COUNT
            if self._image.add_rotation(
                math.degrees(math.hypot(*rates) * interval) / target.field_of_view
            ):
                self._report("Gimbal stopped: the image does not move")
            self._advance_angles(rates, interval, now)
            self._send_setpoint(rates)
        elif self._pending_stop_count:
            self._pending_stop_count -= 1
            self._send_setpoint(rates)
        else:
            self._angles = None

    def _advance_angles(self, rates: np.ndarray, interval: float, now: float) -> None:
        pose = self._telemetry.get_pose(now)
        if pose:
            attitude = np.array([pose.pitch, pose.yaw])
            lead = np.zeros(2) if self._angles is None else self._angles - attitude
            lead[1] = math.remainder(lead[1], math.tau)
            delay_seconds = self._config.latency_seconds + MAX_TELEMETRY_DELAY_SECONDS
            max_lead = MAX_SETPOINT_LEAD + math.hypot(*rates) * delay_seconds
            self._angles = attitude + lead.clip(-max_lead, max_lead)
        if self._angles is not None:
            self._angles += rates * interval
            self._angles[0] = self._angles[0].clip(-MAX_PITCH, MAX_PITCH)

    def _stop_immediately(self) -> None:
        for _ in range(self._pending_stop_count):
            self._send_setpoint(np.zeros(2))
        self._pending_stop_count, self._angles = 0, None

    def _yield_to_pilot(self, mount_mode: int) -> None:
        self.release_control()
        self._report("Gimbal control returned to the pilot")
        if self._pilot.is_ardupilot:  # our setpoints have overridden the mode that the pilot chose
            self._connection.send_command(
                dialect.MAV_COMP_ID_AUTOPILOT1,
                dialect.MAV_CMD_DO_MOUNT_CONTROL,
                *[0] * 6,
                mount_mode,
            )

    def _send_setpoint(self, rates: np.ndarray) -> None:
        """ArduPilot ignores a setpoint with both an angle and rates, and needs a roll rate of 0."""
        quaternion, angular_velocity = [math.nan] * 4, [0.0, *rates]
        if self._angles is not None:
            quaternion, angular_velocity = (
                convert_pitch_yaw_to_quaternion(*self._angles),
                [math.nan] * 3,
            )
        self._connection.send_message(
            dialect.MAVLink_gimbal_manager_set_attitude_message(
                self._connection.system,
                self._config.manager_component,
                _LOCK_FLAGS,
                self._config.device_id,
                quaternion,
                *angular_velocity,
            )
        )
