"""Measures the scene's displacement between frames, by phase correlation of thumbnails."""

from __future__ import annotations

import cv2
import numpy as np

from edge_tracker.inference.validation import ValidatedFrame

# In reference frames. Over a shorter interval, the search region covers the camera's motion.
MIN_ELAPSED_FRAMES = 1.4
THUMBNAIL_SIZE = (64, 32)
# A lower correlation peak indicates a scene cut, or no texture.
MIN_RESPONSE = 0.1
_WINDOW = cv2.createHanningWindow(THUMBNAIL_SIZE, cv2.CV_32F)


def _sample_thumbnail(frame: ValidatedFrame) -> tuple[np.ndarray, tuple[float, float]]:
    """Return a grayscale thumbnail of sparse pixels, and the frame pixels in each of its own."""
    x_step, y_step = (
        max(side // (2 * count), 1) for side, count in zip(frame.size, THUMBNAIL_SIZE)
    )
    samples = frame.color[::y_step, ::x_step]
    gray = (samples[..., 1] if samples.ndim == 3 else samples).astype(np.float32)
    scale = gray.shape[1] * x_step / THUMBNAIL_SIZE[0], len(gray) * y_step / THUMBNAIL_SIZE[1]
    return cv2.resize(gray, THUMBNAIL_SIZE) * _WINDOW, scale


class SceneShiftEstimator:
    """It does no work at 30 FPS."""

    def __init__(self, frame: ValidatedFrame) -> None:
        self._thumbnail: np.ndarray | None = _sample_thumbnail(frame)[0]

    def reset(self) -> None:
        self._thumbnail = None

    def measure_shift(self, frame: ValidatedFrame, elapsed_frames: float) -> complex | None:
        """The displacement in pixels as x + iy, or None where it is not measured."""
        previous, self._thumbnail = self._thumbnail, None
        if elapsed_frames < MIN_ELAPSED_FRAMES:
            return None
        self._thumbnail, (x_scale, y_scale) = _sample_thumbnail(frame)
        if previous is None:
            return None
        (x, y), response = cv2.phaseCorrelate(previous, self._thumbnail)
        return complex(x * x_scale, y * y_scale) if response > MIN_RESPONSE else 0j
