"""Embeds the identity of the object in a box."""

from __future__ import annotations

from pathlib import Path
from typing import Protocol

import numpy as np

from edge_tracker.geometry.box import Box
from edge_tracker.geometry.crop import PATCH_SIZE, extract_box_patch
from edge_tracker.inference.patch_network import PatchNetwork
from edge_tracker.inference.validation import ValidatedFrame


class Verifier(Protocol):
    def embed_box(self, frame: ValidatedFrame, box: Box) -> np.ndarray:
        """Return a unit vector. Two views of one object have a high cosine similarity."""


class NetworkVerifier:
    """Callers hold the backend's lock. Raises ModelError if `path` is not a verifier."""

    def __init__(self, path: Path, *, use_onnxruntime: bool = False) -> None:
        self._network = PatchNetwork(path, PATCH_SIZE, "verifier", use_onnxruntime=use_onnxruntime)

    def embed_box(self, frame: ValidatedFrame, box: Box) -> np.ndarray:
        embedding = self._network.run_patch(extract_box_patch(frame.color, box))
        return embedding / max(float(embedding @ embedding) ** 0.5, 1e-12)
