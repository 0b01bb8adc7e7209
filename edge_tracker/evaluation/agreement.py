"""Measures how closely one backend's tracking results match another's."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np

from edge_tracker.backends.base import Backend
from edge_tracker.datasets.discovery import AnnotatedSequence
from edge_tracker.evaluation.runner import (
    convert_results_to_arrays,
    find_first_visible_index,
    track_sequence,
)
from edge_tracker.geometry.box import compute_iou
from edge_tracker.sources.base import Frame
from edge_tracker.sources.synthetic import SyntheticSequence
from edge_tracker.tracker import Tracker
from edge_tracker.tracking.result import Result

MIN_IOU = 0.85
MAX_CONFIDENCE_CHANGE = 0.06
MIN_STATE_AGREEMENT = 0.9
DEFAULT_FRAME_COUNT = 64


class VerificationSequence(NamedTuple):
    frames: Iterable[Frame]
    start_index: int
    initial_box: np.ndarray


class Agreement(NamedTuple):
    """A comparison with the reference results.

    Attributes:
        mean_iou: the mean IoU, over the frames where the reference is tracking.
        confidence_change: the mean absolute difference in confidence.
        state_agreement: the fraction of frames where both or neither are in the tracking state.
    """

    mean_iou: float
    confidence_change: float
    state_agreement: float

    def is_within_limits(self) -> bool:
        return (
            self.mean_iou >= MIN_IOU
            and self.confidence_change <= MAX_CONFIDENCE_CHANGE
            and self.state_agreement >= MIN_STATE_AGREEMENT
        )


def create_verification_sequences(
    sequences: Sequence[AnnotatedSequence], frame_count: int
) -> list[VerificationSequence]:
    """Wrap `sequences`, or if it is empty, generate two synthetic ones of `frame_count` frames.

    The first synthetic sequence has depth. In the second, the target is temporarily absent.
    """
    if sequences:
        start_indices = map(find_first_visible_index, sequences)
        return [
            VerificationSequence(sequence.source, start_index, sequence.boxes[start_index])
            for sequence, start_index in zip(sequences, start_indices)
        ]
    absent_frame_range = range(frame_count // 2, frame_count // 2 + frame_count // 8)
    synthetic_sequences = [
        SyntheticSequence(frame_count, seed=3, depth=True),
        SyntheticSequence(frame_count, seed=4, absent_frame_range=absent_frame_range),
    ]
    return [
        VerificationSequence(sequence, 0, sequence.compute_boxes()[0])
        for sequence in synthetic_sequences
    ]


def track_verification_sequences(
    backend: Backend, sequences: Sequence[VerificationSequence]
) -> list[Result]:
    """Return every frame's result. Closes `backend`."""
    with Tracker(backend) as tracker:
        return [
            result
            for frames, start_index, initial_box in sequences
            for _, result in track_sequence(tracker, islice(frames, start_index, None), initial_box)
        ]


def compare_results(results: Sequence[Result], expected: Sequence[Result]) -> Agreement:
    boxes, confidences, is_tracking = convert_results_to_arrays(results)
    expected_boxes, expected_confidences, expected_is_tracking = convert_results_to_arrays(expected)
    return Agreement(
        float(compute_iou(boxes, expected_boxes)[expected_is_tracking].mean()),
        float(np.abs(confidences - expected_confidences).mean()),
        float(np.mean(is_tracking == expected_is_tracking)),
    )
