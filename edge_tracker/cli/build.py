from __future__ import annotations

import time
from dataclasses import asdict
from pathlib import Path

import click

from edge_tracker.backends.tensorrt.builder import build_engines
from edge_tracker.backends.tensorrt.cuda_context import get_cuda_context
from edge_tracker.backends.tensorrt.plan_builder import DEFAULT_WORKSPACE_MIB
from edge_tracker.bundle.manifest import GRAPHS, PRECISIONS
from edge_tracker.bundle.registry import open_bundle
from edge_tracker.cli.common import json_option, show_progress, write_json
from edge_tracker.diagnostics.bench import read_peak_memory_mb
from edge_tracker.errors import BackendError
from edge_tracker.utils.files import check_output_paths


@click.command()
@click.argument("model", metavar="BUNDLE")
@click.option(
    "--precision",
    "precisions",
    type=click.Choice(PRECISIONS),
    multiple=True,
    help="May be repeated. If not given: fp16, and int8 if the bundle has it.",
)
@click.option(
    "--workspace",
    type=click.IntRange(16),
    default=DEFAULT_WORKSPACE_MIB,
    help="The builder's workspace memory, in MiB.",
)
@click.option("--force", is_flag=True, help="Build even if valid engines are cached.")
@json_option
def command(
    model: str, precisions: tuple[str, ...], workspace: int, force: bool, json_path: Path | None
) -> None:
    """Build, validate and cache TensorRT engines for this device."""
    gpu, bundle, failures = get_cuda_context(), open_bundle(model), []
    check_output_paths([json_path], bundle.list_files())
    report: dict[str, object] = {}
    for precision in precisions or [
        name for name in bundle.list_precisions("tensorrt") if name != "fp32"
    ]:
        click.echo(
            f"{precision}: TensorRT {gpu.trt.__version__} on {gpu.name}. A build takes minutes."
        )
        start = time.monotonic()
        try:
            with show_progress(f"Building {precision}", len(GRAPHS)) as advance:
                result = build_engines(
                    bundle,
                    precision,
                    workspace,
                    force=force,
                    on_graph=lambda graph: advance(GRAPHS.index(graph), note=graph),
                )
        except BackendError as error:  # the other precisions may still build
            failures.append(str(error))
            report[precision] = {"error": str(error)}
            continue
        seconds = time.monotonic() - start
        report[precision] = {
            "build_seconds": None if result.was_cached else seconds,
            "peak_memory_mb": read_peak_memory_mb(),
            "search_ms": result.search_seconds * 1e3,
            "engines": {graph: asdict(info) for graph, info in result.engines.items()},
        }
        status = "already built" if result.was_cached else f"built in {seconds:.0f} s"
        click.echo(
            f"{precision}: {status} and validated; "
            f"a search takes {result.search_seconds * 1e3:.2f} ms. {result.path}"
        )
    write_json(json_path, report)
    if failures:
        raise BackendError(" ".join(failures))
