"""The control law that keeps a gimbal on a moving target. It has no I/O and no clock."""

from __future__ import annotations

import math
from collections import deque
from dataclasses import dataclass

import numpy as np

from edge_tracker.errors import InputError
from edge_tracker.geometry.camera import Bearing

COMMAND_INTERVAL_SECONDS = 0.05
MAX_LATENCY_SECONDS = 2.0
# The target filter's bandwidth, as a multiple of the gain.
BANDWIDTH_RATIO = 1.5
# Yaw moves the image by the cosine of the pitch. This bounds the compensation near the nadir.
MIN_PITCH_COSINE = 0.25
RC_CHANNEL_COUNT = 18
_HISTORY_LENGTH = 128


@dataclass(frozen=True)
class Gimbal:
    """Configuration of gimbal control.

    Args:
        gain: Angular rate per unit of pointing error, in 1/s.
        max_degrees_per_second: Limit on the magnitude of the combined pitch and yaw rate.
        manager_component: Component ID of the gimbal manager. 1 is the autopilot.
        device_id: Gimbal device ID. 0 addresses the manager's default gimbal.
        latency_seconds: The time from a command to the timestamp of a frame that shows its effect.
        override_channel: An RC channel whose movement ends gimbal control, or 0 for none.

    Raises:
        InputError: A value is out of range.
    """

    gain: float = 2.0
    max_degrees_per_second: float = 45.0
    manager_component: int = 1
    device_id: int = 0
    latency_seconds: float = 0.15
    override_channel: int = 0

    def __post_init__(self) -> None:
        if not (0 < self.gain <= 20 and 0 < self.max_degrees_per_second <= 360):
            raise InputError(
                "Gimbal gain must be in (0, 20] and max_degrees_per_second in (0, 360], "
                f"got {self.gain} and {self.max_degrees_per_second}."
            )
        for name, lower, upper in (
            ("manager_component", 1, 255),
            ("device_id", 0, 255),
            ("latency_seconds", 0, MAX_LATENCY_SECONDS),
            ("override_channel", 0, RC_CHANNEL_COUNT),
        ):
            if not lower <= (value := getattr(self, name)) <= upper:
                raise InputError(f"Gimbal {name} must be in [{lower}, {upper}], got {value}.")


class PointingController:
    """A Smith predictor with rate feed-forward. Vectors are pitch and yaw, in radians.

    The integral of the commanded rates models the gimbal. Adding a bearing to its value at the
    frame's time gives the target's angle, which an alpha-beta filter follows. So the controller
    needs no attitude feedback, and has no steady-state error for a target of constant rate.
    """

    def __init__(self, config: Gimbal) -> None:
        self._config = config
        self._history: deque[tuple[float, ...]] = deque(maxlen=_HISTORY_LENGTH)
        self._rates = np.zeros(2)
        self._target_angles, self._target_rates = np.zeros(2), np.zeros(2)
        self._measurement_time, self._measurement_count = -math.inf, 0

    def clear_target(self) -> None:
        """The rates are zero until the next bearing."""
        self._measurement_count = 0

    def add_bearing(self, bearing: Bearing, capture_time: float, pitch: float = 0.0) -> None:
        """`pitch` is the camera's. A bearing that is not newer than the last one is ignored."""
        interval = capture_time - self._measurement_time
        if self._measurement_count and interval <= 0:
            return
        error = bearing.elevation, bearing.azimuth / max(math.cos(pitch), MIN_PITCH_COSINE)
        angles = self._get_commanded_angles(capture_time - self._config.latency_seconds) + error
        self._measurement_time = capture_time
        self._measurement_count = count = self._measurement_count + 1
        if count == 1:
            self._target_angles, self._target_rates = angles, np.zeros(2)
            return
        # The gains start as those of a least-squares line, which converges soonest.
        decay = math.exp(-BANDWIDTH_RATIO * self._config.gain * interval)
        alpha = max(1 - decay**2, (4 * count - 2) / (count * (count + 1)))
        beta = max((1 - decay) ** 2, 6 / (count * (count + 1)))
        predicted = self._target_angles + self._target_rates * interval
        self._target_angles = predicted + alpha * (angles - predicted)
        self._target_rates = self._limit_rates(
            self._target_rates + beta * (angles - predicted) / interval
        )

    def compute_rates(self, now: float) -> np.ndarray:
        """Return the rates in rad/s to command at `now`, which apply until the next call."""
        angles = self._get_commanded_angles(now)
        self._history.append((now, *angles))
        self._rates = np.zeros(2)
        if self._measurement_count:
            lead_seconds = now - self._measurement_time + self._config.latency_seconds
            error = self._target_angles + self._target_rates * lead_seconds - angles
            self._rates = self._limit_rates(self._target_rates + self._config.gain * error)
        return self._rates

    def _get_commanded_angles(self, time: float) -> np.ndarray:
        if not self._history:
            return np.zeros(2)
        times, *columns = np.array(self._history).T
        angles = np.array([np.interp(time, times, column) for column in columns])
        return angles + self._rates * max(time - times[-1], 0)

    def _limit_rates(self, rates: np.ndarray) -> np.ndarray:
        max_rate = math.radians(self._config.max_degrees_per_second)
        return rates * max_rate / max(math.hypot(*rates), max_rate)
