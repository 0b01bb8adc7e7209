"""Checkpoints and bundles of each released format, read from the commit of that release."""

import shutil
import subprocess
from types import SimpleNamespace

import onnx
import pytest
from helpers import ROOT, compute_ious, track_frames

from edge_tracker import ModelError, Tracker
from edge_tracker.bundle.manifest import FORMAT_VERSION, GRAPHS
from edge_tracker.bundle.storage import read_bundle
from edge_tracker.export.exporter import export_bundle
from edge_tracker.models.checkpoint import load_checkpoint
from edge_tracker.pretrained import MODEL_NAMES

RELEASE_COMMITS = {
    1: "30723f75d230b7e69bcb3c5a4a16ce837015c330",
    2: "554ead8c3dbf913be7cc289b380b661941e214f8",
    3: "7332801cf0fe5e21f102a3fb95b48687c125470e",
    4: "ffb236ee6bff4db8cf67690ced01b223125eada8",
}
# The INT8 layers of the template and search graphs, as each release's own exporter wrote them.
RELEASED_INT8_LAYER_COUNTS = {
    1: {"lite": [23, 33], "emt": [16, 28], "bftrans": [42, 76]},
    2: {"lite": [21, 32], "emt": [16, 28], "bftrans": [37, 72]},
    3: {"lite": [21, 31], "emt": [16, 28], "bftrans": [42, 77]},
    4: {"lite": [19, 30], "emt": [16, 27], "bftrans": [42, 77]},
}
# The counts that differ from the release's.
CHANGED_INT8_LAYER_COUNTS = {
    # The INT8 layer backbone.blocks.0.0.conv_pw is folded into the next INT8 layer.
    (1, "lite"): [22, 32],
    # It has no ranges for its transformer layers and four of its convolutions.
    (1, "bftrans"): [11, 45],
}


@pytest.fixture(scope="module", params=RELEASE_COMMITS)
def release(request, tmp_path_factory):
    directory = tmp_path_factory.mktemp("release")
    tree = f"{RELEASE_COMMITS[request.param]}:edge_tracker/shipped"
    command = ["git", "archive", "--output", directory / "files.tar", tree]
    if not shutil.which("git") or subprocess.run(command, cwd=ROOT).returncode:
        pytest.skip("the git history is not available")
    subprocess.run(["tar", "xf", "files.tar"], cwd=directory, check=True)
    return SimpleNamespace(format_version=request.param, directory=directory)


def compute_mean_iou(bundle, precision, sequence):
    with Tracker(bundle, "onnxruntime", precision) as tracker:
        results = track_frames(tracker, sequence.frames, sequence.boxes[0])
    return compute_ious(results, sequence.boxes).mean()


def count_int8_layers(bundle, backend):
    counts = []
    for graph_name in GRAPHS:
        nodes = onnx.load(bundle.get_graph_path(graph_name, "int8", backend)).graph.node
        dequantized = {node.output[0] for node in nodes if node.op_type == "DequantizeLinear"}
        layers = [node for node in nodes if node.op_type in ("Conv", "Gemm")]
        counts.append(sum(layer.input[1] in dequantized for layer in layers))
    return counts


def test_released_bundle_tracks_and_recalibrates(
    release, synthetic_sequence, cli, sequence_directory, tmp_path
):
    directory = release.directory / "lite"
    for precision in ("fp32", "int8"):
        assert compute_mean_iou(directory, precision, synthetic_sequence) > 0.7
    result = cli(
        "calibrate", directory, "--data", sequence_directory, "--crops", 8, "--out", tmp_path
    )
    assert result.status == 0
    assert read_bundle(tmp_path).manifest.format_version == FORMAT_VERSION


@pytest.mark.parametrize("model", MODEL_NAMES)
def test_released_checkpoint_exports_its_int8_layers(release, model, synthetic_sequence, tmp_path):
    checkpoint = load_checkpoint(release.directory / f"{model}.safetensors")
    bundle = export_bundle(checkpoint, tmp_path)
    assert compute_mean_iou(bundle, "int8", synthetic_sequence) > 0.65
    released_counts = RELEASED_INT8_LAYER_COUNTS[release.format_version][model]
    expected_counts = CHANGED_INT8_LAYER_COUNTS.get(
        (release.format_version, model), released_counts
    )
    if (release.format_version, model) != (1, "bftrans"):
        excluded_nodes = bundle.manifest.calibration.float_layers
        assert len(excluded_nodes) <= len(checkpoint.calibration["float_layers"])
    assert count_int8_layers(bundle, "onnxruntime") == expected_counts
    if model != "bftrans":  # its stacked layers run in FP16 on TensorRT
        assert count_int8_layers(bundle, "tensorrt") == expected_counts
    if model == "lite":
        assert bundle.manifest.tuning == read_bundle(release.directory / "lite").manifest.tuning


def test_migration_raises_for_renamed_backbone_keys(release, tmp_path):
    checkpoint = load_checkpoint(release.directory / "lite.safetensors")
    ranges = checkpoint.calibration["ranges"]
    ranges["search"] = {
        name.replace("/backbone/", "/encoder/"): limits for name, limits in ranges["search"].items()
    }
    with pytest.raises(ModelError, match="does not match the graphs"):
        export_bundle(checkpoint, tmp_path)
