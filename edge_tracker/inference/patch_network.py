"""Runs a small network on the CPU, with every backend."""

from __future__ import annotations

from pathlib import Path
from typing import Callable

import cv2
import numpy as np

from edge_tracker.errors import ModelError

Runner = Callable[[np.ndarray], np.ndarray]


def _load_with_opencv(content: bytes) -> Runner:
    network = cv2.dnn.readNetFromONNX(np.frombuffer(content, np.uint8))

    def run_network(batch: np.ndarray) -> np.ndarray:
        network.setInput(batch)
        return network.forward()

    return run_network


def _load_with_onnxruntime(content: bytes) -> Runner:
    from edge_tracker.backends.onnxruntime import create_session_options, open_session

    session = open_session(content, create_session_options(1))
    input_name = session.get_inputs()[0].name
    return lambda batch: session.run(None, {input_name: batch})[0]


class PatchNetwork:
    """ONNX Runtime is faster than OpenCV's DNN module, but cannot start in some Jetson power modes.

    It is not thread-safe. Raises ModelError if `path` is not the output of `recipe_name`.
    """

    def __init__(
        self, path: Path, patch_size: int, recipe_name: str, *, use_onnxruntime: bool = False
    ) -> None:
        hint = f"Pass the {recipe_name}.onnx that `edge-tracker train {recipe_name}` wrote."
        load_network = _load_with_onnxruntime if use_onnxruntime else _load_with_opencv
        try:
            self._run_network = load_network(path.read_bytes())
            output = self.run_patch(np.zeros((3, patch_size, patch_size), np.float32))
        except OSError as error:
            raise ModelError(f"Cannot read {path}: {error.strerror}. {hint}") from error
        except Exception as error:  # ONNX Runtime's exceptions have no common base class
            raise ModelError(f"{path} is corrupt or not a {recipe_name}. {hint}") from error
        if output.ndim != 1 or not np.isfinite(output).all():
            raise ModelError(f"{path} does not output a finite vector. {hint}")

    def run_patch(self, patch: np.ndarray) -> np.ndarray:
        return self._run_network(patch[None])[0]
