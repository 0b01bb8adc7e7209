from collections import Counter

import numpy as np
import onnx
import pytest
import torch

from edge_tracker.backends.onnxruntime import create_session_options, open_session
from edge_tracker.onnx_passes.constant_folding import fold_constants
from edge_tracker.onnx_passes.convolution_folding import fold_into_convolutions


class AffineChain(torch.nn.Module):
    def __init__(self, kernel_size, stride, hidden_channels):
        super().__init__()
        self.scale, self.shift = torch.randn(2, 1, 4, 1, 1)
        self.pointwise = torch.nn.Conv2d(4, hidden_channels, 1)
        self.consumers = torch.nn.ModuleList(
            torch.nn.Conv2d(hidden_channels, 8, size, stride, size // 2)
            for size in (kernel_size, 1)
        )

    def forward(self, inputs):
        hidden = self.pointwise(inputs * self.scale + self.shift)
        return torch.cat([consumer(hidden) for consumer in self.consumers], 1)


@pytest.mark.parametrize("kernel_size", [1, 3, 5])
@pytest.mark.parametrize("stride", [1, 2])
@pytest.mark.parametrize("hidden_channels", [1, 6])
def test_folding_saves_macs_and_preserves_outputs(kernel_size, stride, hidden_channels, tmp_path):
    torch.manual_seed(0)
    network, inputs = AffineChain(kernel_size, stride, hidden_channels), torch.randn(1, 4, 8, 8)
    path = tmp_path / "model.onnx"
    torch.onnx.export(network, (inputs,), path, input_names=["x"], dynamo=False, opset_version=16)
    folded_model = fold_into_convolutions(fold_constants(onnx.load(path)))
    operator_counts = Counter(node.op_type for node in folded_model.graph.node)
    is_bottleneck = hidden_channels == 1  # folding a bottleneck would add MACs
    assert (operator_counts["Conv"], operator_counts["Mul"]) == (2 + is_bottleneck, 0)
    assert operator_counts["Add"] == (kernel_size > 1 and not is_bottleneck)
    session = open_session(folded_model.SerializeToString(), create_session_options())
    (actual,) = session.run(None, {"x": inputs.numpy()})
    np.testing.assert_allclose(actual, network(inputs).detach(), atol=1e-5)
