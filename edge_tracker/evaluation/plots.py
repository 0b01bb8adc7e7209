"""Plots of accuracy, and of a simulated gimbal's pointing error."""

from __future__ import annotations

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from edge_tracker.evaluation import metrics
from edge_tracker.utils.files import replace_file_atomically

PLOT_NAMES = ("success.png", "precision.png", "normalised-precision.png", "long-term.png")


def save_plots(
    output_directory: Path,
    label: str,
    curves: metrics.MetricCurves,
    tracking_metrics: metrics.TrackingMetrics,
) -> None:
    """Write the files in PLOT_NAMES to `output_directory`. `label` names the tracker."""
    fraction_label = "Fraction of frames"
    plots = [
        (
            metrics.IOU_THRESHOLDS,
            curves.success,
            "IoU threshold",
            fraction_label,
            f"AUC {tracking_metrics.success:.3f}",
        ),
        (
            metrics.PIXEL_THRESHOLDS,
            curves.precision,
            "Center error threshold, pixels",
            fraction_label,
            f"{tracking_metrics.precision:.3f} at {metrics.PRECISION_PIXELS} pixels",
        ),
        (
            metrics.NORMALIZED_THRESHOLDS,
            curves.normalized_precision,
            "Center error threshold, relative to box size",
            fraction_label,
            f"mean {tracking_metrics.normalised_precision:.3f}",
        ),
        (
            curves.long_term_recall,
            curves.long_term_precision,
            "Recall",
            "Precision",
            f"F {tracking_metrics.long_term_f:.3f}",
        ),
    ]
    for name, (x, y, x_label, y_label, summary) in zip(PLOT_NAMES, plots):
        title = f"{label}: {summary}"
        _save_plot(
            output_directory / name, x, y, title, xlabel=x_label, ylabel=y_label, ylim=(0, 1.02)
        )


def save_error_plot(path: Path, times: np.ndarray, errors: np.ndarray) -> None:
    """An error of NaN leaves a gap."""
    title = "Pointing error (gaps: not tracking)"
    _save_plot(path, times, errors, title, xlabel="Seconds", ylabel="Degrees", ylim=(0, None))


def _save_plot(path: Path, x: np.ndarray, y: np.ndarray, title: str, **properties: object) -> None:
    figure = Figure(figsize=(5, 4), layout="constrained")
    axes = figure.subplots()
    axes.plot(x, y)
    axes.set(xlim=(0, float(x.max()) or None), **properties)
    axes.set_title(title, parse_math=False)
    axes.grid(alpha=0.3)
    with replace_file_atomically(path) as temporary_path:
        figure.savefig(temporary_path, dpi=120)
