"""Closed-loop tracking with a virtual gimbal, on the same code that steers a real one."""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import cv2
import numpy as np

from edge_tracker.errors import InputError
from edge_tracker.geometry.camera import Intrinsics
from edge_tracker.geometry.geolocation import CameraPose
from edge_tracker.links.frame_history import BufferedFrame, FrameHistory
from edge_tracker.links.lens import Lens, check_field_of_view
from edge_tracker.links.pointing import (
    COMMAND_INTERVAL_SECONDS,
    MAX_LATENCY_SECONDS,
    Gimbal,
    PointingController,
)
from edge_tracker.links.target_session import TargetSession
from edge_tracker.sources.base import Frame
from edge_tracker.tracker import Tracker
from edge_tracker.tracking.result import Result, State

STEPS_PER_COMMAND = 10
STEP_SECONDS = COMMAND_INTERVAL_SECONDS / STEPS_PER_COMMAND
MOTOR_TIME_CONSTANT_SECONDS = 0.03
BORDER_COLOR = (128, 128, 128)


@dataclass(frozen=True)
class SimulationConfig:
    """The simulated lens and gimbal, and the scene's rotation. Angles are in degrees."""

    field_of_view: float = 70.0
    latency_seconds: float = 0.15
    rate_limit: float = 90.0
    target_rate: float = 0.0

    def __post_init__(self) -> None:
        check_field_of_view(self.field_of_view)
        if not (
            0 <= self.latency_seconds <= MAX_LATENCY_SECONDS
            and 0 < self.rate_limit <= 3600
            and abs(self.target_rate) <= 360
        ):
            raise InputError(
                f"The latency must be from 0 to {MAX_LATENCY_SECONDS:g} s, the rate limit positive "
                f"and the target's rate within ±360°/s, got {self}."
            )


class SimulationStep(NamedTuple):
    """`view` is the recorded frame, moved by `offset` pixels. `error` is in degrees."""

    view: Frame
    result: Result
    offset: tuple[float, float]
    error: float


class VirtualGimbal:
    """Follows each commanded rate after the latency, with a rate limit and a first-order lag."""

    def __init__(self, config: SimulationConfig) -> None:
        self._rate_limit = math.radians(config.rate_limit)
        self._commands = deque([np.zeros(2)] * round(config.latency_seconds / STEP_SECONDS))
        self.angles, self._rates = np.zeros(2), np.zeros(2)

    def advance_step(self, commanded_rates: np.ndarray) -> None:
        self._commands.append(commanded_rates.clip(-self._rate_limit, self._rate_limit))
        self._rates += (
            (self._commands.popleft() - self._rates) * STEP_SECONDS / MOTOR_TIME_CONSTANT_SECONDS
        )
        self.angles = self.angles + self._rates * STEP_SECONDS


def _move_image(image: np.ndarray, offset: tuple[float, float]) -> np.ndarray:
    matrix = np.array([[1, 0, offset[0]], [0, 1, offset[1]]], float)
    return cv2.warpAffine(image, matrix, (image.shape[1], image.shape[0]), borderValue=BORDER_COLOR)


def simulate_tracking(
    tracker: Tracker,
    frames: Iterable[Frame],
    gimbal: Gimbal,
    config: SimulationConfig,
    **selection: Any,
) -> Iterator[SimulationStep]:
    """Track the target that `selection`, a `box` or a `point`, gives on the first frame.

    The recording is a flat scene, which a rotation only shifts. Depth is not simulated.
    """
    lens, virtual_gimbal = Lens(tracker, config.field_of_view), VirtualGimbal(config)
    session, controller = TargetSession(tracker, lens, FrameHistory(0)), PointingController(gimbal)
    start_time, step_count, rates = 0.0, 0, np.zeros(2)
    for number, frame in enumerate(frames):
        start_time = start_time if number else frame.timestamp
        now = frame.timestamp - start_time
        while (step_count + 0.5) * STEP_SECONDS < now:
            if step_count % STEPS_PER_COMMAND == 0:
                rates = controller.compute_rates(step_count * STEP_SECONDS)
            virtual_gimbal.advance_step(rates)
            step_count += 1
        pitch, yaw = virtual_gimbal.angles.tolist()
        height, width = frame.color.shape[:2]
        focal_length = Intrinsics.from_field_of_view(width, height, config.field_of_view).fx
        offset = focal_length * (math.radians(config.target_rate) * now - yaw), focal_length * pitch
        view = Frame(_move_image(frame.color, offset), now)
        session.process_frame(BufferedFrame(number, view, now, CameraPose(0, 0, 0, 0, pitch, yaw)))
        if number == 0:
            session.start_track(now, **selection)
        target = session.estimate
        if target is None:
            raise InputError(f"The frame size changed on frame {number}. Use a video of one size.")
        is_tracking = target.result.state is State.TRACKING
        if is_tracking:
            controller.add_bearing(target.bearing, now)
        else:
            controller.clear_target()
        error = math.degrees(math.hypot(*target.bearing)) if is_tracking else math.nan
        yield SimulationStep(view, target.result, offset, error)
