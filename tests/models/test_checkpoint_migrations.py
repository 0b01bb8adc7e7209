"""Loads the pretrained checkpoints of each release, read from that release's commit.

released_tracker_configs.json has, by commit and model, the settings that the release's own
exporter wrote to the manifest.
"""

import json
import shutil
import subprocess
from dataclasses import asdict
from pathlib import Path

import pytest
from helpers import ROOT

from edge_tracker.models.checkpoint import FORMAT_VERSION, load_checkpoint, save_checkpoint
from edge_tracker.models.migrations import CHECKPOINT_MIGRATIONS
from edge_tracker.pretrained import MODEL_NAMES

RELEASED_CONFIGS = json.loads(Path(__file__).with_name("released_tracker_configs.json").read_text())
# These values disable the features that the earliest releases did not have.
DISABLED_FEATURES = {"color_weight": 0.0, "size_gain": 1.0, "first_fit_rate": 0.0}


def extract_checkpoint(commit, model, path):
    if not shutil.which("git"):
        pytest.skip("git is not installed")
    command = ["git", "cat-file", "blob", f"{commit}:edge_tracker/shipped/{model}.safetensors"]
    process = subprocess.run(command, cwd=ROOT, capture_output=True)
    if process.returncode:
        pytest.skip(f"the git history lacks commit {commit}")
    path.write_bytes(process.stdout)
    return path


@pytest.mark.parametrize("model", MODEL_NAMES)
@pytest.mark.parametrize("commit", RELEASED_CONFIGS, ids=lambda commit: commit[:7])
def test_migration_preserves_released_tracker_config(commit, model, tmp_path):
    expected = {
        "verification_strictness": 1.0,
        **DISABLED_FEATURES,
        **RELEASED_CONFIGS[commit][model],
    }
    checkpoint = load_checkpoint(extract_checkpoint(commit, model, tmp_path / "old.safetensors"))
    assert asdict(checkpoint.tracker_config) == expected

    save_checkpoint(checkpoint, tmp_path / "new.safetensors")
    reloaded = load_checkpoint(tmp_path / "new.safetensors")
    assert asdict(reloaded.tracker_config) == expected
    assert reloaded.network.config == checkpoint.network.config
    assert reloaded.calibration == checkpoint.calibration


def test_migrations_cover_every_earlier_format():
    assert sorted(CHECKPOINT_MIGRATIONS) == list(range(1, FORMAT_VERSION))
