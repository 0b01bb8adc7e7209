"""Proposes where to search for a missing target, from a low-resolution view of a wide region.

One view covers about 90 search tiles, for the cost of one search. Each position is scored by its
similarity to the target, its motion relative to the scene, and its distance from the last position.
"""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Iterator
from functools import reduce
from itertools import repeat
from typing import NamedTuple

import cv2
import numpy as np

from edge_tracker.geometry.box import Box
from edge_tracker.geometry.crop import CropRegion, sample_grayscale
from edge_tracker.inference.validation import ValidatedFrame
from edge_tracker.tracking.search_tiles import generate_frame_scan

TARGET_PIXELS = 5  # the target's size in a view
MIN_TEMPLATE_PIXELS = 3
VIEW_SPAN = 32  # in target sizes
# The oldest of this many templates is used, since the latest may show an occluder.
TEMPLATE_COUNT = 4
MOTION_WEIGHT = 0.4
DISTANCE_WEIGHT = 0.15
DISTANCE_UNIT = 3  # in target sizes
# A proposal lowers the scores within this radius in view pixels, by an amount that decays.
PENALTY_RADIUS = 8
PENALTY_TIME_CONSTANT_FRAMES = 21
# The view stays on the last position for the first proposals, and then alternates with others.
INITIAL_PROPOSAL_COUNT = 30
PROPOSALS_PER_VIEW = 6
# Optical flow is measured at these fractions of a view's width and height.
_FLOW_POINTS = np.dstack(np.meshgrid(np.linspace(0.05, 0.95, 7), np.linspace(0.05, 0.95, 6)))
MIN_FLOW_POINT_COUNT = 8
# In view pixels. Two views that are farther apart are not compared.
MAX_VIEW_SHIFT = 30
# In view pixels. It prevents an overflow after many estimates of a zoom.
MAX_SCENE_OFFSET = 1e4


class _Template(NamedTuple):
    pixels: np.ndarray
    box: Box


class _View(NamedTuple):
    """`penalties` is indexed as the scores are. `scene_point` moves with the background."""

    pixels: np.ndarray
    region: CropRegion
    penalties: np.ndarray
    scene_point: np.ndarray


def _sample_view(
    frame: ValidatedFrame, center_box: Box, template: _Template
) -> tuple[np.ndarray, CropRegion]:
    """The view is moved into the frame, and has a margin of half the template."""
    scale = template.box.reference_size / TARGET_PIXELS
    spans = np.minimum(frame.size, VIEW_SPAN * template.box.reference_size)
    center = np.clip(center_box.centre, spans / 2, frame.size - spans / 2).tolist()
    width, height = ((spans / scale).astype(int) + template.pixels.shape[::-1]).tolist()
    box = Box.from_center(center[0], center[1], width * scale, height * scale)
    return sample_grayscale(frame.color, box, width, height), CropRegion(box.x, box.y, scale)


def _compute_log1p(values: np.ndarray) -> np.ndarray:
    """Several times as fast as `np.log1p` on a CPU with AVX2."""
    return np.log(values + 1)


def _compute_window_means(image: np.ndarray, template: np.ndarray) -> np.ndarray:
    """The mean under each position of `template`, indexed as in `cv2.matchTemplate`."""
    height, width = template.shape
    means = cv2.boxFilter(image, cv2.CV_32F, (width, height), anchor=(0, 0))
    return means[: len(image) - height + 1, : image.shape[1] - width + 1]


def _compute_similarities(pixels: np.ndarray, template: np.ndarray) -> np.ndarray:
    """From -1 to 1. Unlike a normalized correlation, it is low for a fainter pattern."""
    covariances = cv2.matchTemplate(pixels, template, cv2.TM_CCOEFF) / template.size
    variances = _compute_window_means(np.square(pixels, dtype=np.float32), template)
    variances -= np.square(_compute_window_means(pixels, template))
    return 2 * covariances / (variances + float(template.var() + 1))


def _estimate_scene_motion(previous_pixels: np.ndarray, pixels: np.ndarray) -> np.ndarray:
    """The affine map between two views, or the identity if they have too little texture."""
    points = (_FLOW_POINTS * pixels.shape[::-1]).reshape(-1, 2).astype(np.float32)
    moved_points, status, _ = cv2.calcOpticalFlowPyrLK(
        previous_pixels, pixels, points, points.copy(), winSize=(9, 9), maxLevel=2
    )
    is_found, matrix = status.ravel() > 0, None
    if is_found.sum() >= MIN_FLOW_POINT_COUNT:
        matrix, _ = cv2.estimateAffine2D(
            points[is_found], moved_points[is_found], ransacReprojThreshold=0.7, maxIters=50
        )
    return matrix if matrix is not None and np.isfinite(matrix).all() else np.eye(2, 3)


def _register_views(
    previous: _View, view: _View, elapsed_frames: float
) -> tuple[_View, np.ndarray]:
    """Return `view` with the state of `previous` moved along, and their absolute difference."""
    matrix = _estimate_scene_motion(previous.pixels, view.pixels)
    moved_pixels = cv2.warpAffine(
        previous.pixels,
        matrix,
        view.pixels.shape[::-1],
        view.pixels.copy(),
        borderMode=cv2.BORDER_TRANSPARENT,
    )
    penalties = cv2.warpAffine(previous.penalties, matrix, view.penalties.shape[::-1])
    penalties = np.multiply(penalties, math.exp(-elapsed_frames / PENALTY_TIME_CONSTANT_FRAMES))
    scene_point = np.clip(matrix @ (*previous.scene_point, 1), -MAX_SCENE_OFFSET, MAX_SCENE_OFFSET)
    differences = cv2.absdiff(view.pixels, moved_pixels)
    return view._replace(penalties=penalties, scene_point=scene_point), differences


def _compute_distance_costs(shape: tuple[int, ...], *points: np.ndarray) -> np.ndarray:
    """Each index's cost, by its distance from the nearest of `points`."""
    rows, columns = (np.arange(length, dtype=np.float32) for length in shape)
    squared_distances = (
        np.square(columns - float(x)) + np.square(rows - float(y))[:, None] for x, y in points
    )
    distances = np.sqrt(reduce(np.minimum, squared_distances))
    return DISTANCE_WEIGHT * _compute_log1p(distances / (DISTANCE_UNIT * TARGET_PIXELS))


def _generate_view_centers(box: Box, frame_size: tuple[int, int]) -> Iterator[Box | None]:
    """Yield one box per proposal, without end. None stands for the target's last position."""
    yield from repeat(None, INITIAL_PROPOSAL_COUNT)
    while True:
        for tile in generate_frame_scan(box, frame_size, VIEW_SPAN):
            yield from repeat(tile, PROPOSALS_PER_VIEW)
        yield from repeat(None, PROPOSALS_PER_VIEW)


class RegionProposer:
    """Call `reset` once the target is found."""

    def __init__(self, frame: ValidatedFrame, box: Box) -> None:
        self._templates: deque[_Template] = deque(maxlen=TEMPLATE_COUNT)
        self.add_template(frame, box)

    def reset(self) -> None:
        self._view: _View | None = None
        self._view_centers: Iterator[Box | None] | None = None

    def add_template(self, frame: ValidatedFrame, box: Box) -> None:
        scale = box.reference_size / TARGET_PIXELS
        width, height = (max(round(side / scale), MIN_TEMPLATE_PIXELS) for side in box[2:])
        sampled_box = Box.from_center(*box.centre, width * scale, height * scale)
        pixels = sample_grayscale(frame.color, sampled_box, width, height)
        self._templates.append(_Template(pixels, box))
        self.reset()

    def propose_box(self, frame: ValidatedFrame, last_box: Box, elapsed_frames: float) -> Box:
        """`elapsed_frames` counts reference frames since the previous proposal."""
        template = self._templates[0]
        self._view_centers = self._view_centers or _generate_view_centers(
            Box.from_center(*last_box.centre, *template.box[2:]), frame.size
        )
        pixels, region = _sample_view(frame, next(self._view_centers) or last_box, template)
        scores = _compute_similarities(pixels, template.pixels)
        # The frame position of the template's center at index (0, 0) of `scores`.
        origin = region[:2] + np.multiply(template.pixels.shape[::-1], region.scale / 2)
        last_point = (last_box.centre - origin) / region.scale
        view = _View(pixels, region, np.zeros_like(scores), last_point)
        if (
            self._view
            and math.dist(self._view.region[:2], region[:2]) < MAX_VIEW_SHIFT * region.scale
        ):
            view, differences = _register_views(self._view, view, elapsed_frames)
            motion = _compute_window_means(differences, template.pixels)
            scores += MOTION_WEIGHT * _compute_log1p(motion)
        scores -= _compute_distance_costs(scores.shape, last_point, view.scene_point)
        row, column = divmod(int((scores - view.penalties).argmax()), scores.shape[1])
        view.penalties[
            max(row - PENALTY_RADIUS, 0) : row + PENALTY_RADIUS + 1,
            max(column - PENALTY_RADIUS, 0) : column + PENALTY_RADIUS + 1,
        ] += 1
        self._view = view
        x, y = (origin + np.multiply((column, row), region.scale)).tolist()
        return Box.from_center(x, y, *template.box[2:])
