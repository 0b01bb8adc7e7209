import onnx

from edge_tracker.bundle.registry import open_bundle
from edge_tracker.quantization.layers import count_layer_macs
from edge_tracker.quantization.sensitivity import estimate_float_cost


def test_float_cost_is_lower_for_consecutive_layers():
    model = onnx.load(open_bundle("bftrans").get_graph_path("search", "fp32"))
    layer_macs = count_layer_macs(model)
    consecutive = list(layer_macs)[:3]
    nonconsecutive = [name for name in layer_macs if "conv2_kxk" in name][:3]
    assert sum(map(layer_macs.get, consecutive)) > sum(map(layer_macs.get, nonconsecutive))
    assert estimate_float_cost(model, consecutive) < estimate_float_cost(model, nonconsecutive)
