"""The camera's pose at any recent time, from the vehicle's and the gimbal's telemetry."""

from __future__ import annotations

import math
import threading
from collections import deque
from collections.abc import Sequence
from typing import Any

import numpy as np

from edge_tracker.geometry.geolocation import CameraPose, convert_quaternion_to_euler
from edge_tracker.links.connection import Connection, dialect
from edge_tracker.sources.live import CaptureClock

MAX_SAMPLE_AGE_SECONDS = 1.5
MAX_EXTRAPOLATION_SECONDS = 0.25
REQUEST_INTERVAL_SECONDS = 5.0
# The rates in Hz that are requested from the autopilot.
REQUESTED_RATES = {
    "GIMBAL_DEVICE_ATTITUDE_STATUS": 20,
    "ATTITUDE": 20,
    "GLOBAL_POSITION_INT": 5,
    "RC_CHANNELS": 10,
}
_SERIES_LENGTH = 256


class TimeSeries:
    """Interpolates samples on the sender's clock. `periods` has 0 for a value that is no angle."""

    def __init__(self, periods: Sequence[float]) -> None:
        self._periods, self._clock = periods, CaptureClock()
        self._samples: deque[tuple[float, np.ndarray]] = deque(maxlen=_SERIES_LENGTH)

    def add_sample(self, time_boot_ms: int, now: float, values: Sequence[float]) -> None:
        sample_time = self._clock.convert_timestamp(time_boot_ms / 1000, now)
        if np.isfinite(values).all() and not (
            self._samples and sample_time <= self._samples[-1][0]
        ):
            self._samples.append((sample_time, np.array(values, float)))

    def interpolate_values(self, time: float) -> np.ndarray | None:
        """None if no sample is within MAX_SAMPLE_AGE_SECONDS of `time`."""
        samples, index = self._samples, len(self._samples) - 1
        while index > 1 and samples[index - 1][0] > time:
            index -= 1
        pair = [
            samples[i]
            for i in (index - 1, index)
            if i >= 0 and abs(samples[i][0] - time) < MAX_SAMPLE_AGE_SECONDS
        ]
        if len(pair) < 2:
            return pair[0][1] if pair else None
        (start_time, start), (end_time, end) = pair
        change = [
            math.remainder(value, period) if period else value
            for value, period in zip(end - start, self._periods)
        ]
        # A burst of messages must not be extrapolated over many times its own interval.
        interval = end_time - start_time
        elapsed = min(
            max(time - start_time, 0), interval + min(3 * interval, MAX_EXTRAPOLATION_SECONDS)
        )
        return start + np.array(change) * elapsed / interval


def is_earth_frame(flags: int) -> bool:
    """Whether a gimbal's yaw is relative to north. Older devices set only the lock flag."""
    if flags & dialect.GIMBAL_DEVICE_FLAGS_YAW_IN_VEHICLE_FRAME:
        return False
    return bool(
        flags
        & (dialect.GIMBAL_DEVICE_FLAGS_YAW_IN_EARTH_FRAME | dialect.GIMBAL_DEVICE_FLAGS_YAW_LOCK)
    )


class Telemetry:
    """Any thread may call. Times are on the `time.monotonic` clock.

    Attributes:
        device_id: The gimbal that carries the camera. If it sends no attitude, the lowest ID does.
        home_altitude: Meters above mean sea level, or None before the first position.
    """

    def __init__(self, connection: Connection, device_id: int = 0) -> None:
        self._connection, self.device_id = connection, device_id
        self.home_altitude: float | None = None
        self._lock = threading.Lock()
        self._positions, self._headings = TimeSeries((0, 360, 0)), TimeSeries((math.tau,))
        self._attitudes: dict[int, TimeSeries] = {}
        self._message_counts = dict.fromkeys(REQUESTED_RATES, 0)
        self._next_request_time = 0.0

    def handle_message(self, message: Any, now: float) -> None:
        message_type = message.get_type()
        if (
            message.get_srcSystem() != self._connection.system
            or message_type not in REQUESTED_RATES
        ):
            return
        self._message_counts[message_type] += 1
        with self._lock:
            if message_type == "GIMBAL_DEVICE_ATTITUDE_STATUS":
                self._add_attitude(message, now)
            elif message.get_srcComponent() != dialect.MAV_COMP_ID_AUTOPILOT1:
                return
            elif message_type == "ATTITUDE":
                self._headings.add_sample(message.time_boot_ms, now, [message.yaw])
            # Without a fix, ArduPilot sends a position of zero.
            elif message_type == "GLOBAL_POSITION_INT" and 0 < abs(message.lat) <= 90e7:
                position = message.lat / 1e7, message.lon / 1e7, message.alt / 1000
                self._positions.add_sample(message.time_boot_ms, now, position)
                self.home_altitude = (message.alt - message.relative_alt) / 1000

    def request_slow_messages(self, now: float) -> None:
        """Request each message that arrives at under half its rate, as after a reboot."""
        if now < self._next_request_time:
            return
        self._next_request_time = now + REQUEST_INTERVAL_SECONDS
        for name, rate in REQUESTED_RATES.items():
            if self._message_counts[name] < rate * REQUEST_INTERVAL_SECONDS / 2:
                self._connection.send_command(
                    dialect.MAV_COMP_ID_AUTOPILOT1,
                    dialect.MAV_CMD_SET_MESSAGE_INTERVAL,
                    getattr(dialect, f"MAVLINK_MSG_ID_{name}"),
                    1e6 / rate,
                )
            self._message_counts[name] = 0

    def get_pose(self, time: float) -> CameraPose | None:
        """None without the gimbal's attitude. Without a position, those fields are NaN."""
        with self._lock:
            series = self._attitudes.get(self.device_id) or self._attitudes.get(
                min(self._attitudes, default=0)
            )
            attitude = series.interpolate_values(time) if series else None
            position = self._positions.interpolate_values(time)
        if attitude is None:
            return None
        return CameraPose(
            *([math.nan] * 3 if position is None else position.tolist()), *attitude.tolist()
        )

    def _add_attitude(self, message: Any, now: float) -> None:
        if not (0.5 < math.hypot(*message.q) < 2):
            return
        roll, pitch, yaw = convert_quaternion_to_euler(*message.q)
        device_id = message.gimbal_device_id or message.get_srcComponent()
        if not is_earth_frame(message.flags):
            heading = self._headings.interpolate_values(now)
            if heading is None:
                return
            yaw += heading[0]
        series = self._attitudes.setdefault(device_id, TimeSeries((math.tau, 0, math.tau)))
        series.add_sample(message.time_boot_ms, now, (roll, pitch, yaw))
