import subprocess
import sys
from dataclasses import replace

import onnx
import pytest
from helpers import ROOT, assert_one_line_error, compute_ious, track_frames
from onnx import numpy_helper

from edge_tracker import ModelError, Tracker
from edge_tracker.backends.reference_check import compare_reference_outputs
from edge_tracker.backends.selection import open_backend
from edge_tracker.bundle.manifest import GRAPHS
from edge_tracker.bundle.reference import load_reference_samples
from edge_tracker.bundle.registry import open_bundle
from edge_tracker.bundle.storage import read_bundle
from edge_tracker.export import exporter
from edge_tracker.export.trace import trace_graph
from edge_tracker.export.validation import open_cpu_backend
from edge_tracker.models.checkpoint import load_checkpoint
from edge_tracker.onnx_passes.fp16 import simulate_fp16


@pytest.mark.parametrize(("precision", "min_iou"), [("fp16", 0.99), ("int8", 0.95)])
def test_simulated_tensorrt_graphs_track_like_fp32(bundle, precision, min_iou, synthetic_sequence):
    graphs = {}
    for name in GRAPHS:
        model = onnx.load(bundle.get_graph_path(name, precision, "tensorrt"))
        graphs[name] = (simulate_fp16(model) if precision == "fp16" else model).SerializeToString()
    frames, initial_box = synthetic_sequence.frames[:8], synthetic_sequence.boxes[0]
    with Tracker(open_cpu_backend(graphs, precision, "tensorrt", bundle.manifest)) as tracker:
        results = track_frames(tracker, frames, initial_box)
    with Tracker(bundle, "onnxruntime", "fp32") as tracker:
        expected_boxes = [result.box for result in track_frames(tracker, frames, initial_box)]
    assert compute_ious(results, expected_boxes).mean() > min_iou


def test_export_raises_for_output_mismatch(monkeypatch, tmp_path):
    def trace_with_reversed_channels(*arguments):
        model = trace_graph(*arguments)
        name = next(node.input[1] for node in model.graph.node if node.op_type == "Conv")
        weights = next(tensor for tensor in model.graph.initializer if tensor.name == name)
        weights.CopyFrom(numpy_helper.from_array(numpy_helper.to_array(weights)[:, ::-1], name))
        return model

    monkeypatch.setattr(exporter, "trace_graph", trace_with_reversed_channels)
    with pytest.raises(ModelError, match="differ from PyTorch"):
        exporter.export_bundle("lite", tmp_path / "bundle")
    assert list(tmp_path.iterdir()) == []


def test_export_raises_for_renamed_parameters(tmp_path):
    checkpoint = load_checkpoint("lite")
    stage = checkpoint.network.backbone.blocks[1]
    stage._modules = {f"block{name}": module for name, module in stage._modules.items()}
    with pytest.raises(ModelError, match="does not match the graphs: its fingerprint"):
        exporter.export_bundle(checkpoint, tmp_path / "bundle")


def test_export_raises_for_one_missing_range(tmp_path):
    checkpoint = load_checkpoint("lite")
    del checkpoint.calibration["ranges"]["search"]["head.down.0.0:0"]
    with pytest.raises(ModelError, match=r"no ranges for 1 layers, such as head\.down\.0\.0"):
        exporter.export_bundle(checkpoint, tmp_path / "bundle")


def test_pre_exported_bundle_matches_pretrained_checkpoint(tmp_path):
    script = ROOT / "export" / "export_models.py"
    subprocess.run([sys.executable, script, "lite", "--out", tmp_path], check=True)
    exported, pre_exported = read_bundle(tmp_path / "lite"), open_bundle("lite")
    for backend_name in ("onnxruntime", "tensorrt"):
        assert exported.list_precisions(backend_name) == ["fp32", "fp16", "int8"]
    assert replace(exported.manifest, files={}) == replace(pre_exported.manifest, files={})
    backend = open_backend(pre_exported, "onnxruntime", "fp32")
    assert compare_reference_outputs(backend, load_reference_samples(exported)).score < 0.01


def test_export_command_rejects_corrupt_checkpoint_and_unrelated_directory(cli, tmp_path):
    checkpoint_path = tmp_path / "weights.pt"
    checkpoint_path.write_bytes(b"invalid")
    assert_one_line_error(
        cli("export", checkpoint_path, "--out", tmp_path / "bundle"), "not a checkpoint"
    )
    assert_one_line_error(cli("export", "lite", "--out", tmp_path), "not part of a bundle")
