"""The settings of the tracking state machine. docs/runtime.md documents each one."""

from dataclasses import asdict, dataclass
from typing import Any, Mapping

from edge_tracker.utils.config_parsing import check_condition, parse_config

MAX_COLOR_WEIGHT = 4
# Frame counts and per-frame rates refer to this frame rate.
REFERENCE_FPS = 30


def count_reference_frames(elapsed_seconds: float) -> float:
    """Convert to frames at REFERENCE_FPS. Frames with equal timestamps count as one each."""
    return round(elapsed_seconds * REFERENCE_FPS, 2) or 1.0


@dataclass(frozen=True)
class TrackerConfig:
    """It has no defaults: every checkpoint and bundle stores a complete one.

    The field names are the public `tuning` keys.
    """

    window_sigma: float
    size_rate: float
    velocity_rate: float
    follow_confidence: float
    keep_confidence: float
    resume_confidence: float
    sure_confidence: float
    regain_confidence: float
    keep_similarity: float
    resume_similarity: float
    regain_similarity: float
    max_color_change: float
    regain_frames: int
    coast_seconds: float
    refresh_rate: float
    refresh_frames: int
    color_weight: float
    size_gain: float
    first_fit_rate: float
    verification_strictness: float

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if name.endswith(("_confidence", "_rate", "_similarity", "_strictness")):
                check_condition(0 <= value <= 1, f"{name} must be from 0 to 1")
            elif name == "color_weight":
                check_condition(
                    0 <= value <= MAX_COLOR_WEIGHT, f"{name} must be from 0 to {MAX_COLOR_WEIGHT}"
                )
            else:
                check_condition(value > 0, f"{name} must be positive")

    def apply_overrides(
        self, overrides: Mapping[str, Any], key_prefix: str = ""
    ) -> "TrackerConfig":
        """Return a copy with `overrides`. Raises ValueError for an unknown key or invalid value."""
        return parse_config(TrackerConfig, {**asdict(self), **overrides}, key_prefix)
