"""An estimate, not a measurement, of each search graph's latency on a Xavier's GPU.

python benchmarks/jetson_estimate.py
"""

from __future__ import annotations

import click
import numpy as np
import onnx

from edge_tracker.bundle.registry import open_bundle
from edge_tracker.cli.common import print_table
from edge_tracker.pretrained import MODEL_NAMES
from edge_tracker.quantization.layers import count_layer_macs

# The layer count, GMACs, and torch2trt's published FP16 milliseconds on an AGX Xavier.
PUBLISHED_LATENCIES = {
    "ResNet-18": (23, 1.82, 1.64),
    "ResNet-50": (56, 4.1, 3.37),
    "MobileNetV2": (54, 0.3, 1.67),
}
NX_TO_AGX_LATENCY_RATIO = 1.34  # from ResNet-50 in MLPerf Inference 1.1
INT8_TO_FP16_COST_RATIO = 0.5  # from the tensor cores' peak throughput
# Operators that launch a kernel. Elementwise nodes are assumed to fuse into them.
KERNEL_OPERATORS = {
    "Conv",
    "Gemm",
    "GlobalAveragePool",
    "MatMul",
    "MaxPool",
    "ReduceMax",
    "ReduceMean",
    "ReduceSum",
    "Resize",
    "Softmax",
    "Transpose",
}


@click.command(help="Estimate each of MODELS, or the pretrained models.")
@click.argument("models", nargs=-1)
def main(models: tuple[str, ...]) -> None:
    published = np.array(list(PUBLISHED_LATENCIES.values()))
    ms_per_layer, ms_per_gmac = np.linalg.lstsq(published[:, :2], published[:, 2], rcond=None)[0]
    rows = []
    for bundle in map(open_bundle, models or MODEL_NAMES):
        graph = onnx.load(bundle.get_graph_path("search", "fp16")).graph
        layer_count = sum(node.op_type in KERNEL_OPERATORS for node in graph.node)
        layer_macs = count_layer_macs(onnx.load(bundle.get_graph_path("search", "fp32")))
        calibration = bundle.manifest.calibration
        excluded_nodes = calibration.float_layers if calibration else layer_macs
        gmacs = sum(layer_macs.values()) / 1e9
        int8_gmacs = (
            sum(macs for layer, macs in layer_macs.items() if layer not in excluded_nodes) / 1e9
        )
        fp16_ms = layer_count * ms_per_layer + gmacs * ms_per_gmac
        int8_ms = fp16_ms - int8_gmacs * ms_per_gmac * (1 - INT8_TO_FP16_COST_RATIO)
        latencies = (
            fp16_ms,
            int8_ms,
            fp16_ms * NX_TO_AGX_LATENCY_RATIO,
            int8_ms * NX_TO_AGX_LATENCY_RATIO,
        )
        rows.append(
            (bundle.label, len(graph.node), layer_count, gmacs, *(f"{ms:.1f}" for ms in latencies))
        )
    click.echo(f"Estimated ms, at {ms_per_layer:.3f} ms/layer and {ms_per_gmac:.2f} ms/GMAC")
    print_table(
        ("", "nodes", "layers", "GMACs", "AGX FP16", "AGX INT8", "NX FP16", "NX INT8"), rows
    )


if __name__ == "__main__":
    main()
