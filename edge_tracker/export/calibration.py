"""Adds INT8 graphs to a bundle, calibrated on annotated sequences."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import onnx

from edge_tracker.backends.selection import open_backend
from edge_tracker.bundle.manifest import GRAPHS
from edge_tracker.bundle.reference import load_reference_samples
from edge_tracker.bundle.storage import Bundle, check_output_directory, write_bundle
from edge_tracker.datasets.discovery import AnnotatedSequence
from edge_tracker.export.int8_validation import check_int8_tracking
from edge_tracker.export.precisions import create_int8_graph_files
from edge_tracker.quantization.calibration import calibrate_graphs
from edge_tracker.quantization.layers import compute_int8_fraction
from edge_tracker.quantization.sampling import record_calibration_samples
from edge_tracker.quantization.sensitivity import ProgressCallback

DEFAULT_CROP_COUNT = 128


class CalibrationReport(NamedTuple):
    bundle: Bundle
    crop_count: int
    int8_fraction: float  # of the multiply-accumulates in the search graph's quantizable layers
    error: float  # as defined for sensitivity.ERROR_BUDGET


def calibrate_bundle(
    bundle: Bundle,
    sequences: Sequence[AnnotatedSequence],
    output_directory: Path,
    crop_count: int = DEFAULT_CROP_COUNT,
    on_progress: ProgressCallback = lambda completed, total: None,
) -> CalibrationReport:
    """Write `bundle` to `output_directory` with new INT8 graphs and its other files unchanged.

    Calibration uses up to `crop_count` search crops. Nothing is written if it raises: DataError
    for unusable `sequences`, ModelError for an output mismatch on the reference samples, or
    InputError if `output_directory` contains files that are not part of a bundle.
    """
    check_output_directory(output_directory)
    backend = open_backend(bundle, "onnxruntime", "fp32")
    samples = record_calibration_samples(backend, sequences, crop_count)
    graphs = {name: onnx.load(bundle.get_graph_path(name, "fp32")) for name in GRAPHS}
    calibration, error = calibrate_graphs(graphs, bundle.manifest, samples, on_progress)
    manifest = replace(bundle.manifest, calibration=calibration)
    files = {name: (bundle.directory / name).read_bytes() for name in manifest.files}
    files.update(create_int8_graph_files(graphs, manifest, load_reference_samples(bundle)))
    check_int8_tracking(bundle, files)
    return CalibrationReport(
        write_bundle(output_directory, manifest, files),
        len(samples),
        compute_int8_fraction(graphs["search"], calibration.float_layers),
        error,
    )
