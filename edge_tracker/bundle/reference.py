"""A bundle's reference inputs and their FP32 outputs."""

from __future__ import annotations

import io
from collections.abc import Sequence
from typing import Any, Dict, NamedTuple

import numpy as np

from edge_tracker.bundle.storage import REFERENCE_NAME, Bundle

Tensors = Dict[str, np.ndarray]

# The name of each ReferenceSample field in reference.npz.
_STORED_PARTS = ("template", "search", "answer")


class ReferenceSample(NamedTuple):
    """The host inputs of both graphs for one search, and the FP32 outputs."""

    template: Tensors
    search: Tensors
    outputs: Tensors


def serialize_reference_samples(samples: Sequence[ReferenceSample]) -> bytes:
    arrays: dict[str, Any] = {
        f"{index}.{part}.{name}": tensor
        for index, sample in enumerate(samples)
        for part, tensors in zip(_STORED_PARTS, sample)
        for name, tensor in tensors.items()
    }
    buffer = io.BytesIO()
    np.savez_compressed(buffer, **arrays)
    return buffer.getvalue()


def load_reference_samples(bundle: Bundle) -> list[ReferenceSample]:
    samples: dict[str, ReferenceSample] = {}
    with np.load(bundle.directory / REFERENCE_NAME) as arrays:
        for key in arrays.files:
            index, part, name = key.split(".")
            sample = samples.setdefault(index, ReferenceSample({}, {}, {}))
            sample[_STORED_PARTS.index(part)][name] = arrays[key]
    return list(samples.values())
