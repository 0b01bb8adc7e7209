from __future__ import annotations

from dataclasses import asdict
from pathlib import Path

import click

from edge_tracker.backends.selection import open_backend
from edge_tracker.bundle.registry import open_bundle
from edge_tracker.cli import common
from edge_tracker.diagnostics.bench import PAPER_FPS, BenchmarkResult, run_benchmark
from edge_tracker.pretrained import DEFAULT_MODEL
from edge_tracker.utils.files import check_output_paths

SIZES = {
    "240p": (426, 240),
    "480p": (854, 480),
    "720p": (1280, 720),
    "1080p": (1920, 1080),
    "4k": (3840, 2160),
}


@click.command()
@click.argument("models", nargs=-1)
@click.option("--size", type=click.Choice(list(SIZES), case_sensitive=False), default="720p")
@click.option("--frames", type=click.IntRange(1), default=300, help="Updates to time.")
@click.option("--warm-up", type=click.IntRange(0), default=30, help="Updates before timing.")
@common.json_option
@common.plain_option
@common.add_runtime_options
def command(
    models: tuple[str, ...],
    size: str,
    frames: int,
    warm_up: int,
    json_path: Path | None,
    plain: bool,
    backend: str,
    precision: str,
    threads: int | None,
) -> None:
    """Measure per-stage latency, FPS, memory and power."""
    bundles = [open_bundle(model) for model in models or [DEFAULT_MODEL]]
    check_output_paths([json_path], [path for bundle in bundles for path in bundle.list_files()])
    results = {
        bundle.label: run_benchmark(
            open_backend(bundle, backend, precision, threads), SIZES[size], frames, warm_up, plain
        )
        for bundle in bundles
    }
    columns = [_create_column(result) for result in results.values()]
    row_names = dict.fromkeys(name for column in columns for name in column)
    click.echo(f"{next(iter(results.values())).machine}, {frames} synthetic frames at {size}")
    common.print_table(
        ("", *results),
        [(name, *(_format_cell(column.get(name)) for column in columns)) for name in row_names],
    )
    click.echo(
        "The papers report: "
        + "; ".join(f"{fps:g} FPS for {setup}" for setup, fps in PAPER_FPS.items())
    )
    common.write_json(
        json_path,
        {
            "models": {name: asdict(result) for name, result in results.items()},
            "paper_fps": PAPER_FPS,
        },
    )


def _format_cell(value: object) -> object:
    if isinstance(value, float):
        return f"{value:.3g}" if value < 100 else f"{value:.0f}"
    return "-" if value is None else value


def _create_column(result: BenchmarkResult) -> dict[str, object]:
    column: dict[str, object] = {
        "Backend": f"{result.backend}, {result.device}"
        + (", CUDA graph" if result.cuda_graph else ""),
        "Precision": result.precision,
        **{f"{stage.capitalize()}, ms": ms for stage, ms in result.stage_ms.items()},
        "Update median, ms": result.median_ms,
        "Update 99th percentile, ms": result.p99_ms,
        "FPS": result.fps,
        "Process peak memory, MB": result.peak_memory_mb,
    }
    if result.power:
        labels = (
            "Power mode",
            "CPU, MHz",
            "GPU, MHz",
            "Temperature, °C",
            "Watts",
            "Joules/frame",
        )
        column.update(zip(labels, asdict(result.power).values()))
    return column
