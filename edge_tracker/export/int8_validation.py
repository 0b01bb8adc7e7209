"""Rejects calibration data that would give inaccurate INT8 graphs."""

from __future__ import annotations

import warnings
from collections.abc import Mapping

from edge_tracker.backends.selection import BACKENDS, open_backend
from edge_tracker.bundle.manifest import GRAPHS
from edge_tracker.bundle.storage import Bundle, get_graph_file_name
from edge_tracker.errors import DataError
from edge_tracker.evaluation.agreement import (
    DEFAULT_FRAME_COUNT,
    MAX_CONFIDENCE_CHANGE,
    MIN_IOU,
    MIN_STATE_AGREEMENT,
    compare_results,
    create_verification_sequences,
    track_verification_sequences,
)
from edge_tracker.export.validation import open_cpu_backend
from edge_tracker.quantization.sampling import CALIBRATION_DATA_HINT


def check_int8_tracking(bundle: Bundle, files: Mapping[str, bytes]) -> None:
    """Raise DataError unless each backend's INT8 graphs in `files` pass `verify`."""
    sequences = create_verification_sequences([], DEFAULT_FRAME_COUNT)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", message=".* got no depth")
        expected = track_verification_sequences(
            open_backend(bundle, "onnxruntime", "fp32"), sequences
        )
        for backend in BACKENDS:
            graphs = {name: files[get_graph_file_name(name, "int8", backend)] for name in GRAPHS}
            results = track_verification_sequences(
                open_cpu_backend(graphs, "int8", backend, bundle.manifest), sequences
            )
            agreement = compare_results(results, expected)
            if not agreement.is_within_limits():
                raise DataError(
                    f"With this calibration, INT8 on {backend} fails verify: its IoU with FP32 is "
                    f"{agreement.mean_iou:.2f} (minimum {MIN_IOU}), its confidence "
                    f"differs by {agreement.confidence_change:.3f} (maximum "
                    f"{MAX_CONFIDENCE_CHANGE}) and its state agrees on "
                    f"{agreement.state_agreement:.0%} of frames "
                    f"(minimum {MIN_STATE_AGREEMENT:.0%}). {CALIBRATION_DATA_HINT}"
                )
