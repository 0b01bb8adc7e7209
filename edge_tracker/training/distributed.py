"""Data-parallel training across the processes that `torchrun` starts."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import torch
from torch import distributed, nn

from edge_tracker.training.devices import select_device


@dataclass(frozen=True)
class DistributedContext:
    """This process's rank among those that split each batch. Rank 0 reports and saves."""

    rank: int = 0
    world_size: int = 1

    def broadcast_object(self, value: Any) -> Any:
        """Return rank 0's `value` on every rank."""
        values = [value]
        if self.world_size > 1:
            distributed.broadcast_object_list(values)
        return values[0]

    def wrap_module(self, module: nn.Module) -> nn.Module:
        """Return a module that averages its gradients across the ranks."""
        if self.world_size == 1:
            return module
        # An objective may not use every parameter: distillation skips the heads.
        return nn.parallel.DistributedDataParallel(module, find_unused_parameters=True)


@contextmanager
def init_process_group(device_name: str) -> Iterator[DistributedContext]:
    """Join `torchrun`'s process group. Without `torchrun`, yield a single-process context."""
    if not distributed.is_torchelastic_launched():
        yield DistributedContext()
        return
    device = select_device(device_name)
    if device.type == "cuda":
        torch.cuda.set_device(device)
    distributed.init_process_group("nccl" if device.type == "cuda" else "gloo")
    try:
        yield DistributedContext(distributed.get_rank(), distributed.get_world_size())
    finally:
        distributed.destroy_process_group()
