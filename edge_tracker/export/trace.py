"""Traces a PyTorch network into static FP32 template and search graphs."""

from __future__ import annotations

import io
import warnings

import numpy as np
import onnx
import torch
from onnx import ModelProto
from torch import Tensor, nn

from edge_tracker.backends.base import get_tensor_dtype
from edge_tracker.bundle.manifest import Manifest
from edge_tracker.bundle.reference import Tensors
from edge_tracker.models.base import Crops, Network
from edge_tracker.onnx_passes.constant_folding import fold_constants
from edge_tracker.onnx_passes.graph import IR_VERSION, OPSET


def run_network(network: Network, graph_name: str, inputs: dict[str, Tensor]) -> dict[str, Tensor]:
    """Compute the outputs of the "template" or "search" graph. Tensors are keyed by name."""
    crops = Crops(inputs["color"], inputs.get("depth"), inputs.get("distance"))
    if graph_name == "template":
        return network.encode(crops, inputs["box_size"])
    logits, boxes = network.search(crops, inputs)
    return {"scores": logits.sigmoid(), "boxes": boxes}


def run_eager(network: Network, graph_name: str, inputs: Tensors) -> Tensors:
    """Call `run_network` with NumPy arrays."""
    with torch.inference_mode():
        tensors = {name: torch.from_numpy(value) for name, value in inputs.items()}
        outputs = run_network(network, graph_name, tensors)
    return {name: np.ascontiguousarray(value.numpy()) for name, value in outputs.items()}


class _GraphModule(nn.Module):
    """One graph of a network, with the positional inputs and outputs that tracing requires."""

    def __init__(self, network: Network, graph_name: str, input_names: list[str]) -> None:
        super().__init__()
        self.network = network
        self.graph_name = graph_name
        self.input_names = input_names

    def forward(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        named_inputs = dict(zip(self.input_names, inputs, strict=True))
        return tuple(run_network(self.network, self.graph_name, named_inputs).values())


def _run_exporter(
    network: Network, manifest: Manifest, graph_name: str, *, do_constant_folding: bool
) -> ModelProto:
    shapes = manifest.get_input_shapes(graph_name)
    example_inputs = [
        torch.from_numpy(np.ones(shape, get_tensor_dtype(name))) for name, shape in shapes.items()
    ]
    buffer = io.BytesIO()
    with warnings.catch_warnings(), torch.no_grad():
        warnings.simplefilter("ignore")  # the tracer warns that shapes become constants
        torch.onnx.export(
            _GraphModule(network, graph_name, list(shapes)).eval(),
            tuple(example_inputs),
            buffer,  # type: ignore[arg-type]
            input_names=list(shapes),
            output_names=list(manifest.get_output_shapes(graph_name)),
            opset_version=OPSET,
            do_constant_folding=do_constant_folding,
            dynamo=False,  # pyproject.toml gives the reason
        )
    return onnx.load_from_string(buffer.getvalue())


def find_layer_paths(network: Network, manifest: Manifest, graph_name: str) -> dict[str, str]:
    """Return the path of the module that owns each weighted node's weight, by node name."""
    # Constant folding replaces parameters with anonymous tensors, but renames no layer.
    nodes = _run_exporter(network, manifest, graph_name, do_constant_folding=False).graph.node
    first_inputs = {name: node.input[0] for node in nodes if node.input for name in node.output}
    module_paths = {
        f"network.{name}": name.rpartition(".")[0] for name, _ in network.named_parameters()
    }
    layer_paths = {}
    for node in nodes:
        if node.op_type in ("Conv", "Gemm"):
            name = node.input[1]
            while name not in module_paths:
                name = first_inputs[name]
            layer_paths[node.name] = module_paths[name]
    return layer_paths


def trace_graph(network: Network, manifest: Manifest, graph_name: str) -> ModelProto:
    """Return the "template" or "search" graph with constants folded, and the exporter's names."""
    model = _run_exporter(network, manifest, graph_name, do_constant_folding=True)
    model.ir_version = IR_VERSION
    model.graph.name = graph_name
    for output in model.graph.output:
        shape = manifest.get_output_shapes(graph_name)[output.name]
        output.CopyFrom(
            onnx.helper.make_tensor_value_info(output.name, onnx.TensorProto.FLOAT, shape)
        )
    return fold_constants(model)
