import subprocess
import sys

import numpy as np
import onnx
import pytest
import torch
from helpers import ROOT, assert_one_line_error, compute_ious, track_frames, write_sequence
from onnx import numpy_helper

from edge_tracker import DataError, Tracker
from edge_tracker.bundle.registry import open_bundle
from edge_tracker.bundle.storage import read_bundle
from edge_tracker.datasets.discovery import discover_sequences
from edge_tracker.export import calibration
from edge_tracker.export.precisions import create_int8_graph_files
from edge_tracker.models.checkpoint import load_checkpoint
from edge_tracker.sources.synthetic import SyntheticSequence


def test_calibrate_script_adds_int8_to_exported_state_dict(
    cli, tmp_path, sequence_directory, synthetic_sequence
):
    float_directory, int8_directory = tmp_path / "custom", tmp_path / "calibrated" / "custom"
    torch.save(load_checkpoint("lite").network.state_dict(), tmp_path / "weights.pt")
    assert "calibrate" in cli("export", tmp_path / "weights.pt", "--out", float_directory).out
    script = ROOT / "calib" / "calibrate_bundle.py"
    options = ["--data", sequence_directory, "--crops", "12", "--out", int8_directory.parent]
    subprocess.run([sys.executable, script, float_directory, *options], check=True)
    assert read_bundle(float_directory).list_precisions("tensorrt") == ["fp32", "fp16"]
    ranges = read_bundle(int8_directory).manifest.calibration.ranges
    assert ranges != open_bundle("lite").manifest.calibration.ranges
    with Tracker(int8_directory, "onnxruntime", "int8") as tracker:
        results = track_frames(tracker, synthetic_sequence.frames, synthetic_sequence.boxes[0])
    assert compute_ious(results, synthetic_sequence.boxes).mean() > 0.65


def test_calibrate_requires_output_directory_for_pretrained_model(cli, sequence_directory):
    assert_one_line_error(cli("calibrate", "lite", "--data", sequence_directory), "--out")


@pytest.mark.parametrize(("gray_level", "noise"), [(0, 0), (10, 8), (128, 0), (255, 0)])
def test_calibrate_rejects_blank_sequence(cli, lite_copy, tmp_path, gray_level, noise):
    rng = np.random.default_rng(0)
    low, high = gray_level - noise, gray_level + noise + 1

    class BlankSequence(SyntheticSequence):
        def __iter__(self):
            for frame in super().__iter__():
                yield frame._replace(color=rng.integers(low, high, frame.color.shape, np.uint8))

    directory = write_sequence(tmp_path / "sequence", BlankSequence(24))
    original_bundle = read_bundle(lite_copy)
    assert_one_line_error(cli("calibrate", lite_copy, "--data", directory), "are blank")
    assert read_bundle(lite_copy) == original_bundle


@pytest.mark.parametrize("backend", ["onnxruntime", "tensorrt"])
def test_calibrate_rejects_int8_that_fails_verify(
    monkeypatch, sequence_directory, tmp_path, backend
):
    def create_files_with_shifted_boxes(*arguments):
        files, file_name = create_int8_graph_files(*arguments), f"search.int8-{backend}.onnx"
        model = onnx.load_from_string(files[file_name])
        name = next(node.input[1] for node in model.graph.node if node.output == ["boxes"])
        offsets = next(tensor for tensor in model.graph.initializer if tensor.name == name)
        offsets.CopyFrom(numpy_helper.from_array(numpy_helper.to_array(offsets) + 4, name))
        return {**files, file_name: model.SerializeToString()}

    monkeypatch.setattr(calibration, "create_int8_graph_files", create_files_with_shifted_boxes)
    with pytest.raises(DataError, match=f"INT8 on {backend} fails verify"):
        calibration.calibrate_bundle(
            open_bundle("lite"), discover_sequences(sequence_directory), tmp_path / "calibrated", 8
        )
    assert not (tmp_path / "calibrated").exists()
