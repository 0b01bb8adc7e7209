"""Plots accuracy against latency, for the README."""

from __future__ import annotations

from pathlib import Path

from matplotlib.figure import Figure
from matplotlib.ticker import NullFormatter, StrMethodFormatter

from edge_tracker.utils.files import replace_file_atomically

# The legend label, color and marker for each variant: the part of a spec after the model name.
STYLES = {
    "fp32": ("FP32", "tab:blue", "o"),
    "int8": ("INT8", "tab:green", "D"),
    "stock": ("Unoptimized ONNX, plain=True", "tab:gray", "s"),
    "eager": ("Eager PyTorch, plain=True", "silver", "s"),
    "": ("OpenCV", "tab:orange", "^"),
}
ABOVE, BELOW, RIGHT = ((0, 6), "center"), ((0, -13), "center"), ((6, -3), "left")
# A model's two precisions are close together, so their labels go on different sides.
LABEL_POSITIONS = {"fp32": RIGHT, "int8": BELOW}


def draw_chart(path: Path, title: str, points: dict[str, tuple[float, float]]) -> None:
    """`points` maps each tracker spec to its mean latency in milliseconds and its AUC."""
    figure = Figure(figsize=(7.5, 4), layout="constrained")
    axes = figure.subplots()
    for variant, (label, color, marker) in STYLES.items():
        variant_points = {
            name: point for name, point in points.items() if name.partition(":")[2] == variant
        }
        if variant_points:
            axes.scatter(*zip(*variant_points.values()), label=label, color=color, marker=marker)
        offset, alignment = LABEL_POSITIONS.get(variant, ABOVE)
        for name in variant_points:
            axes.annotate(
                name.partition(":")[0],
                variant_points[name],
                offset,
                textcoords="offset points",
                ha=alignment,
                fontsize=8,
                parse_math=False,
            )
    axes.set(xscale="log", xlabel="Mean update latency, ms", ylabel="Success AUC")
    axes.set_xticks([1, 2, 5, 10, 20, 50, 100])
    axes.xaxis.set(major_formatter=StrMethodFormatter("{x:g}"), minor_formatter=NullFormatter())
    axes.margins(0.08, 0.12)
    axes.set_title(title, fontsize=10, parse_math=False)
    axes.grid(alpha=0.3)
    axes.legend(fontsize=8, loc="lower left")
    with replace_file_atomically(path) as temporary_path:
        figure.savefig(temporary_path, dpi=110)
