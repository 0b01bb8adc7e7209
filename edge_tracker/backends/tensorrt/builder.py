"""Builds a bundle's engines, and caches them only if they match the reference outputs."""

from __future__ import annotations

from contextlib import closing, suppress
from pathlib import Path
from typing import Callable, NamedTuple

from edge_tracker.backends import validation_records
from edge_tracker.backends.tensorrt.backend import EngineInfo, open_validated_backend
from edge_tracker.backends.tensorrt.cuda_context import get_cuda_context
from edge_tracker.backends.tensorrt.engine_cache import EngineCache
from edge_tracker.backends.tensorrt.plan_builder import DEFAULT_WORKSPACE_MIB, build_plan
from edge_tracker.bundle.manifest import GRAPHS
from edge_tracker.bundle.storage import Bundle
from edge_tracker.errors import BackendError
from edge_tracker.utils.files import lock_path


class BuildResult(NamedTuple):
    path: Path
    was_cached: bool
    search_seconds: float
    engines: dict[str, EngineInfo]


def build_engines(
    bundle: Bundle,
    precision: str,
    workspace_mib: int = DEFAULT_WORKSPACE_MIB,
    *,
    force: bool = False,
    on_graph: Callable[[str], None] = lambda graph: None,
) -> BuildResult:
    """Build, validate and cache both engines. Cached ones that still validate are reused.

    Args:
        workspace_mib: the limit on the builder's workspace memory, in MiB.
        force: build even if valid engines are cached.
        on_graph: called with each graph's name before it is built.

    Raises:
        BackendError: TensorRT is unavailable, a build fails, or the outputs are out of tolerance.
    """
    gpu = get_cuda_context()
    cache = EngineCache(gpu, bundle, precision)
    path = cache.get_path(workspace_mib)

    def validate_plans(plans: dict[str, bytes], hint: str, *, was_cached: bool) -> BuildResult:
        with closing(open_validated_backend(gpu, bundle, precision, plans, hint)) as backend:
            seconds = validation_records.measure_search_seconds(backend, bundle)
            return BuildResult(path, was_cached, seconds, backend.inspect_engines())

    # Concurrent builds would distort each other's kernel timings and compete for memory.
    with lock_path(path.parent / "build"):
        if path.exists() and not force:
            with suppress(BackendError):
                result = validate_plans(cache.read_plans(path), cache.build_hint, was_cached=True)
                path.touch()  # the most recently modified file is the one that is loaded
                validation_records.save_validation_record(
                    bundle, "tensorrt", precision, result.search_seconds, passed=None
                )
                return result
        plans = {}
        for graph in GRAPHS:
            on_graph(graph)
            graph_path = bundle.get_graph_path(graph, precision, "tensorrt")
            plans[graph] = build_plan(gpu, graph_path, precision, workspace_mib)
        result = validate_plans(
            plans, "They were not cached. Use another precision.", was_cached=False
        )
        cache.write_plans(path, plans)
        validation_records.save_validation_record(
            bundle, "tensorrt", precision, result.search_seconds, passed=True
        )
    return result
