"""Tracking settings for weights that have none: a new network, or a bare `state_dict`.

Checkpoints of formats 1 to 4 are completed from these, so the values must not change.
"""

from dataclasses import replace

from edge_tracker.config import TrackerConfig

_BASE_CONFIG = TrackerConfig(
    window_sigma=1.2,
    size_rate=0.35,
    velocity_rate=0.7,
    follow_confidence=0.18,
    keep_confidence=0.35,
    resume_confidence=0.45,
    sure_confidence=0.62,
    regain_confidence=0.52,
    keep_similarity=0.22,
    resume_similarity=0.3,
    regain_similarity=0.47,
    max_color_change=0.35,
    regain_frames=2,
    coast_seconds=0.5,
    refresh_rate=0.4,
    refresh_frames=5,
    color_weight=0.0,
    size_gain=1.0,
    first_fit_rate=0.0,
    verification_strictness=1.0,
)
UNTUNED_CONFIGS = {
    # lite's template graph costs nearly half a search, so its template is updated less often.
    "lite": replace(
        _BASE_CONFIG, refresh_frames=10, refresh_rate=0.55, sure_confidence=0.5, velocity_rate=0.4
    ),
    "emt": replace(
        _BASE_CONFIG,
        window_sigma=0.8,
        keep_similarity=0.44,
        resume_similarity=0.5,
        regain_similarity=0.58,
    ),
    "bftrans": replace(
        _BASE_CONFIG, keep_similarity=0.3, resume_similarity=0.38, regain_similarity=0.52
    ),
}
