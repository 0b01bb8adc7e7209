import numpy as np
import onnx
import onnx.parser
import pytest
import torch

from edge_tracker.backends.onnxruntime import create_session_options, open_session
from edge_tracker.quantization.onnxruntime_rewrites import rewrite_for_onnxruntime


def run_model(model, feed):
    return open_session(model.SerializeToString(), create_session_options()).run(None, feed)[0]


@pytest.mark.parametrize("gain", [0, 1e-3, 50])
def test_rewrite_quantizes_large_template_matmul(gain):
    model = onnx.parser.parse_model("""
    <ir_version: 8, opset_import: ["": 16]>
    product (float[1, 256, 256] x, float[1, 256, 64] keys) => (float[1, 256, 64] y) {
        features = Relu(x)
        y = MatMul(features, keys)
    }""")
    rng, rewritten_model = np.random.default_rng(0), rewrite_for_onnxruntime(model)
    feed = {
        "x": rng.standard_normal((1, 256, 256), np.float32),
        "keys": rng.standard_normal((1, 256, 64), np.float32) * np.float32(gain),
    }
    assert "MatMul" not in [node.op_type for node in rewritten_model.graph.node]
    actual, expected = run_model(rewritten_model, feed), feed["x"].clip(0) @ feed["keys"]
    assert np.linalg.norm(actual - expected) <= 0.03 * np.linalg.norm(expected)


@pytest.mark.parametrize("operator", ["ReduceMean", "ReduceMax"])
def test_rewrite_flattens_channel_reduction_and_preserves_outputs(operator):
    model = onnx.parser.parse_model(f"""
    <ir_version: 8, opset_import: ["": 16]>
    reduce (float[1, 5, 3, 2] x) => (float[1, 1, 3, 2] y) {{
        positive = Relu(x)
        y = {operator}<axes = [1]>(positive)
    }}""")
    feed = {"x": np.random.default_rng(0).normal(size=(1, 5, 3, 2)).astype(np.float32)}
    rewritten_model = rewrite_for_onnxruntime(model)
    operators = [node.op_type for node in rewritten_model.graph.node]
    assert operators == ["Relu", "Reshape", operator, "Reshape"]
    np.testing.assert_allclose(run_model(rewritten_model, feed), run_model(model, feed), atol=1e-6)


def test_rewrite_applies_space_to_depth_stem_and_preserves_outputs(tmp_path):
    torch.manual_seed(0)
    network = torch.nn.Sequential(torch.nn.ReLU(), torch.nn.Conv2d(3, 5, 7, 2, 3))
    image, path = torch.randn(1, 3, 12, 20), tmp_path / "model.onnx"
    torch.onnx.export(network, (image,), path, input_names=["x"], dynamo=False, opset_version=16)
    rewritten_model = rewrite_for_onnxruntime(onnx.load(path))
    assert [5, 12, 4, 4] in [tensor.dims for tensor in rewritten_model.graph.initializer]
    actual = run_model(rewritten_model, {"x": image.numpy()})
    np.testing.assert_allclose(actual, network(image).detach(), atol=1e-5)
