"""Selects a backend and a precision. A backend's libraries are imported only on selection."""

from __future__ import annotations

import sys

from edge_tracker.backends import validation_records
from edge_tracker.backends.base import Backend
from edge_tracker.backends.onnxruntime_probe import probe_onnxruntime
from edge_tracker.bundle.manifest import GRAPHS, PRECISIONS
from edge_tracker.bundle.storage import Bundle
from edge_tracker.errors import BackendError, InputError
from edge_tracker.utils import system_info

BACKENDS = ("tensorrt", "onnxruntime")
MAX_THREADS = 256
# Below this search crop size, in pixels, a second thread costs more than it saves.
MIN_MULTITHREADED_CROP_SIZE = 192


def open_backend(
    bundle: Bundle, backend: str = "auto", precision: str = "auto", threads: int | None = None
) -> Backend:
    """Open the first candidate that loads. An explicit backend or precision is never replaced.

    Raises:
        InputError: `backend`, `precision` or `threads` is invalid.
        BackendError: no candidate can run on this machine.
        ModelError: a graph cannot be loaded, or does not match the manifest.
    """
    _check_option("backend", backend, BACKENDS)
    _check_option("precision", precision, PRECISIONS)
    if threads is not None and not (isinstance(threads, int) and 1 <= threads <= MAX_THREADS):
        raise InputError(f"threads is {threads!r}. Pass None, or from 1 to {MAX_THREADS}.")
    errors = []
    for candidate_backend, candidate_precision in _list_candidates(bundle, backend, precision):
        try:
            if candidate_backend == "tensorrt":
                return _open_tensorrt(bundle, candidate_precision)
            return _open_onnxruntime(bundle, candidate_precision, threads)
        except BackendError as error:
            errors.append(error)
    raise errors[0]


def get_default_backend(bundle: Bundle) -> str:
    """Return the name of the backend that "auto" tries first."""
    return _list_candidates(bundle, "auto", "auto")[0][0]


def _check_option(parameter: str, value: str, allowed_values: tuple[str, ...]) -> None:
    if value not in ("auto", *allowed_values):
        raise InputError(f"No {parameter} {value!r}. Choose auto, {', '.join(allowed_values)}.")


def _list_candidates(bundle: Bundle, backend: str, precision: str) -> list[tuple[str, str]]:
    """Return the validated (backend, precision) pairs, fastest first, and then the default."""
    if backend == "auto" and system_info.is_jetson():
        backend = "tensorrt"  # a silent fallback to the CPU would miss the frame rate
    if "auto" not in (backend, precision):
        return [(backend, precision)]
    records = [
        record
        for record in validation_records.load_validation_records(bundle)
        if backend in ("auto", record.backend) and precision in ("auto", record.precision)
    ]
    candidates = [(record.backend, record.precision) for record in records if record.passed]
    fallback_backend = "onnxruntime" if backend == "auto" else backend
    if precision != "auto":
        return [*candidates, (fallback_backend, precision)]
    failed_precisions = [
        record.precision
        for record in records
        if record.backend == fallback_backend and not record.passed
    ]
    for fallback_precision in (_get_preferred_precision(bundle, fallback_backend), "fp32"):
        if fallback_precision not in failed_precisions:
            return list(dict.fromkeys([*candidates, (fallback_backend, fallback_precision)]))
    if not candidates:
        raise BackendError(
            f"{bundle.label} failed verify on {fallback_backend} in "
            f"{' and '.join(failed_precisions)}. Build again with --force, and verify."
        )
    return candidates


def _check_onnxruntime_importable() -> None:
    """Raise BackendError if importing ONNX Runtime would abort the process."""
    if (
        system_info.is_jetson()
        and system_info.get_offline_cores()
        and "onnxruntime" not in sys.modules
    ):
        probe_onnxruntime()


def _get_preferred_precision(bundle: Bundle, backend: str) -> str:
    if backend == "onnxruntime":
        _check_onnxruntime_importable()
        from edge_tracker.backends.onnxruntime import has_cuda_provider

        if has_cuda_provider():
            return "fp32"  # the manifest's preferred precision is for the CPU provider
    return bundle.manifest.preferred_precision[backend]


def _open_tensorrt(bundle: Bundle, precision: str) -> Backend:
    from edge_tracker.backends.tensorrt.backend import open_validated_backend
    from edge_tracker.backends.tensorrt.cuda_context import get_cuda_context
    from edge_tracker.backends.tensorrt.engine_cache import EngineCache

    gpu = get_cuda_context()
    cache = EngineCache(gpu, bundle, precision)
    return open_validated_backend(gpu, bundle, precision, cache.read_plans(), cache.build_hint)


def _open_onnxruntime(bundle: Bundle, precision: str, threads: int | None) -> Backend:
    _check_onnxruntime_importable()
    from edge_tracker.backends.onnxruntime import (
        OnnxRuntimeBackend,
        create_session_options,
        has_cuda_provider,
    )

    graphs = {name: bundle.get_graph_path(name, precision, "onnxruntime") for name in GRAPHS}
    # The INT8 graphs' Q/DQ nodes are arranged for the CPU provider's integer kernels.
    use_cuda = has_cuda_provider() and precision != "int8"
    if precision != "fp16" or use_cuda:
        is_small_model = bundle.manifest.search.size < MIN_MULTITHREADED_CROP_SIZE
        options = create_session_options(threads or (1 if is_small_model else None))
        backend = OnnxRuntimeBackend(bundle.manifest, precision, graphs, options, cuda=use_cuda)
        if precision != "fp16" or backend.device == "cuda":
            return backend
    raise BackendError(
        "fp16 needs a GPU: on a CPU, ONNX Runtime would compute it in FP32. "
        "Choose fp32 or int8, or use TensorRT or onnxruntime-gpu."
    )
