"""Exports a checkpoint as a bundle."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

import numpy as np

from edge_tracker.backends.base import get_tensor_dtype
from edge_tracker.bundle.manifest import (
    GRAPHS,
    LEGACY_FINGERPRINT,
    PARTIAL_LEGACY_FINGERPRINT,
    Calibration,
    Manifest,
    Tolerance,
)
from edge_tracker.bundle.reference import Tensors, serialize_reference_samples
from edge_tracker.bundle.storage import REFERENCE_NAME, Bundle, check_output_directory, write_bundle
from edge_tracker.export.precisions import create_float_graph_files, create_int8_graph_files
from edge_tracker.export.reference_samples import EagerBackend, create_reference_samples
from edge_tracker.export.trace import find_layer_paths, run_eager, trace_graph
from edge_tracker.inference.verifier import NetworkVerifier
from edge_tracker.models.checkpoint import Checkpoint, load_checkpoint
from edge_tracker.onnx_passes.convolution_folding import fold_into_convolutions
from edge_tracker.onnx_passes.naming import assign_stable_names
from edge_tracker.pretrained import VERIFIER_PATH
from edge_tracker.quantization.fingerprint import check_fingerprint, migrate_calibration
from edge_tracker.utils.config_parsing import parse_config

TOLERANCES = {
    "fp32": Tolerance(score=0.005, box_pixels=0.2),
    "fp16": Tolerance(score=0.04, box_pixels=1.5),
    "int8": Tolerance(score=0.2, box_pixels=5.0),
}
DEFAULT_PRECISIONS = {"onnxruntime": "fp32", "tensorrt": "fp16"}


def build_manifest(checkpoint: Checkpoint) -> Manifest:
    """Return the manifest of `checkpoint`, without file hashes."""
    network, config = checkpoint.network, checkpoint.network.config
    calibration = checkpoint.calibration
    manifest = Manifest(
        model=config.to_dict(),
        template=config.template_crop,
        search=config.get_search_crop(),
        grid=config.search_size // network.stride,
        stride=network.stride,
        uses_depth=network.uses_depth,
        template_tensors={},
        compared_tensors=list(network.embedding_tensor_names),
        tuning=checkpoint.tracker_config,
        preferred_precision={
            **DEFAULT_PRECISIONS,
            **(checkpoint.preferred_precision if calibration else {}),
        },
        tolerances=TOLERANCES,
        first_view_shares=network.initial_template_weights,
        calibration=parse_config(Calibration, calibration) if calibration else None,
    )
    shapes = manifest.get_crop_shapes("template")
    example_inputs: Tensors = {
        name: np.ones(shape, get_tensor_dtype(name)) for name, shape in shapes.items()
    }
    outputs = run_eager(network, "template", example_inputs)
    return replace(
        manifest, template_tensors={name: list(tensor.shape) for name, tensor in outputs.items()}
    )


def export_bundle(
    model: str | Path | Checkpoint, output_directory: Path, verifier_path: Path | None = None
) -> Bundle:
    """Write a bundle with FP32 and FP16 graphs, and INT8 graphs if `model` has a calibration.

    `model` is a pretrained model's name, a checkpoint's path or a loaded checkpoint. A bundle with
    a copy of `verifier_path` uses it instead of the pretrained verifier. Nothing is written if this
    raises: ModelError if a graph fails validation or the calibration does not match, or InputError
    if `output_directory` contains files that are not part of a bundle.
    """
    check_output_directory(output_directory)
    files = {}
    if verifier_path:
        NetworkVerifier(verifier_path)  # validates the file
        files[VERIFIER_PATH.name] = verifier_path.read_bytes()
    checkpoint = model if isinstance(model, Checkpoint) else load_checkpoint(model)
    manifest = build_manifest(checkpoint)
    samples = create_reference_samples(EagerBackend(checkpoint.network, manifest))
    graphs, stable_names = {}, {}
    for graph_name in GRAPHS:
        folded_model = fold_into_convolutions(trace_graph(checkpoint.network, manifest, graph_name))
        layer_paths = find_layer_paths(checkpoint.network, manifest, graph_name)
        graphs[graph_name], stable_names[graph_name] = assign_stable_names(
            folded_model, layer_paths
        )
    if calibration := manifest.calibration:
        if calibration.fingerprint in (LEGACY_FINGERPRINT, PARTIAL_LEGACY_FINGERPRINT):
            calibration = migrate_calibration(calibration, graphs, stable_names)
        check_fingerprint(calibration, graphs)
        manifest = replace(manifest, calibration=calibration)
    files |= {
        REFERENCE_NAME: serialize_reference_samples(samples),
        **create_float_graph_files(graphs, manifest, samples),
    }
    if manifest.calibration:
        files.update(create_int8_graph_files(graphs, manifest, samples))
    return write_bundle(output_directory, manifest, files)
