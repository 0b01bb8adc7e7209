"""The TensorRT baseline: a bundle's FP32 ONNX graphs in a synchronous loop.

python benchmarks/plain_tensorrt.py lite --precision fp16    # builds and caches the engines
"""

from __future__ import annotations

import hashlib
from pathlib import Path

import click
import numpy as np

from edge_tracker.backends.base import Backend, Template, copy_tensors, get_tensor_dtype
from edge_tracker.backends.tensorrt.cuda_context import CudaContext, get_cuda_context
from edge_tracker.backends.tensorrt.engine_cache import get_device_cache_directory
from edge_tracker.backends.tensorrt.plan_builder import DEFAULT_WORKSPACE_MIB, build_plan
from edge_tracker.bundle.manifest import GRAPHS, Manifest
from edge_tracker.bundle.reference import Tensors
from edge_tracker.bundle.registry import open_bundle
from edge_tracker.bundle.storage import Bundle
from edge_tracker.utils.files import write_file_atomically

PLAIN_PRECISIONS = ("fp32", "fp16")


def load_or_build_plan(bundle: Bundle, graph: str, precision: str) -> bytes:
    """`precision` only sets the builder's flags: the graph is always the FP32 one."""
    gpu, graph_path = get_cuda_context(), bundle.get_graph_path(graph, "fp32")
    digest = hashlib.sha256(graph_path.read_bytes()).hexdigest()[:16]
    path: Path = get_device_cache_directory(gpu) / f"plain-{precision}-{digest}.plan"
    if not path.exists():
        write_file_atomically(path, build_plan(gpu, graph_path, precision, DEFAULT_WORKSPACE_MIB))
    return path.read_bytes()


class SynchronousEngine:
    """Copies each tensor separately, from and to pageable memory, and waits for each step."""

    def __init__(self, gpu: CudaContext, plan: bytes, manifest: Manifest, graph: str) -> None:
        self._cuda, self._stream = gpu.cuda, gpu.cuda.Stream()
        self._runtime = gpu.trt.Runtime(gpu.logger)
        self._engine = self._runtime.deserialize_cuda_engine(plan)
        self._context = self._engine.create_execution_context()
        shapes = {**manifest.get_input_shapes(graph), **manifest.get_output_shapes(graph)}
        arrays = {name: np.empty(shape, get_tensor_dtype(name)) for name, shape in shapes.items()}
        self._outputs = {name: arrays[name] for name in manifest.get_output_shapes(graph)}
        self._allocations = {name: gpu.cuda.mem_alloc(arrays[name].nbytes) for name in shapes}
        for name, allocation in self._allocations.items():
            self._context.set_tensor_address(name, int(allocation))

    def run(self, inputs: Tensors) -> Tensors:
        for name, array in inputs.items():
            self._cuda.memcpy_htod(self._allocations[name], array)
        if not self._context.execute_async_v3(self._stream.handle):
            raise click.ClickException("TensorRT failed to run the baseline engine.")
        self._stream.synchronize()
        for name, array in self._outputs.items():
            self._cuda.memcpy_dtoh(array, self._allocations[name])
        return self._outputs

    def release(self) -> None:
        del self._context, self._engine, self._runtime, self._stream
        for allocation in self._allocations.values():
            allocation.free()


class PlainTensorRtBackend(Backend):
    name = "tensorrt"
    device = "cuda"

    def __init__(self, bundle: Bundle, precision: str) -> None:
        super().__init__(bundle.manifest, precision)
        self._gpu = gpu = get_cuda_context()
        self.template_inputs, self.search_inputs = map(self.allocate_input_buffers, GRAPHS)
        plans = {graph: load_or_build_plan(bundle, graph, precision) for graph in GRAPHS}
        self._engines = {
            graph: gpu.call(SynchronousEngine, gpu, plan, bundle.manifest, graph)
            for graph, plan in plans.items()
        }

    def encode(self) -> Template:
        return Template(
            copy_tensors(self._gpu.call(self._engines["template"].run, self.template_inputs))
        )

    def search(self, template: Template) -> tuple[np.ndarray, np.ndarray]:
        inputs = {**self.search_inputs, **template.tensors}
        outputs = self._gpu.call(self._engines["search"].run, inputs)
        return outputs["scores"][0], outputs["boxes"][0]

    def close(self) -> None:
        for engine in self._engines.values():
            self._gpu.call(engine.release)


@click.command(help="Build the baseline engines of MODEL.")
@click.argument("model")
@click.option("--precision", type=click.Choice(PLAIN_PRECISIONS), required=True)
def main(model: str, precision: str) -> None:
    for graph in GRAPHS:
        load_or_build_plan(open_bundle(model), graph, precision)


if __name__ == "__main__":
    main()
