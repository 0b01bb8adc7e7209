"""Upgrades a stored checkpoint's metadata to the current format, one version at a time."""

from dataclasses import asdict

from edge_tracker.bundle.manifest import PARTIAL_LEGACY_FINGERPRINT
from edge_tracker.bundle.migrations import (
    Content,
    add_color_settings,
    add_legacy_fingerprint,
    add_size_bias_setting,
    add_verification_setting,
)
from edge_tracker.models.untuned_configs import UNTUNED_CONFIGS


def _migrate_format_1(metadata: Content) -> None:
    add_color_settings(metadata)
    if metadata["config"]["architecture"] == "bftrans" and metadata["calibration"]:
        # Its ranges predate the token layout of the transformer layers.
        metadata["calibration"]["fingerprint"] = PARTIAL_LEGACY_FINGERPRINT


def _migrate_format_3(metadata: Content) -> None:
    if metadata["config"]["architecture"] == "lite":
        metadata["config"]["slim"] = False


def _migrate_format_4(metadata: Content) -> None:
    """Formats 1 to 4 stored only the settings that differ from the architecture's defaults."""
    untuned_config = UNTUNED_CONFIGS[metadata["config"]["architecture"]]
    metadata["tuning"] = {**asdict(untuned_config), **metadata["tuning"]}
    add_legacy_fingerprint(metadata)


CHECKPOINT_MIGRATIONS = {
    1: _migrate_format_1,
    2: add_size_bias_setting,
    3: _migrate_format_3,
    4: _migrate_format_4,
    5: add_verification_setting,
}
