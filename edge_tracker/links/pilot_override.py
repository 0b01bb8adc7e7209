"""Detects a pilot's attempt to move the gimbal.

ArduPilot reports no change of control when the pilot moves a gimbal stick, and each of our
setpoints overrides that stick. So its gimbal channels are read from its parameters, and watched.
"""

from __future__ import annotations

import re
from typing import Any

from edge_tracker.links.connection import Connection, dialect
from edge_tracker.links.pointing import RC_CHANNEL_COUNT

ARDUPILOT_CHANNEL_COUNT = 16
# Values of RCn_OPTION: roll, pitch and yaw inputs of the first and the second mount.
_STICK_OPTIONS = {1: (212, 213, 214), 2: (215, 216, 217)}
_RETRACT_OPTIONS = {1: 27, 2: 113}
MIN_CHANGE_MICROSECONDS = 50
SWITCH_HIGH_MICROSECONDS = 1800
_VALID_MICROSECONDS = range(800, 2201)


class PilotOverride:
    """Compares RC channels with their values at the last `reset_baseline`."""

    def __init__(self, connection: Connection, override_channel: int, device_id: int) -> None:
        self._connection, self._override_channel = connection, override_channel
        self._mount_number = 2 if device_id == 2 else 1
        self._options: dict[int, int] = {}
        self._baseline: dict[int, int] = {}
        self._values: dict[int, int] = {}
        self.is_ardupilot = False

    def reset_baseline(self) -> None:
        self._baseline = dict(self._values)

    def handle_message(self, message: Any) -> None:
        """`message` is from the autopilot."""
        if message.get_type() == "HEARTBEAT":
            self.is_ardupilot = message.autopilot == dialect.MAV_AUTOPILOT_ARDUPILOTMEGA
            if self.is_ardupilot:
                self._request_missing_options()
        elif message.get_type() == "PARAM_VALUE":
            if match := re.fullmatch(r"RC(\d+)_OPTION", message.param_id):
                self._options[int(match[1])] = message.param_value
        elif message.get_type() == "RC_CHANNELS":
            for channel in range(1, RC_CHANNEL_COUNT + 1):
                if (value := getattr(message, f"chan{channel}_raw")) in _VALID_MICROSECONDS:
                    self._values[channel] = value
                    self._baseline.setdefault(channel, value)

    def get_requested_mode(self) -> int | None:
        """The MAV_MOUNT_MODE that the pilot asks for, or None without an override."""
        mode = None
        for channel, value in self._values.items():
            option = self._options.get(channel)
            if option == _RETRACT_OPTIONS[self._mount_number] and value > SWITCH_HIGH_MICROSECONDS:
                return dialect.MAV_MOUNT_MODE_RETRACT
            is_watched = (
                channel == self._override_channel or option in _STICK_OPTIONS[self._mount_number]
            )
            if is_watched and abs(value - self._baseline[channel]) > MIN_CHANGE_MICROSECONDS:
                mode = dialect.MAV_MOUNT_MODE_RC_TARGETING
        return mode

    def _request_missing_options(self) -> None:
        for channel in range(1, ARDUPILOT_CHANNEL_COUNT + 1):
            if channel not in self._options:
                self._connection.send_message(
                    dialect.MAVLink_param_request_read_message(
                        self._connection.system,
                        dialect.MAV_COMP_ID_AUTOPILOT1,
                        b"RC%d_OPTION" % channel,
                        -1,
                    )
                )
