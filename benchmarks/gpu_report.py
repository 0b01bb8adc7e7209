"""The pass criteria and the Markdown report of gpu_acceptance.py."""

from __future__ import annotations

import re
import textwrap
from collections.abc import Iterator, Mapping, Sequence
from itertools import product
from typing import Any, Dict

PRECISIONS = ("fp16", "int8")
MAX_AUC_LOSS = 0.01

Report = Dict[str, Any]


def get_step_data(report: Report, name: str) -> Any:
    return report["steps"].get(name, {}).get("data") or {}


def get_auc(report: Report, model: str, precision: str) -> float | None:
    for metrics in get_step_data(report, f"score {model} {precision}").values():
        return next(value for name, value in metrics.items() if name.startswith("AUC of"))
    return None


def find_failures(report: Report) -> dict[str, str]:
    """The error message of each failed step or criterion."""
    failures = {name: step["error"] for name, step in report["steps"].items() if "error" in step}
    if "tests" not in report["steps"]:
        failures["run"] = "The run was interrupted before its last step."
    for model, precision in product(report["models"], PRECISIONS):
        auc, expected = (get_auc(report, model, name) for name in (precision, "fp32"))
        if auc is not None and expected is not None and expected - auc > MAX_AUC_LOSS:
            failures[f"AUC {model} {precision}"] = (
                f"AUC {auc:.4f} is more than {MAX_AUC_LOSS} below FP32's {expected:.4f}."
            )
    return failures


def format_cell(value: object) -> str:
    if isinstance(value, float):
        return f"{value:.3f}" if value < 1 else f"{value:.2f}" if value < 100 else f"{value:.0f}"
    if value is None:
        return "-"
    return re.sub(r"([\\`*_<>\[\]|&])", r"\\\1", " ".join(str(value).split()))


def format_table(title: str, rows: Sequence[Mapping[str, object]]) -> str:
    if not rows:
        return ""
    lines = [list(rows[0]), ["---"] * len(rows[0])]
    lines += [[format_cell(value) for value in row.values()] for row in rows]
    return f"## {title}\n\n" + "".join(f"| {' | '.join(line)} |\n" for line in lines)


def create_engine_rows(report: Report) -> Iterator[dict[str, object]]:
    for model, precision in product(report["models"], (*PRECISIONS, "fp32")):
        build = get_step_data(report, f"build {model} {precision}").get(precision, {})
        for graph, engine in build.get("engines", {}).items():
            counts = sorted(engine["layer_precisions"].items())
            yield {
                "Model": model,
                "Precision": precision,
                "Graph": graph,
                "Layers": engine["layer_count"],
                "By input type": ", ".join(f"{count} {name}" for name, count in counts),
                "CUDA graph nodes": engine["cuda_graph_node_count"],
                "Plan MB": engine["plan_bytes"] / 2**20,
                "Activations MB": engine["activation_bytes"] / 2**20,
                "Build s, both graphs": build["build_seconds"],
                "Builder peak MB": build["peak_memory_mb"],
            }


def create_accuracy_rows(report: Report) -> Iterator[dict[str, object]]:
    for model, precision in product(report["models"], PRECISIONS):
        verification = (get_step_data(report, f"verify {model} {precision}") or [{}])[0]
        yield {
            "Model": model,
            "Precision": precision,
            "Verify": {True: "pass", False: "FAIL"}.get(verification.get("passed")),
            "IoU with FP32": verification.get("overlap"),
            "AUC": get_auc(report, model, precision),
            "FP32 AUC": get_auc(report, model, "fp32"),
        }


def create_bench_rows(report: Report) -> Iterator[dict[str, object]]:
    for model, precision in product(report["models"], PRECISIONS):
        for bench in get_step_data(report, f"bench {model} {precision}").get("models", {}).values():
            yield {
                "Model": model,
                "Precision": precision,
                **{f"{stage.capitalize()} ms": ms for stage, ms in bench["stage_ms"].items()},
                "Update median ms": bench["median_ms"],
                "Peak MB": bench["peak_memory_mb"],
            }


def create_speed_rows(report: Report) -> Iterator[dict[str, object]]:
    for model in report["models"]:
        timings = {
            name.rpartition(":")[2]: timing
            for step in ("speed", "eager")
            for name, timing in get_step_data(report, f"{step} {model}").items()
        }
        for variant, timing in timings.items():
            speedups = {
                f"Speedup over {baseline}": timings[baseline]["mean_ms"] / timing["mean_ms"]
                if baseline in timings and variant in PRECISIONS
                else None
                for baseline in ("eager", "plain-fp32", "plain-fp16")
            }
            yield {
                "Model": model,
                "Variant": variant,
                "Mean ms": timing["mean_ms"],
                "Median ms": timing["median_ms"],
                "99th percentile ms": timing["p99_ms"],
                "Host ms": timing["host_ms"],
                **speedups,
            }


def format_markdown(report: Report) -> str:
    sections = [
        f"# GPU acceptance: {'FAIL' if report['failures'] else 'pass'}\n",
        format_table("Environment", [report["environment"]]),
        format_table("Engines", list(create_engine_rows(report))),
        format_table("Accuracy", list(create_accuracy_rows(report))),
        format_table("Stages, on synthetic 720p frames", list(create_bench_rows(report))),
        format_table(
            "End-to-end update latency, on the sequences", list(create_speed_rows(report))
        ),
    ]
    logs = {f"Failed: {name}": error for name, error in report["failures"].items()}
    if "output" in report["steps"].get("tests", {}):
        logs["Tests"] = report["steps"]["tests"]["output"]
    sections += [
        f"## {format_cell(title)}\n\n{textwrap.indent(text, '    ')}\n"
        for title, text in logs.items()
    ]
    return "\n".join(filter(None, sections))
