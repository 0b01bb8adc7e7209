"""A complete training run: train or resume, measure thresholds, save, and calibrate INT8."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Protocol

from edge_tracker import pretrained
from edge_tracker.errors import InputError
from edge_tracker.export.checkpoint_calibration import calibrate_checkpoint
from edge_tracker.export.patch_network import export_patch_network
from edge_tracker.models.checkpoint import load_checkpoint, save_checkpoint
from edge_tracker.training.dataset import load_training_dataset
from edge_tracker.training.distributed import init_process_group
from edge_tracker.training.initialization import blend_initial_weights
from edge_tracker.training.recipe import Recipe
from edge_tracker.training.tasks import TrackingTask, create_task
from edge_tracker.training.thresholds import measure_thresholds
from edge_tracker.training.trainer import STATE_FILE_NAME, StepReport, Trainer, TrainerOptions
from edge_tracker.utils.files import check_output_paths


class OutputExistsError(InputError):
    """The output directory has a checkpoint, but no training state to resume from."""


class ProgressReporter(Protocol):
    """Receives the progress of `run_training`, on rank 0 only."""

    def report_training(
        self, reports: Iterator[StepReport], completed_steps: int, total_steps: int
    ) -> None:
        """Exhaust `reports`, which runs the steps. `completed_steps` is nonzero on a resume."""

    def report_checkpoint(self, path: Path) -> None:
        """The trained weights were written to `path`."""

    def report_calibration(self) -> AbstractContextManager[Callable[[int, int], None]]:
        """Yield a callback of (completed, total). The ranges are saved when the context exits."""


def run_training(
    recipe: Recipe,
    data_directories: Sequence[Path],
    output_directory: Path,
    options: TrainerOptions,
    reporter: ProgressReporter,
    *,
    calibrate_int8: bool = True,
) -> None:
    """Train `recipe` and write its weights, resuming any state in `output_directory`.

    Calibration is skipped if the data has no sequences. Raises InputError if the checkpoint would
    overwrite an input or another run, DataError for invalid data, and ModelError on divergence.
    """
    task = create_task(recipe)
    checkpoint_path = output_directory / task.file_name
    _check_checkpoint_path(checkpoint_path, recipe)
    dataset = load_training_dataset(data_directories)
    with init_process_group(options.device) as context:
        trainer = Trainer(recipe, task, dataset, output_directory, options, context)
        if context.rank:
            deque(trainer.run(), maxlen=0)
            return
        reporter.report_training(trainer.run(), trainer.step, recipe.steps)
    if not isinstance(task, TrackingTask):
        export_patch_network(task.network, task.patch_size, checkpoint_path)
        reporter.report_checkpoint(checkpoint_path)
        return
    checkpoint = task.checkpoint
    if recipe.start_fraction:
        blend_initial_weights(checkpoint.network, recipe)
    overrides = {**measure_thresholds(checkpoint.network, dataset), **recipe.tuning}
    checkpoint.tracker_config = checkpoint.tracker_config.apply_overrides(overrides)
    save_checkpoint(checkpoint, checkpoint_path)
    reporter.report_checkpoint(checkpoint_path)
    if calibrate_int8 and dataset.sequences:
        with reporter.report_calibration() as report_progress:
            # Reload, so that the ranges are measured with the stored FP16 weights.
            checkpoint = load_checkpoint(checkpoint_path)
            checkpoint = calibrate_checkpoint(checkpoint, dataset.sequences, report_progress)
            save_checkpoint(checkpoint, checkpoint_path)


def _check_checkpoint_path(path: Path, recipe: Recipe) -> None:
    check_output_paths([path], map(pretrained.get_checkpoint_path, (recipe.start, recipe.teacher)))
    if path.exists() and not path.with_name(STATE_FILE_NAME).exists():
        raise OutputExistsError(
            f"{path} exists without a {STATE_FILE_NAME} to resume from. Choose another --out."
        )
