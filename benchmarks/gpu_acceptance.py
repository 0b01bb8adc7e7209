"""Build, verify, benchmark and evaluate each model on real TensorRT, and write one report.

make test-gpu DATA="val-aerial val-ground"
"""

from __future__ import annotations

import json
import os
import platform
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import click
import cv2
from gpu_report import PRECISIONS, find_failures, format_markdown
from plain_tensorrt import PLAIN_PRECISIONS

from edge_tracker import EdgeTrackerError, __version__
from edge_tracker.backends.tensorrt.cuda_context import get_cuda_context
from edge_tracker.bundle.registry import open_bundle
from edge_tracker.cli import common
from edge_tracker.datasets.discovery import discover_sequences
from edge_tracker.pretrained import MODEL_NAMES
from edge_tracker.utils import system_info
from edge_tracker.utils.files import write_file_atomically

ROOT = Path(__file__).resolve().parents[1]
CLI = ("-m", "edge_tracker")
GPU_TESTS = ("test_backend_contract.py", "test_tensorrt_api.py", "test_real_cuda.py")
MAX_OUTPUT_CHARACTERS = 4000


@dataclass(frozen=True)
class Step:
    """One command. It runs in its own process, so that a crash fails only this step."""

    name: str
    arguments: Sequence[object]
    writes_json: bool = True
    python: str = sys.executable


class StepRunner:
    """Runs steps with a private engine cache, and collects their results by name."""

    def __init__(self, output_directory: Path, job_count: int, timeout_seconds: float) -> None:
        self.results: dict[str, dict[str, Any]] = {}
        self._cache_directory = output_directory.resolve() / "cache"
        self.environment = {**os.environ, "EDGE_TRACKER_TEST_CACHE": str(self._cache_directory)}
        self._job_count, self._timeout_seconds = job_count, timeout_seconds

    def has_passed(self, name: str) -> bool:
        return name in self.results and "error" not in self.results[name]

    def run_concurrently(self, steps: Sequence[Step]) -> None:
        with ThreadPoolExecutor(self._job_count) as pool:
            list(pool.map(self.run_step, steps))

    def run_step(self, step: Step) -> None:
        start = time.monotonic()
        with tempfile.TemporaryDirectory() as directory:
            json_path = Path(directory, "result.json")
            cache_directory = self._cache_directory
            # Builds that share a cache are serialized by its lock.
            if self._job_count > 1 and step.name.startswith("build"):
                cache_directory = Path(directory, "cache")
                self._copy_cache(self._cache_directory, cache_directory)
            arguments = [*step.arguments, *(["--json", json_path] if step.writes_json else [])]
            result = self._run_process([step.python, *map(str, arguments)], cache_directory)
            self._copy_cache(Path(directory, "cache"), self._cache_directory)
            if json_path.exists():
                result["data"] = json.loads(json_path.read_bytes())
        result["seconds"] = time.monotonic() - start
        self.results[step.name] = result
        status = "FAIL" if "error" in result else "pass"
        click.echo(f"{status} {step.name} ({result['seconds']:.0f} s)")

    def _run_process(self, command: list[str], cache_directory: Path) -> dict[str, Any]:
        try:
            process = subprocess.run(
                command,
                env={**self.environment, "EDGE_TRACKER_CACHE": str(cache_directory)},
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                text=True,
                errors="replace",
                timeout=self._timeout_seconds,
            )
        except (subprocess.TimeoutExpired, OSError) as error:
            return {"error": str(error)}
        output = process.stdout[-MAX_OUTPUT_CHARACTERS:].strip()
        if process.returncode:
            return {"error": f"Exit status {process.returncode}.\n{output}"}
        return {"output": output}

    @staticmethod
    def _copy_cache(source: Path, destination: Path) -> None:
        for path in source.glob("engines/*/*"):
            copy_path = destination / path.relative_to(source)
            if not (copy_path.exists() or path.name.startswith(".")):
                write_file_atomically(copy_path, path.read_bytes())


def get_script_path(name: str) -> Path:
    return ROOT / "benchmarks" / f"{name}.py"


def build_all_engines(runner: StepRunner, bundles: Mapping[str, Path], has_data: bool) -> None:
    """FP32 is the accuracy reference. The baselines are timed only on data."""
    steps = []
    for model, bundle in bundles.items():
        for precision in (*PRECISIONS, "fp32"):
            arguments = [*CLI, "build", bundle, "--precision", precision]
            steps.append(Step(f"build {model} {precision}", arguments))
        for precision in PLAIN_PRECISIONS if has_data else ():
            arguments = [get_script_path("plain_tensorrt"), bundle, "--precision", precision]
            steps.append(Step(f"build {model} plain-{precision}", arguments, writes_json=False))
    runner.run_concurrently(steps)


def list_built_variants(runner: StepRunner, model: str, variants: Sequence[str]) -> list[str]:
    return [variant for variant in variants if runner.has_passed(f"build {model} {variant}")]


def create_cli_steps(
    runner: StepRunner, bundles: Mapping[str, Path], command: str, options: Sequence[object]
) -> list[Step]:
    return [
        Step(
            f"{command} {model} {precision}",
            [*CLI, command, bundle, "--backend", "tensorrt", "--precision", precision, *options],
        )
        for model, bundle in bundles.items()
        for precision in list_built_variants(runner, model, PRECISIONS)
    ]


def create_score_steps(
    runner: StepRunner, bundles: Mapping[str, Path], options: Sequence[object]
) -> list[Step]:
    return [
        Step(
            f"score {model} {precision}",
            [get_script_path("accuracy"), f"{bundle}:{precision}", "--backend=tensorrt", *options],
        )
        for model, bundle in bundles.items()
        for precision in list_built_variants(runner, model, (*PRECISIONS, "fp32"))
    ]


def create_speed_steps(
    runner: StepRunner,
    bundles: Mapping[str, Path],
    options: Sequence[object],
    torch_python: str | None,
) -> list[Step]:
    script, steps = get_script_path("gpu_speed"), []
    variants = (*PRECISIONS, *(f"plain-{precision}" for precision in PLAIN_PRECISIONS))
    for model, bundle in bundles.items():
        names = [f"{bundle}:{variant}" for variant in list_built_variants(runner, model, variants)]
        if names:
            steps.append(Step(f"speed {model}", [script, *names, *options]))
        architecture = open_bundle(bundle).manifest.name
        if torch_python and architecture in MODEL_NAMES:
            arguments = [script, f"{architecture}:eager", *options]
            steps.append(Step(f"eager {model}", arguments, python=torch_python))
    return steps


def get_environment_info() -> dict[str, object]:
    gpu = get_cuda_context()
    return {
        "GPU": gpu.name,
        "Compute capability": gpu.capability,
        "CUDA driver": gpu.cuda_version,
        "TensorRT": gpu.trt.__version__,
        "Machine": system_info.get_device_name(),
        "Power mode": system_info.get_power_mode(),
        "Python": platform.python_version(),
        "OpenCV": cv2.__version__,
        "edge-tracker": __version__,
    }


@click.command(help="Test each of MODELS, or the pretrained models. Exits with 1 on any failure.")
@click.argument("models", nargs=-1)
@common.create_data_option("Annotated sequences for accuracy and latency.", required=False)
@click.option("--out", "output_directory", type=common.PATH, default="runs/gpu")
@click.option(
    "--starts", type=click.IntRange(1, 6), default=6, help="Evaluation runs per sequence."
)
@click.option("--frames", type=click.IntRange(8), default=60, help="Timed frames per sequence.")
@click.option("--jobs", type=click.IntRange(1), default=1, help="Concurrent untimed steps.")
@click.option("--timeout", type=click.FloatRange(0), default=7200, help="Seconds per step.")
@click.option("--torch-python", help="A Python with the export extra, for the eager baseline.")
@click.option("--torch-device", default="cuda", help="The device of the eager baseline.")
def main(
    models: tuple[str, ...],
    data: tuple[Path, ...],
    output_directory: Path,
    starts: int,
    frames: int,
    jobs: int,
    timeout: float,
    torch_python: str | None,
    torch_device: str,
) -> None:
    try:
        environment = {
            **get_environment_info(),
            "Sequences": len(discover_sequences(*data)),
            "Jobs": jobs,
        }
    except EdgeTrackerError as error:
        raise click.ClickException(str(error)) from error
    runner, bundles = StepRunner(output_directory, jobs, timeout), {}
    for model in dict.fromkeys(models or MODEL_NAMES):
        try:
            bundles[model] = open_bundle(model).directory
        except EdgeTrackerError as error:
            runner.results[f"open {model}"] = {"error": str(error)}
    runner.environment["EDGE_TRACKER_TEST_MODELS"] = os.pathsep.join(map(str, bundles.values()))
    data_options = [f"--data={directory}" for directory in data]
    try:
        build_all_engines(runner, bundles, bool(data))
        timed_steps = create_cli_steps(runner, bundles, "bench", ["--frames", 5 * frames])
        untimed_steps = create_cli_steps(runner, bundles, "verify", ["--frames", frames])
        if data:
            options = [*data_options, "--frames", frames, "--torch-device", torch_device]
            timed_steps += create_speed_steps(runner, bundles, options, torch_python)
            untimed_steps += create_score_steps(
                runner, bundles, [*data_options, "--starts", starts]
            )
        for step in timed_steps:
            runner.run_step(step)
        runner.run_concurrently(untimed_steps)
        test_paths = [ROOT / "tests" / "backends" / name for name in GPU_TESTS]
        runner.run_step(Step("tests", ["-m", "pytest", "-q", "-m", "gpu", *test_paths], False))
    finally:  # an interrupted run still reports its finished steps
        report = {"environment": environment, "models": list(bundles), "steps": runner.results}
        report["failures"] = find_failures(report)
        common.write_json(output_directory / "report.json", report)
        write_file_atomically(output_directory / "report.md", format_markdown(report))
    click.echo(f"{len(report['failures'])} failures. See {output_directory / 'report.md'}.")
    raise SystemExit(bool(report["failures"]))


if __name__ == "__main__":
    main()
