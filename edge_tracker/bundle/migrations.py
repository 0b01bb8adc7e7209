"""Upgrades a stored manifest to the current format, one version at a time."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, Callable, Dict

from edge_tracker.bundle.manifest import LEGACY_FINGERPRINT

Content = Dict[str, Any]
Migration = Callable[[Content], None]


def apply_migrations(content: Content, migrations: Mapping[int, Migration]) -> None:
    """Modify `content` in place. Each migration is keyed by the format version that it reads."""
    while content["format_version"] in migrations:
        migrations[content["format_version"]](content)
        content["format_version"] += 1


def add_color_settings(content: Content) -> None:
    """Format 2 added the color filter and the size gain. These values disable both."""
    content["tuning"].update(color_weight=0.0, size_gain=1.0)


def add_size_bias_setting(content: Content) -> None:
    """Format 3 added the size bias correction. This value disables it."""
    content["tuning"]["first_fit_rate"] = 0.0


def add_verification_setting(content: Content) -> None:
    """Bundle format 5 and checkpoint format 6 added the verifier, which suits every model."""
    content["tuning"]["verification_strictness"] = 1.0


def add_legacy_fingerprint(content: Content) -> None:
    if content["calibration"]:
        content["calibration"].setdefault("fingerprint", LEGACY_FINGERPRINT)


def _migrate_format_1(content: Content) -> None:
    add_color_settings(content)
    content["first_view_shares"] = {}


MANIFEST_MIGRATIONS = {
    1: _migrate_format_1,
    2: add_size_bias_setting,
    3: add_legacy_fingerprint,
    4: add_verification_setting,
}
