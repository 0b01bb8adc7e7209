import numpy as np
import onnx
import onnx.parser
import pytest
from onnx import helper, numpy_helper

from edge_tracker.backends.onnxruntime import open_session
from edge_tracker.bundle.manifest import GRAPHS
from edge_tracker.bundle.reference import load_reference_samples
from edge_tracker.bundle.registry import open_bundle
from edge_tracker.onnx_passes.graph import create_unoptimized_session_options
from edge_tracker.onnx_passes.stacking import stack_parallel_modules
from edge_tracker.onnx_passes.tracker_graphs import create_graph_feeds


def count_convolutions(model):
    return sum(node.op_type == "Conv" for node in model.graph.node)


def assert_same_outputs(expected_model, actual_model, feed):
    outputs = [
        open_session(model.SerializeToString(), create_unoptimized_session_options()).run(
            None, feed
        )
        for model in (expected_model, actual_model)
    ]
    for expected, actual in zip(*outputs):
        np.testing.assert_allclose(actual, expected, rtol=1e-4, atol=1e-4)


def test_stacking_preserves_bftrans_outputs():
    bundle = open_bundle("bftrans")
    graphs = {name: onnx.load(bundle.get_graph_path(name, "fp32")) for name in GRAPHS}
    stacked_model = stack_parallel_modules(graphs["search"])
    # One of two streams of 20 convolutions, and two of three heads of 3.
    assert count_convolutions(graphs["search"]) - count_convolutions(stacked_model) == 20 + 6
    for feed in create_graph_feeds(graphs, load_reference_samples(bundle))["search"]:
        assert_same_outputs(graphs["search"], stacked_model, feed)


@pytest.mark.parametrize(("is_serial", "expected_count"), [(False, 3), (True, 6)])
def test_stacking_applies_only_to_independent_modules(is_serial, expected_count):
    model = onnx.parser.parse_model("""
    <ir_version: 8, opset_import: ["": 16]>
    modules (float[1, 4, 5, 5] x) => (float[1, 4, 5, 5] y) { y = Add(a, b) }""")
    graph, rng = model.graph, np.random.default_rng(0)
    final_node = graph.node.pop()
    for module in "ab":
        source = "a" if is_serial and module == "b" else "x"
        for index in range(3):
            name, weights = f"{module}.{index}", rng.standard_normal((4, 4, 1, 1), np.float32)
            graph.initializer.append(numpy_helper.from_array(weights, f"{name}.weight"))
            graph.node.append(helper.make_node("Conv", [source, f"{name}.weight"], [name], name))
            source = module if index == 2 else f"{name}/Relu"
            graph.node.append(helper.make_node("Relu", [name], [source], f"{name}/Relu"))
    graph.node.append(final_node)
    stacked_model = stack_parallel_modules(model)
    assert count_convolutions(stacked_model) == expected_count
    assert_same_outputs(model, stacked_model, {"x": rng.standard_normal((1, 4, 5, 5), np.float32)})
