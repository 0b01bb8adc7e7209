import csv

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

from edge_tracker.bundle.manifest import GRAPHS, PRECISIONS
from edge_tracker.bundle.registry import open_bundle
from edge_tracker.onnx_passes.tensorrt_compatibility import OPERATORS, find_unsupported_nodes


def find_node(graph, operator):
    return next(node for node in graph.node if node.op_type == operator)


def replace_operator(graph, operator, new_operator):
    find_node(graph, operator).op_type = new_operator


def replace_input(graph, operator, index, name):
    find_node(graph, operator).input[index] = name


def remove_last_input(graph, operator):
    find_node(graph, operator).input.pop()


def transform_constant(graph, operator, index, transform):
    name = find_node(graph, operator).input[index]
    tensor = next(tensor for tensor in graph.initializer if tensor.name == name)
    values = np.asarray(transform(numpy_helper.to_array(tensor)))
    tensor.CopyFrom(numpy_helper.from_array(values, name))


def test_exported_graphs_have_no_violations(bundle):
    for precision in PRECISIONS:
        for graph_name in GRAPHS:
            model = onnx.load(bundle.get_graph_path(graph_name, precision, "tensorrt"))
            assert find_unsupported_nodes(model) == []


def test_operator_list_is_subset_of_tensorrt_operators(shared):
    with shared("reference/trt85-ops.tsv").open() as file:
        rows = csv.DictReader(file, delimiter="\t")
        supported_operators = {row["op"] for row in rows if row["supported"] == "Y"}
    assert OPERATORS - supported_operators == set()
    assert "Shape" not in OPERATORS


@pytest.mark.parametrize(
    ("mutate", "arguments", "expected_message"),
    [
        (replace_operator, ("Relu", "Gelu"), "Gelu"),
        (replace_operator, ("Relu", "Shape"), "Shape"),
        (replace_operator, ("Cast", "Transpose"), "UINT8"),
        (replace_input, ("Conv", 1, "kernel"), "computed kernel"),
        (replace_input, ("Resize", 2, "kernel"), "computed scales"),
        (remove_last_input, ("QuantizeLinear",), "zero point as initializers"),
        (transform_constant, ("QuantizeLinear", 2, lambda values: values + 1), "INT8 zero"),
        (transform_constant, ("QuantizeLinear", 1, np.negative), "positive"),
        (transform_constant, ("Conv", 2, np.int32), "bias"),
    ],
)
def test_find_unsupported_nodes_reports_violation(mutate, arguments, expected_message):
    model = onnx.load(open_bundle("lite").get_graph_path("search", "int8", "tensorrt"))
    mutate(model.graph, *arguments)
    assert any(expected_message in message for message in find_unsupported_nodes(model))
