"""Chooses among a search's peaks: for one target, or jointly for several."""

from __future__ import annotations

import math
from collections.abc import Sequence
from itertools import combinations
from typing import NamedTuple

from edge_tracker.inference.localizer import Detection
from edge_tracker.inference.validation import ValidatedFrame
from edge_tracker.tracking.gating import is_same_object
from edge_tracker.tracking.identity_check import IdentityCheck

# A peak with this fraction of the best score makes a search ambiguous.
AMBIGUOUS_SCORE_RATIO = 0.5
# The weight of the verifier's similarity against the logarithm of a peak's score.
SIMILARITY_WEIGHT = 3.0
# A target that was verified on the last frame keeps its object unless another is clearly better.
INCUMBENT_BONUS = 0.5


class TargetSearch(NamedTuple):
    """The result of one target's local search."""

    frame: ValidatedFrame
    identity: IdentityCheck
    detection: Detection
    is_incumbent: bool


def _compute_utility(frame: ValidatedFrame, identity: IdentityCheck, peak: Detection) -> float:
    similarity = identity.compute_similarity(frame, peak.box)
    return math.log(peak.score + 1e-6) + SIMILARITY_WEIGHT * similarity


def select_peak(frame: ValidatedFrame, identity: IdentityCheck, detection: Detection) -> Detection:
    """The verifier runs only for an ambiguous search."""
    min_score = AMBIGUOUS_SCORE_RATIO * detection.score
    peaks = [peak for peak in detection.other_peaks if peak.score > min_score]
    if not peaks:
        return detection
    return max([detection, *peaks], key=lambda peak: _compute_utility(frame, identity, peak))


def assign_peaks(searches: Sequence[TargetSearch]) -> list[Detection | None]:
    """Give each target one of its peaks, or None, so that no two have the same object.

    Targets whose choices conflict are assigned greedily, by utility over all their peaks.
    """
    peaks: list[Detection | None] = [select_peak(*search[:3]) for search in searches]
    conflicting_indices = {
        index
        for (first, first_peak), (second, second_peak) in combinations(enumerate(peaks), 2)
        if first_peak and second_peak and is_same_object(first_peak.box, second_peak.box)
        for index in (first, second)
    }
    options = []
    for index in sorted(conflicting_indices):
        frame, identity, detection, is_incumbent = searches[index]
        peaks[index] = None
        options += [
            (_compute_utility(frame, identity, peak) + INCUMBENT_BONUS * is_incumbent, index, peak)
            for peak in (detection, *detection.other_peaks)
        ]
    for _, index, peak in sorted(options, key=lambda option: -option[0]):
        if peaks[index] is None and not any(
            is_same_object(peak.box, other.box) for other in peaks if other
        ):
            peaks[index] = peak
    return peaks
