"""A synthetic aerial sequence of a car on a road, for the demo, diagnostics and benchmarks."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from edge_tracker.geometry.crop import warp_affine
from edge_tracker.sources.base import Frame, FrameGenerator, Source

# Sizes are in map pixels. The map wraps around, so a sequence can have any length.
MAP_SIZE = (1920, 1080)
CAR_SIZE = (56, 26)
CAR_SPEED_PIXELS_PER_FRAME = 4.0
CAR_HEIGHT_METERS = 1.5
MEAN_ALTITUDE_METERS = 20.0
_FIELD_COLORS = [(62, 122, 84), (78, 148, 128), (92, 138, 160), (54, 100, 66), (104, 160, 176)]
_CAR_COLORS = [(40, 44, 205), (196, 96, 32), (36, 200, 232), (232, 232, 228), (44, 128, 240)]


class _CarPart(NamedTuple):
    """A rectangle relative to the car's center, in fractions of CAR_SIZE."""

    back: float
    front: float
    half_width: float


_CAR_BODY = _CarPart(-0.5, 0.5, 0.5)


def _compute_road_y(x: float) -> float:
    phase = 2 * math.pi * x / MAP_SIZE[0]
    return MAP_SIZE[1] / 2 + 110 * math.sin(phase) + 40 * math.sin(3 * phase)


def _compute_part_corners(x: float, y: float, part: _CarPart) -> np.ndarray:
    """The corners in map pixels, for a car centered at (x, y) and parallel to the road."""
    back, front, half_width = part
    corners = np.array(
        [[back, -half_width], [front, -half_width], [front, half_width], [back, half_width]]
    )
    heading = math.atan2(_compute_road_y(x + 1) - _compute_road_y(x - 1), 2)
    cosine, sine = math.cos(heading), math.sin(heading)
    return corners * CAR_SIZE @ np.array([[cosine, sine], [-sine, cosine]]) + (x, y)


def _fill_polygon(image: np.ndarray, corners: np.ndarray, value: tuple[float, ...]) -> None:
    line_type = cv2.LINE_AA if image.dtype == np.uint8 else cv2.LINE_8
    cv2.fillConvexPoly(image, np.round((corners - 0.5) * 16).astype(np.int32), value, line_type, 4)


def _list_car_parts(body_color: tuple[int, ...]) -> list[tuple[_CarPart, tuple[int, ...]]]:
    """The body, windows, roof and headlights with their colors, in drawing order."""
    roof_color = tuple(min(channel + 22, 255) for channel in body_color)
    return [
        (_CAR_BODY, body_color),
        (_CarPart(-0.36, 0.24, 0.42), (52, 42, 36)),
        (_CarPart(-0.24, 0.08, 0.38), roof_color),
        (_CarPart(0.45, 0.5, 0.36), (215, 235, 240)),
    ]


def _render_maps(
    rng: np.random.Generator, distractor_colors: Sequence[tuple[int, ...]]
) -> tuple[np.ndarray, np.ndarray]:
    """Return the BGR map of fields, road, trees and parked cars, and its heights in meters."""
    width, height = MAP_SIZE
    fields = np.array(_FIELD_COLORS, np.uint8)[rng.integers(len(_FIELD_COLORS), size=(6, 8))]
    color_map = cv2.resize(fields, MAP_SIZE, interpolation=cv2.INTER_NEAREST)
    height_map = np.zeros((height, width), np.float32)
    road = np.array([(x, _compute_road_y(x)) for x in range(-16, width + 17, 16)], np.int32)
    lane_markings = list(road[:-1].reshape(-1, 2, 2)[::2])
    cv2.polylines(color_map, [road], False, (150, 165, 172), 84, cv2.LINE_AA)
    cv2.polylines(color_map, [road], False, (88, 86, 84), 72, cv2.LINE_AA)
    cv2.polylines(color_map, lane_markings, False, (215, 215, 215), 2, cv2.LINE_AA)
    trees = rng.integers((30, 30, 10), (width - 30, height - 30, 26), (260, 3))
    for x, y, radius in trees.tolist():
        if abs(y - _compute_road_y(x)) > 85:
            cv2.circle(color_map, (x + 5, y + 6), radius, (36, 56, 40), -1, cv2.LINE_AA)
            cv2.circle(color_map, (x, y), radius, (40, 78 + radius, 48), -1, cv2.LINE_AA)
            cv2.circle(height_map, (x, y), radius, (radius / 5,), -1)
    for index, x in enumerate(range(260, width - 60, 330)):
        y = _compute_road_y(x) - 62
        for part, color in _list_car_parts(distractor_colors[index % len(distractor_colors)]):
            _fill_polygon(color_map, _compute_part_corners(x, y, part), color)
        _fill_polygon(height_map, _compute_part_corners(x, y, _CAR_BODY), (CAR_HEIGHT_METERS,))
    for cell_size, amplitude in ((3, 12), (24, 10)):
        noise = rng.integers(0, amplitude, (height // cell_size, width // cell_size), np.uint8)
        noise_image = cv2.cvtColor(cv2.resize(noise, MAP_SIZE), cv2.COLOR_GRAY2BGR)
        color_map = cv2.add(color_map, noise_image)
    return color_map, height_map


class SyntheticSequence(Source):
    """A downward camera that translates, rolls and changes altitude above a moving car.

    Args:
        frame_count: Number of frames.
        size: Frame width and height in pixels.
        seed: Determines the map, the car's color and its initial position.
        depth: Whether frames include a uint16 depth image in millimeters.
        absent_frame_range: Indices of the frames from which the car is absent.
    """

    frame_count: int

    def __init__(
        self,
        frame_count: int = 150,
        size: tuple[int, int] = (640, 360),
        seed: int = 0,
        *,
        depth: bool = False,
        absent_frame_range: range = range(0),
    ) -> None:
        rng = np.random.default_rng(seed)
        self.frame_count = frame_count
        self._frame_size = size
        self._has_depth = depth
        self._absent_frame_range = absent_frame_range
        self._initial_x = rng.uniform(0, MAP_SIZE[0])
        first_color_index = seed % len(_CAR_COLORS)
        colors = _CAR_COLORS[first_color_index:] + _CAR_COLORS[:first_color_index]
        self._target_color = colors[0]
        self._color_map, self._height_map = _render_maps(rng, colors[1:])

    def compute_boxes(self) -> np.ndarray:
        """The ground truth as one (x, y, w, h) row per frame, NaN where the car is absent."""
        corners = np.array(
            [self._project_part(index, _CAR_BODY) for index in range(self.frame_count)]
        )
        boxes = np.concatenate([corners.min(axis=1), np.ptp(corners, axis=1)], axis=1)
        boxes[[index for index in self._absent_frame_range if index < self.frame_count]] = np.nan
        return boxes

    def render_frame(self, index: int) -> Frame:
        """Render the frame at `index`."""
        width, height = self._frame_size
        frame_to_map, altitude = self._compute_camera_pose(index)
        color = np.empty((height, width, 3), np.uint8)
        warp_affine(self._color_map, frame_to_map, color, border=cv2.BORDER_WRAP)
        is_visible = index not in self._absent_frame_range
        for part, part_color in _list_car_parts(self._target_color) if is_visible else ():
            _fill_polygon(color, self._project_part(index, part), part_color)
        if not self._has_depth:
            return Frame(color, index / self.fps)
        heights = np.empty((height, width), np.float32)
        warp_affine(self._height_map, frame_to_map, heights, nearest=True, border=cv2.BORDER_WRAP)
        if is_visible:
            _fill_polygon(heights, self._project_part(index, _CAR_BODY), (CAR_HEIGHT_METERS,))
        return Frame(color, index / self.fps, ((altitude - heights) * 1000).astype(np.uint16))

    def __iter__(self) -> FrameGenerator:
        yield from map(self.render_frame, range(self.frame_count))

    def _compute_target_x(self, index: int) -> float:
        return (self._initial_x + CAR_SPEED_PIXELS_PER_FRAME * index) % MAP_SIZE[0]

    def _compute_camera_pose(self, index: int) -> tuple[np.ndarray, float]:
        """Return the affine transform from frame to map pixels, and the altitude in meters."""
        x = self._compute_target_x(index)
        altitude_ratio = 1 + 0.18 * math.sin(index / 37)
        scale, roll = altitude_ratio * 640 / self._frame_size[0], 0.15 * math.sin(index / 53)
        linear = scale * np.array(
            [[math.cos(roll), -math.sin(roll)], [math.sin(roll), math.cos(roll)]]
        )
        center = x + 130 * math.sin(index / 29), _compute_road_y(x) + 50 * math.sin(index / 17)
        translation = center - linear @ self._frame_size / 2
        return np.column_stack([linear, translation]), MEAN_ALTITUDE_METERS * altitude_ratio

    def _project_part(self, index: int, part: _CarPart) -> np.ndarray:
        """The corners of a part of the target, in the pixels of frame `index`."""
        x, (frame_to_map, _) = self._compute_target_x(index), self._compute_camera_pose(index)
        corners = _compute_part_corners(x, _compute_road_y(x) + 17, part)
        return (corners - frame_to_map[:, 2]) @ np.linalg.inv(frame_to_map[:, :2]).T
