"""The training loop. It is seeded, and an interrupted run resumes to the same weights."""

from __future__ import annotations

import io
import json
import sys
import time
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Literal, NamedTuple

import cv2
import torch
from torch import Tensor, nn
from torch.utils.data import DataLoader

from edge_tracker.errors import DataError, InputError, ModelError
from edge_tracker.models.owa import FeedForward
from edge_tracker.training.batches import Batch
from edge_tracker.training.dataset import TrainingDataset
from edge_tracker.training.devices import select_device, select_dtype
from edge_tracker.training.distributed import DistributedContext
from edge_tracker.training.extent import ExtentBatch
from edge_tracker.training.image_cache import ImageCache
from edge_tracker.training.objectives import Objective
from edge_tracker.training.recipe import Recipe, Stage
from edge_tracker.training.tasks import Task
from edge_tracker.utils.config_parsing import parse_config
from edge_tracker.utils.files import write_file_atomically

STATE_FILE_NAME = "state.pt"
MAX_GRADIENT_NORM = 3.0
# Forked workers use the dataset's frames without a copy, unlike Python's default start method.
WORKER_START_METHOD = "fork" if sys.platform == "linux" else "spawn"


@dataclass(frozen=True)
class TrainerOptions:
    """Hardware and scheduling options. None of them changes which pairs are sampled."""

    device: str = "auto"
    worker_count: int = 0
    cache_bytes: int = 4 << 30
    save_interval_seconds: float = 60.0
    precision: Literal["auto", "fp32", "bf16", "fp16"] = "auto"


class StepReport(NamedTuple):
    step: int
    loss: float
    metric_name: str
    metric: float


def _build_run_identity(recipe: Recipe, data_digest: str) -> list[object]:
    return [asdict(recipe), data_digest]


def _init_worker(_index: int) -> None:
    cv2.setNumThreads(0)  # the worker processes already occupy every core


class Trainer:
    """Iterate over `run()` to train. It resumes from any state in `output_directory`."""

    def __init__(
        self,
        recipe: Recipe,
        task: Task,
        dataset: TrainingDataset,
        output_directory: Path,
        options: TrainerOptions,
        context: DistributedContext | None = None,
    ) -> None:
        self.recipe, self._task = recipe, task
        self.step = 0
        self.network = task.network
        self._options = options
        self._device = select_device(options.device)
        self._context = context or DistributedContext()
        self._dtype = select_dtype(options.precision, self._device)
        self._scaler = torch.GradScaler(self._device.type, enabled=self._dtype is torch.float16)
        self._state_path = output_directory / STATE_FILE_NAME
        self._identity = _build_run_identity(recipe, dataset.compute_digest())
        image_cache = ImageCache(options.cache_bytes // max(options.worker_count, 1))
        self._stage_batches = [
            task.create_batches(stage, dataset, image_cache, (recipe.seed, index), self._context)
            for index, stage in enumerate(recipe.stages)
        ]
        parameter_names = [name for name, _ in self.network.named_parameters()]
        for prefix in {prefix for stage in recipe.stages for prefix in stage.rates}:
            if not any(name.startswith(prefix) for name in parameter_names):
                raise DataError(f"No parameter name starts with {prefix!r}. Correct the rates.")
        for stage in recipe.stages:
            if stage.templates % self._context.world_size:
                raise InputError(
                    f"A batch of {stage.templates} templates is not divisible among "
                    f"{self._context.world_size} processes. Change either number."
                )
        # Only rank 0 reads the state, because other machines may not have the file.
        state = self._context.broadcast_object(None if self._context.rank else self._load_state())
        if not state:
            task.load_initial_weights()
        self.network.to(self._device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self._optimizer = self._create_optimizer()
        if state:
            self._restore_state(state)

    def run(self) -> Iterator[StepReport]:
        """Yield a report after each step. Raises ModelError if training diverges."""
        stage_offset, last_save_time = 0, time.monotonic()
        for stage_index, stage in enumerate(self.recipe.stages):
            steps = range(self.step - stage_offset, stage.steps)
            stage_offset += stage.steps
            if not steps:
                continue
            objective = self._prepare_stage(stage)
            parallel_objective = self._context.wrap_module(objective)
            data_loader = self._create_data_loader(stage_index, steps)
            for step, batch in zip(steps, data_loader, strict=True):
                schedule_factor = stage.get_schedule_factor(step)
                loss, metric = self._train_step(parallel_objective, batch, schedule_factor)
                self.step += 1
                if (
                    self.step == stage_offset
                    or time.monotonic() - last_save_time >= self._options.save_interval_seconds
                ):
                    self._save_state()
                    last_save_time = time.monotonic()
                yield StepReport(self.step, loss, objective.metric_name, metric)
        self._set_active_neurons(0)
        self.network.to("cpu", memory_format=torch.contiguous_format).eval()  # type: ignore[call-overload]

    def _create_data_loader(self, stage_index: int, steps: range) -> DataLoader:
        return DataLoader(
            self._stage_batches[stage_index],
            batch_size=None,
            sampler=steps,
            num_workers=self._options.worker_count,
            pin_memory=self._device.type == "cuda",
            worker_init_fn=_init_worker,
            multiprocessing_context=WORKER_START_METHOD if self._options.worker_count else None,
        )

    def _create_optimizer(self) -> torch.optim.AdamW:
        """Group parameters by their rates in all stages, so that one optimizer serves the run."""
        groups: dict[tuple[object, ...], dict[str, object]] = {}
        group_parameters: dict[tuple[object, ...], list[nn.Parameter]] = {}
        for name, parameter in self.network.named_parameters():
            has_weight_decay = parameter.ndim > 1 and name.endswith("weight")
            key = (
                has_weight_decay,
                *(stage.get_learning_rate(name) for stage in self.recipe.stages),
            )
            group_parameters.setdefault(key, []).append(parameter)
            # state.pt stores these keys. "example" is the name of the group's first parameter.
            groups.setdefault(
                key, {"params": group_parameters[key], "example": name, "decays": has_weight_decay}
            )
        return torch.optim.AdamW(list(groups.values()), betas=(0.9, 0.99), fused=True)

    def _set_active_neurons(self, neuron_count: int) -> None:
        for module in self.network.modules():
            if isinstance(module, FeedForward):
                module.set_active_neurons(neuron_count or module.expand.out_features)

    def _prepare_stage(self, stage: Stage) -> Objective:
        self.network.train()
        self._set_active_neurons(stage.ffn_units)
        for name, parameter in self.network.named_parameters():
            parameter.requires_grad_(stage.get_learning_rate(name) > 0)
        for name, module in self.network.named_modules():
            if (
                isinstance(module, nn.BatchNorm2d)
                and stage.get_learning_rate(name + ".weight") == 0
            ):
                module.eval()
        for group in self._optimizer.param_groups:
            group["base_rate"] = stage.get_learning_rate(group["example"])
            group["weight_decay"] = stage.weight_decay * group["decays"]
        return self._task.create_objective(stage).to(self._device)

    def _train_step(
        self, objective: nn.Module, batch: Batch | ExtentBatch | Tensor, schedule_factor: float
    ) -> tuple[float, float]:
        for group in self._optimizer.param_groups:
            group["lr"] = group["base_rate"] * schedule_factor
        with torch.autocast(self._device.type, self._dtype, self._dtype is not torch.float32):
            loss, metric = objective(batch.to(self._device))
        self._optimizer.zero_grad()
        self._scaler.scale(loss).backward()
        self._scaler.unscale_(self._optimizer)
        gradient_norm = nn.utils.clip_grad_norm_(self.network.parameters(), MAX_GRADIENT_NORM)
        # FP16 gradients occasionally overflow, and the scaler then skips the step.
        if not (loss if self._scaler.is_enabled() else gradient_norm).isfinite():
            raise ModelError(f"Training diverged at step {self.step}. Lower the recipe's rates.")
        self._scaler.step(self._optimizer)
        self._scaler.update()
        return loss.item(), metric.item()

    def _save_state(self) -> None:
        if self._context.rank:
            return
        state = {
            "identity": json.dumps(self._identity),
            "step": self.step,
            "network": self.network.state_dict(),
            "optimiser": self._optimizer.state_dict(),
            "scaler": self._scaler.state_dict(),
        }
        buffer = io.BytesIO()  # torch.save reports a write error as an internal one
        torch.save(state, buffer)
        write_file_atomically(self._state_path, buffer.getvalue())

    def _load_state(self) -> dict[str, Any] | None:
        if not self._state_path.exists():
            return None
        try:
            state = torch.load(self._state_path, map_location="cpu", weights_only=True)
            recipe, data_digest = json.loads(state["identity"])
            # Parsing adds the defaults of recipe keys that are newer than the state file.
            state["identity"] = _build_run_identity(parse_config(Recipe, recipe), data_digest)
        except Exception as error:  # corrupt archives and pickles have no common exception type
            raise ModelError(f"{self._state_path} is corrupt. Delete it to restart.") from error
        return state

    def _restore_state(self, state: dict[str, Any]) -> None:
        if state["identity"] != self._identity:
            raise InputError(
                f"{self._state_path.parent} contains a run with another recipe or other data. "
                "Repeat that run's command to resume it, or choose another --out."
            )
        self.step = state["step"]
        self.network.load_state_dict(state["network"])
        self._optimizer.load_state_dict(state["optimiser"])
        if state.get("scaler"):
            self._scaler.load_state_dict(state["scaler"])
