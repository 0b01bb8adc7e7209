"""Predicts the search position from the target's velocity, and smooths the detected box."""

from __future__ import annotations

import math

from edge_tracker.config import TrackerConfig
from edge_tracker.geometry.box import Box

# A displacement under this fraction of the target's size is mostly noise, and is damped.
JITTER_RATIO = 0.04
MIN_POSITION_GAIN = 0.3
VELOCITY_TIME_CONSTANT_SECONDS = 0.05
MAX_PREDICTION_RATIO = 4.0  # in target sizes
# Velocity relative to the scene is free of camera shake, so more of it is extrapolated.
SCENE_VELOCITY_RATE_FACTOR = 2
PREDICTION_ERROR_DECAY = 0.7
# A larger size error on the first frame indicates a localization failure, not a bias.
MAX_SIZE_BIAS = 0.15
# Crops follow the measured size slowly, since their errors feed back into the next measurement.
MAX_CROP_SIZE_RATE = 0.2
# Sizes from depth alone are noisier. The box and the crops then share this limit.
MAX_DEPTH_ONLY_SIZE_RATE = 0.3


def estimate_size_bias(true_box: Box, predicted_box: Box, strength: float) -> tuple[float, float]:
    """Factors on width and height that correct the network's size error. `strength` is 0 to 1."""
    width_factor, height_factor = (
        min(max(ratio, 1 - MAX_SIZE_BIAS), 1 + MAX_SIZE_BIAS) ** strength
        for ratio in (true_box.w / predicted_box.w, true_box.h / predicted_box.h)
    )
    return width_factor, height_factor


def _smooth_velocity(velocity: complex, displacement: complex, elapsed_seconds: float) -> complex:
    return (velocity * VELOCITY_TIME_CONSTANT_SECONDS + displacement) / (
        elapsed_seconds + VELOCITY_TIME_CONSTANT_SECONDS
    )


class MotionModel:
    """Mixes two constant-velocity predictors: one in the image, and one relative to the scene.

    Each is weighted by the other's recent squared error. So the scene's motion moves the search
    when the camera shakes, but not when it follows the target. Vectors are complex numbers, x + iy.
    """

    def __init__(self, config: TrackerConfig) -> None:
        self._config = config
        self._image_error = self._scene_error = 0.0
        self._scene_shift: complex | None = None
        self._scene_weight = 0.0
        self.reset_velocity()

    def reset_velocity(self) -> None:
        self._image_velocity = self._scene_velocity = 0j
        self._crop_size: tuple[float, float] | None = None

    def weight_scene_shift(self, shift: complex | None) -> complex:
        """Call it on each frame. The caller adds the result to the boxes that it then passes."""
        self._scene_shift, self._scene_weight = shift, 0.0
        if shift is None:
            return 0j
        total_error = self._image_error + self._scene_error
        self._scene_weight = self._image_error / total_error if total_error else 0.5
        return self._scene_weight * shift

    def update_velocity(self, previous_box: Box, box: Box, elapsed_seconds: float) -> None:
        scene_shift = self._scene_shift or 0j
        displacement = complex(*box.centre) - complex(*previous_box.centre)
        displacement += self._scene_weight * scene_shift
        if self._scene_shift is not None:
            image_step, scene_step = self._extrapolate_velocities(elapsed_seconds)
            self._image_error *= PREDICTION_ERROR_DECAY
            self._scene_error *= PREDICTION_ERROR_DECAY
            self._image_error += abs(image_step - displacement) ** 2
            self._scene_error += abs(scene_step + scene_shift - displacement) ** 2
        self._image_velocity = _smooth_velocity(self._image_velocity, displacement, elapsed_seconds)
        self._scene_velocity = _smooth_velocity(
            self._scene_velocity, displacement - scene_shift, elapsed_seconds
        )

    def update_crop_size(
        self, previous_box: Box, box: Box, elapsed_frames: float, *, is_depth_only: bool
    ) -> None:
        """`box` is the unsmoothed detection."""
        max_rate = MAX_DEPTH_ONLY_SIZE_RATE if is_depth_only else MAX_CROP_SIZE_RATE
        previous_box = self.apply_crop_size(previous_box)
        self._crop_size = self._smooth_size(previous_box, box, max_rate, elapsed_frames)

    def apply_crop_size(self, box: Box) -> Box:
        """`box` at the size for a search or a template."""
        return Box.from_center(*box.centre, *self._crop_size) if self._crop_size else box

    def predict_box(self, box: Box, elapsed_seconds: float) -> Box:
        image_step, scene_step = self._extrapolate_velocities(elapsed_seconds)
        step = image_step + self._scene_weight * (scene_step - image_step)
        max_length = MAX_PREDICTION_RATIO * box.reference_size
        if abs(step) > max_length:
            step *= max_length / abs(step)
        return self.apply_crop_size(box).translate(step.real, step.imag)

    def _extrapolate_velocities(self, elapsed_seconds: float) -> tuple[complex, complex]:
        rate = self._config.velocity_rate
        scene_rate = min(SCENE_VELOCITY_RATE_FACTOR * rate, 1.0)
        return (
            self._image_velocity * rate * elapsed_seconds,
            self._scene_velocity * scene_rate * elapsed_seconds,
        )

    def smooth_box(
        self, previous_box: Box, box: Box, elapsed_frames: float, *, is_depth_only: bool = False
    ) -> Box:
        (previous_x, previous_y), (x, y) = previous_box.centre, box.centre
        max_size_rate = MAX_DEPTH_ONLY_SIZE_RATE if is_depth_only else 1.0
        previous_size = previous_box.reference_size
        displacement = math.hypot(x - previous_x, y - previous_y) / (JITTER_RATIO * previous_size)
        position_gain = min(MIN_POSITION_GAIN + displacement * (1 - MIN_POSITION_GAIN), 1.0)
        return Box.from_center(
            previous_x + position_gain * (x - previous_x),
            previous_y + position_gain * (y - previous_y),
            *self._smooth_size(previous_box, box, max_size_rate, elapsed_frames),
        )

    def _smooth_size(
        self, previous_box: Box, box: Box, max_rate: float, elapsed_frames: float
    ) -> tuple[float, float]:
        rate = min(self._config.size_rate, max_rate)
        # At a lower frame rate the gain is not raised, since that amplifies the size noise.
        gain = 1 - (1 - rate) ** elapsed_frames if elapsed_frames < 1 else rate
        return (
            previous_box.w + gain * (box.w * self._config.size_gain - previous_box.w),
            previous_box.h + gain * (box.h * self._config.size_gain - previous_box.h),
        )
