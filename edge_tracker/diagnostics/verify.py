"""Verifies that a backend and precision track like the FP32 reference."""

from __future__ import annotations

import warnings
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass

from edge_tracker.backends import validation_records
from edge_tracker.backends.base import Backend
from edge_tracker.backends.onnxruntime_probe import probe_onnxruntime
from edge_tracker.backends.reference_check import compare_reference_outputs
from edge_tracker.backends.selection import get_default_backend, open_backend
from edge_tracker.backends.tensorrt.builder import build_engines
from edge_tracker.backends.tensorrt.cuda_context import get_cuda_context
from edge_tracker.backends.tensorrt.engine_cache import EngineCache
from edge_tracker.bundle.reference import load_reference_samples
from edge_tracker.bundle.storage import Bundle
from edge_tracker.errors import BackendError
from edge_tracker.evaluation.agreement import (
    VerificationSequence,
    compare_results,
    track_verification_sequences,
)
from edge_tracker.tracking.result import Result


@dataclass(frozen=True)
class VerificationResult:
    """Field names are the keys of `verify --json`. `Agreement` defines the tracking metrics."""

    backend: str
    precision: str
    reference_score_error: float
    overlap: float
    confidence_change: float
    same_claims: float
    search_ms: float
    passed: bool


def list_verifiable_variants(bundle: Bundle, backend: str, precision: str) -> list[tuple[str, str]]:
    """Return (backend, precision) pairs. The precision "auto" selects all that can run here."""
    backend = get_default_backend(bundle) if backend == "auto" else backend
    if precision != "auto":
        return [(backend, precision)]
    if backend == "onnxruntime":
        return [(backend, name) for name in bundle.list_precisions(backend) if name != "fp16"]
    built_variants = [
        (backend, name)
        for name in bundle.list_precisions(backend)
        if EngineCache(get_cuda_context(), bundle, name).list_paths()
    ]
    return built_variants or [(backend, bundle.manifest.preferred_precision[backend])]


def verify_bundle(
    bundle: Bundle,
    variants: Sequence[tuple[str, str]],
    sequences: Sequence[VerificationSequence],
    threads: int | None,
) -> Iterator[VerificationResult]:
    """Verify each variant, and record the result so that `auto` selects the fastest to pass."""
    expected: list[Result] = []
    for name, precision in variants:
        with closing(open_backend(bundle, name, precision, threads)) as backend:
            output_error = compare_reference_outputs(backend, load_reference_samples(bundle))
            seconds = validation_records.measure_search_seconds(backend, bundle)
            results = track_verification_sequences(backend, sequences)
        expected = expected or track_verification_sequences(
            _open_reference_backend(bundle, name, threads), sequences
        )
        agreement = compare_results(results, expected)
        passed = (
            output_error.is_within_tolerance(bundle.manifest.tolerances[precision])
            and agreement.is_within_limits()
        )
        validation_records.save_validation_record(bundle, name, precision, seconds, passed)
        yield VerificationResult(
            name, precision, output_error.score, *agreement, seconds * 1e3, passed
        )


def _open_reference_backend(bundle: Bundle, tested_backend: str, threads: int | None) -> Backend:
    """Open FP32 on ONNX Runtime, or on TensorRT if ONNX Runtime cannot start."""
    try:
        if tested_backend != "onnxruntime":
            probe_onnxruntime()
    except BackendError as error:
        warnings.warn(f"{error} The reference is an FP32 TensorRT engine instead.", stacklevel=3)
        build_engines(bundle, "fp32")
        return open_backend(bundle, "tensorrt", "fp32")
    backend = open_backend(bundle, "onnxruntime", "fp32", threads)
    # Without this record, a precision that was verified alone would rank as the fastest.
    seconds = validation_records.measure_search_seconds(backend, bundle)
    validation_records.save_validation_record(bundle, "onnxruntime", "fp32", seconds, passed=None)
    return backend
