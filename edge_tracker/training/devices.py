"""Selects the PyTorch device and the autocast dtype."""

from __future__ import annotations

import os

import torch

from edge_tracker.errors import InputError


def select_device(name: str) -> torch.device:
    """`auto` prefers CUDA, and `cuda` is the local rank's GPU. Raises InputError if unusable."""
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    if name == "cuda":
        name += f":{os.environ.get('LOCAL_RANK', 0)}"
    try:
        return torch.empty(0, device=name).device
    except (RuntimeError, AssertionError) as error:
        raise InputError(f"PyTorch cannot use the device {name!r}. Try cpu or cuda.") from error


def select_dtype(precision: str, device: torch.device) -> torch.dtype:
    """`auto` is FP32 on a CPU, where bfloat16 is many times slower without hardware support."""
    if precision == "auto" and device.type == "cuda":
        precision = "bf16" if torch.cuda.is_bf16_supported(including_emulation=False) else "fp16"
    return {"bf16": torch.bfloat16, "fp16": torch.float16}.get(precision, torch.float32)
