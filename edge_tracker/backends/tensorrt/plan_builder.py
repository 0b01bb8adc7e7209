"""Builds a serialized engine (a plan) from one ONNX graph, on TensorRT 8.5 to 11."""

from __future__ import annotations

import hashlib
from pathlib import Path
from typing import Any

from edge_tracker.backends.tensorrt.cuda_context import CudaContext
from edge_tracker.backends.tensorrt.engine_cache import get_device_cache_directory
from edge_tracker.errors import BackendError
from edge_tracker.utils.files import write_file_atomically

# A Xavier NX has 8 GB for CPU and GPU together, and these networks are small.
DEFAULT_WORKSPACE_MIB = 1024
_PRECISION_FLAGS = {"fp32": (), "fp16": ("FP16",), "int8": ("INT8", "FP16")}
# Loading these libraries costs memory and startup time. TensorRT 11 has none of them.
_EXTERNAL_TACTIC_SOURCES = ("CUBLAS", "CUBLAS_LT", "CUDNN")
_DIGEST_BYTES = hashlib.sha256().digest_size


def build_plan(gpu: CudaContext, graph_path: Path, precision: str, workspace_mib: int) -> bytes:
    """Raises BackendError if TensorRT cannot parse or build the graph."""
    return gpu.call(_build_plan_in_context, gpu, graph_path, precision, workspace_mib)


def _build_plan_in_context(
    gpu: CudaContext, graph_path: Path, precision: str, workspace_mib: int
) -> bytes:
    trt = gpu.trt
    builder = trt.Builder(gpu.logger)
    flags = 1 << int(trt.NetworkDefinitionCreationFlag.EXPLICIT_BATCH) if gpu.version < (10,) else 0
    network = builder.create_network(flags)
    # The parser owns the weights, so it must outlive the build.
    parser = trt.OnnxParser(network, gpu.logger)
    if not parser.parse(graph_path.read_bytes()):
        errors = "; ".join(str(parser.get_error(index)) for index in range(parser.num_errors))
        raise BackendError(
            f"TensorRT {trt.__version__} cannot parse {graph_path}: {errors}. "
            "Try another precision, and report this message."
        )
    config = builder.create_builder_config()
    config.set_memory_pool_limit(trt.MemoryPoolType.WORKSPACE, workspace_mib << 20)
    if precision == "fp32":  # TF32, the default on newer GPUs, has only a 10-bit mantissa
        config.clear_flag(trt.BuilderFlag.TF32)
    if gpu.version < (11,):  # from 11 on, the graph alone sets the precision
        for flag in _PRECISION_FLAGS[precision]:
            config.set_flag(getattr(trt.BuilderFlag, flag))
        external_sources = sum(
            1 << int(getattr(trt.TacticSource, name)) for name in _EXTERNAL_TACTIC_SOURCES
        )
        config.set_tactic_sources(config.get_tactic_sources() & ~external_sources)
    config.profiling_verbosity = trt.ProfilingVerbosity.DETAILED  # records each layer's precision
    timing_cache_path = get_device_cache_directory(gpu) / "timing.cache"
    timing_cache = _attach_timing_cache(config, timing_cache_path)
    plan = builder.build_serialized_network(network, config)
    if plan is None:
        raise BackendError(
            f"TensorRT could not build {graph_path}: {gpu.pop_errors()}. If it is out of memory, "
            "close other programs or change --workspace."
        )
    content = bytes(timing_cache.serialize())
    write_file_atomically(timing_cache_path, hashlib.sha256(content).digest() + content)
    return bytes(plan)


def _attach_timing_cache(config: Any, path: Path) -> Any:
    """Attach the stored timing cache, or an empty one if it is corrupt or incompatible."""
    file_content = path.read_bytes() if path.is_file() else b""
    digest, content = file_content[:_DIGEST_BYTES], file_content[_DIGEST_BYTES:]
    if hashlib.sha256(content).digest() == digest:
        timing_cache = config.create_timing_cache(content)
        if timing_cache is not None and config.set_timing_cache(timing_cache, False):
            return timing_cache
    timing_cache = config.create_timing_cache(b"")
    config.set_timing_cache(timing_cache, False)
    return timing_cache
