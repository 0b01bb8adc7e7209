from collections import Counter

import numpy as np
import onnx
import pytest

from edge_tracker import ModelError
from edge_tracker.backends.onnxruntime import create_session_options, open_session
from edge_tracker.bundle.registry import open_bundle
from edge_tracker.quantization.layers import count_layer_macs
from edge_tracker.quantization.tensorrt_lowering import lower_for_tensorrt
from edge_tracker.quantization.weights import round_weights


def count_fused_operators(bundle, directory):
    """Count the operators of the INT8 search graph after ONNX Runtime has optimized it."""
    options = create_session_options()
    options.optimized_model_filepath = str(directory / "fused.onnx")
    open_session(bundle.get_graph_path("search", "int8", "onnxruntime"), options)
    return Counter(node.op_type for node in onnx.load(directory / "fused.onnx").graph.node)


def test_tensorrt_lowering_quantizes_only_skip_input_of_residual_add():
    bundle = open_bundle("lite")
    model = onnx.load(bundle.get_graph_path("search", "fp32"))
    nodes = lower_for_tensorrt(model, bundle.manifest.calibration.ranges["search"], []).graph.node
    add = next(node for node in nodes if node.name == "head.refine.1.branch.0/Add")
    producer_types = {node.op_type for node in nodes if node.output[0] in add.input}
    assert producer_types == {"Conv", "DequantizeLinear"}


def test_lowering_raises_for_ranges_of_another_model():
    model = onnx.load(open_bundle("lite").get_graph_path("search", "fp32"))
    with pytest.raises(ModelError, match="does not match the graphs"):
        lower_for_tensorrt(model, {"unknown": [0, 1]}, [])


def test_onnxruntime_fuses_every_quantized_layer(bundle, tmp_path):
    operator_counts = count_fused_operators(bundle, tmp_path)
    layers = count_layer_macs(onnx.load(bundle.get_graph_path("search", "fp32")))
    int8_layers = layers.keys() - set(bundle.manifest.calibration.float_layers)
    assert operator_counts["QLinearConv"] + operator_counts["QGemm"] == len(int8_layers) > 0


def test_onnxruntime_fuses_bftrans_silu_and_norms(tmp_path):
    operator_counts = count_fused_operators(open_bundle("bftrans"), tmp_path)
    assert operator_counts["QLinearSigmoid"] == operator_counts["QLinearMul"] > 0
    assert operator_counts["InstanceNormalization"] == 14


def test_round_weights_preserves_kernel_sums():
    weights = np.random.default_rng(0).normal(size=(4, 5, 3, 3)).astype(np.float32)
    scales = np.abs(weights).max(axis=(1, 2, 3)) / 62
    errors = round_weights(weights, scales, 63) - weights / scales[:, None, None, None]
    assert np.abs(errors).max() < 1
    assert np.abs(errors.sum(axis=(2, 3))).max() <= 0.501
