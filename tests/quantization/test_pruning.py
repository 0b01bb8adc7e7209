import numpy as np
import onnx
import pytest
import torch

from edge_tracker import ModelError
from edge_tracker.backends.onnxruntime import create_session_options, open_session
from edge_tracker.quantization.layers import count_layer_macs
from edge_tracker.quantization.neuron_selection import select_pruned_neurons
from edge_tracker.quantization.pruning import prune_neurons


def test_pruning_removes_constant_neurons_and_preserves_outputs(tmp_path):
    torch.manual_seed(0)
    network = torch.nn.Sequential(
        torch.nn.Linear(32, 192), torch.nn.ReLU(), torch.nn.Linear(192, 32)
    )
    network[0].weight.data[::3] = 0
    inputs, path = torch.randn(256, 32), tmp_path / "model.onnx"
    torch.onnx.export(network, (inputs,), path, input_names=["x"], dynamo=False, opset_version=16)
    model, feed = onnx.load(path), {"x": inputs.numpy()}
    pruned_neurons = select_pruned_neurons(model, [feed])
    (neurons,) = pruned_neurons.values()
    assert neurons.indices == list(range(0, 192, 3))
    with pytest.raises(ModelError, match="prunes unknown, which is not in the graphs"):
        prune_neurons({"search": model}, {"unknown": neurons})
    pruned_model = prune_neurons({"template": model}, pruned_neurons)["template"]
    original_macs = sum(count_layer_macs(model).values())
    assert sum(count_layer_macs(pruned_model).values()) == original_macs * 2 / 3
    session = open_session(pruned_model.SerializeToString(), create_session_options())
    np.testing.assert_allclose(session.run(None, feed)[0], network(inputs).detach(), atol=1e-4)
