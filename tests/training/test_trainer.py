from dataclasses import replace
from itertools import islice

import numpy as np
import pytest
import torch

from edge_tracker import InputError
from edge_tracker.pretrained import MODEL_NAMES
from edge_tracker.training.distributed import DistributedContext
from edge_tracker.training.recipe import Recipe, Stage, list_recipe_names, load_recipe
from edge_tracker.training.tasks import create_task
from edge_tracker.training.trainer import Trainer, TrainerOptions

SMALL_STAGE = {"rate": 3e-3, "templates": 2, "search_size": 96}
requires_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="PyTorch finds no GPU")


def create_trainer(recipe, *arguments):
    return Trainer(recipe, create_task(recipe), *arguments)


def get_weights(trainer):
    return trainer.network.state_dict()


def test_trainer_reduces_loss(dataset, tmp_path):
    stage = Stage(50, 4e-3, templates=4, search_size=96)
    recipe = Recipe([stage], {"architecture": "lite", "template_size": 64}, "random")
    loss_history = [
        report.loss
        for report in create_trainer(recipe, dataset, tmp_path, TrainerOptions("cpu")).run()
    ]
    assert np.mean(loss_history[-10:]) < 0.8 * np.mean(loss_history[:10])


def test_trainer_samples_same_pairs_with_spawned_workers(dataset, tmp_path, monkeypatch):
    monkeypatch.setattr("edge_tracker.training.trainer.WORKER_START_METHOD", "spawn")
    recipe = Recipe([Stage(2, **SMALL_STAGE)], start="lite")
    without_worker, with_worker = (
        list(
            create_trainer(
                recipe, dataset, tmp_path / str(worker_count), TrainerOptions("cpu", worker_count)
            ).run()
        )
        for worker_count in (0, 1)
    )
    assert with_worker == without_worker


@pytest.mark.parametrize("completed_steps", [2, 3, 4])
def test_trainer_resumes_to_identical_weights(dataset, tmp_path, completed_steps):
    recipe = Recipe(
        [Stage(3, rates={"backbone.": 0}, **SMALL_STAGE), Stage(2, **SMALL_STAGE)], start="lite"
    )
    options = TrainerOptions("cpu", save_interval_seconds=0)
    uninterrupted = create_trainer(recipe, dataset, tmp_path / "uninterrupted", options)
    list(uninterrupted.run())
    list(
        islice(
            create_trainer(recipe, dataset, tmp_path / "interrupted", options).run(),
            completed_steps,
        )
    )
    resumed = create_trainer(
        recipe,
        dataset,
        tmp_path / "interrupted",
        replace(options, worker_count=completed_steps % 2),
    )
    assert [report.step for report in resumed.run()] == list(range(completed_steps + 1, 6))
    torch.testing.assert_close(get_weights(resumed), get_weights(uninterrupted), atol=0, rtol=0)
    with pytest.raises(InputError, match="another recipe"):
        create_trainer(replace(recipe, seed=1), dataset, tmp_path / "interrupted", options)


@pytest.mark.parametrize("name", list_recipe_names())
def test_trainer_runs_each_recipe_without_changing_frozen_parameters(name, dataset, tmp_path):
    recipe = load_recipe(name)
    overrides = {"steps": 1, "templates": 2, "search_size": 96}
    stages = [
        replace(stage, refreshed=min(stage.refreshed, 1), **overrides) for stage in recipe.stages
    ]
    start = "random" if recipe.start == "imagenet" else recipe.start
    trainer = create_trainer(
        replace(recipe, stages=stages, start=start), dataset, tmp_path, TrainerOptions("cpu")
    )
    initial_weights = {key: value.clone() for key, value in get_weights(trainer).items()}
    assert all(np.isfinite(report.loss) for report in trainer.run())
    changed_names = {
        key for key, value in get_weights(trainer).items() if not value.equal(initial_weights[key])
    }
    parameters = dict(trainer.network.named_parameters())
    trainable_names = {
        key for key in parameters if any(stage.get_learning_rate(key) for stage in stages)
    }
    assert changed_names & parameters.keys() <= trainable_names
    assert any("backbone." in key for key in changed_names) == any(
        "backbone." in key for key in trainable_names
    )
    assert any(key.startswith("fusion.") for key in changed_names) == name.startswith("emt")


@pytest.mark.parametrize("model", MODEL_NAMES)
@pytest.mark.parametrize("precision", ["bf16", "fp16"])
@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=requires_cuda)])
def test_trainer_mixed_precision_loss_is_close_to_fp32(model, precision, device, dataset, tmp_path):
    stage = Stage(1, rates={"backbone.": 0}, searches_per_template=1, refreshed=1, **SMALL_STAGE)
    step_losses = []
    for run_precision, run_device in (("fp32", "cpu"), (precision, device)):
        options = TrainerOptions(run_device, precision=run_precision)
        trainer = create_trainer(
            Recipe([stage], start=model), dataset, tmp_path / run_precision, options
        )
        step_losses += [report.loss for report in trainer.run()]
        assert all(value.isfinite().all() for value in get_weights(trainer).values())
    assert step_losses[1] != step_losses[0]
    assert step_losses[1] == pytest.approx(step_losses[0], rel=0.15)


@requires_cuda
@pytest.mark.parametrize("precision", ["bf16", "fp16"])
@pytest.mark.parametrize("resume_device", ["cuda", "cpu"])
def test_trainer_resumes_gpu_run_on_any_device(precision, resume_device, dataset, tmp_path):
    recipe = Recipe([Stage(12, **{**SMALL_STAGE, "rate": 1e-4})], start="lite")
    options = TrainerOptions("cuda", save_interval_seconds=0, precision=precision)
    expected_losses = [
        step.loss
        for step in create_trainer(recipe, dataset, tmp_path / "uninterrupted", options).run()
    ]
    list(islice(create_trainer(recipe, dataset, tmp_path / "interrupted", options).run(), 8))
    resumed = create_trainer(
        recipe, dataset, tmp_path / "interrupted", TrainerOptions(resume_device)
    )
    assert [step.loss for step in resumed.run()] == pytest.approx(expected_losses[8:], rel=0.15)


def test_trainer_raises_for_batch_not_divisible_by_world_size(dataset, tmp_path):
    recipe = Recipe([Stage(1, **SMALL_STAGE)], start="lite")
    with pytest.raises(InputError, match="batch of 2 templates is not divisible among 3 processes"):
        create_trainer(recipe, dataset, tmp_path, TrainerOptions("cpu"), DistributedContext(0, 3))
