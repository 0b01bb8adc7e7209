"""Detects a video that has frozen while its timestamps advance."""

from __future__ import annotations

import cv2
import numpy as np

from edge_tracker.links.frame_history import BufferedFrame, list_frame_images
from edge_tracker.sources.base import Frame

SAMPLE_GRID_SIZE = (32, 24)
# An image is unchanged if it differs by less than this fraction of a shift by one grid cell.
MAX_CHANGE_RATIO = 0.3


def _sample_pixels(image: np.ndarray) -> np.ndarray:
    return cv2.resize(image, SAMPLE_GRID_SIZE, interpolation=cv2.INTER_NEAREST)


def _is_same_image(image: np.ndarray, other: np.ndarray) -> bool:
    """The sparse comparison rejects live video without reading all of it."""
    return all(
        image[::step, ::step].tobytes() == other[::step, ::step].tobytes() for step in (32, 1)
    )


def is_same_frame(frame: Frame, other: Frame) -> bool:
    """Depth counts too, since only it may change in the dark."""
    return all(map(_is_same_image, list_frame_images(frame), list_frame_images(other)))


class UnresponsiveImageDetector:
    """Detects an image that is unchanged, but for noise, after a rotation by its whole width.

    That is a frozen image that was encoded again, or a gimbal that does not move. An image
    without texture, such as a clear sky, is never unresponsive.
    """

    def __init__(self) -> None:
        self._reference: np.ndarray | None = None
        self._frame_number, self._max_change, self._rotation = -1, 0.0, 0.0

    def add_rotation(self, image_widths: float) -> bool:
        """Return whether this commanded rotation makes the image unresponsive."""
        self._rotation += image_widths
        return self._rotation > 1

    def is_unresponsive(self, item: BufferedFrame) -> bool:
        if item.number != self._frame_number:
            self._frame_number, reference = item.number, self._reference
            pixels = _sample_pixels(item.frame.color).astype(np.float32)
            if (
                reference is None
                or reference.shape != pixels.shape
                or np.abs(pixels - reference).mean() >= self._max_change
            ):
                self._reference, self._rotation = pixels, 0.0
                texture = min(np.abs(np.diff(pixels, axis=axis)).mean() for axis in (0, 1))
                self._max_change = MAX_CHANGE_RATIO * float(texture)
        return self._rotation > 1
