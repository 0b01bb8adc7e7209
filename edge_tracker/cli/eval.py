from __future__ import annotations

from dataclasses import asdict, astuple
from importlib.util import find_spec
from pathlib import Path

import click

from edge_tracker.bundle.registry import open_bundle
from edge_tracker.cli import common
from edge_tracker.datasets.discovery import AnnotatedSequence, discover_sequences
from edge_tracker.evaluation import metrics
from edge_tracker.evaluation.runner import evaluate_sequence, find_result_path, read_sequence_result
from edge_tracker.tracker import Tracker
from edge_tracker.utils.files import check_output_paths

_HEADER = (
    "Sequence",
    "AUC",
    "Prec.",
    "Norm.\nprec.",
    "LT\nprec.",
    "LT\nrecall",
    "LT F",
    "False\npos.",
    "State\nrecall",
)


@click.command()
@click.argument("model", required=False)
@common.create_data_option("A sequence or dataset directory.")
@click.option(
    "--results",
    "results_directory",
    type=common.PATH,
    help="Evaluate this directory of result files instead of a model.",
)
@click.option(
    "--out", "output_directory", type=common.PATH, help="A directory for scores.json and the plots."
)
@common.json_option
@common.plain_option
@common.add_runtime_options
def command(
    model: str | None,
    data: tuple[Path, ...],
    results_directory: Path | None,
    output_directory: Path | None,
    json_path: Path | None,
    plain: bool,
    backend: str,
    precision: str,
    threads: int | None,
) -> None:
    """Evaluate a model, or another tracker's results, on annotated sequences."""
    if (model is None) == (results_directory is None):
        raise click.UsageError("Pass either a MODEL or --results.")
    sequences = discover_sequences(*data)
    input_paths = [path for sequence in sequences for path in sequence.list_files()]
    if results_directory:
        check_output_paths(
            [json_path],
            input_paths + [find_result_path(results_directory, sequence) for sequence in sequences],
        )
        label = results_directory.resolve().name
        results = [read_sequence_result(results_directory, sequence) for sequence in sequences]
    else:
        bundle = open_bundle(str(model))
        check_output_paths([json_path], input_paths + bundle.list_files())
        with Tracker(bundle, backend, precision, threads, plain=plain) as tracker:
            label = f"{model} ({tracker.backend}, {tracker.precision})"
            results = _evaluate_sequences(tracker, sequences)
    overall = metrics.compute_metrics(results)
    metrics_by_sequence = {result.name: metrics.compute_metrics([result]) for result in results}
    rows = [(name, *astuple(values)) for name, values in metrics_by_sequence.items()]
    common.print_table(_HEADER, [*rows, (f"All {len(results)}", *astuple(overall))])
    report = {
        "tracker": label,
        "overall": asdict(overall),
        "clips": {name: asdict(values) for name, values in metrics_by_sequence.items()},
    }
    common.write_json(json_path, report)
    if output_directory:
        common.write_json(output_directory / "scores.json", report)
        _save_plots(output_directory, label, results, overall)


def _evaluate_sequences(
    tracker: Tracker, sequences: list[AnnotatedSequence]
) -> list[metrics.SequenceResult]:
    return [
        evaluate_sequence(tracker, sequence)
        for sequence in common.iterate_with_progress(sequences, "Sequences", len(sequences))
    ]


def _save_plots(
    output_directory: Path,
    label: str,
    results: list[metrics.SequenceResult],
    overall: metrics.TrackingMetrics,
) -> None:
    if find_spec("matplotlib") is None:
        click.echo("No plots were drawn: they need the 'plot' extra.", err=True)
        return
    from edge_tracker.evaluation.plots import save_plots

    save_plots(output_directory, label, metrics.compute_mean_curves(results), overall)
