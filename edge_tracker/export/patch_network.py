"""Exports the verifier or the extent network as an ONNX graph for OpenCV's DNN module."""

from __future__ import annotations

import io
import warnings
from pathlib import Path

import torch

from edge_tracker.utils.files import write_file_atomically

OPSET = 11  # JetPack's OpenCV reads it


def export_patch_network(network: torch.nn.Module, patch_size: int, path: Path) -> None:
    buffer = io.BytesIO()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # the exporter is deprecated; see pyproject.toml
        torch.onnx.export(
            network.eval(),
            (torch.zeros(1, 3, patch_size, patch_size),),
            buffer,  # type: ignore[arg-type]
            input_names=["patch"],
            output_names=["output"],
            opset_version=OPSET,
            dynamo=False,
        )
    write_file_atomically(path, buffer.getvalue())
