"""Symbols that a camera or an on-screen display burns into its video."""

from __future__ import annotations

from typing import NamedTuple

import cv2
import numpy as np

_MARKERS = (cv2.MARKER_CROSS,) * 4 + (
    cv2.MARKER_TILTED_CROSS,
    cv2.MARKER_SQUARE,
    cv2.MARKER_DIAMOND,
)


class Overlay(NamedTuple):
    """A marker with an optional circle and text. Lengths are in target sizes."""

    color: list[int]
    marker: int
    size: float
    thickness: float
    radius: float
    text: str

    def draw(self, image: np.ndarray, center: np.ndarray, target_pixels: float) -> None:
        x, y = center.astype(int).tolist()
        size, radius = (round(length * target_pixels) for length in (self.size, self.radius))
        thickness = max(round(self.thickness * target_pixels), 1)
        cv2.drawMarker(image, (x, y), self.color, self.marker, size, thickness, cv2.LINE_AA)
        if radius:
            cv2.circle(image, (x, y), radius, self.color, thickness, cv2.LINE_AA)
        if self.text:
            font, origin = cv2.FONT_HERSHEY_SIMPLEX, (x + size // 6, y - size // 6)
            cv2.putText(image, self.text, origin, font, size / 110, self.color, thickness)


def sample_overlay(rng: np.random.Generator) -> Overlay:
    size = float(np.exp(rng.uniform(-0.5, 1.6)))
    return Overlay(
        color=[255] * 3 if rng.random() < 0.6 else rng.choice((0, 255), 3).tolist(),
        marker=int(rng.choice(_MARKERS)),
        size=size,
        thickness=size * rng.uniform(0.012, 0.05),
        radius=size * rng.uniform(0.12, 0.45) * (rng.random() < 0.6),
        text=str(rng.integers(1000)) if rng.random() < 0.2 else "",
    )
