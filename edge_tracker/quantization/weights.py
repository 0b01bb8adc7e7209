"""Symmetric per-channel weight quantization."""

from __future__ import annotations

import math

import numpy as np

INT8_MAX = 127
# The lower bound of a weight's or an activation's range, which keeps every scale positive.
MIN_RANGE = 1e-4


def compute_weight_scales(weights: np.ndarray, limit: int) -> np.ndarray:
    """Return one scale per output channel, which maps its largest magnitude to `limit`."""
    peaks = np.abs(weights).reshape(len(weights), -1).max(axis=1)
    return (np.maximum(peaks, MIN_RANGE) / limit).astype(np.float32)


def round_weights(weights: np.ndarray, scales: np.ndarray, limit: int) -> np.ndarray:
    """Quantize to INT8 within ±`limit` by largest remainders, which preserves each kernel's sum.

    Neighboring inputs are correlated, so the rounding errors of a kernel's taps then cancel.
    Pointwise and linear layers preserve the sum over their input channels instead.
    """
    tap_count = math.prod(weights.shape[2:])
    group_size = tap_count if tap_count > 1 else weights.shape[1]
    scaled = (weights.reshape(len(weights), -1) / scales[:, None]).reshape(-1, group_size)
    floors = np.floor(scaled)
    remainders = scaled - floors
    ranks = np.argsort(np.argsort(-remainders, axis=1), axis=1)
    rounded = floors + (ranks < np.round(remainders.sum(axis=1, keepdims=True)))
    return rounded.clip(-limit, limit).astype(np.int8).reshape(weights.shape)
