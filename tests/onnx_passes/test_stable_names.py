import onnx

from edge_tracker.bundle.manifest import GRAPHS
from edge_tracker.models.checkpoint import load_checkpoint
from edge_tracker.onnx_passes.naming import assign_stable_names
from edge_tracker.quantization.layers import count_layer_macs


def test_layer_names_are_parameter_paths(bundle):
    parameters = dict(load_checkpoint(bundle.label).network.named_parameters())
    for graph_name in GRAPHS:
        model = onnx.load(bundle.get_graph_path(graph_name, "fp32"))
        convolutions = {node.name for node in model.graph.node if node.op_type == "Conv"}
        layers = convolutions | count_layer_macs(model).keys()
        assert len(layers) >= 20
        assert {f"{name.partition('#')[0]}.weight" for name in layers} <= parameters.keys()


def test_stable_names_ignore_exporter_names(bundle):
    path = bundle.get_graph_path("search", "fp32")
    model, layer_paths = onnx.load(path), {}
    tensor_names = [name for node in model.graph.node for name in node.output]
    anonymous_names = {name: f"t{index}" for index, name in enumerate(tensor_names)}
    del anonymous_names["scores"], anonymous_names["boxes"]
    for index, node in enumerate(model.graph.node):
        if node.op_type in ("Conv", "Gemm"):
            layer_paths[f"n{index}"] = node.name.partition("#")[0]
        node.name = f"n{index}"
        for names in (node.input, node.output):
            names[:] = [anonymous_names.get(name, name) for name in names]
    assert assign_stable_names(model, layer_paths)[0].graph.node == onnx.load(path).graph.node
