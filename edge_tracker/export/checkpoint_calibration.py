"""Stores an INT8 calibration in a checkpoint, so that `export` writes every precision."""

from __future__ import annotations

import tempfile
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path

from edge_tracker.datasets.discovery import AnnotatedSequence
from edge_tracker.export.calibration import calibrate_bundle
from edge_tracker.export.exporter import export_bundle
from edge_tracker.models.checkpoint import Checkpoint
from edge_tracker.quantization.sensitivity import ProgressCallback


def calibrate_checkpoint(
    checkpoint: Checkpoint,
    sequences: Sequence[AnnotatedSequence],
    on_progress: ProgressCallback = lambda completed, total: None,
) -> Checkpoint:
    """Return a copy of `checkpoint` with a new calibration. Raises as `calibrate_bundle` does."""
    with tempfile.TemporaryDirectory() as temporary_directory:
        bundle_directory = Path(temporary_directory, "bundle")
        bundle = export_bundle(replace(checkpoint, calibration=None), bundle_directory)
        report = calibrate_bundle(bundle, sequences, bundle_directory, on_progress=on_progress)
    return replace(checkpoint, calibration=asdict(report.bundle.manifest)["calibration"])
