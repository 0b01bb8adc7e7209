import numpy as np
import onnx
import onnx.parser
import pytest

from edge_tracker import ModelError
from edge_tracker.backends.onnxruntime import open_session
from edge_tracker.bundle.manifest import GRAPHS
from edge_tracker.bundle.reference import load_reference_samples
from edge_tracker.onnx_passes.fp16 import (
    check_fp16_range,
    convert_to_fp16,
    rescale_norms,
    simulate_fp16,
)
from edge_tracker.onnx_passes.graph import collect_activations, create_unoptimized_session_options
from edge_tracker.onnx_passes.tracker_graphs import create_graph_feeds

LARGE_INPUT = np.array([[300, -300, 10, -10]], np.float32)


@pytest.fixture
def norm_model():
    return onnx.parser.parse_model("""
    <ir_version: 8, opset_import: ["": 16]>
    norm (float[1, 4] x) => (float[1, 4] y) <float two = {2}, float epsilon = {0.0001}> {
        [pow] square = Pow(x, two)
        [reduce] mean = ReduceMean<axes = [-1]>(square)
        [add] sum = Add(mean, epsilon)
        [sqrt] root = Sqrt(sum)
        [div] y = Div(x, root)
    }""")


def run_in_fp16(model, values):
    simulated_model = simulate_fp16(convert_to_fp16(model)).SerializeToString()
    session = open_session(simulated_model, create_unoptimized_session_options())
    return session.run(None, {"x": values})[0]


def test_simulate_fp16_reproduces_overflow_that_rescaling_prevents(norm_model):
    expected = LARGE_INPUT / np.sqrt(np.mean(LARGE_INPUT**2))
    assert np.abs(run_in_fp16(norm_model, LARGE_INPUT) - expected).max() > 1
    rescaled_model = rescale_norms(norm_model, [{"x": LARGE_INPUT}])
    np.testing.assert_allclose(run_in_fp16(rescaled_model, LARGE_INPUT), expected, atol=3e-3)


def test_check_fp16_range_raises_unless_norm_is_rescaled(norm_model):
    feeds = [{"x": LARGE_INPUT}]
    with pytest.raises(ModelError, match="square reaches 90000"):
        check_fp16_range(norm_model, feeds)
    check_fp16_range(rescale_norms(norm_model, feeds), feeds)


@pytest.mark.parametrize("reference_gain", [1e-3, 0.1, 1, 5])
@pytest.mark.parametrize("gain", [0, 0.03, 1, 30])
def test_rescaled_norm_has_headroom(norm_model, reference_gain, gain):
    reference = LARGE_INPUT * np.float32(reference_gain)
    model, values = rescale_norms(norm_model, [{"x": reference}]), reference * np.float32(gain)
    expected = values / np.sqrt(np.mean(values.astype(float) ** 2) + 1e-4)
    np.testing.assert_allclose(run_in_fp16(model, values), expected, atol=3e-3)


def test_exported_norms_have_headroom(bundle):
    graphs = {name: onnx.load(bundle.get_graph_path(name, "int8", "tensorrt")) for name in GRAPHS}
    for name, feeds in create_graph_feeds(graphs, load_reference_samples(bundle)).items():
        squares = [node.output[0] for node in graphs[name].graph.node if node.op_type == "Pow"]
        for activations in collect_activations(graphs[name], squares, feeds):
            assert max(values.max() for values in activations.values()) < 65504 / 16**2
