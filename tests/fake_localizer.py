"""A `Localizer` that reports scripted objects, so that tracking tests need no weights."""

import math
from types import SimpleNamespace
from typing import NamedTuple

import cv2
import numpy as np

from edge_tracker import Box
from edge_tracker.backends.base import Template
from edge_tracker.config import TrackerConfig
from edge_tracker.geometry.crop import CropConfig
from edge_tracker.inference.localizer import Detection
from edge_tracker.inference.validation import ValidatedFrame
from edge_tracker.tracking.group import GroupCoordinator
from edge_tracker.tracking.long_term import LongTermTracker

FRAME_SHAPE = (240, 320)
BACKGROUND_COLOR = (100, 100, 100)
TARGET_BOX = Box(140, 100, 40, 40)
CONFIG = TrackerConfig(
    window_sigma=1.2,
    size_rate=0.5,
    velocity_rate=0.0,
    follow_confidence=0.2,
    keep_confidence=0.4,
    resume_confidence=0.5,
    sure_confidence=0.7,
    regain_confidence=0.6,
    keep_similarity=0.3,
    resume_similarity=0.5,
    regain_similarity=0.7,
    max_color_change=0.5,
    regain_frames=2,
    coast_seconds=0.115,
    refresh_rate=0.5,
    refresh_frames=5,
    color_weight=0.0,
    size_gain=1.0,
    first_fit_rate=0.0,
    verification_strictness=1.0,
)


class SceneObject(NamedTuple):
    """`similarity` and `identity` are cosines with the default object's two embeddings."""

    box: Box = TARGET_BOX
    confidence: float = 0.9
    similarity: float = 1.0
    color: tuple = (40, 40, 200)
    distance: float = 4.0
    color_agreement: float = 1.0
    identity: float = 1.0

    def translate(self, dx, dy=0):
        return self._replace(box=self.box.translate(dx, dy))


class ScriptedLocalizer:
    """Also a `Verifier`. A search returns the most confident of `objects` in its region."""

    def __init__(self, uses_depth=False):
        self.manifest = SimpleNamespace(
            search=CropConfig(160, 4.0),
            grid=20,
            stride=8,
            uses_depth=uses_depth,
            template_tensors=["embedding"],
            compared_tensors=["embedding"],
            first_view_shares={},
        )
        self.objects, self.searches, self.encode_count, self.embed_count = [], [], 0, 0

    def encode(self, frame, box, distance):
        self.encode_count += 1
        cosine = next((item.similarity for item in self._find_objects(box, 1)), 0.0)
        return Template({"embedding": np.array([cosine, math.sqrt(1 - cosine**2)])})

    def embed_box(self, frame, box):
        self.embed_count += 1
        cosine = next((item.identity for item in self._find_objects(box, 1)), 0.0)
        return np.array([cosine, math.sqrt(1 - cosine**2)])

    def search(self, request):
        self.searches.append(request)
        best, *other_peaks = [
            Detection(item.box, item.confidence, item.color_agreement, item.confidence)
            for item in self._find_objects(request.box, self.manifest.search.factor)
        ] or [Detection(request.box, 0.0)]
        return best._replace(other_peaks=tuple(other_peaks))

    def search_batch(self, requests):
        return [self.search(request) for request in requests]

    def _find_objects(self, box, context_factor):
        radius = box.reference_size * context_factor / 2
        return sorted(
            (
                item
                for item in self.objects
                if np.abs(np.subtract(item.box.centre, box.centre)).max() <= radius
            ),
            key=lambda item: -item.confidence,
        )


def convert_detections(objects):
    return None if objects is None else np.reshape([item.box for item in objects], (-1, 4))


def create_texture(seed, shape=FRAME_SHAPE):
    """A BGR image with detail at a quarter of TARGET_BOX's size."""
    cells = np.random.default_rng(seed).integers(256, size=(shape[0] // 10, shape[1] // 10, 3))
    return cv2.resize(cells.astype(np.uint8), shape[::-1])


def render_objects(localizer, objects, has_depth=True, background=BACKGROUND_COLOR):
    localizer.objects = objects
    color = np.full((*FRAME_SHAPE, 3), background, np.uint8)
    depth = np.full(FRAME_SHAPE, 20.0)
    for item in objects:
        x, y, w, h = map(round, item.box.clip_to_frame(*FRAME_SHAPE[::-1]))
        color[y : y + h, x : x + w], depth[y : y + h, x : x + w] = item.color, item.distance
    return ValidatedFrame(color, depth if has_depth else None)


class ScriptedGroup:
    """A group at 30 FPS, with one track for each of `objects`."""

    def __init__(self, *objects):
        self.localizer = localizer = ScriptedLocalizer()
        frame, self.coordinator = render_objects(localizer, objects), GroupCoordinator(localizer)
        self.trackers = [
            LongTermTracker(localizer, localizer, CONFIG, frame, item.box) for item in objects
        ]
        for tracker in self.trackers:
            self.coordinator.add_tracker(tracker)

    @property
    def boxes(self):
        return [tracker.target.box for tracker in self.trackers]

    def run_frames(self, *objects, count=1, detections=None):
        """Show `objects` for `count` frames, and return the initial of each track's last state."""
        frames = dict.fromkeys(self.trackers, (render_objects(self.localizer, objects), 1 / 30))
        for _ in range(count):
            self.coordinator.update(frames, convert_detections(detections))
        return "".join(
            tracker.target.get_reported_state(CONFIG.coast_seconds).value[0]
            for tracker in self.trackers
        )


class ScriptedTrack:
    """A tracker at 30 FPS, initialized on `box`. Frames with depth are never duplicates."""

    def __init__(
        self,
        tracker_class=LongTermTracker,
        *,
        uses_depth=False,
        has_depth=True,
        first_object=None,
        box=TARGET_BOX,
        background=BACKGROUND_COLOR,
        **tuning,
    ):
        self._has_depth, self._background = has_depth, background
        self.localizer = ScriptedLocalizer(uses_depth)
        first_object = first_object or SceneObject(box)
        frame = self._render_frame([first_object])
        verifiers = [self.localizer] if tracker_class is LongTermTracker else []
        self.tracker = tracker_class(
            *verifiers, self.localizer, CONFIG.apply_overrides(tuning), frame, box
        )
        self.target = self.tracker.target

    def run_frames(self, *objects, count=1, elapsed_seconds=1 / 30, detections=None):
        """Show `objects` for `count` frames, and return the initial of each frame's state."""
        frame, states = self._render_frame(objects), ""
        for _ in range(count):
            self.tracker.update(frame, elapsed_seconds, convert_detections(detections))
            states += self.target.get_reported_state(CONFIG.coast_seconds).value[0]
        return states

    def _render_frame(self, objects):
        return render_objects(self.localizer, objects, self._has_depth, self._background)
