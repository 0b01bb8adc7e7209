"""Manifest migrations, on the bundles from the commit of each release."""

import json
import shutil
import subprocess
from dataclasses import asdict

import pytest
from helpers import ROOT

from edge_tracker import ModelError
from edge_tracker.bundle.manifest import FORMAT_VERSION, LEGACY_FINGERPRINT
from edge_tracker.bundle.migrations import MANIFEST_MIGRATIONS, apply_migrations
from edge_tracker.bundle.storage import MANIFEST_NAME, read_bundle, write_bundle

# The commit of each release or earlier format, and the manifest format that it wrote.
RELEASE_FORMATS = {
    "30723f75d230b7e69bcb3c5a4a16ce837015c330": 1,
    "554ead8c3dbf913be7cc289b380b661941e214f8": 2,
    "7332801cf0fe5e21f102a3fb95b48687c125470e": 3,
    "ffb236ee6bff4db8cf67690ced01b223125eada8": 3,
    "1599a30f606cae5945ebbf3cd003773205f8dc3f": 4,
}
# The settings that each format lacks, with the values that disable their features.
ADDED_SETTINGS = {
    1: {"color_weight": 0.0, "size_gain": 1.0, "first_fit_rate": 0.0},
    2: {"first_fit_rate": 0.0},
    3: {},
    4: {},
}


@pytest.fixture(params=RELEASE_FORMATS, ids=lambda commit: commit[:7])
def released_directory(request, tmp_path):
    archive_path, directory = tmp_path / "lite.zip", tmp_path / "lite"
    package = "shipped" if RELEASE_FORMATS[request.param] < 4 else "pretrained"
    tree = f"{request.param}:edge_tracker/{package}/lite"
    command = ["git", "archive", "--output", archive_path, tree]
    if not shutil.which("git") or subprocess.run(command, cwd=ROOT).returncode:
        pytest.skip("the git history is unavailable")
    shutil.unpack_archive(archive_path, directory)
    assert read_stored_manifest(directory)["format_version"] == RELEASE_FORMATS[request.param]
    return directory


def read_stored_manifest(directory):
    return json.loads((directory / MANIFEST_NAME).read_bytes())


def test_migrations_cover_every_older_format():
    older_formats = set(range(1, FORMAT_VERSION))
    assert set(MANIFEST_MIGRATIONS) == set(RELEASE_FORMATS.values()) == older_formats


def test_migration_adds_missing_keys_and_preserves_stored_values(released_directory):
    stored = read_stored_manifest(released_directory)
    expected = {
        "first_view_shares": {},
        **stored,
        "tuning": {
            "verification_strictness": 1.0,
            **ADDED_SETTINGS[stored["format_version"]],
            **stored["tuning"],
        },
        "calibration": {"fingerprint": LEGACY_FINGERPRINT, **stored["calibration"]},
        "format_version": FORMAT_VERSION,
    }
    del expected["checksum"]
    assert asdict(read_bundle(released_directory).manifest) == expected
    assert read_stored_manifest(released_directory) == stored


def test_migration_accepts_manifest_without_calibration(released_directory):
    content = {**read_stored_manifest(released_directory), "calibration": None}
    apply_migrations(content, MANIFEST_MIGRATIONS)
    assert (content["format_version"], content["calibration"]) == (FORMAT_VERSION, None)


def test_migrated_manifest_round_trips_in_current_format(released_directory, tmp_path):
    manifest = read_bundle(released_directory).manifest
    files = {name: (released_directory / name).read_bytes() for name in manifest.files}
    output_directory = write_bundle(tmp_path / "migrated", manifest, files).directory
    assert read_stored_manifest(output_directory)["format_version"] == FORMAT_VERSION
    assert read_bundle(output_directory).manifest == manifest


def test_modified_older_manifest_fails_checksum(released_directory):
    content = read_stored_manifest(released_directory)
    content["tuning"]["size_rate"] /= 2
    (released_directory / MANIFEST_NAME).write_text(json.dumps(content))
    with pytest.raises(ModelError, match="checksum differs"):
        read_bundle(released_directory)
