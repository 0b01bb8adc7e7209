"""Records calibration samples from a running tracker."""

from __future__ import annotations

import math
import random
import warnings
from collections.abc import Sequence
from itertools import islice

import numpy as np

from edge_tracker.backends.base import Backend, Template, copy_tensors
from edge_tracker.bundle.reference import ReferenceSample
from edge_tracker.datasets.discovery import AnnotatedSequence
from edge_tracker.errors import DataError
from edge_tracker.inference.contrast import has_contrast
from edge_tracker.sources.base import Source
from edge_tracker.sources.synthetic import SyntheticSequence
from edge_tracker.tracker import Tracker

# In a fully annotated sequence, many short segments give more varied crops than one long one.
SEGMENT_FRAME_COUNT = 5
FRAMES_PER_CROP = 2
MAX_SEQUENCE_FRAME_COUNT = 3000
# Ranges are a percentile over crops, so they are usable only if most crops have content.
MAX_BLANK_FRACTION = 0.5
MIN_CONTRAST = 6  # gray levels
CALIBRATION_DATA_HINT = (
    "Nothing was written. Calibrate on varied sequences in which the target is visible."
)


class _RecordingBackend(Backend):
    """Delegates to another backend, and keeps a reservoir sample of the search inputs."""

    def __init__(self, backend: Backend, capacity: int) -> None:
        super().__init__(backend.manifest, backend.precision)
        self.name, self.device = backend.name, backend.device
        self.template_inputs, self.search_inputs = backend.template_inputs, backend.search_inputs
        self.samples: list[ReferenceSample] = []
        self._backend = backend
        self._capacity = capacity
        self._search_count = 0
        self._random = random.Random(0)

    def encode(self) -> Template:
        return self._backend.encode()

    def search(self, template: Template) -> tuple[np.ndarray, np.ndarray]:
        self._search_count += 1
        index = self._random.randrange(self._search_count)
        if len(self.samples) < self._capacity:
            self.samples.append(self._copy_inputs())
        elif index < self._capacity:
            self.samples[index] = self._copy_inputs()
        return self._backend.search(template)

    def _copy_inputs(self) -> ReferenceSample:
        return ReferenceSample(
            copy_tensors(self.template_inputs), copy_tensors(self.search_inputs), {}
        )

    def close(self) -> None:
        self._backend.close()


def record_calibration_samples(
    backend: Backend, sequences: Sequence[AnnotatedSequence], sample_count: int
) -> list[ReferenceSample]:
    """Track `sequences`, and return the inputs of up to `sample_count` searches.

    A sequence needs only its first box. Raises DataError if no annotated frame has a distinct
    successor, or if most crops are blank.
    """
    segment_count = math.ceil(sample_count * FRAMES_PER_CROP / SEGMENT_FRAME_COUNT)
    if len(sequences) > segment_count:
        sequences = random.Random(0).sample(sequences, segment_count)
    segments_per_sequence = math.ceil(segment_count / len(sequences))
    recorder = _RecordingBackend(backend, sample_count)
    with warnings.catch_warnings(), Tracker(recorder) as tracker:
        warnings.filterwarnings("ignore", message=".* got no depth")
        for sequence in sequences:
            _track_segments(tracker, sequence.source, sequence.boxes, segments_per_sequence)
        if not recorder.samples:
            raise DataError(
                "No annotated frame is followed by a different frame, so the sequences are blank, "
                f"frozen or too short. {CALIBRATION_DATA_HINT}"
            )
        _check_crop_contrast(recorder.samples)
        has_depth = backend.manifest.uses_depth and any(
            sample.search["depth"].any() for sample in recorder.samples
        )
        if backend.manifest.uses_depth and not has_depth:
            # The bundle may receive depth at run time, so the ranges must cover it.
            synthetic = SyntheticSequence(depth=True)
            _track_segments(
                tracker, synthetic, synthetic.compute_boxes(), math.ceil(segment_count / 4)
            )
    return recorder.samples


def _track_segments(
    tracker: Tracker, source: Source, boxes: np.ndarray, segment_count: int
) -> None:
    """Track up to `segment_count` segments, lengthened if too few frames are annotated."""
    annotated = np.flatnonzero(np.isfinite(boxes[:MAX_SEQUENCE_FRAME_COUNT]).all(axis=1))
    stride = max(math.ceil(len(annotated) / segment_count), SEGMENT_FRAME_COUNT + 1)
    start_indices = set(annotated[::stride].tolist())
    segment_length = SEGMENT_FRAME_COUNT * math.ceil(segment_count / max(len(start_indices), 1))
    frame_count, remaining_count = max(start_indices, default=0) + segment_length + 1, 0
    for index, frame in enumerate(islice(source, frame_count)):
        if index in start_indices:
            tracker.init(frame.color, boxes[index], frame.depth)
            remaining_count = segment_length
        elif remaining_count:
            tracker.update(frame.color, frame.depth)
            remaining_count -= 1


def _check_crop_contrast(samples: Sequence[ReferenceSample]) -> None:
    """Raise DataError if most search crops have neither contrast nor depth."""
    blank_count = 0
    for sample in samples:
        is_blank = not has_contrast(sample.search["color"][0], MIN_CONTRAST)
        blank_count += is_blank and not np.any(sample.search.get("depth", 0))
    if blank_count > MAX_BLANK_FRACTION * len(samples):
        raise DataError(
            f"{blank_count} of {len(samples)} calibration crops are blank: their contrast is under "
            f"{MIN_CONTRAST} gray levels. {CALIBRATION_DATA_HINT}"
        )
